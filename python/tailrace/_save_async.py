Save = save_async = None

safe_open = None

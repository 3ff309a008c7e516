copy_rows = None

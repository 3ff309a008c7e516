move = None

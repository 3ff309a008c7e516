DataLoader = None

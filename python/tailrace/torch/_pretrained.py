from_pretrained = None

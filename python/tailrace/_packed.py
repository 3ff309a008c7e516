Packed = pack = None

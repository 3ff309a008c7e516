Offload = offload = None

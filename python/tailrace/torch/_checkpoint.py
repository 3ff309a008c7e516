Reader = Stager = Writer = None

target_sources(tailrace_objects PRIVATE
  access.c
  batch.c
  create.c
  handle.c
  handle.copy.c
  map.c
  move.c)

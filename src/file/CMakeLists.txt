target_sources(tailrace_objects PRIVATE
  access.c
  batch.c
  create.c
  file.c
  file_copy.c
  map.c
  move.c)

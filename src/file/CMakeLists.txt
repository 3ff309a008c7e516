target_sources(tailrace_objects PRIVATE
  access.c
  batch.c
  cache.c
  check.c
  commit.c
  create.c
  direct.c
  file_copy.c
  handle.c
  host_io.c
  map.c
  move.c
  open.c
  permissions.c
  pipe.c
  temporary.c)

target_sources(tailrace_objects PRIVATE
  folder.c
  header.c
  open.c
  read.c
  save.c
  tensors.c)

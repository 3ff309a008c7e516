target_sources(tailrace_objects PRIVATE
  folder.c
  header.c
  model_config.c
  open.c
  parts.c
  read.c
  save.c
  tensors.c)

target_sources(tailrace_objects PRIVATE
  arrays.c
  gpu.c
  pipeline.c
  plan.c
  run.c)

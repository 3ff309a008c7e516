target_sources(tailrace_objects PRIVATE
  arrays.c
  gpu.c
  pipe_watch.c
  pipeline.c
  plan.c
  run.c)

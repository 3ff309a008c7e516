target_sources(tailrace_objects PRIVATE
  frames.c
  gpu_work.c
  latency.c
  memory.c
  slots.c)

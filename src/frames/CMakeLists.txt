target_sources(tailrace_objects PRIVATE
  frames.c
  latency.c
  memory.c
  slots.c
  work.c)

target_sources(tailrace_objects PRIVATE
  lane.c
  pipeline.c
  plan.c
  port.c
  run.c)

target_sources(tailrace_objects PRIVATE
  bounce.c
  plan.c
  ring.c
  route.c
  segments.c
  stage.c
  transfer.c
  tuner.c)

target_sources(tailrace_objects PRIVATE
  acquire.c
  batch.c
  by_driver.c
  copy.c
  fill.c
  half.c
  nd.c
  nd_cross.c
  nd_layout.c
  nd_on_device.c
  nd_on_host.c
  relay.c
  strided.c)

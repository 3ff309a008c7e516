target_sources(tailrace_objects PRIVATE
  backend.c
  cuda/cuda_backend.c
  cuda/cuda_context.c
  cuda/cuda_copy.c
  cuda/cuda_kernel.c
  cuda/cuda_managed.c
  cuda/cuda_memory.c
  cuda/cuda_stream.c
  cuda/driver.c
  device.c
  event.c
  host/host_backend.c
  host/host_stream.c
  kernel.c
  stream.c)

target_sources(tailrace_objects PRIVATE
  async_copy.c
  io_thread.c
  side_stream.c)

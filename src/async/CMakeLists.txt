target_sources(tailrace_objects PRIVATE
  async.c
  async_copy.c
  io_thread.c
  side_stream.c)

target_sources(tailrace_objects PRIVATE
  block.c
  budget.c
  buffer.c
  kind.c
  managed.c
  pages.c
  pool.c)

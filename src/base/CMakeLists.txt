target_sources(tailrace_objects PRIVATE
  cgroup.c
  copy_loop.c
  error.c
  host.c
  list.c
  log.c
  meminfo.c
  numa.c
  options.c
  process.c
  ranks.c
  size.c
  sized.c
  sysfs.c
  team.c
  thread.c
  version.c)

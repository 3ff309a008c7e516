/* The limits of this process's control group, version 1 or 2. The tightest ancestor counts. */
#ifndef TR_BASE_CGROUP_H
#define TR_BASE_CGROUP_H

#include <stddef.h>

/* In thousandths of a core; SIZE_MAX without a quota. */
size_t tr_cgroup_cpu_quota(void);

/* In bytes; SIZE_MAX without a limit. */
size_t tr_cgroup_memory_limit(void);

/* What is left of it now. What the kernel can reclaim, page cache and slab, does not count as used.
 */
size_t tr_cgroup_memory_headroom(void);

#endif

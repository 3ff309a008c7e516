/* Pinned and device memory is kept when its buffer is destroyed, so that a loop that allocates and
 * frees never waits for the device. A pool waits only near its budget, or when it has to grow
 * while it keeps both twice its peak use and an eighth of its budget: it then gives memory back.
 *
 * Kept memory serves a request in the same context that it exceeds by at most an eighth and 2
 * MiB. */
#ifndef TAILRACE_POOL_H
#define TAILRACE_POOL_H

#include <stddef.h>
#include <stdint.h>

#include <tailrace/status.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tailrace_pool {
    TAILRACE_POOL_PINNED = 0, /* the process's; also mapped and write-combined memory */
    TAILRACE_POOL_DEVICE = 1, /* the current device's; also pitched memory */
} tailrace_pool;

typedef struct tailrace_pool_stats {
    size_t struct_size;
    uint64_t budget_bytes;
    uint64_t charged_bytes; /* to the budget: the next two, and the ring or registered memory */
    uint64_t used_bytes;    /* by buffers */
    uint64_t kept_bytes;    /* for reuse */
    uint64_t peak_used_bytes;
    uint64_t hits;   /* allocations that reused memory */
    uint64_t misses; /* and those that went to the driver */
} tailrace_pool_stats;

tailrace_status tailrace_pool_describe(tailrace_pool pool, tailrace_pool_stats *stats);

/* Gives kept memory back until at most `keep_bytes` is left. May wait for the device. */
tailrace_status tailrace_pool_trim(tailrace_pool pool, size_t keep_bytes);

#ifdef __cplusplus
}
#endif

#endif

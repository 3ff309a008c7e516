/* What the machine, its container and the sibling ranks leave to this process. */
#ifndef TR_BASE_HOST_H
#define TR_BASE_HOST_H

#include <sched.h>
#include <stdatomic.h>
#include <stddef.h>

#include "base/ranks.h"

typedef struct tr_host {
    cpu_set_t affinity; /* the main thread's */
    size_t cpu_quota;   /* thousandths of a core, or SIZE_MAX */
    tr_ranks ranks;
    size_t memory_total;
    size_t memory_available; /* page cache included */
    size_t memory_limit;     /* the control group's, or SIZE_MAX */

    /* Chosen from the above, unless an option says otherwise. */
    atomic_size_t threads;    /* that may be busy at once, the caller among them */
    atomic_size_t pinned_max; /* bytes */
} tr_host;

/* Reads the machine anew. */
tr_host tr_host_read(void);

/* The machine as it was at the first call, under today's options. */
const tr_host *tr_host_get(void);

#endif

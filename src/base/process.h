/* One engine per process. A program may hold several copies of Tailrace: the shared library, and
 * the static one inside the executable or a plug-in. Copies that were built from the same sources
 * share their state and their options; any others keep apart. */
#ifndef TR_BASE_PROCESS_H
#define TR_BASE_PROCESS_H

typedef enum tr_shared_part {
    TR_SHARED_OPTIONS,
    TR_SHARED_TEAMS,
    TR_SHARED_CONTEXTS,
    TR_SHARED_STREAMS,
    TR_SHARED_HOST_STREAMS,
    TR_SHARED_BUDGETS,
    TR_SHARED_POOLS,
    TR_SHARED_RINGS,
    TR_SHARED_TUNERS,
    TR_SHARED_ROUTE_COUNTS,
    TR_SHARED_DRIVER_LOADING,
    TR_SHARED_IO_THREADS,
    TR_SHARED_SIDE_STREAMS,
    TR_SHARED_ARENA,
    TR_SHARED_PARTS,
} tr_shared_part;

/* Offers this copy's static `own` as the process's state for `part`, and returns the first that
 * any copy offered. After the first call it costs one load. */
void *tr_process_share(tr_shared_part part, void *own);

/* Keeps this copy loaded past dlclose, as threads that run its code need. */
void tr_process_stay_loaded(void);

#endif

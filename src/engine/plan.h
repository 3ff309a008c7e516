/* How a copy will go, as a pure function of the device, the host and the copy. */
#ifndef TR_ENGINE_PLAN_H
#define TR_ENGINE_PLAN_H

#include <tailrace/copy.h>

#include "backend/backend.h"
#include "base/util.h"

/* No plan stages a copy smaller than this. */
#define TR_PLAN_MIN_STAGED (256 * TR_KIB)

/* The driver has room to queue an upload of this much pageable memory behind a busy stream. */
#define TR_PLAN_MAX_QUEUED (2 * TR_MIB)

/* From this size on, a staged copy has variants that may be faster on this host. */
#define TR_PLAN_MIN_VARIED (4 * TR_MIB)
#define TR_PLAN_MAX_VARIANTS 3

typedef struct tr_copy_request {
    tr_space dst;
    tr_space src;
    size_t bytes;

    bool without_peer_access; /* two GPUs that cannot reach each other */
    bool cold_source;         /* its pages are not in memory: a mapped file, as a rule */

    size_t variant;  /* 0 is the best guess, and stands in for any that the copy lacks */
    bool can_demote; /* the CPU has cldemote */
} tr_copy_request;

/* A thread copies a block at a time; the driver is handed a piece, which is whole blocks. */
typedef struct tr_copy_plan {
    tailrace_route route; /* the rest is 0 where the route has no use for it */
    size_t threads;       /* at most: a staged copy uses fewer while the link is the limit */
    size_t block_bytes;   /* a power of two */
    size_t staging_bytes; /* of the ring, to ask for */
    size_t min_piece_bytes;
    size_t max_piece_bytes;
    /* An upload this far ahead of the link goes over to ordinary stores; 0 for never. */
    size_t caching_lead_bytes;
    bool streaming; /* stores that bypass the cache */
    bool demotes; /* a thread pushes its block of the staging area to the shared cache when done */
    bool read_ahead; /* ask for a block of the source at once, and not fault by fault */
    bool may_block;  /* its tasks may wait for storage */
    size_t variant;  /* which of the variants this is */
    size_t variants;
} tr_copy_plan;

/* `threads` may be busy at once. Routes that depend on the moment are chosen later. */
tr_copy_plan tr_plan_copy(const tailrace_device_info *device, size_t threads,
                          const tr_copy_request *request);

typedef struct tr_file_request {
    size_t bytes;
    bool reading;
    bool on_device; /* the memory; otherwise it is the host's, and `device` may be NULL */
    bool pipe;
    bool cold;
} tr_file_request;

/* For a transfer to or from a file. A route that would hand a copy to the driver means here that
 * the staging area is ordinary memory. The same holds for the next two. */
tr_copy_plan tr_plan_file(const tailrace_device_info *device, size_t threads,
                          const tr_file_request *request);

/* For strided arrays and rows, which the team gathers into the staging area or scatters from it. */
tr_copy_plan tr_plan_gather(const tailrace_device_info *device, size_t threads, size_t bytes);

/* For elements that are converted or unpacked. `device` is NULL if both ends are the host's. */
tr_copy_plan tr_plan_convert(const tailrace_device_info *device, size_t threads, size_t bytes);

typedef struct tr_plan_text {
    char text[160];
} tr_plan_text;

/* One phrase, such as "the driver: too small to gain". */
tr_plan_text tr_plan_describe(const tr_copy_plan *plan);

#endif

/* Uploads whose bytes cross the link packed. The team fills the ring with packed chunks, and a
 * kernel reads them there and unpacks them. */
#ifndef TR_ENGINE_PACKING_H
#define TR_ENGINE_PACKING_H

#include "engine/stage.h"
#include "kernels/unpack.h"

typedef struct tr_packed_transfer {
    size_t chunks;
    size_t payload;  /* for the meter */
    void *stream;    /* which has reached the transfer */
    tr_meter *meter; /* may be NULL */
    /* Stores a chunk at `staged` and describes it, on any thread. Its `to` is an address. */
    void (*stage_chunk)(const void *contents, size_t index, char *staged, tr_packed_chunk *chunk);
    const void *contents;
} tr_packed_transfer;

/* As tr_stage, but leaves the lease to the caller if it does not begin: when the kernel cannot be
 * loaded, or does not start at once because other kernels hold the GPU. */
tailrace_status tr_stage_packed(const tr_scope *scope, const tr_packed_transfer *packed,
                                const tr_lease *lease, bool *begun);

/* Whether an upload of one range to `dst` may be packed on the way. That takes the option "pack",
 * since a copy must not otherwise depend on a kernel's finding room on the GPU. */
bool tr_may_pack(const tr_scope *scope, tr_place dst, size_t bytes);

/* As tr_stage for `plain`, which uploads ranges that may be packed. They go packed if a sample of
 * them shrinks and that has been the faster way; `plan->route` then says so. */
tailrace_status tr_stage_upload(const tr_scope *scope, const tr_transfer *plain,
                                const tailrace_copy_range *ranges, size_t count, tr_copy_plan *plan,
                                const tr_lease *lease);

#endif

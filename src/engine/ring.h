/* The pinned ring that pageable memory passes through. Each context that copies has one, up to two
 * for a GPU; green contexts share that of the primary context. A copy leases a run of its slots for
 * the length of one call, and never waits for them.
 *
 * The ring is our own mapping, so a reset of the context unpins it but cannot free it while
 * workers use it. Every lease checks that it is still pinned.
 */
#ifndef TR_ENGINE_RING_H
#define TR_ENGINE_RING_H

#include <tailrace/copy.h>

#include "backend/backend.h"
#include "base/util.h"

#define TR_RING_SLOT_BYTES (2 * TR_MIB)
#define TR_RING_BYTES (64 * TR_RING_SLOT_BYTES)

/* Setting a ring up takes about as long as the driver loses on this many bytes. Until that many
 * have been offered, copies go to the driver: a program that copies little never pays for the ring.
 */
#define TR_RING_PAYBACK_BYTES (64 * TR_MIB)

typedef struct tr_lease {
    struct tr_ring *ring;
    uint64_t slots; /* a bit for each */
    char *start;
    size_t bytes;
} tr_lease;

/* Leases up to `staging_bytes`, rounded up to slots, for a copy of `copy_bytes`. Returns the staged
 * route, or the reason to go to the driver. Call only once the copy's stream has reached it. */
tailrace_route tr_ring_lease(const tr_scope *scope, size_t copy_bytes, size_t staging_bytes,
                             tr_lease *lease);

/* Nothing may be reading or writing the slots. */
void tr_ring_release(const tr_lease *lease);

/* After a failure, when the streams may still be using the slots: waits for them first. If even
 * that fails, nobody gets the slots until the context is reset. Keeps the error message. */
void tr_ring_release_after(const tr_scope *scope, const tr_lease *lease, void *const *streams,
                           size_t count);

#endif

/* A copy between two GPUs that cannot reach each other: down into the ring and up again, piece by
 * piece, with both links busy at once. The CPU moves no byte. */
#ifndef TR_COPY_RELAY_H
#define TR_COPY_RELAY_H

#include "engine/ring.h"

/* The stream must have reached the copy, which is complete on return. Always releases the lease. */
tailrace_status tr_relay(const tr_scope *scope, const tr_copy *copy, const tr_lease *lease);

#endif

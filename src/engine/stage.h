/* Moving a transfer through a staging area, which is usually part of the ring.
 *
 * The team moves blocks between the host's side and the staging area. The calling thread alone
 * calls the driver: it enqueues runs of blocks on the caller's own stream, so the copy is ordered
 * exactly as the driver's would be. When it returns, the copy is complete on both sides.
 */
#ifndef TR_ENGINE_STAGE_H
#define TR_ENGINE_STAGE_H

#include "engine/plan.h"
#include "engine/ring.h"
#include "engine/transfer.h"

/* Releases the lease, also after a failure. */
tailrace_status tr_stage(const tr_scope *scope, const tr_transfer *transfer,
                         const tr_copy_plan *plan, const tr_lease *lease);

/* For a transfer that cannot go to the driver instead: through the ring if the plan says so and
 * there is room, and otherwise through ordinary memory. Counts the payload under the route that it
 * took.
 */
tailrace_status tr_stage_or_bounce(const tr_scope *scope, const tr_transfer *transfer,
                                   tr_copy_plan plan);

/* Both sides are the host's, and the stream has reached the copy: the team needs no staging area.
 */
tailrace_status tr_move_on_host(const tr_transfer *transfer, const tr_copy_plan *plan);

#endif

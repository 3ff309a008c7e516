/* The slots that streamed groups pass through, and the fetches that fill them.
 *
 * A fetch that the GPU can make by itself is enqueued at once, behind the kernels that last read
 * its slot. One that needs the CPU goes to an I/O thread. Its user then waits for that thread, and
 * only afterwards makes a stream wait for the copies, so no stream ever waits for a thread.
 *
 * One thread at a time may call these, in a scope of the slots' context. */
#ifndef TR_WEIGHTS_SLOTS_H
#define TR_WEIGHTS_SLOTS_H

#include "weights/source.h"

typedef struct tr_slots tr_slots;

/* `memory` is the device memory of the plan's slots, of which there is at least one. Starts the
 * first fetches. Destroy the result after a failure too. */
tailrace_status tr_slots_create(const tr_scope *scope, tr_source *source,
                                const tr_weights_plan *plan, char *memory, tr_slots **slots);

/* Needs no scope. Copies that are enqueued may still run afterwards. NULL is ignored. */
void tr_slots_destroy(tr_slots *slots);

tailrace_status tr_slots_acquire(tr_slots *slots, size_t group, void *stream, char **address);
tailrace_status tr_slots_release(tr_slots *slots, size_t group, void *stream);

/* Fills in the counts and the times. */
tailrace_status tr_slots_measure(tr_slots *slots, tailrace_weights_info *info);

#endif

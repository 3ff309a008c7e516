/* Cutting a copy up. Its bytes are numbered as if packed: row after row, with no gaps.
 *
 * A copy that passes through other memory has two legs: from its source into packed memory, and
 * from there to its destination. A leg's packed side has no start; each section is given one. */
#ifndef TR_ENGINE_BOX_H
#define TR_ENGINE_BOX_H

#include "backend/backend.h"
#include "base/copy_loop.h"

/* The same bytes in as few planes and rows as both sides allow. The extent is not empty. */
tr_copy tr_copy_simplify(tr_copy copy);

tr_copy tr_leg_inward(const tr_copy *copy);
tr_copy tr_leg_outward(const tr_copy *copy);

typedef struct tr_section {
    size_t offset;
    size_t bytes;
    char *staged; /* where the byte at `offset` is; NULL for a whole copy, which has no such side */
} tr_section;

void tr_leg_run_on_cpu(const tr_copy *leg, tr_section section, const tr_copy_loop *loop);

/* Enqueues the section on the leg's stream. */
tailrace_status tr_leg_enqueue(const tr_backend *backend, const tr_copy *leg, tr_section section);

#endif

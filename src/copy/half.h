/* A staged copy has two halves: from its source into the staging area, and from there to its
 * destination. These calls move one section of one half, cut into boxes of rows and planes. */
#ifndef TR_COPY_HALF_H
#define TR_COPY_HALF_H

#include "backend/backend.h"
#include "base/copy_loop.h"
#include "copy/nd_layout.h"
#include "engine/section.h"

typedef struct tr_half {
    tr_nd nd;
    tr_end staged; /* the end whose address each section brings */
} tr_half;

/* The half of the copy that has the user's memory at the end `user`. */
tr_half tr_half_of(const tr_nd *nd, tr_end user);

/* Takes the largest box off the front of the section. False once the section is empty. */
bool tr_half_next_box(const tr_half *half, tr_section *section, tr_nd *box);

/* These two take rows and planes, as from tr_nd_from_copy. */
void tr_half_copy(const tr_half *half, tr_section section, const tr_copy_loop *loop);
tailrace_status tr_half_enqueue(const tr_half *half, const tr_backend *backend, tr_section section,
                                void *stream);

#endif

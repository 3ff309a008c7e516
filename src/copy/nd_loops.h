/* The ways to move a strided array. */
#ifndef TR_COPY_ND_LOOPS_H
#define TR_COPY_ND_LOOPS_H

#include "backend/backend.h"
#include "copy/nd_layout.h"

/* On the calling thread alone, in the order of the numbering. */
void tr_nd_move(const tr_nd *nd);

/* By the team, in tiles that keep both ends in the cache. */
void tr_nd_move_by_team(const tr_nd *nd);

/* Only enqueues. Both ends must be in reach of the scope's device. */
tailrace_status tr_nd_move_on_device(const tr_scope *scope, const tr_nd *nd, void *stream);

/* Copies between ends of any kind that do not overlap, as tailrace_memcpy_nd does. */
tailrace_status tr_nd_copy(const tr_scope *scope, const tr_nd *nd, void *stream);

#endif

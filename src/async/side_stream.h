/* Streams for work that follows a caller's stream, but is no part of it.
 *
 * Work of one kind that follows one stream gets its turns in order, so it loses nothing by sharing
 * a side stream. A stream for each piece would lose: a GPU has only a few hardware queues, and some
 * of many streams would share theirs with work that they have no need to wait for.
 */
#ifndef TR_ASYNC_SIDE_STREAM_H
#define TR_ASYNC_SIDE_STREAM_H

#include "backend/backend.h"

typedef struct tr_side_stream {
    tailrace_stream *stream; /* non-blocking */
    tr_context context;

    struct tr_side_stream *next;
    uintptr_t follows;
    unsigned kind;
    size_t users;
} tr_side_stream;

/* `stream` is the back end's handle, and `scope` is its. `kind` is the caller's to number. */
tailrace_status tr_side_stream_take(const tr_scope *scope, void *stream, unsigned kind,
                                    tr_side_stream **side);

/* NULL is ignored. */
void tr_side_stream_drop(tr_side_stream *side);

#endif

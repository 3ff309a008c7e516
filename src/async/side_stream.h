/* Streams for work that follows a caller's stream, but is no part of it.
 *
 * Copies of one kind that follow one stream get their turns in order, so they lose nothing by
 * sharing a side stream. A stream for each copy would be slower: a GPU has only a few hardware
 * queues, and streams that share one wait for each other.
 */
#ifndef TR_ASYNC_SIDE_STREAM_H
#define TR_ASYNC_SIDE_STREAM_H

#include "backend/backend.h"

typedef enum tr_side_kind {
    TR_SIDE_QUEUE, /* any work, of one queue or one job */
    TR_SIDE_UP,    /* copies that need an I/O thread */
    TR_SIDE_DOWN,
    TR_SIDE_ENQUEUED_UP, /* copies that need only be enqueued */
    TR_SIDE_ENQUEUED_DOWN,
} tr_side_kind;

typedef struct tr_side_stream {
    tailrace_stream *stream; /* non-blocking */
    tr_context context;

    struct tr_side_stream *next;
    uintptr_t follows;
    tr_side_kind kind;
    size_t users;
} tr_side_stream;

/* `follows` is the back end's handle of a stream of the scope, or the queue of TR_SIDE_QUEUE. */
tailrace_status tr_side_stream_take(const tr_scope *scope, const void *follows, tr_side_kind kind,
                                    tr_side_stream **side);

/* The stream is kept for later work, up to a limit. NULL is ignored. */
void tr_side_stream_drop(tr_side_stream *side);

#endif

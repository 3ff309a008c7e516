/* What the rest of the library needs of streams and events. */
#ifndef TR_BACKEND_STREAM_H
#define TR_BACKEND_STREAM_H

#include "backend/backend.h"

/* Opens a scope for work on `stream`, and gives the back end's handle for it. `stream` is a
 * tailrace_stream or already such a handle, NULL included. */
tailrace_status tr_stream_enter(void *stream, tr_scope *scope, void **handle);

/* As tailrace_event_create, with TR_EVENT_* flags. */
tailrace_status tr_event_create(unsigned flags, tailrace_event **event);

/* As tailrace_event_wait, but keeps a core busy for no more than `poll_ns`. Then it sleeps in the
 * driver if the event has TR_EVENT_SLEEPS, and otherwise naps: that flag would slow every other
 * wait for the event too. */
tailrace_status tr_event_await(tailrace_event *event, uint64_t poll_ns);

/* Polls and naps in the same way, until the event is reached or tr_now_ns passes the deadline. */
tailrace_status tr_event_await_until(tailrace_event *event, uint64_t poll_ns, uint64_t deadline_ns,
                                     bool *reached);

#endif

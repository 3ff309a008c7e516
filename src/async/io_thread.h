/* I/O threads make calls that block, so that the thread that sends the request need not.
 *
 * Unlike the team's workers, an I/O thread calls the driver and may wait for long. Requests with
 * the same key run in order on one thread; requests with different keys never wait for each other.
 * A thread sleeps while it has no request, and then serves the next key that needs one.
 */
#ifndef TR_ASYNC_IO_THREAD_H
#define TR_ASYNC_IO_THREAD_H

#include "backend/backend.h"
#include "base/error.h"

#define TR_MAX_IO_THREADS 256

/* How long a request polls for the event that it follows, before it starts to sleep. */
#define TR_IO_POLL_NS 1000000

/* Must stay in place until it has ended. One that is all zero counts as having ended well. */
typedef struct tr_io_request {
    tailrace_status (*run)(void *argument);
    void *argument;
    tr_context context; /* current while it runs; all zero for none */

    struct tr_io_request *next; /* the fields from here on are the I/O thread's */
    bool pending;
    tailrace_status status;
    tr_error_text message;
} tr_io_request;

/* `key` is any address of the sender's own. */
tailrace_status tr_io_request_send(tr_io_request *request, const void *key);

/* Ends a request that still waits behind another, with TAILRACE_ERROR_CANCELLED. */
void tr_io_request_withdraw(tr_io_request *request);

/* Waits until the request has ended, or tr_now_ns has reached the deadline. */
bool tr_io_request_ends_by(const tr_io_request *request, uint64_t deadline_ns);

static inline bool tr_io_request_has_ended(const tr_io_request *request)
{
    return tr_io_request_ends_by(request, 0);
}

/* Gives the request's status, and its message. */
tailrace_status tr_io_request_wait(const tr_io_request *request);

#endif

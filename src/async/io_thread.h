/* Couriers make the calls that block for as long as a copy takes, so that their sender need not.
 *
 * Unlike the team's workers, a courier calls the driver and may wait for long. Errands with the
 * same key run in order on one courier; errands with different keys never wait for each other.
 * A courier sleeps while it has no errand, and then serves the next key that needs one.
 */
#ifndef TR_ASYNC_IO_THREAD_H
#define TR_ASYNC_IO_THREAD_H

#include "backend/backend.h"
#include "base/error.h"

#define TR_MAX_IO_THREADS 256

/* How long an errand polls for the event that it follows. */
#define TR_IO_POLL_NS 1000000

/* Must stay in place until it has ended. One that is all zero counts as having ended well. */
typedef struct tr_io_request {
    tailrace_status (*run)(void *argument);
    void *argument;
    tr_context context; /* current while it runs */

    struct tr_io_request *next; /* from here on, the courier's */
    bool pending;
    tailrace_status status;
    tr_error_text message;
} tr_io_request;

/* `key` is any address of the sender's own. */
tailrace_status tr_io_request_send(tr_io_request *errand, const void *key);

bool tr_io_request_has_ended(const tr_io_request *errand);

/* Gives the errand's status, and its message. */
tailrace_status tr_io_request_wait(const tr_io_request *errand);

#endif

/* Copies that leave the calling thread free, from and to pageable memory too. Each is a
 * background job; async.h has those for all other work. */
#ifndef TAILRACE_ASYNC_COPY_H
#define TAILRACE_ASYNC_COPY_H

#include <stdbool.h>
#include <stddef.h>

#include <tailrace/status.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tailrace_copy tailrace_copy;

/* Starts a copy between any two pointers, and returns at once. The copy begins after the work that
 * `stream` has so far, but is no part of the stream: later work there does not wait for it, and
 * nothing orders two copies. Leave both ranges alone until it has finished.
 *
 * `stream` is as for tailrace_memcpy_async, and must not be capturing. Pageable copies can be under
 * way for 256 pairs of a stream and a direction at once. */
tailrace_status tailrace_copy_start(void *dst, const void *src, size_t bytes, void *stream,
                                    tailrace_copy **copy);

/* Each of the next three gives the copy's error, if it has failed. */

/* Whether the copy has finished. Does not block. */
tailrace_status tailrace_copy_query(tailrace_copy *copy, bool *done);

/* Blocks until the copy has finished. */
tailrace_status tailrace_copy_wait(tailrace_copy *copy);

/* Holds the later work of `stream` back until the copy has finished. With pageable memory, this
 * blocks until the last piece is enqueued: a stream that waited for one of our threads could
 * deadlock with it inside the driver. `stream` must not be capturing. */
tailrace_status tailrace_copy_precede(tailrace_copy *copy, void *stream);

/* Waits for the copy first. NULL is ignored. */
void tailrace_copy_destroy(tailrace_copy *copy);

#ifdef __cplusplus
}
#endif

#endif

/* Background jobs: any work that blocks, such as a copy, a batch, a file's transfer, a load or a
 * save, run on one of Tailrace's threads.
 *
 * No stream ever waits for such a thread, since the two could deadlock inside the driver. A job
 * follows a stream's earlier work, and tailrace_async_precede makes later work follow the job. */
#ifndef TAILRACE_ASYNC_H
#define TAILRACE_ASYNC_H

#include <stdbool.h>
#include <stddef.h>

#include <tailrace/batch.h>
#include <tailrace/status.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tailrace_async tailrace_async;

/* A job's work. It runs in the context of the stream that the job follows, and may call Tailrace
 * and CUDA. `options` has the job's own stream, on which the work must enqueue whatever it leaves
 * unfinished, and a `progress` that returns false once the job is cancelled. Pass it to the calls
 * that take such options, or copy those fields and `user` into options of your own.
 *
 * The status becomes the job's, with the thread's tailrace_last_error. */
typedef tailrace_status tailrace_async_work(const tailrace_batch_options *options, void *user);

typedef struct tailrace_async_options {
    size_t struct_size;
    tailrace_async_work *work;
    void *user;   /* must stay valid until the job has ended */
    void *stream; /* the job follows its work so far; as for tailrace_memcpy_async */
    /* Any address of yours. Jobs with the same one run one at a time, in the order in which they
     * were started. Behind a job of another context, one waits only until that job's work has
     * returned. With NULL, the job waits for no other. */
    const void *queue;
} tailrace_async_options;

/* Starts a job, and returns at once. The stream must not be capturing, and its later work does not
 * wait for the job. Up to 256 threads serve the jobs, one for each queue or lone job under way;
 * past that, this fails with TAILRACE_ERROR_OUT_OF_MEMORY. */
tailrace_status tailrace_async_start(const tailrace_async_options *options, tailrace_async **job);

/* A job has ended once its work has returned and its stream is idle. From then on the next three
 * calls give its error, if it has failed. */

/* Whether the job has ended. Does not block. */
tailrace_status tailrace_async_query(tailrace_async *job, bool *done);

/* Blocks until the job has ended, or fails with TAILRACE_ERROR_TIMEOUT and lets it go on. The
 * timeout is as poll's: 0 does not block, and a negative one never ends. */
tailrace_status tailrace_async_wait(tailrace_async *job, int timeout_ms);

/* Holds the later work of `stream` back until the job has ended. Blocks until the job's work has
 * returned, but not for what that has enqueued. `stream` must not be capturing. */
tailrace_status tailrace_async_precede(tailrace_async *job, void *stream);

/* Asks the job to end soon with TAILRACE_ERROR_CANCELLED, and does not block. Work that has not
 * begun never will; work under way stops at its next report of progress, or may still succeed.
 * Wait for the job before you free what it uses. */
tailrace_status tailrace_async_cancel(tailrace_async *job);

/* A descriptor that polls as readable once the job has ended. It stays the job's: do not read or
 * close it. Until then it takes one more of the 256 threads. */
tailrace_status tailrace_async_descriptor(tailrace_async *job, int *descriptor);

/* Waits for the job first. NULL is ignored. */
void tailrace_async_destroy(tailrace_async *job);

#ifdef __cplusplus
}
#endif

#endif

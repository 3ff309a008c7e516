/* Many copies as one job: they share one pass through the ring, so that small ones go about as fast
 * as one large one. */
#ifndef TAILRACE_BATCH_H
#define TAILRACE_BATCH_H

#include <stdbool.h>
#include <stddef.h>

#include <tailrace/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Called on the thread that runs a job, once `done` of its `count` elements or bytes are complete.
 * Returns true to go on, or false to end the job with TAILRACE_ERROR_CANCELLED. */
typedef bool tailrace_progress(size_t done, size_t count, void *user);

typedef struct tailrace_batch_options {
    size_t struct_size;
    void *stream; /* the batch follows its work so far; as for tailrace_memcpy_async */
    /* Counts bytes, and is called at least every 256 MiB, and ten times a second while a pipe keeps
     * it waiting. A copy that need only be enqueued, as between pinned and device memory, counts
     * once it is: only the stream tells when its memory is free again. The callback must not call
     * Tailrace or CUDA. May be NULL. */
    tailrace_progress *progress;
    void *user;
    bool durable; /* only saves heed it: as for tailrace_file_commit */
} tailrace_batch_options;

typedef struct tailrace_copy_range {
    void *dst;
    const void *src;
    size_t bytes; /* may be 0 */
} tailrace_copy_range;

/* As a tailrace_memcpy_async of each range, in no order: no destination may overlap another range.
 * All ranges are checked before any byte moves. `options` may be NULL. */
tailrace_status tailrace_memcpy_batch(const tailrace_copy_range *ranges, size_t count,
                                      const tailrace_batch_options *options);

#ifdef __cplusplus
}
#endif

#endif

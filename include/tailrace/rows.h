/* Copies of rows that are chosen by indices, in memory of any kind: blocks of a cache, say, or rows
 * of an embedding table. */
#ifndef TAILRACE_ROWS_H
#define TAILRACE_ROWS_H

#include <stdbool.h>
#include <stddef.h>

#include <tailrace/batch.h>
#include <tailrace/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/* For each i below `count`, row src_indices[i] of `src` goes to row dst_indices[i] of `dst`. */
typedef struct tailrace_rows_copy {
    size_t struct_size;
    size_t width; /* bytes of a row; may be 0, and the indices are still checked */
    size_t count; /* may be 0 */

    void *dst;        /* row 0, with any alignment */
    size_t dst_rows;  /* how many the array has */
    size_t dst_pitch; /* bytes from one row to the next: at least `width`, or 0 for `width` */
    /* `count` signed integers, aligned and dense, on the host or on a GPU. A negative one counts
     * from the end. NULL stands for 0, 1, 2 and so on, and the array then needs `count` rows. */
    const void *dst_indices;
    size_t dst_index_bytes; /* 4 or 8; ignored without indices */

    const void *src;
    size_t src_rows;
    size_t src_pitch;
    const void *src_indices;
    size_t src_index_bytes;

    /* Between pinned and device memory, or within one device, only enqueue the copy. The arrays,
     * and indices on the GPU, must then last until the stream has done it. Any other copy blocks.
     */
    bool non_blocking;
} tailrace_rows_copy;

/* Copies the rows in the order of `options->stream`. A call that blocks returns when they have all
 * arrived. Indices on the host are consumed on return in any case: a call that only enqueues reads
 * them at once, and not in the stream's order. `options` may be NULL.
 *
 * Bytes between rows, and rows that are not chosen, are never written. Of rows that go to one
 * place, one arrives whole; which one is not specified. The destination must share no byte with the
 * source or the indices, whichever rows are chosen. A capturing stream is refused with
 * TAILRACE_ERROR_UNSUPPORTED. A copy may run kernels, and take up to 64 MiB from the device's pool.
 * One that needs a kernel is refused in the same way for memory of another context on that GPU.
 *
 * An index out of range fails with TAILRACE_ERROR_BAD_INDEX, and the message names it. Nothing
 * outside the arrays is touched, even if indices change during the call. Indices on the host are
 * checked before any byte moves. With a bad one on the GPU, other rows may have been copied. If
 * that call only enqueued, it has returned TAILRACE_OK: the GPU skips the bad rows and copies the
 * rest, and the process's next blocking call of this function to end after that fails in its place,
 * once it has made its own copy.
 *
 * A call also blocks if its indices are on another GPU. The first call in a context loads the
 * kernels, which may wait for the GPU. They are fastest when the addresses, the pitches and the
 * width are multiples of 16. Of a mapped file, which may be larger than RAM, only the pages of
 * the chosen rows are read. */
tailrace_status tailrace_memcpy_rows(const tailrace_rows_copy *copy,
                                     const tailrace_batch_options *options);

#ifdef __cplusplus
}
#endif

#endif

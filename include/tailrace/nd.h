/* Copies between arrays of any number of dimensions, with any strides, in memory of any kind. */
#ifndef TAILRACE_ND_H
#define TAILRACE_ND_H

#include <stddef.h>

#include <tailrace/batch.h>
#include <tailrace/status.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TAILRACE_MAX_DIMENSIONS 64

typedef struct tailrace_nd_range {
    void *dst; /* the element whose indices are all 0 */
    const void *src;
    size_t element_bytes; /* may be 0, as may any extent */
    size_t dimensions;    /* 0 for one element */
    const size_t *shape;
    /* Bytes from one index to the next, of any sign and alignment; NULL for C order with no gaps.
     * A source may repeat its elements, with a stride of 0. A destination must not. */
    const ptrdiff_t *dst_strides;
    const ptrdiff_t *src_strides;
} tailrace_nd_range;

/* As tailrace_memcpy_batch. Bytes between a destination's elements are never written.
 *
 * A destination may overlap its own source, which then passes through temporary memory of its
 * size. An array that is not dense in one order at both ends may take up to 64 MiB from the
 * device's pool. For these two the stream must not be capturing. `progress` is called at least
 * every 1 GiB.
 *
 * An array crosses the link without its gaps, in the host's order, and a kernel arranges it if
 * the GPU's end has another order. Between two GPUs it passes through the host, unless it is
 * rows of 512 bytes or more. */
tailrace_status tailrace_memcpy_nd(const tailrace_nd_range *ranges, size_t count,
                                   const tailrace_batch_options *options);

#ifdef __cplusplus
}
#endif

#endif

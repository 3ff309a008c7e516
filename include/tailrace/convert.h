/* Copies that convert each element on the way. The narrower type crosses the link, and the wider
 * one never exists whole on the other side. */
#ifndef TAILRACE_CONVERT_H
#define TAILRACE_CONVERT_H

#include <stddef.h>

#include <tailrace/batch.h>
#include <tailrace/dtype.h>
#include <tailrace/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/* As tailrace_nd_range, with a type for each end. Elements may have any alignment. */
typedef struct tailrace_convert_range {
    size_t struct_size; /* the same in every range of a call */
    void *dst;
    const void *src;
    tailrace_dtype dst_dtype;
    tailrace_dtype src_dtype;
    size_t dimensions;
    const size_t *shape;
    const ptrdiff_t *dst_strides; /* in bytes; NULL for C order with no gaps */
    const ptrdiff_t *src_strides;
} tailrace_convert_range;

/* As tailrace_memcpy_nd, for memory of any kind, but the stream must not be capturing, and no
 * destination that is converted may overlap its source. Equal types are copied. These are offered:
 *
 *  - among float64, float32, float16 and bfloat16;
 *  - from signed and unsigned integers of 8 and 16 bits to those four;
 *  - between int64 and int32.
 *
 * Any other pair fails with TAILRACE_ERROR_UNSUPPORTED before a byte moves. Floats round to the
 * nearest value, ties to even, and keep subnormals and the sign of zero; float64 narrows through
 * float32; a NaN stays a NaN. An int64 that int32 cannot hold fails with
 * TAILRACE_ERROR_INVALID_ARGUMENT, and the destinations are then partly written.
 *
 * `progress` counts the bytes of the narrower type. Where the wider end is on a GPU, a kernel
 * converts, so the GPU must have room to run one. That takes at most 64 MiB of its memory. */
tailrace_status tailrace_memcpy_convert(const tailrace_convert_range *ranges, size_t count,
                                        const tailrace_batch_options *options);

#ifdef __cplusplus
}
#endif

#endif

/* Arrays of floats that are packed once on the host, and then sent many times in fewer bytes.
 *
 * Packing is lossless for any bits. Typical weights shrink to 0.71 of their size as bfloat16, 0.86
 * as float32 and 0.89 as float16; data that does not shrink is kept as it is. The layout is
 * private, and may change with any version. */
#ifndef TAILRACE_PACKED_H
#define TAILRACE_PACKED_H

#include <stddef.h>

#include <tailrace/buffer.h>
#include <tailrace/dtype.h>
#include <tailrace/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It never changes, so many threads may unpack it at once. */
typedef struct tailrace_packed tailrace_packed;

typedef struct tailrace_pack_options {
    size_t struct_size;
    const void *src;      /* host memory, which nothing may write during the call */
    size_t bytes;         /* may be 0 */
    tailrace_dtype dtype; /* any but bfloat16, float16 and float32 is stored as it is */
    /* TAILRACE_MEMORY_PINNED, which the GPU reads with no work for the CPU, or
     * TAILRACE_MEMORY_PAGEABLE. The default is pinned memory if the budget has room. */
    tailrace_memory_kind kind;
} tailrace_pack_options;

/* Packs on the CPU. The source is not needed afterwards. */
tailrace_status tailrace_pack(const tailrace_pack_options *options, tailrace_packed **packed);

/* Writes the original bytes to `dst`, in memory of any kind, in the order of `stream` as
 * tailrace_memcpy_async does. From pinned memory to a GPU this only enqueues. A kernel unpacks on
 * the GPU, which must have room to run one. The stream must not be capturing. */
tailrace_status tailrace_unpack(void *dst, const tailrace_packed *packed, void *stream);

typedef struct tailrace_packed_info {
    size_t struct_size;
    size_t bytes;        /* of the original */
    size_t stored_bytes; /* that it takes, and that cross the link */
    tailrace_memory_kind kind;
} tailrace_packed_info;

tailrace_status tailrace_packed_describe(const tailrace_packed *packed, tailrace_packed_info *info);

/* Work that unpacks it must have finished. It may wait for the device. NULL is ignored. */
void tailrace_packed_destroy(tailrace_packed *packed);

#ifdef __cplusplus
}
#endif

#endif

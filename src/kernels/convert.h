/* The kernel that converts a dense array's elements to another type. */
#ifndef TR_KERNELS_CONVERT_H
#define TR_KERNELS_CONVERT_H

#include <tailrace/dtype.h>
#include <tailrace/status.h>

#include "kernels/portable.h"

#define TR_CONVERT_THREADS 256

/* A block converts this much of the wider type at a time. */
#define TR_CONVERT_TILE_BYTES 16384

typedef struct tr_conversion {
    tailrace_dtype to;
    tailrace_dtype from;
} tr_conversion;

/* Each end is device memory or mapped host memory, at any alignment. */
typedef struct tr_convert_argument {
    char *dst;
    const char *src;
    size_t count;
    tr_conversion conversion; /* one that tailrace/convert.h offers, between different types */
    /* From int64 to int32, a value that does not fit is stored here; it is never 0. Otherwise this
     * is not touched, and may be NULL. */
    int64_t *misfit;
} tr_convert_argument;

/* The same work on the CPU, one element at a time. Stops at a misfit and returns it, or returns 0.
 */
int64_t tr_convert_elements(tr_conversion conversion, void *dst, const void *src, size_t count);

/* Fails as tr_builtin_launch does. */
tailrace_status tr_convert_enqueue(const tr_convert_argument *argument, void *stream);

#endif

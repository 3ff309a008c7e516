/* The kernel that converts a dense array's elements to another type. */
#ifndef TR_KERNELS_CONVERT_H
#define TR_KERNELS_CONVERT_H

#include <tailrace/dtype.h>
#include <tailrace/status.h>

#include "kernels/portable.h"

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

/* Fails as tr_builtin_launch does. */
tailrace_status tr_convert_enqueue(const tr_convert_argument *argument, void *stream);

#endif

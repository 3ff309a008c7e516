/* Arrays whose elements change their type on the way, as transfers for the staging loop.
 *
 * The narrower type crosses the link. So the team converts where the wider end is the host's, and a
 * kernel converts where it is the device's, through a few MiB of scratch memory. */
#ifndef TR_ENGINE_CONVERTING_H
#define TR_ENGINE_CONVERTING_H

#include "engine/transfer.h"
#include "kernels/convert.h"

/* Moves a section of an array's bytes, numbered as if it were dense, between the array and
 * `section.staged`: into it for a source, and out of it for a destination. It is called on any
 * thread, for whole elements, and must not call CUDA. */
typedef tailrace_status tr_host_access(const void *context, tr_section section);

typedef struct tr_converted_end {
    char *dense;    /* the elements in a row; NULL for an end on the host that needs `access` */
    bool on_device; /* which is the scope's */
    tr_host_access *access;
    const void *context;
} tr_converted_end;

/* An array whose types are equal is only copied. Its elements are then whole bytes. */
typedef struct tr_converted_array {
    tr_conversion conversion;
    size_t count; /* not 0; the bytes of all arrays together do not overflow */
    tr_converted_end dst;
    tr_converted_end src;
} tr_converted_array;

typedef struct tr_converting {
    const tr_scope *scope; /* NULL if every end is known to be the host's */
    void *stream;
    tr_meter *meter; /* counts tr_converted_bytes; may be NULL */
    bool may_block;  /* an access may wait for storage */
} tr_converting;

static inline size_t tr_dtype_bytes(tailrace_dtype dtype)
{
    return tailrace_dtype_bits(dtype) / 8;
}

/* Of the narrower type. */
static inline size_t tr_converted_bytes(tr_conversion conversion, size_t count)
{
    return count * tr_min(tr_dtype_bytes(conversion.to), tr_dtype_bytes(conversion.from));
}

/* Fails with TAILRACE_ERROR_UNSUPPORTED, naming both types, unless they are equal or the conversion
 * is offered. */
tailrace_status tr_conversion_check(tr_conversion conversion);

/* Moves the arrays in the stream's order; those that go the same way share one pass. On return only
 * conversions within the device may still be under way. */
tailrace_status tr_convert_arrays(const tr_converting *job, const tr_converted_array *arrays,
                                  size_t count);

#endif

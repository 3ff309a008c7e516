/* The vector forms' `convert`. See vector.h. */
#ifndef TR_TRANSFORM_CONVERT_VECTORS_H
#define TR_TRANSFORM_CONVERT_VECTORS_H

#include "kernels/convert_element.h"
#include "transform/vector.h"

#define BYTES_AHEAD 4096

/* In the high half of each. AVX512-BF16 is of no use here, as it flushes subnormals. */
INLINE vector round_to_bfloat16(vector floats)
{
    const vector32 bits = (vector32)floats;
    return where_nan(floats, (vector)(bits | 0x400000), (vector)(bits + 0x7fff + (bits >> 16 & 1)));
}

/* Converts half as many elements as a vector has bytes. Gives nonzero bits for a misfit. */
INLINE vector convert_some(tailrace_dtype to, tailrace_dtype from, char *dst, const char *src,
                           bool streaming)
{
    const size_t half = VECTOR_BYTES / 4 * tr_element_bytes(from); /* of the source */
    vector misfits = {0};
    if (tr_element_bytes(to) == 2) {
        const vector a = load_converted(from, src), b = load_converted(from, src + half);
        store(dst,
              to == TAILRACE_DTYPE_FLOAT16
                  ? to_float16(a, b)
                  : unzip(round_to_bfloat16(a), round_to_bfloat16(b), 2, true),
              streaming);
        return misfits;
    }
#pragma GCC unroll 2
    for (int i = 0; i < 2; i++, src += half, dst += VECTOR_BYTES / 4 * tr_element_bytes(to)) {
        if (to == TAILRACE_DTYPE_FLOAT32) {
            store(dst, load_converted(from, src), streaming);
        } else if (to == TAILRACE_DTYPE_FLOAT64) {
            const vector floats = load_converted(from, src);
            store(dst, to_float64(floats, false), streaming);
            store(dst + VECTOR_BYTES, to_float64(floats, true), streaming);
        } else if (to == TAILRACE_DTYPE_INT64) {
            store(dst, load_converted(from, src), streaming);
            store(dst + VECTOR_BYTES, load_converted(from, src + half / 2), streaming);
        } else {
            const vector a = load(src), b = load(src + VECTOR_BYTES), low = unzip(a, b, 4, false);
            misfits |= unzip(a, b, 4, true) ^ (vector)((signed_vector32)low >> 31);
            store(dst, low, streaming);
        }
    }
    return misfits;
}

/* Returns whether every element fits. */
INLINE bool convert_as(tailrace_dtype to, tailrace_dtype from, char *dst, const char *src,
                       size_t count, bool streaming)
{
    const size_t dst_size = tr_element_bytes(to), src_size = tr_element_bytes(from);
    vector misfits = {0};
    for (size_t first = 0; first < count; first += TR_CONVERT_STEP) {
        /* Past the source's end, the device may still be writing. */
        if ((count - first - TR_CONVERT_STEP) * src_size >= BYTES_AHEAD) {
#pragma GCC unroll 4
            for (size_t at = 0; at < TR_CONVERT_STEP * src_size; at += TR_CACHE_LINE)
                tr_prefetch((uintptr_t)src + first * src_size + BYTES_AHEAD + at);
        }
#pragma GCC unroll 4
        for (size_t i = 0; i < TR_CONVERT_STEP; i += VECTOR_BYTES / 2)
            misfits |= convert_some(to, from, dst + (first + i) * dst_size,
                                    src + (first + i) * src_size, streaming);
    }
    return plane_of(at_most(misfits, 1), 0) == 0;
}

INLINE bool convert_to_floats(tailrace_dtype to, tailrace_dtype from, char *dst, const char *src,
                              size_t count, bool streaming)
{
#define TO(dtype)                                                                                  \
    (to == (dtype) && from != (dtype) && convert_as(dtype, from, dst, src, count, streaming))
    return TO(TAILRACE_DTYPE_BFLOAT16) || TO(TAILRACE_DTYPE_FLOAT16) ||
           TO(TAILRACE_DTYPE_FLOAT32) || TO(TAILRACE_DTYPE_FLOAT64);
#undef TO
}

TARGET static int64_t convert(tr_conversion conversion, char *dst, const char *src, size_t count,
                              bool streaming)
{
    bool done = false;
    switch (conversion.from) {
#define FROM(dtype, function, to)                                                                  \
    case dtype:                                                                                    \
        done = function(to, dtype, dst, src, count, streaming);                                    \
        break
        FROM(TAILRACE_DTYPE_FLOAT64, convert_to_floats, conversion.to);
        FROM(TAILRACE_DTYPE_FLOAT32, convert_to_floats, conversion.to);
        FROM(TAILRACE_DTYPE_FLOAT16, convert_to_floats, conversion.to);
        FROM(TAILRACE_DTYPE_BFLOAT16, convert_to_floats, conversion.to);
        FROM(TAILRACE_DTYPE_INT8, convert_to_floats, conversion.to);
        FROM(TAILRACE_DTYPE_UINT8, convert_to_floats, conversion.to);
        FROM(TAILRACE_DTYPE_INT16, convert_to_floats, conversion.to);
        FROM(TAILRACE_DTYPE_UINT16, convert_to_floats, conversion.to);
        FROM(TAILRACE_DTYPE_INT32, convert_as, TAILRACE_DTYPE_INT64);
        FROM(TAILRACE_DTYPE_INT64, convert_as, TAILRACE_DTYPE_INT32);
#undef FROM
    default:
        break;
    }
    /* The plain loop finds which value does not fit. */
    return done ? 0 : tr_convert_elements(conversion, dst, src, count);
}

#endif

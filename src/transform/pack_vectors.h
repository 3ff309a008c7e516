/* The vector forms' `pack`. See vector.h. */
#ifndef TR_TRANSFORM_PACK_VECTORS_H
#define TR_TRANSFORM_PACK_VECTORS_H

#include "kernels/unpack_layout.h"
#include "transform/vector.h"

/* Loads the high halves of as many values as fill a vector with them. Those of float32 have low
 * halves, which go to `low_halves`. */
INLINE vector take_halves(tr_pack_format format, char *low_halves, const char *src, bool streaming)
{
    if (format != TR_PACK_FLOAT32)
        return load(src);
    const vector a = load(src), b = load(src + VECTOR_BYTES);
    store(low_halves, unzip(a, b, 2, false), streaming);
    return unzip(a, b, 2, true);
}

INLINE void store_plane(uint8_t *dst, vector bytes, int bit)
{
    const uint64_t plane = plane_of(bytes, bit);
    memcpy(dst, &plane, VECTOR_BYTES / 8);
}

INLINE size_t pack_as(tr_pack_format format, uint8_t base, char *dst, uint8_t *rest,
                      const char *src, bool streaming)
{
    const tr_pack_layout layout = tr_pack_layout_of(format);
    const size_t step = VECTOR_BYTES * layout.value_bytes, pitch = layout.plane_bytes;
    uint8_t *const escapes = rest + (layout.escapes - layout.planes);
    uint8_t *escape = escapes, *planes = rest;
    for (size_t i = 0; i < layout.values;
         i += VECTOR_BYTES, src += step, planes += VECTOR_BYTES / 8) {
        /* This runs on into the next chunk, which then arrives while `rest` is copied out. */
        read_ahead(src, step);
        vector a = take_halves(format, dst + 2 * i, src, streaming);
        vector b = take_halves(format, dst + 2 * i + VECTOR_BYTES, src + step / 2, streaming);
        if (format != TR_PACK_FLOAT16) {
            a = rotate_halves(a);
            b = rotate_halves(b);
        }
        store(dst + layout.raw + i, unzip(a, b, 1, false), streaming);

        vector exponents = unzip(a, b, 1, true);
        if (format == TR_PACK_FLOAT16) {
            store_plane(planes + 3 * pitch, exponents, 0);
            store_plane(planes + 4 * pitch, exponents, 1);
            store_plane(planes + 5 * pitch, exponents, 7);
            exponents = (vector)((vector16)exponents >> 2) & 31;
        }
        const vector codes = at_most(base - exponents, TR_PACK_ESCAPE);
        store_plane(planes, codes, 0);
        store_plane(planes + pitch, codes, 1);
        store_plane(planes + 2 * pitch, codes, 2);

        const uint64_t escaped = where_equal(codes, TR_PACK_ESCAPE);
        store_chosen(escape, exponents, escaped);
        escape += __builtin_popcountll(escaped);
    }
    return (size_t)(escape - escapes);
}

TARGET static size_t pack(tr_pack_format format, uint8_t base, char *dst, uint8_t *rest,
                          const char *src, bool streaming)
{
    if (format == TR_PACK_BFLOAT16)
        return pack_as(TR_PACK_BFLOAT16, base, dst, rest, src, streaming);
    if (format == TR_PACK_FLOAT16)
        return pack_as(TR_PACK_FLOAT16, base, dst, rest, src, streaming);
    return pack_as(TR_PACK_FLOAT32, base, dst, rest, src, streaming);
}

#endif

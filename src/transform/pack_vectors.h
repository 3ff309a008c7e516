/* The vector forms' `pack`. See vector.h. */
#ifndef TR_TRANSFORM_PACK_VECTORS_H
#define TR_TRANSFORM_PACK_VECTORS_H

#include "kernels/unpack_layout.h"
#include "transform/vector.h"

#define PIECE_BYTES TR_READ_AHEAD_TURN

/* Unlike a copy loop's prefetching, it runs on into the next chunk, which is then at hand for its
 * sample. */
INLINE void read_ahead(uintptr_t address)
{
    const uintptr_t ahead = tr_pages_in_turn(address - address % PIECE_BYTES + TR_READ_AHEAD_GROUP);
    tr_prefetch(ahead);
    tr_prefetch(ahead + TR_CACHE_LINE);
}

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

/* Packs as many values as a vector has bytes, from value `first` on. Returns how many escape. */
INLINE size_t pack_some(tr_pack_format format, uint8_t base, char *dst, uint8_t *planes,
                        uint8_t *escapes, const char *src, size_t first, bool streaming)
{
    const tr_pack_layout layout = tr_pack_layout_of(format);
    const size_t second = first + VECTOR_BYTES / 2, pitch = layout.plane_bytes;
    vector a = take_halves(format, dst + 2 * first, src + first * layout.value_bytes, streaming);
    vector b = take_halves(format, dst + 2 * second, src + second * layout.value_bytes, streaming);
    if (format != TR_PACK_FLOAT16) {
        a = rotate_halves(a);
        b = rotate_halves(b);
    }
    store(dst + layout.raw + first, unzip(a, b, 1, false), streaming);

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
    store_chosen(escapes, exponents, escaped);
    return (size_t)__builtin_popcountll(escaped);
}

INLINE size_t pack_as(tr_pack_format format, uint8_t base, char *dst, uint8_t *rest,
                      const char *src, bool streaming)
{
    const tr_pack_layout layout = tr_pack_layout_of(format);
    const size_t step = PIECE_BYTES / sizeof(uint16_t); /* in values */
    uint8_t *const escapes = rest + (layout.escapes - layout.planes);
    uint8_t *escape = escapes;
    for (size_t first = 0; first < layout.values; first += step) {
        read_ahead((uintptr_t)src + first * layout.value_bytes);
        if (format == TR_PACK_FLOAT32)
            read_ahead((uintptr_t)src + first * layout.value_bytes + PIECE_BYTES);
#pragma GCC unroll 4
        for (size_t i = 0; i < step; i += VECTOR_BYTES, rest += VECTOR_BYTES / 8)
            escape += pack_some(format, base, dst, rest, escape, src, first + i, streaming);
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

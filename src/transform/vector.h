/* What the vector forms of the loops are written in. The file of an instruction set defines TARGET
 * and VECTOR_BYTES, includes this, defines the functions that it declares, and then includes
 * convert_vectors.h and pack_vectors.h. Every loop is thus compiled for constant types. */
#ifndef TR_TRANSFORM_VECTOR_H
#define TR_TRANSFORM_VECTOR_H

#include <string.h>

#include "base/read_ahead.h"
#include "base/util.h"
#include "transform/loops.h"

#define INLINE TARGET static inline __attribute__((always_inline))

typedef uint8_t vector __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vector16 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vector32 __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t signed_vector32 __attribute__((vector_size(VECTOR_BYTES)));

INLINE void stream(void *dst, vector bytes);

/* Cuts `a` and then `b` into units of 1, 2 or 4 bytes, and gives the even or the odd ones. */
INLINE vector unzip(vector a, vector b, uint8_t unit, bool odd);

/* Loads as many elements as make a vector of float32, or from int32 of int64. */
INLINE vector load_converted(tailrace_dtype from, const void *src);

/* These take float32. */
INLINE vector to_float16(vector a, vector b);
INLINE vector to_float64(vector floats, bool high_half);
INLINE vector where_nan(vector floats, vector then, vector otherwise);

/* Moves the top bit of every 16 to the bottom, and the others up. */
INLINE vector rotate_halves(vector halves);

INLINE vector at_most(vector bytes, uint8_t limit);

/* These give a bit for each byte. */
INLINE uint64_t plane_of(vector bytes, int bit);
INLINE uint64_t where_equal(vector bytes, uint8_t value);

/* Stores the chosen bytes side by side, and up to TR_PACK_SLACK others after them. */
INLINE void store_chosen(uint8_t *dst, vector bytes, uint64_t chosen);

INLINE vector load(const void *src)
{
    vector bytes;
    memcpy(&bytes, src, sizeof bytes);
    return bytes;
}

INLINE void store(void *dst, vector bytes, bool streaming)
{
    if (streaming)
        stream(dst, bytes);
    else
        memcpy(dst, &bytes, sizeof bytes);
}

#if VECTOR_BYTES < 64
/* Only AVX-512 has an instruction for this. A branch for each byte would often be mispredicted, so
 * more bytes than are usually chosen are stored without one. */
INLINE void store_chosen(uint8_t *dst, vector bytes, uint64_t chosen)
{
    uint8_t spilled[2 * VECTOR_BYTES];
    memcpy(spilled, &bytes, sizeof bytes);
    memcpy(spilled + sizeof bytes, &bytes, sizeof bytes);
    volatile uint8_t *to = dst; /* or GCC joins the stores, which takes longer */
    chosen |= UINT64_MAX << VECTOR_BYTES;
    do {
#pragma GCC unroll 4
        for (int i = 0; i < VECTOR_BYTES / 8; i++, chosen &= chosen - 1)
            *to++ = spilled[__builtin_ctzll(chosen)];
    } while (chosen << (64 - VECTOR_BYTES) != 0);
}
#endif

#endif

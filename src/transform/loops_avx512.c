#include "transform/loops.h"

#if defined(__x86_64__)
#include <immintrin.h>

/* Every CPU with VBMI2 has the others. */
#define TARGET __attribute__((target("avx512f,avx512bw,avx512vbmi,avx512vbmi2,popcnt")))
#define VECTOR_BYTES 64
#include "transform/vector.h"

INLINE void stream(void *dst, vector bytes)
{
    _mm512_stream_si512(dst, (__m512i)bytes);
}

INLINE vector unzip(vector a, vector b, uint8_t unit, bool odd)
{
    const vector places = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                           16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31,
                           32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47,
                           48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63};
    const vector sources = places + (places & (uint8_t)-unit) + (uint8_t)(odd * unit);
    return (vector)_mm512_permutex2var_epi8((__m512i)a, (__m512i)sources, (__m512i)b);
}

INLINE __m256i load_half(const void *src)
{
    return _mm256_loadu_si256(src);
}

INLINE vector join(__m256i low, __m256i high)
{
    return (vector)_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

INLINE vector load_converted(tailrace_dtype from, const void *src)
{
    switch (from) {
    case TAILRACE_DTYPE_FLOAT64:
        return join((__m256i)_mm512_cvtpd_ps((__m512d)load(src)),
                    (__m256i)_mm512_cvtpd_ps((__m512d)load((const char *)src + VECTOR_BYTES)));
    case TAILRACE_DTYPE_FLOAT16:
        return (vector)_mm512_cvtph_ps(load_half(src));
    case TAILRACE_DTYPE_BFLOAT16:
        return (vector)_mm512_slli_epi32(_mm512_cvtepu16_epi32(load_half(src)), 16);
    case TAILRACE_DTYPE_INT8:
        return (vector)_mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128(src)));
    case TAILRACE_DTYPE_UINT8:
        return (vector)_mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128(src)));
    case TAILRACE_DTYPE_INT16:
        return (vector)_mm512_cvtepi32_ps(_mm512_cvtepi16_epi32(load_half(src)));
    case TAILRACE_DTYPE_UINT16:
        return (vector)_mm512_cvtepi32_ps(_mm512_cvtepu16_epi32(load_half(src)));
    case TAILRACE_DTYPE_INT32:
        return (vector)_mm512_cvtepi32_epi64(load_half(src));
    default:
        return load(src);
    }
}

/* The forms with a mask are used since GCC's unoptimized ones without draw a warning. */
INLINE vector to_float16(vector a, vector b)
{
    return join(_mm512_maskz_cvtps_ph(UINT16_MAX, (__m512)a, _MM_FROUND_TO_NEAREST_INT),
                _mm512_maskz_cvtps_ph(UINT16_MAX, (__m512)b, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vector to_float64(vector floats, bool high_half)
{
    const __m256i half = high_half ? _mm512_extracti64x4_epi64((__m512i)floats, 1)
                                   : _mm512_castsi512_si256((__m512i)floats);
    return (vector)_mm512_cvtps_pd((__m256)half);
}

INLINE vector where_nan(vector floats, vector then, vector otherwise)
{
    const __mmask16 nans = _mm512_cmpunord_ps_mask((__m512)floats, (__m512)floats);
    return (vector)_mm512_mask_mov_epi32((__m512i)otherwise, nans, (__m512i)then);
}

INLINE vector rotate_halves(vector halves)
{
    return (vector)_mm512_shldi_epi16((__m512i)halves, (__m512i)halves, 1);
}

INLINE vector at_most(vector bytes, uint8_t limit)
{
    return (vector)_mm512_min_epu8((__m512i)bytes, _mm512_set1_epi8((char)limit));
}

INLINE uint64_t plane_of(vector bytes, int bit)
{
    return _mm512_test_epi8_mask((__m512i)bytes, _mm512_set1_epi8((char)(1 << bit)));
}

INLINE uint64_t where_equal(vector bytes, uint8_t value)
{
    return _mm512_cmpeq_epi8_mask((__m512i)bytes, _mm512_set1_epi8((char)value));
}

/* Compressing straight to memory is far slower on AMD's CPUs. */
INLINE void store_chosen(uint8_t *dst, vector bytes, uint64_t chosen)
{
    store(dst, (vector)_mm512_mask_compress_epi8((__m512i)bytes, chosen, (__m512i)bytes), false);
}

#include "transform/convert_vectors.h"
#include "transform/pack_vectors.h"

const tr_loops tr_loops_avx512 = {"avx512", convert, pack};
#endif

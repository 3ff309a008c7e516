#include "transform/loops.h"

#if defined(__x86_64__)
#include <immintrin.h>

/* Every CPU with AVX2 has the others. */
#define TARGET __attribute__((target("avx2,bmi,f16c,popcnt")))
#define VECTOR_BYTES 32
#include "transform/vector.h"

INLINE void stream(void *dst, vector bytes)
{
    _mm256_stream_si256(dst, (__m256i)bytes);
}

/* A shuffle stays within 16 bytes. It puts their even units before their odd ones. */
INLINE vector unzip(vector a, vector b, uint8_t unit, bool odd)
{
    const vector places = {0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3, 4, 5, 6, 7,
                           0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3, 4, 5, 6, 7};
    const vector odds = (vector)_mm256_setr_epi64x(0, -1, 0, -1);
    const __m256i sources = (__m256i)(places + (places & (uint8_t)-unit) + (odds & unit));
    const __m256i first = _mm256_shuffle_epi8((__m256i)a, sources);
    const __m256i second = _mm256_shuffle_epi8((__m256i)b, sources);
    const __m256i mixed =
        odd ? _mm256_unpackhi_epi64(first, second) : _mm256_unpacklo_epi64(first, second);
    return (vector)_mm256_permute4x64_epi64(mixed, _MM_SHUFFLE(3, 1, 2, 0));
}

INLINE vector load_converted(tailrace_dtype from, const void *src)
{
    switch (from) {
    case TAILRACE_DTYPE_FLOAT64:
        return (vector)_mm256_setr_m128(
            _mm256_cvtpd_ps((__m256d)load(src)),
            _mm256_cvtpd_ps((__m256d)load((const char *)src + VECTOR_BYTES)));
    case TAILRACE_DTYPE_FLOAT16:
        return (vector)_mm256_cvtph_ps(_mm_loadu_si128(src));
    case TAILRACE_DTYPE_BFLOAT16:
        return (vector)_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(src)), 16);
    case TAILRACE_DTYPE_INT8:
        return (vector)_mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadu_si64(src)));
    case TAILRACE_DTYPE_UINT8:
        return (vector)_mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(src)));
    case TAILRACE_DTYPE_INT16:
        return (vector)_mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(_mm_loadu_si128(src)));
    case TAILRACE_DTYPE_UINT16:
        return (vector)_mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(_mm_loadu_si128(src)));
    case TAILRACE_DTYPE_INT32:
        return (vector)_mm256_cvtepi32_epi64(_mm_loadu_si128(src));
    default:
        return load(src);
    }
}

INLINE vector to_float16(vector a, vector b)
{
    return (vector)_mm256_setr_m128i(_mm256_cvtps_ph((__m256)a, _MM_FROUND_TO_NEAREST_INT),
                                     _mm256_cvtps_ph((__m256)b, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vector to_float64(vector floats, bool high_half)
{
    return (vector)_mm256_cvtps_pd(high_half ? _mm256_extractf128_ps((__m256)floats, 1)
                                             : _mm256_castps256_ps128((__m256)floats));
}

INLINE vector where_nan(vector floats, vector then, vector otherwise)
{
    const __m256 nans = _mm256_cmp_ps((__m256)floats, (__m256)floats, _CMP_UNORD_Q);
    return (vector)_mm256_blendv_ps((__m256)otherwise, (__m256)then, nans);
}

INLINE vector rotate_halves(vector halves)
{
    return (vector)((vector16)halves << 1 | (vector16)halves >> 15);
}

INLINE vector at_most(vector bytes, uint8_t limit)
{
    return (vector)_mm256_min_epu8((__m256i)bytes, _mm256_set1_epi8((char)limit));
}

INLINE uint64_t plane_of(vector bytes, int bit)
{
    return (uint32_t)_mm256_movemask_epi8((__m256i)((vector16)bytes << (7 - bit)));
}

INLINE uint64_t where_equal(vector bytes, uint8_t value)
{
    return plane_of((vector)(bytes == value), 7);
}

#include "transform/convert_vectors.h"
#include "transform/pack_vectors.h"

const tr_loops tr_loops_avx2 = {"avx2", convert, pack};
#endif

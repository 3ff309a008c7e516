#include "transform/loops.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#define TARGET
#define VECTOR_BYTES 16
#include "transform/vector.h"

/* There is no intrinsic for a streaming store. */
INLINE void stream(void *dst, vector bytes)
{
    __asm__("stnp %d1, %d2, %0"
            : "=Q"(*(vector *)dst)
            : "w"(vget_low_u8((uint8x16_t)bytes)), "w"(vget_high_u8((uint8x16_t)bytes)));
}

INLINE vector unzip(vector a, vector b, uint8_t unit, bool odd)
{
    if (unit == 1)
        return (vector)vuzpq_u8((uint8x16_t)a, (uint8x16_t)b).val[odd];
    if (unit == 2)
        return (vector)vuzpq_u16((uint16x8_t)a, (uint16x8_t)b).val[odd];
    return (vector)vuzpq_u32((uint32x4_t)a, (uint32x4_t)b).val[odd];
}

INLINE uint8x8_t load_quarter(const void *src)
{
    uint32_t bytes;
    memcpy(&bytes, src, sizeof bytes);
    return vcreate_u8(bytes);
}

INLINE vector load_converted(tailrace_dtype from, const void *src)
{
    switch (from) {
    case TAILRACE_DTYPE_FLOAT64:
        return (vector)vcvt_high_f32_f64(vcvt_f32_f64((float64x2_t)load(src)),
                                         (float64x2_t)load((const char *)src + VECTOR_BYTES));
    case TAILRACE_DTYPE_FLOAT16:
        return (vector)vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(src)));
    case TAILRACE_DTYPE_BFLOAT16:
        return (vector)vshll_n_u16((uint16x4_t)vld1_u8(src), 16);
    case TAILRACE_DTYPE_INT8:
        return (vector)vcvtq_f32_s32(
            vmovl_s16(vget_low_s16(vmovl_s8((int8x8_t)load_quarter(src)))));
    case TAILRACE_DTYPE_UINT8:
        return (vector)vcvtq_f32_u32(vmovl_u16(vget_low_u16(vmovl_u8(load_quarter(src)))));
    case TAILRACE_DTYPE_INT16:
        return (vector)vcvtq_f32_s32(vmovl_s16((int16x4_t)vld1_u8(src)));
    case TAILRACE_DTYPE_UINT16:
        return (vector)vcvtq_f32_u32(vmovl_u16((uint16x4_t)vld1_u8(src)));
    case TAILRACE_DTYPE_INT32:
        return (vector)vmovl_s32((int32x2_t)vld1_u8(src));
    default:
        return load(src);
    }
}

INLINE vector to_float16(vector a, vector b)
{
    return (vector)vreinterpretq_u8_f16(
        vcvt_high_f16_f32(vcvt_f16_f32((float32x4_t)a), (float32x4_t)b));
}

INLINE vector to_float64(vector floats, bool high_half)
{
    return (vector)(high_half ? vcvt_high_f64_f32((float32x4_t)floats)
                              : vcvt_f64_f32(vget_low_f32((float32x4_t)floats)));
}

INLINE vector where_nan(vector floats, vector then, vector otherwise)
{
    const uint32x4_t numbers = vceqq_f32((float32x4_t)floats, (float32x4_t)floats);
    return (vector)vbslq_u32(numbers, (uint32x4_t)otherwise, (uint32x4_t)then);
}

INLINE vector rotate_halves(vector halves)
{
    return (vector)vsriq_n_u16(vshlq_n_u16((uint16x8_t)halves, 1), (uint16x8_t)halves, 15);
}

INLINE vector at_most(vector bytes, uint8_t limit)
{
    return (vector)vminq_u8((uint8x16_t)bytes, vdupq_n_u8(limit));
}

/* Each byte is all ones or zero. */
INLINE uint64_t bit_for_each(uint8x16_t truths)
{
    const uint8x16_t bits = truths & (uint8x16_t)vdupq_n_u64(0x8040201008040201);
    return vaddvq_u16((uint16x8_t)vzip1q_u8(bits, vextq_u8(bits, bits, 8)));
}

INLINE uint64_t plane_of(vector bytes, int bit)
{
    return bit_for_each(vtstq_u8((uint8x16_t)bytes, vdupq_n_u8((uint8_t)(1 << bit))));
}

INLINE uint64_t where_equal(vector bytes, uint8_t value)
{
    return bit_for_each(vceqq_u8((uint8x16_t)bytes, vdupq_n_u8(value)));
}

#include "transform/convert_vectors.h"
#include "transform/pack_vectors.h"

const tr_loops tr_loops_neon = {"neon", convert, pack};
#endif

/* Converting one element, for the kernel and the CPU alike. Floats are handled as integers, so that
 * no floating-point mode changes a result. A NaN keeps its sign and its payload's high bits. */
#ifndef TR_KERNELS_CONVERT_ELEMENT_H
#define TR_KERNELS_CONVERT_ELEMENT_H

#include "kernels/convert.h"

/* The widths of a float's fields. */
typedef struct tr_float_fields {
    int exponent, mantissa;
} tr_float_fields;

/* Of a type that can be converted. */
TR_ON_EITHER_SIDE unsigned tr_element_bytes(tailrace_dtype dtype)
{
    switch (dtype) {
    case TAILRACE_DTYPE_INT8:
    case TAILRACE_DTYPE_UINT8:
        return 1;
    case TAILRACE_DTYPE_INT32:
    case TAILRACE_DTYPE_FLOAT32:
        return 4;
    case TAILRACE_DTYPE_INT64:
    case TAILRACE_DTYPE_FLOAT64:
        return 8;
    default:
        return 2;
    }
}

TR_ON_EITHER_SIDE tr_float_fields tr_fields_of(tailrace_dtype dtype)
{
    const tr_float_fields float16 = {5, 10}, float32 = {8, 23}, float64 = {11, 52};
    if (dtype == TAILRACE_DTYPE_FLOAT16)
        return float16;
    return dtype == TAILRACE_DTYPE_FLOAT32 ? float32 : float64;
}

TR_ON_EITHER_SIDE uint64_t tr_low_bits(int count)
{
    return (UINT64_C(1) << count) - 1;
}

TR_ON_EITHER_SIDE uint64_t tr_infinity(tr_float_fields fields)
{
    return tr_low_bits(fields.exponent) << fields.mantissa;
}

TR_ON_EITHER_SIDE uint64_t tr_quiet_nan(tr_float_fields fields)
{
    return tr_low_bits(fields.exponent + 1) << (fields.mantissa - 1);
}

/* To the nearest, and ties to even. */
TR_ON_EITHER_SIDE uint64_t tr_shift_rounding(uint64_t value, int shift)
{
    return (value + tr_low_bits(shift - 1) + (value >> shift & 1)) >> shift;
}

/* Among float16, float32 and float64. */
TR_ON_EITHER_SIDE uint64_t tr_resize_float(tailrace_dtype to_dtype, tailrace_dtype from_dtype,
                                           uint64_t bits)
{
    const tr_float_fields to = tr_fields_of(to_dtype), from = tr_fields_of(from_dtype);
    const uint64_t sign = bits >> (from.exponent + from.mantissa) << (to.exponent + to.mantissa);
    const uint64_t magnitude = bits & tr_low_bits(from.exponent + from.mantissa);
    const uint64_t one = UINT64_C(1) << from.mantissa;
    uint64_t mantissa = magnitude % one;
    int dropped = from.mantissa - to.mantissa;
    if (magnitude == 0)
        return sign;
    if (magnitude == tr_infinity(from))
        return sign | tr_infinity(to);
    if (magnitude > tr_infinity(from))
        return sign | tr_quiet_nan(to) | (dropped > 0 ? mantissa >> dropped : mantissa << -dropped);

    /* This is one less than the new exponent, since the mantissa's leading one is added to it. */
    int exponent = (1 << (to.exponent - 1)) - (1 << (from.exponent - 1));
    if (magnitude >= one) {
        exponent += (int)(magnitude >> from.mantissa) - 1;
        mantissa |= one;
    }
    if (dropped < 0) {
        for (; mantissa < one; mantissa *= 2)
            exponent--;
        return sign | (((uint64_t)exponent << to.mantissa) + (mantissa << -dropped));
    }

    if (exponent < 0) {
        dropped -= exponent;
        exponent = 0;
    }
    if (dropped > from.mantissa + 1)
        return sign;
    const uint64_t rounded =
        ((uint64_t)exponent << to.mantissa) + tr_shift_rounding(mantissa, dropped);
    return sign | (rounded < tr_infinity(to) ? rounded : tr_infinity(to));
}

/* This is exact, so no mode bears on it. */
TR_ON_EITHER_SIDE uint32_t tr_small_integer_as_float32(int32_t value)
{
    const union {
        float value;
        uint32_t bits;
    } both = {(float)value};
    return both.bits;
}

TR_ON_EITHER_SIDE uint32_t tr_to_float32(tailrace_dtype from, uint64_t bits)
{
    switch (from) {
    case TAILRACE_DTYPE_FLOAT32:
        return (uint32_t)bits;
    case TAILRACE_DTYPE_BFLOAT16:
        return (uint32_t)bits << 16;
    case TAILRACE_DTYPE_FLOAT16:
        return (uint32_t)tr_resize_float(TAILRACE_DTYPE_FLOAT32, TAILRACE_DTYPE_FLOAT16, bits);
    case TAILRACE_DTYPE_FLOAT64:
        return (uint32_t)tr_resize_float(TAILRACE_DTYPE_FLOAT32, TAILRACE_DTYPE_FLOAT64, bits);
    case TAILRACE_DTYPE_INT8:
        return tr_small_integer_as_float32((int8_t)bits);
    case TAILRACE_DTYPE_INT16:
        return tr_small_integer_as_float32((int16_t)bits);
    default:
        return tr_small_integer_as_float32((uint16_t)bits);
    }
}

TR_ON_EITHER_SIDE uint64_t tr_from_float32(tailrace_dtype to, uint32_t bits)
{
    switch (to) {
    case TAILRACE_DTYPE_BFLOAT16:
        return (bits & 0x7fffffff) > 0x7f800000 ? bits >> 16 | 0x40 : tr_shift_rounding(bits, 16);
    case TAILRACE_DTYPE_FLOAT16:
        return tr_resize_float(TAILRACE_DTYPE_FLOAT16, TAILRACE_DTYPE_FLOAT32, bits);
    case TAILRACE_DTYPE_FLOAT64:
        return tr_resize_float(TAILRACE_DTYPE_FLOAT64, TAILRACE_DTYPE_FLOAT32, bits);
    default:
        return bits;
    }
}

/* The element is in the low bits, with zeros above it. So is the result, with anything above it. */
TR_ON_EITHER_SIDE uint64_t tr_convert_element(tr_conversion conversion, uint64_t bits)
{
    if (conversion.from == TAILRACE_DTYPE_INT32 || conversion.from == TAILRACE_DTYPE_INT64)
        return (uint64_t)(int32_t)bits;
    return tr_from_float32(conversion.to, tr_to_float32(conversion.from, bits));
}

TR_ON_EITHER_SIDE bool tr_is_misfit(tr_conversion conversion, uint64_t bits)
{
    return conversion.from == TAILRACE_DTYPE_INT64 && bits != (uint64_t)(int32_t)bits;
}

#endif

#include "transform/samples.h"

#include <stdio.h>

#include "kernels/convert_element.h"
#include "kernels/unpack_layout.h"
#include "transform/convert.h"

const tr_loops *loops_named(const char *name)
{
    for (const tr_copy_loop *const *loop = tr_copy_loops; *loop; loop++) {
        if (strcmp((*loop)->name, name) == 0 && (*loop)->supported()) {
            assert_string_equal(tr_loops_like(*loop)->name, name);
            return tr_loops_like(*loop);
        }
    }
    printf("skipped: this CPU lacks %s\n", name);
    skip();
    return &tr_loops_plain;
}

void for_each_conversion(void (*check)(tr_conversion conversion, const void *context),
                         const void *context)
{
    size_t offered = 0;
    for (tailrace_dtype from = 0; from <= TAILRACE_DTYPE_FLOAT4_E2M1FN; from++) {
        for (tailrace_dtype to = 0; to <= TAILRACE_DTYPE_FLOAT4_E2M1FN; to++) {
            if (tr_conversion_is_offered((tr_conversion){to, from})) {
                check((tr_conversion){to, from}, context);
                offered++;
            }
        }
    }
    assert_int_equal(offered, 4 * 3 + 4 * 4 + 2);
}

static uint64_t sample_element(tailrace_dtype dtype, size_t index, uint64_t *seed)
{
    const int bits = 8 * (int)tr_element_bytes(dtype);
    const uint64_t random = random_next(seed);
    if (dtype == TAILRACE_DTYPE_INT64)
        return (uint64_t)(int32_t)(index << 16 | (index % 2 ? UINT16_MAX : random & UINT16_MAX));
    if (bits <= 16)
        return index;

    uint64_t element = (uint64_t)index << (bits - 16) | (random & tr_low_bits(bits - 16));
    if (dtype == TAILRACE_DTYPE_FLOAT64 && index > UINT16_MAX)
        element = (element & ~(UINT64_C(0x7ff) << 52)) | (1023 - 155 + index % 290) << 52;
    const uint64_t choice = random_next(seed);
    const int cleared = (int)(choice % (uint64_t)(index > UINT16_MAX ? bits - 8 : bits - 15));
    element &= ~tr_low_bits(cleared);
    return index > UINT16_MAX ? element + (choice >> 32) % 3 - 1 : element;
}

char *sample_elements(tailrace_dtype dtype, size_t count)
{
    const size_t size = tr_element_bytes(dtype);
    char *elements = random_bytes(count * size, 1);
    uint64_t seed = 2;
    for (size_t i = 0; i < count; i++) {
        const uint64_t element = sample_element(dtype, i, &seed);
        memcpy(elements + i * size, &element, size);
    }
    return elements;
}

/* As in a bell curve, each smaller exponent is half as common as the one before. */
static uint16_t weight(tr_pack_format format, uint64_t random, unsigned number)
{
    const unsigned below = (unsigned)__builtin_ctzll(random >> 16 | 1 << 12);
    if (format == TR_PACK_FLOAT16)
        return (uint16_t)((random & 0x83ff) | (12 + number % 20 - below) << 10);
    return (uint16_t)((random & 0x807f) | (12 + number * 81 % 244 - below) << 7);
}

void sample_chunk(char *dst, tr_pack_format format, chunk_kind kind, unsigned number)
{
    const tr_pack_layout layout = tr_pack_layout_of(format);
    const size_t room = TR_PACKED_CHUNK_BYTES - layout.escapes;
    uint64_t seed = number + 1;
    random_fill(dst, TR_PACKED_CHUNK_BYTES, seed);
    if (kind == ZEROS || kind == ONES)
        memset(dst, kind == ONES ? 0xff : 0, TR_PACKED_CHUNK_BYTES);
    for (size_t at = 0; kind == FOOLS_SAMPLES && at < TR_PACKED_CHUNK_BYTES; at += 2048 + 64)
        memset(dst + at, 0x3c, 32);
    if (kind != WEIGHTS && kind != PATTERNS && kind != MANY_ESCAPES)
        return;

    size_t escapes = room - TR_PACKED_ALIGNMENT - 3 + number % 8;
    for (size_t i = 0; i < layout.values; i++) {
        const bool is_sampled = i * layout.value_bytes % (2048 + 64) < 32;
        uint16_t half = weight(format, random_next(&seed), number);
        if (kind == PATTERNS && i % 8 == 0)
            half = (uint16_t)((number * layout.values + i) / 8 * 40503);
        if (kind == MANY_ESCAPES) {
            const bool escapes_here = !is_sampled && escapes > 0;
            escapes -= escapes_here;
            half = (half & 0x807f) | (escapes_here ? 0x7000 : 0x3800);
        }
        memcpy(dst + (i + 1) * layout.value_bytes - sizeof half, &half, sizeof half);
    }
}

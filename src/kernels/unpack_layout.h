/* How a packed chunk is stored. Most of a model's exponents lie within seven neighbouring values,
 * so each becomes a code of three bits: the chunk's base minus the exponent, or else an escape. The
 * parts of a chunk follow each other, and each has the values in their order:
 *
 *  1. For float32, the low halves. The high halves are then packed as bfloat16.
 *  2. A raw byte for each value: bfloat16's mantissa above its sign, or float16's low byte.
 *  3. Planes, which have one bit of each value: three of the codes, the lowest first; then, for
 *     float16, those of bits 8 and 9 and of the sign.
 *  4. A byte with the exponent of each escape, and zeros up to TR_PACKED_ALIGNMENT. */
#ifndef TR_KERNELS_UNPACK_LAYOUT_H
#define TR_KERNELS_UNPACK_LAYOUT_H

#include "kernels/unpack.h"

#define TR_PACK_CODE_PLANES 3
#define TR_PACK_ESCAPE 7

/* Of a format other than TR_PACK_PLAIN. */
typedef struct tr_pack_layout {
    unsigned value_bytes, values, plane_bytes;
    unsigned raw, planes, escapes; /* where these parts start */
} tr_pack_layout;

TR_ON_EITHER_SIDE tr_pack_layout tr_pack_layout_of(tr_pack_format format)
{
    tr_pack_layout layout;
    layout.value_bytes = format == TR_PACK_FLOAT32 ? 4 : 2;
    layout.values = TR_PACKED_CHUNK_BYTES / layout.value_bytes;
    layout.plane_bytes = layout.values / 8;
    layout.raw = format == TR_PACK_FLOAT32 ? 2 * layout.values : 0;
    layout.planes = layout.raw + layout.values;
    layout.escapes = layout.planes + (format == TR_PACK_FLOAT16 ? 6 : 3) * layout.plane_bytes;
    return layout;
}

/* Unpacks the 16 bytes that start with value `first`. `escape` is the offset in `stored` of the
 * next escaped exponent, and the one after these values is returned. */
TR_ON_EITHER_SIDE unsigned tr_unpack_vector(tr_pack_format format, uint32_t words[4],
                                            const uint8_t *stored, unsigned base, unsigned first,
                                            unsigned escape)
{
    const tr_pack_layout layout = tr_pack_layout_of(format);
    const uint8_t *raw = stored + layout.raw + first;

    /* A byte from each of three planes, side by side. A product gathers the bits of one value. */
    const uint8_t *planes = stored + layout.planes + first / 8;
    const size_t pitch = layout.plane_bytes;
    const uint32_t one_of_each = 0x010101, gather = 1 << 29 | 1 << 22 | 1 << 15;
    const uint32_t codes =
        (uint32_t)(planes[0] | planes[pitch] << 8 | planes[2 * pitch] << 16) >> first % 8;
    uint32_t others = 0;
    if (format == TR_PACK_FLOAT16)
        others = (uint32_t)(planes[3 * pitch] | planes[4 * pitch] << 8 | planes[5 * pitch] << 16);

#pragma GCC unroll 8
    for (unsigned i = 0; i < 8; i++) {
        if (i * layout.value_bytes >= 16)
            continue;
        const uint32_t code = (codes >> i & one_of_each) * gather >> 29;
        const uint32_t exponent = code == TR_PACK_ESCAPE ? stored[escape++] : (base - code) & 0xff;
        const uint32_t byte = raw[i], other = (others >> i & one_of_each) * gather >> 29;
        const uint32_t half = format == TR_PACK_FLOAT16
                                  ? other >> 2 << 15 | exponent << 10 | (other & 3) << 8 | byte
                                  : (byte & 1) << 15 | exponent << 7 | byte >> 1;
        if (format == TR_PACK_FLOAT32) {
            const uint8_t *low = stored + 2 * (first + i);
            words[i] = half << 16 | (uint32_t)low[1] << 8 | low[0];
        } else {
            words[i / 2] = i % 2 == 0 ? half : words[i / 2] | half << 16;
        }
    }
    return escape;
}

#endif

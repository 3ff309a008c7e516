/* The form that any CPU runs, and that the others are tested against. It never streams. */
#include <string.h>

#include "kernels/unpack_layout.h"
#include "transform/loops.h"

static int64_t convert(tr_conversion conversion, char *dst, const char *src, size_t count,
                       bool streaming)
{
    (void)streaming;
    return tr_convert_elements(conversion, dst, src, count);
}

static size_t pack(tr_pack_format format, uint8_t base, char *dst, uint8_t *rest, const char *src,
                   bool streaming)
{
    (void)streaming;
    const tr_pack_layout layout = tr_pack_layout_of(format);
    const size_t all_planes = layout.escapes - layout.planes;
    size_t escapes = 0;
    memset(rest, 0, all_planes);
    for (size_t i = 0; i < layout.values; i++, src += layout.value_bytes) {
        uint16_t half;
        memcpy(&half, src + layout.value_bytes - sizeof half, sizeof half);
        if (format == TR_PACK_FLOAT32)
            memcpy(dst + i * sizeof half, src, sizeof half);
        dst[layout.raw + i] = (char)(format == TR_PACK_FLOAT16 ? half : half << 1 | half >> 15);

        const uint8_t exponent = tr_pack_exponent(format, half);
        unsigned bits = (uint8_t)(base - exponent);
        if (bits >= TR_PACK_ESCAPE) {
            bits = TR_PACK_ESCAPE;
            rest[all_planes + escapes++] = exponent;
        }
        if (format == TR_PACK_FLOAT16)
            bits |= (half >> 8 & 3U) << TR_PACK_CODE_PLANES | (half >> 15 & 1U) << 5;
        for (size_t at = i / 8; at < all_planes; at += layout.plane_bytes, bits >>= 1)
            rest[at] |= (uint8_t)((bits & 1) << i % 8);
    }
    return escapes;
}

const tr_loops tr_loops_plain = {"plain", convert, pack};

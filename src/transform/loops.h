/* The inner loops of converting and packing, in a form for each instruction set. All forms give the
 * same bytes. */
#ifndef TR_TRANSFORM_LOOPS_H
#define TR_TRANSFORM_LOOPS_H

#include "base/copy_loop.h"
#include "kernels/convert.h"
#include "kernels/unpack.h"

/* In elements. It makes whole cache lines of the narrowest destination. */
#define TR_CONVERT_STEP 32

/* A loop may write this far past the last escape. */
#define TR_PACK_SLACK 64

/* With `streaming`, `dst` is aligned to a cache line. */
typedef struct tr_loops {
    const char *name; /* that of the copy loop that needs the same CPU */

    /* As tr_convert_elements, for a multiple of TR_CONVERT_STEP. It needs the default
     * floating-point modes. */
    int64_t (*convert)(tr_conversion conversion, char *dst, const char *src, size_t count,
                       bool streaming);

    /* Writes a chunk's parts before the planes to `dst`, and the planes and escapes to `rest`.
     * Returns the number of escapes, which may be that of the values. */
    size_t (*pack)(tr_pack_format format, uint8_t base, char *dst, uint8_t *rest, const char *src,
                   bool streaming);
} tr_loops;

extern const tr_loops tr_loops_plain, tr_loops_avx2, tr_loops_avx512, tr_loops_neon;

/* The form for the instruction set of a copy loop, and that for tr_copy_loop_best. */
const tr_loops *tr_loops_like(const tr_copy_loop *copy_loop);
const tr_loops *tr_loops_best(void);

/* tr_convert and tr_pack_chunk, in a given form. */
tailrace_status tr_convert_with(const tr_loops *loops, tr_conversion conversion, void *dst,
                                const void *src, size_t count, bool streaming);
void tr_pack_chunk_with(const tr_loops *loops, tr_pack_format format, void *dst, const void *src,
                        bool streaming, tr_packed_chunk *chunk);

/* Of a value's high 16 bits. */
static inline uint8_t tr_pack_exponent(tr_pack_format format, uint16_t half)
{
    return (uint8_t)(format == TR_PACK_FLOAT16 ? half >> 10 & 31 : half >> 7);
}

#endif

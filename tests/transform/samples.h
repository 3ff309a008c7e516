/* Inputs for the tests of converting and packing. */
#ifndef TR_TESTS_TRANSFORM_SAMPLES_H
#define TR_TESTS_TRANSFORM_SAMPLES_H

#include "support/support.h"
#include "transform/loops.h"

/* Skips the test if this CPU lacks the form. */
const tr_loops *loops_named(const char *name);

void for_each_conversion(void (*check)(tr_conversion conversion, const void *context),
                         const void *context);

/* From malloc. The first 65536 have every pattern in their high 16 bits. Many of the wider floats
 * are ties, or next to one, at the edges of the narrower types' ranges. Every int64 fits in int32.
 */
char *sample_elements(tailrace_dtype dtype, size_t count);

typedef enum chunk_kind {
    WEIGHTS,
    ZEROS,
    ONES,          /* every bit */
    NOISE,         /* random bytes */
    PATTERNS,      /* weights, and some of all 16-bit patterns; 64 chunks in a row have them all */
    MANY_ESCAPES,  /* in runs; with `number` % 8 up to 3, there is just room for them */
    FOOLS_SAMPLES, /* constant where a sample is taken, and random elsewhere */
    CHUNK_KINDS
} chunk_kind;

/* Fills TR_PACKED_CHUNK_BYTES, at any alignment. */
void sample_chunk(char *dst, tr_pack_format format, chunk_kind kind, unsigned number);

#endif

#include "transform/pack.h"

#include <string.h>

#include "base/util.h"
#include "kernels/unpack_layout.h"
#include "transform/loops.h"

/* A sample is a few values from each of several places, whose cache misses overlap. The places are
 * no power of two apart, so that they do not all fall in the same columns of a matrix. */
#define PLACES 16
#define PLACE_VALUES 8
#define PLACE_PITCH (TR_PACKED_CHUNK_BYTES / PLACES + TR_CACHE_LINE)
#define SAMPLE_VALUES ((size_t)PLACES * PLACE_VALUES)

#define GUESS_CHUNKS 4

/* The planes and escapes of float16, with every value an escape. */
#define MAX_REST_BYTES (TR_PACKED_CHUNK_BYTES / 2 / 8 * (6 + 8))

typedef struct estimate {
    uint8_t base;
    size_t stored_bytes;
} estimate;

/* The loops here and in estimate_chunk are simple enough for the compiler to vectorize. */
TR_ON_EITHER_SIDE void sample_as(tr_pack_format format, uint8_t *exponents, const char *src)
{
    const size_t place_bytes = (size_t)PLACE_VALUES * tr_pack_layout_of(format).value_bytes;
    union {
        uint16_t halves[SAMPLE_VALUES];
        uint32_t words[SAMPLE_VALUES];
    } sample;
    for (size_t place = 0; place < PLACES; place++)
        memcpy((char *)&sample + place * place_bytes, src + place * PLACE_PITCH, place_bytes);
    for (size_t i = 0; i < SAMPLE_VALUES; i++)
        exponents[i] =
            tr_pack_exponent(format, format == TR_PACK_FLOAT32 ? (uint16_t)(sample.words[i] >> 16)
                                                               : sample.halves[i]);
}

/* Finds the base that gives most of a sample a code. It tries the sample's exponents from the
 * highest down, until too few values are left to do better: two or three, for weights. */
static estimate estimate_chunk(tr_pack_format format, const char *src)
{
    uint8_t exponents[SAMPLE_VALUES];
    if (format == TR_PACK_BFLOAT16)
        sample_as(TR_PACK_BFLOAT16, exponents, src);
    else if (format == TR_PACK_FLOAT16)
        sample_as(TR_PACK_FLOAT16, exponents, src);
    else
        sample_as(TR_PACK_FLOAT32, exponents, src);

    uint8_t best = 0, most = 0;
    for (uint8_t base = UINT8_MAX, left = SAMPLE_VALUES; left > most;) {
        uint8_t coded = 0, next = 0;
        left = 0;
        for (size_t i = 0; i < SAMPLE_VALUES; i++) {
            const uint8_t exponent = exponents[i], is_lower = exponent < base;
            const uint8_t is_coded = (uint8_t)(base - exponent) < TR_PACK_ESCAPE;
            const uint8_t lower = exponent & (uint8_t)-is_lower;
            coded += is_coded;
            left += is_lower;
            next = lower > next ? lower : next;
        }
        if (coded > most) {
            most = coded;
            best = base;
        }
        base = next;
    }

    const tr_pack_layout layout = tr_pack_layout_of(format);
    const size_t escapes = (SAMPLE_VALUES - most) * layout.values / SAMPLE_VALUES;
    return (estimate){best, layout.escapes + escapes};
}

tr_pack_format tr_pack_guess(const void *src, size_t bytes)
{
    const size_t chunks = bytes / TR_PACKED_CHUNK_BYTES;
    const size_t sampled = tr_min(chunks, GUESS_CHUNKS);
    tr_pack_format best = TR_PACK_PLAIN;
    size_t least = sampled * TR_PACKED_CHUNK_BYTES * 9 / 10;
    for (tr_pack_format format = TR_PACK_BFLOAT16; format <= TR_PACK_FLOAT32; format++) {
        size_t total = 0;
        for (size_t i = 0; i < sampled; i++) {
            const size_t middle = (2 * i + 1) * chunks / (2 * sampled);
            const char *chunk = (const char *)src + middle * TR_PACKED_CHUNK_BYTES;
            total += tr_min(estimate_chunk(format, chunk).stored_bytes, TR_PACKED_CHUNK_BYTES);
        }
        if (total < least) {
            least = total;
            best = format;
        }
    }
    return best;
}

static void put(char *dst, const void *src, size_t bytes, bool streaming)
{
    tr_copy_loop_run(streaming ? tr_copy_loop_best() : &tr_copy_loop_plain, dst, 0, src, 0, bytes,
                     1);
}

/* Returns false if the chunk does not shrink, and may then have written to `dst`. */
static bool try_packing(const tr_loops *loops, tr_pack_format format, char *dst, const char *src,
                        bool streaming, tr_packed_chunk *chunk)
{
    const estimate expected = estimate_chunk(format, src);
    if (expected.stored_bytes >= TR_PACKED_CHUNK_BYTES)
        return false;

    _Alignas(TR_CACHE_LINE) uint8_t rest[MAX_REST_BYTES + TR_PACK_SLACK];
    const tr_pack_layout layout = tr_pack_layout_of(format);
    const size_t end =
        layout.escapes + loops->pack(format, expected.base, dst, rest, src, streaming);
    const size_t stored_bytes = tr_round_up(end, TR_PACKED_ALIGNMENT);
    if (stored_bytes >= TR_PACKED_CHUNK_BYTES)
        return false;

    memset(rest + (end - layout.planes), 0, stored_bytes - end);
    put(dst + layout.planes, rest, stored_bytes - layout.planes, streaming);
    chunk->stored_bytes = (uint32_t)stored_bytes;
    chunk->format = (uint8_t)format;
    chunk->base = expected.base;
    return true;
}

void tr_pack_chunk_with(const tr_loops *loops, tr_pack_format format, void *dst, const void *src,
                        bool streaming, tr_packed_chunk *chunk)
{
    if (format != TR_PACK_PLAIN && try_packing(loops, format, dst, src, streaming, chunk))
        return;
    put(dst, src, TR_PACKED_CHUNK_BYTES, streaming);
    chunk->stored_bytes = TR_PACKED_CHUNK_BYTES;
    chunk->format = TR_PACK_PLAIN;
    chunk->base = 0;
}

void tr_pack_chunk(tr_pack_format format, void *dst, const void *src, bool streaming,
                   tr_packed_chunk *chunk)
{
    tr_pack_chunk_with(tr_loops_best(), format, dst, src, streaming, chunk);
}

/* What the sort's GPU code and its CPU twin share.
 *
 * Only unsigned keys are sorted. Every other element is encoded as a key of its own width that has
 * its place in np.sort's order, and is decoded afterwards. No two bit patterns share a key, so no
 * NaN loses its payload, and the result is the same bytes however the work is cut. */
#ifndef TR_TOOL_OPS_SORT_KEYS_H
#define TR_TOOL_OPS_SORT_KEYS_H

#include "kernels/portable.h"

typedef struct tr_sort_codec {
    size_t bytes; /* 1, 2, 4 or 8 */
    bool swapped; /* the element's byte order is not the machine's */
    /* The bits to invert in an element whose top bit is clear, and in one where it is set. */
    uint64_t positive_flip;
    uint64_t negative_flip;
    /* This many of the lowest keys wrap round to the top, so that negative NaNs and NaT sort
     * last. */
    uint64_t rotation;
} tr_sort_codec;

typedef enum tr_sort_step {
    TR_SORT_ENCODE,
    TR_SORT_ORDER,
    TR_SORT_DECODE,
} tr_sort_step;

/* Each step leaves its result in `keys`. The loader may find the module of another version, so a
 * change to this struct needs new names for the module's two functions. */
typedef struct tr_sort_argument {
    tr_sort_step step;
    tr_sort_codec codec;
    void *keys;
    size_t count;
    void *spare; /* as large as `keys` */
    void *scratch;
    size_t scratch_bytes;
    /* The twin calls this, from any thread, for each part that it has ordered. May be NULL. */
    void (*on_ordered)(void *listener, size_t bytes);
    void *listener;
} tr_sort_argument;

/* Sets `bytes` to the scratch that up to `count` keys need on the current GPU. Returns 0, or CUDA's
 * error code. */
typedef int tr_sort_scratch_query(size_t key_bytes, size_t count, size_t *bytes);

TR_ON_EITHER_SIDE uint64_t tr_sort_swap(uint64_t value, size_t bytes)
{
    value = (value & 0x00ff00ff00ff00ff) << 8 | (value >> 8 & 0x00ff00ff00ff00ff);
    value = (value & 0x0000ffff0000ffff) << 16 | (value >> 16 & 0x0000ffff0000ffff);
    return (value << 32 | value >> 32) >> (64 - 8 * bytes);
}

/* In both, `bytes` is the codec's, as a constant. Bits of the result past it are to be dropped. */

TR_ON_EITHER_SIDE uint64_t tr_sort_encode(tr_sort_codec codec, uint64_t element, size_t bytes)
{
    const uint64_t value = codec.swapped ? tr_sort_swap(element, bytes) : element;
    const bool negative = value >> (8 * bytes - 1) & 1;
    return (value ^ (negative ? codec.negative_flip : codec.positive_flip)) - codec.rotation;
}

TR_ON_EITHER_SIDE uint64_t tr_sort_decode(tr_sort_codec codec, uint64_t key, size_t bytes)
{
    const uint64_t flipped = key + codec.rotation;
    const bool positive = flipped >> (8 * bytes - 1) & 1;
    const uint64_t value = flipped ^ (positive ? codec.positive_flip : codec.negative_flip);
    return codec.swapped ? tr_sort_swap(value, bytes) : value;
}

#endif

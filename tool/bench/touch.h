/* Kernels that read or write every word of a buffer, in a way that can be checked. */
#ifndef TR_TOOL_BENCH_TOUCH_H
#define TR_TOOL_BENCH_TOUCH_H

#include "kernels/portable.h"

#define TR_TOUCH_THREADS 256
#define TR_TOUCH_BLOCK_WORDS 4096

/* The argument of both kernels. The buffer is a whole number of blocks. */
typedef struct tr_touch {
    uint64_t *words;
    uint64_t seed; /* writing: chooses the words */
    uint64_t *sum; /* reading: the words are added to it */
} tr_touch;

TR_ON_EITHER_SIDE uint64_t tr_touch_word(uint64_t seed, uint64_t index)
{
    return (seed + index) * 0x9e3779b97f4a7c15U;
}

#endif

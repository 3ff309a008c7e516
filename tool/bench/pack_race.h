/* Timing the ways to send fewer bytes, beside the link and the CPU that limit them. */
#ifndef TR_TOOL_BENCH_PACK_RACE_H
#define TR_TOOL_BENCH_PACK_RACE_H

#include "tool/bench/race.h"

/* Each reads the same number of bytes. Weights are drawn from a bell curve around 0. */
typedef enum tr_pack_way {
    TR_PACK_WAY_PINNED, /* the driver, from pinned memory */
    TR_PACK_WAY_TEAM,   /* between two ranges of ordinary memory, with no GPU */
    TR_PACK_WAY_RANDOM,
    TR_PACK_WAY_RANDOM_PACKING,
    TR_PACK_WAY_WEIGHTS, /* bfloat16 */
    TR_PACK_WAY_WEIGHTS_PACKING,
    TR_PACK_WAY_PACKED_PINNED,
    TR_PACK_WAY_PACKED_PAGEABLE,
    TR_PACK_WAY_FLOAT32, /* up as bfloat16 */
    TR_PACK_WAY_FLOAT64, /* up as float32 */
    TR_PACK_WAYS,
} tr_pack_way;

typedef struct tr_pack_case {
    const char *condition;
    unsigned ways;    /* a bit for each */
    unsigned cores;   /* 0 for all */
    bool gpu_is_full; /* a kernel holds all of it until the copy has arrived */
    size_t bytes;
    size_t rounds;
    tr_timing timings[TR_RACE_MAX_WAYS];
    size_t stored_bytes; /* of the packed weights */
} tr_pack_case;

/* Fills in a tr_pack_case's results. Starts CUDA, and leaves its memory to the end of the process.
 */
bool tr_pack_race(void *pack_case);

#endif

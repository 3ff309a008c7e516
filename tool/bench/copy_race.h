/* Timing one kind of copy, by each way there is to make it. */
#ifndef TR_TOOL_BENCH_COPY_RACE_H
#define TR_TOOL_BENCH_COPY_RACE_H

#include "tool/bench/race.h"

typedef enum tr_copy_way {
    TR_WAY_TAILRACE,
    TR_WAY_DRIVER,   /* on the same memory */
    TR_WAY_PINNED,   /* the driver, on pinned memory: the ceiling */
    TR_WAY_REGISTER, /* pin the memory, copy, unpin */
    TR_COPY_WAYS,
} tr_copy_way;

typedef enum tr_host_memory {
    TR_HOST_SMALL_PAGES,
    TR_HOST_HUGE_PAGES,
    TR_HOST_PINNED,
    TR_HOST_UNTOUCHED, /* new for each copy, as from malloc */
    TR_HOST_MEMORIES,
} tr_host_memory;

typedef enum tr_copy_pace {
    TR_PACE_BACK_TO_BACK,
    TR_PACE_ASYNC,      /* back to back through the async call, with one wait at the end */
    TR_PACE_AFTER_REST, /* one copy, after the workers have gone to sleep */
    TR_PACE_FIRST,      /* the process's first */
} tr_copy_pace;

typedef struct tr_copy_case {
    const char *condition;
    size_t bytes;
    bool upload;
    tr_host_memory memory;
    tr_copy_pace pace;
    unsigned ways; /* a bit for each */
    size_t rounds;
    size_t row_bytes; /* of a window with gaps as wide; a power of two, or 0 for a flat copy */
    tr_timing timings[TR_RACE_MAX_WAYS];
} tr_copy_case;

/* Fills in the timings. Starts CUDA, and leaves its memory to the end of the process. */
bool tr_copy_race(tr_copy_case *cases, size_t count);

/* Adds the case to the open array. Its rates are those of all the processes together. */
void tr_copy_case_json(tr_json *json, const tr_copy_case *test, unsigned processes);

#endif

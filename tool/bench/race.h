/* Rivals take turns at one task, timed on the host's clock, and every turn's bytes are checked. */
#ifndef TR_TOOL_BENCH_RACE_H
#define TR_TOOL_BENCH_RACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tool/common/json.h"
#include "tool/common/table.h"

#define TR_RACE_MAX_WAYS 16
#define TR_RACE_MAX_ROUNDS 31

/* Seconds for one repetition of the task. All zero for a way that did not take part. */
typedef struct tr_timing {
    double median;
    double fastest;
    double slowest;
    double cpu; /* of all of the process's threads; the median */
} tr_timing;

/* Only `run` is timed. Each function reports its own failure. */
typedef struct tr_race {
    void *context;
    bool (*prepare)(void *context, unsigned way);
    bool (*run)(void *context, unsigned way);
    bool (*check)(void *context, unsigned way);
    unsigned ways; /* a bit for each that takes part */
    size_t rounds;
    size_t repetitions; /* in one run */
} tr_race;

bool tr_race_run(const tr_race *race, tr_timing timings[TR_RACE_MAX_WAYS]);

/* In GB/s. */
double tr_timing_rate(tr_timing timing, size_t bytes);

/* Half of the range from fastest to slowest, in percent of the median. */
double tr_timing_spread(tr_timing timing);

/* Adds the timing's fields to the open object. */
void tr_timing_json(tr_json *json, tr_timing timing, size_t bytes);

/* Adds them as an object of their own, if the way took part. */
void tr_timing_member(tr_json *json, const char *key, tr_timing timing, size_t bytes);

/* Adds a cell with the rate and the spread, or a dash. */
void tr_timing_cell(tr_table *table, tr_timing timing, size_t bytes);

void tr_bench_fill_random(void *memory, size_t bytes, uint64_t seed, size_t threads);

bool tr_bench_equal(const void *a, const void *b, size_t bytes);

#endif

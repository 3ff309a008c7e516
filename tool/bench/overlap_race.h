/* The measurements of the overlap suite. They run in a process of their own. */
#ifndef TR_TOOL_BENCH_OVERLAP_RACE_H
#define TR_TOOL_BENCH_OVERLAP_RACE_H

#include "pipeline/plan.h"
#include "tool/bench/race.h"
#include "tool/bench/svg.h"

/* The hand-written ways are numbered as their schedules are; TAILRACE_SCHEDULE_AUTO is ours. */
#define TR_OVERLAP_WAYS (TAILRACE_SCHEDULE_ZERO_COPY + 1)

#define TR_OVERLAP_MAX_SPANS ((size_t)TR_STAGES * 256)

typedef struct tr_overlap_case {
    const char *kernel;
    double weight; /* the kernel's time over the pinned upload's: as wanted, then as measured */
    bool pageable;
    size_t bytes;
    size_t device_memory; /* 0 for no limit */

    tr_timing timings[TR_RACE_MAX_WAYS];
    size_t chunk_bytes[TR_OVERLAP_WAYS];
    tailrace_pipeline_report report;
} tr_overlap_case;

enum {
    TR_OVERLAP_LIGHT,
    TR_OVERLAP_BALANCED,
    TR_OVERLAP_HEAVY,
    TR_OVERLAP_PAGEABLE,
    TR_OVERLAP_PAGEABLE_TENTH,
    TR_OVERLAP_CASES,
};

typedef struct tr_overlap {
    size_t bytes; /* of the largest case: a power of two */
    size_t rounds;
    size_t fewest_chunks; /* hand-written ways try each power of two up to the most */
    size_t most_chunks;
    tr_overlap_case cases[TR_OVERLAP_CASES];

    size_t timeline_bytes;
    size_t span_count;
    tr_svg_span spans[TR_OVERLAP_MAX_SPANS]; /* of a short job with the balanced kernel */
} tr_overlap;

/* Takes a tr_overlap, and fills its results in. */
bool tr_overlap_measure(void *overlap);

#endif

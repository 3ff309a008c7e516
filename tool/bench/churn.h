/* The kernel that the overlap suite runs. */
#ifndef TR_TOOL_BENCH_CHURN_H
#define TR_TOOL_BENCH_CHURN_H

#include <stdbool.h>

#include <tailrace/stream.h>

#include "tool/bench/churn_argument.h"

typedef struct tr_churn {
    uint32_t rounds; /* at least 1 */
    uint32_t term;   /* changed for each run, so that a stale result fails the check */
} tr_churn;

tailrace_status tr_churn_enqueue(const tr_churn *churn, void *dst, const void *src, size_t bytes,
                                 tailrace_stream *stream);

/* Takes host memory. */
bool tr_churn_check(const tr_churn *churn, const void *dst, const void *src, size_t bytes);

#endif

/* Percentiles of any number of latencies, in fixed memory. */
#ifndef TR_FRAMES_LATENCY_H
#define TR_FRAMES_LATENCY_H

#include <stdint.h>

/* Each power of two is cut into 2^7 buckets, so that a bucket is under 1% wide. */
#define TR_LATENCY_STEP_BITS 7
/* Anything above 2^44 ns, about five hours, shares the last bucket. */
#define TR_LATENCY_BITS 44
#define TR_LATENCY_BUCKETS ((TR_LATENCY_BITS - TR_LATENCY_STEP_BITS + 1) << TR_LATENCY_STEP_BITS)

/* Starts as zero. */
typedef struct tr_latencies {
    uint64_t count;
    uint64_t max_ns;
    uint64_t buckets[TR_LATENCY_BUCKETS];
} tr_latencies;

void tr_latencies_add(tr_latencies *latencies, uint64_t ns);

/* The seconds that `percent` of them did not exceed; 0 if there are none. */
double tr_latencies_percentile(const tr_latencies *latencies, unsigned percent);

#endif

#include "frames/latency.h"

#include "base/util.h"

#define STEPS ((uint64_t)1 << TR_LATENCY_STEP_BITS)
#define LAST_BUCKET (TR_LATENCY_BUCKETS - 1)

/* A bucket's number is a small float: how far the value was shifted, and the bits that are left. */
static size_t bucket_of(uint64_t ns)
{
    const int shift = 63 - __builtin_clzll(ns | STEPS) - TR_LATENCY_STEP_BITS;
    return tr_min((uint64_t)shift * STEPS + (ns >> shift), LAST_BUCKET);
}

static uint64_t largest_in(size_t bucket)
{
    const size_t shift = tr_max(bucket / STEPS, 1) - 1;
    return bucket == LAST_BUCKET ? UINT64_MAX : ((bucket - shift * STEPS + 1) << shift) - 1;
}

void tr_latencies_add(tr_latencies *latencies, uint64_t ns)
{
    latencies->count++;
    latencies->max_ns = tr_max(latencies->max_ns, ns);
    latencies->buckets[bucket_of(ns)]++;
}

double tr_latencies_percentile(const tr_latencies *latencies, unsigned percent)
{
    const uint64_t rank = tr_divide_up(latencies->count * percent, 100);
    size_t bucket = 0;
    for (uint64_t seen = latencies->buckets[0]; seen < rank && bucket < LAST_BUCKET;)
        seen += latencies->buckets[++bucket];
    return (double)tr_min(largest_in(bucket), latencies->max_ns) / 1e9;
}

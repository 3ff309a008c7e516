/* Merges sorted runs on the device, a batch at a time.
 *
 * Each run is cut into blocks, and blocks are loaded in the order of their first keys. Only the
 * latest block of each run can then hold keys above any that is still to come. So once a batch is
 * sorted, all of it is final but one block's worth for each run, which stays for the next batch.
 * The host looks at one key in a block, and no distribution of keys can overfill a batch. */
#ifndef TR_TOOL_OPS_SORT_MERGE_H
#define TR_TOOL_OPS_SORT_MERGE_H

#include "tool/ops/sort_kernel.h"
#include "tool/ops/sort_runs.h"

/* An eighth of each batch is held back, and sorted again with the next. */
#define TR_SORT_BATCH_PER_HELD 8

/* How many runs one merge takes: at least 2, and at most TR_SORT_MAX_WAYS. */
size_t tr_sort_merge_ways(const tr_sort_kernel *kernel);

/* Takes the kernel's first `count` keys, and may change them. */
typedef tailrace_status tr_sort_sink(void *context, size_t count);

/* Merges the runs in `extent`. Each has `run_bytes`, but the last may have fewer. */
tailrace_status tr_sort_merge(tr_sort_kernel *kernel, const tr_sort_runs *runs,
                              tr_sort_piece extent, size_t run_bytes, tr_sort_sink *sink,
                              void *context);

#endif

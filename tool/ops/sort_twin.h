/* The sort on the CPU: a radix sort from the top digit down, on the team. */
#ifndef TR_TOOL_OPS_SORT_TWIN_H
#define TR_TOOL_OPS_SORT_TWIN_H

#include <tailrace/kernel.h>

#include "tool/ops/sort_keys.h"

/* For a grid of one block, whose argument is a tr_sort_argument. */
void tr_sort_twin(const tailrace_launch *launch, tailrace_dim3 block_index);

size_t tr_sort_twin_scratch(void);

/* Takes each row of a batch in host memory through all three steps. Needs no scratch. */
void tr_sort_twin_rows(const tr_sort_argument *batch, size_t row_keys);

#endif

/* Sorts rows that are too short to be worth a trip to the device each. The team does it on any back
 * end, as they pass from file to file, and each row stays in one core's cache. */
#ifndef TR_TOOL_OPS_SORT_ROWS_H
#define TR_TOOL_OPS_SORT_ROWS_H

#include "tool/ops/sort.h"

bool tr_sort_rows_are_short(const tr_sort_job *job);

/* Runs a job whose rows are short, instead of tr_sort_run. Does not start CUDA. */
tailrace_status tr_sort_short_rows(const tr_sort_job *job, tr_sort_report *report);

#endif

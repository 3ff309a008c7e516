/* Sorts the elements of a file into another, within budgets, whatever their number.
 *
 * What fits on the device is read, sorted and written. More is sorted in runs, which are then
 * merged. Nothing is written before all has been read, so a bad input leaves a pipe untouched.
 * Rows are sorted so one after another, unless they are short: see sort_rows.h. */
#ifndef TR_TOOL_OPS_SORT_H
#define TR_TOOL_OPS_SORT_H

#include <tailrace/file.h>

#include "tool/ops/sort_kernel.h"

/* Stands for the size of a pipe that is read until it ends. */
#define TR_SORT_TO_END SIZE_MAX

typedef struct tr_sort_job {
    tr_sort_codec codec;
    tailrace_file *input;
    size_t input_offset; /* 0 for a raw file */
    size_t bytes;        /* the input must have exactly these after its offset */
    /* Each row is sorted apart; 0 if all is one. Rows need a seekable input of the right size. */
    size_t row_bytes;
    tailrace_file *output;
    const void *header; /* goes before the elements */
    size_t header_bytes;

    size_t device_memory; /* 0 for all that the device's pool allows */
    size_t host_memory;
    const char *temp_folder;
    /* Is called with the work done and the total. While the total is unknown, it gets the bytes
     * read and 0. Any thread may call it, and it cannot cancel the sort. May be NULL. */
    tailrace_progress *progress;
} tr_sort_job;

typedef struct tr_sort_report {
    size_t count;
    size_t runs;   /* of a row: 1 if it fitted on the device, and 0 if it never went there */
    size_t merges; /* passes over all of the data */
    size_t device_memory_bytes;
    size_t spilled_bytes; /* written to the temporary folder */
    double read_seconds;  /* of the input */
    double write_seconds; /* of the output */
} tr_sort_report;

typedef struct tr_sort tr_sort;

/* Does not start CUDA, but has the team get the files and the memory ready in the meantime. */
tailrace_status tr_sort_create(const tr_sort_job *job, tr_sort **sort);

/* Runs the sort on the current device. Call it only once. */
tailrace_status tr_sort_run(tr_sort *sort, tr_sort_report *report);

/* NULL is ignored. */
void tr_sort_destroy(tr_sort *sort);

#endif

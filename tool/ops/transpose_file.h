/* Transposes a matrix from file to file, in as many tiles as host memory makes necessary. */
#ifndef TR_TOOL_OPS_TRANSPOSE_FILE_H
#define TR_TOOL_OPS_TRANSPOSE_FILE_H

#include <tailrace/buffer.h>
#include <tailrace/file.h>

#include "tool/ops/transpose.h"

typedef struct tr_transpose_job {
    tr_transpose_shape shape; /* that tr_transpose_measure accepts */
    tailrace_file *input;     /* seekable */
    size_t input_offset;
    tailrace_file *output;
    const void *header; /* goes before the result */
    size_t header_bytes;

    tailrace_schedule schedule;
    tailrace_memory_kind kind; /* of the tiles, if there is enough of it */
    size_t device_memory;      /* as for tr_transpose_create */
    size_t host_memory;
    const char *temp_folder;     /* for a result that must go to a pipe, and is not made in order */
    tailrace_progress *progress; /* cannot end the work; may be NULL */
} tr_transpose_job;

typedef struct tr_transpose_job_report {
    size_t tiles;
    tailrace_pipeline_report pipeline; /* of the last tile, but with the chunks of all */
} tr_transpose_job_report;

/* On the current device. */
tailrace_status tr_transpose_file(const tr_transpose_job *job, tr_transpose_job_report *report);

#endif

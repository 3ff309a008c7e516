/* Work for the team while its owner starts CUDA, which takes as long as moving gigabytes does.
 * All of it only saves time later, and may be cut short or left out. */
#ifndef TR_OPS_HEAD_START_H
#define TR_OPS_HEAD_START_H

#include <tailrace/file.h>

typedef struct tr_head_start_work {
    tailrace_file *input; /* is read into the page cache, where it is cold */
    size_t input_bytes;
    tailrace_file *output; /* gets its pages, and may get its size; nothing is written yet */
    size_t output_bytes;
    char *memory; /* gets its pages; untouched so far */
    size_t memory_bytes;
} tr_head_start_work;

typedef struct tr_head_start tr_head_start;

/* NULL if there is nothing to gain. */
tr_head_start *tr_head_start_begin(const tr_head_start_work *work);

/* Drops what has not been done. NULL is ignored. */
void tr_head_start_end(tr_head_start *start);

#endif

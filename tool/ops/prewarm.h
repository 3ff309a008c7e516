/* Prepares files and memory on the team while the caller starts CUDA, which takes as long as moving
 * gigabytes. This only saves time later, so it may be cut short or left out. */
#ifndef TR_TOOL_OPS_PREWARM_H
#define TR_TOOL_OPS_PREWARM_H

#include <tailrace/file.h>

typedef struct tr_prewarm_work {
    tailrace_file *input; /* is read into the page cache, where it is cold */
    size_t input_bytes;
    tailrace_file *output; /* gets its pages, and may get its size; nothing is written yet */
    size_t output_bytes;
    size_t mapped_bytes; /* the most of it that may be among the process's pages */
    char *memory;        /* gets its pages; untouched so far */
    size_t memory_bytes;
} tr_prewarm_work;

typedef struct tr_prewarm tr_prewarm;

/* NULL if there is nothing to gain. */
tr_prewarm *tr_prewarm_begin(const tr_prewarm_work *work);

/* All of these ignore NULL. */

/* Stops the team's work. After this the caller may use the input and the memory. */
void tr_prewarm_pause(tr_prewarm *prewarm);

/* Goes on preparing the output after a pause. Call it when the team would otherwise be idle. */
void tr_prewarm_resume(tr_prewarm *prewarm);

/* Drops what has not been done. The output can then be written. */
void tr_prewarm_end(tr_prewarm *prewarm);

#endif

/* A kernel that takes every thread of the GPU until a word in device memory is no longer 0. */
#ifndef TR_TOOL_BENCH_OCCUPY_H
#define TR_TOOL_BENCH_OCCUPY_H

#include <tailrace/status.h>

#include "kernels/portable.h"

/* It gives up after a few seconds, so that it can never hang a GPU. */
#define TR_OCCUPY_PATIENCE_CYCLES 8000000000

typedef struct tr_occupy {
    const volatile uint32_t *word;
    uint32_t *gave_up; /* set to 1 if it does; may be NULL */
} tr_occupy;

/* On the CPU there is nothing to occupy, and the kernel ends at once. */
tailrace_status tr_occupy_enqueue(const tr_occupy *occupy, int multiprocessors, void *stream);

#endif

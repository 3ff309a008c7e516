/* Running part of a benchmark in new processes: for a first call, for fewer cores, or for several
 * processes at once. The caller must not have started CUDA. */
#ifndef TR_TOOL_BENCH_APART_H
#define TR_TOOL_BENCH_APART_H

#include <stdbool.h>
#include <stddef.h>

typedef struct tr_apart {
    unsigned processes;
    unsigned cores; /* that they may use; 0 for all */
} tr_apart;

/* Runs `work` in each process, on a copy of the `bytes` at `state`. The first process's copy is
 * then written back to `state`. Returns false if any process failed; that process reports why. */
bool tr_apart_run(tr_apart apart, bool (*work)(void *state), void *state, size_t bytes);

/* For `work`: returns once all of the processes have called it. */
void tr_apart_meet(void);

#endif

/* Timing one kind of memory: allocating it, and each side's reads and writes. */
#ifndef TR_TOOL_BENCH_KIND_RACE_H
#define TR_TOOL_BENCH_KIND_RACE_H

#include <tailrace/buffer.h>
#include <tailrace/device.h>

#include "tool/bench/race.h"

/* In this order, each read follows a write. */
typedef enum tr_kind_task {
    TR_TASK_ALLOCATE, /* with an empty pool; pageable memory gets its pages only when written */
    TR_TASK_CPU_WRITE,
    TR_TASK_GPU_READ,
    TR_TASK_GPU_WRITE,
    TR_TASK_CPU_READ,
    TR_KIND_TASKS,
} tr_kind_task;

typedef struct tr_kind_case {
    tailrace_memory_kind kind;
    size_t bytes; /* whole MiB */
    size_t rounds;
    size_t cpu_read_bytes; /* out: fewer where the CPU does not cache the kind */
    tr_timing timings[TR_RACE_MAX_WAYS];
} tr_kind_case;

/* A side that cannot reach the kind is left out. The CPU uses one thread. */
bool tr_kind_race(const tailrace_device_info *device, tr_kind_case *test);

#endif

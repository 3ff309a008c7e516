/* Chooses a pipeline's schedule, memory and chunk size, with pure functions. */
#ifndef TR_PIPELINE_PLAN_H
#define TR_PIPELINE_PLAN_H

#include <tailrace/device.h>
#include <tailrace/pipeline.h>

typedef enum tr_stage_kind {
    TR_LOAD,
    TR_COMPUTE,
    TR_STORE,
    TR_STAGES,
} tr_stage_kind;

/* How a schedule orders its work, and on which streams. */
typedef struct tr_order {
    const char *name;
    bool engine_streams; /* copies have streams of their own, and not their chunk's */
    bool in_waves;       /* each stage is issued for all slots before the next stage */
    bool loads_ahead;    /* a chunk's load is issued before the previous chunk's kernel */
} tr_order;

/* NULL past the last schedule. */
const tr_order *tr_order_of(tailrace_schedule schedule);

/* Without the host's page tables, each page would first have to fault and move. */
static inline bool tr_kernels_reach_pageable(const tailrace_device_info *device)
{
    return device->pageable_access && device->host_page_tables;
}

/* Where a job's arrays are. A field speaks of all of them, unless it says otherwise. */
typedef struct tr_residence {
    bool on_device; /* in the GPU's own memory */
    bool reachable; /* kernels can use them where they are */
    bool reread;    /* some have a halo */
    bool pinned;    /* each is on the device, or in pinned memory that kernels can reach */
    bool in_files;  /* some are */
} tr_residence;

typedef struct tr_schedule_choice {
    tailrace_schedule schedule;
    const char *reason;
} tr_schedule_choice;

/* What TAILRACE_SCHEDULE_AUTO stands for until the job has been timed: the usual schedule. */
tr_schedule_choice tr_choose_schedule(const tailrace_device_info *device, tr_residence arrays);

/* The memory that a chunk needs. */
typedef struct tr_footprint {
    size_t fixed_bytes;
    size_t element_bytes;
} tr_footprint;

/* A job under one schedule, as one GPU sees it. */
typedef struct tr_workload {
    tailrace_schedule schedule;
    size_t count;
    size_t loaded_bytes; /* for each element */
    size_t stored_bytes;
    size_t widest_bytes; /* of an element in all inputs, in all outputs or in scratch */
    size_t halo_bytes;   /* loaded for each chunk */
    size_t layers;       /* the most that any array is copied in */
    bool needs_cpu;      /* the CPU copies some of the bytes */
    tr_footprint footprint;
} tr_workload;

/* Seconds that each stage takes for an element. */
typedef struct tr_costs {
    double seconds[TR_STAGES];
} tr_costs;

/* The costs to assume before anything has been measured. */
tr_costs tr_guess_costs(const tr_workload *work);

/* Costs are for one element, so this ignores the count. */
bool tr_costs_the_same(const tr_workload *a, const tr_workload *b);

typedef struct tr_slot_plan {
    size_t depth;    /* slots */
    size_t capacity; /* elements in each */
} tr_slot_plan;

/* `chunk_elements` is 0 unless fixed. Fails if `allowed` bytes hold no chunk, and names a budget
 * that does. Measurements play no part, so that a rerun needs the same memory. */
tailrace_status tr_plan_slots(const tr_workload *work, size_t chunk_elements, size_t depth,
                              size_t allowed, tr_slot_plan *plan);

/* The size of chunk that should finish the job soonest. */
size_t tr_choose_chunk(const tr_workload *work, tr_costs costs, tr_slot_plan slots);

/* The schedule that may beat the usual one on this job, or TAILRACE_SCHEDULE_AUTO if there is none.
 * `work` and the measured `costs` are under the usual schedule. */
tailrace_schedule tr_choose_alternative(const tr_workload *work, tr_costs costs,
                                        tr_residence arrays, bool touches_once);

#define TR_TIMED_RUNS 3

/* The latest times of one job. Index 0 is the usual schedule, and 1 the alternative. */
typedef struct tr_run_times {
    size_t runs[2];
    double seconds[2][TR_TIMED_RUNS];
} tr_run_times;

void tr_run_times_add(tr_run_times *times, bool alternative, double seconds);

/* Why the next run should use the alternative, or NULL if it should not. */
const char *tr_reason_for_alternative(const tr_run_times *times);

#endif

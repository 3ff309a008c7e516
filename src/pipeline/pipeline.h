/* A pipeline's state, and one run of it. */
#ifndef TR_PIPELINE_PIPELINE_H
#define TR_PIPELINE_PIPELINE_H

#include "pipeline/gpu.h"
#include "pipeline/observe.h"

/* This many chunks are timed, over as many runs as that takes. */
#define TR_TUNING_SAMPLES 16

/* What the first chunks have shown, for one kind of workload. */
typedef struct tr_tuning {
    tr_workload work;
    tr_costs costs;
    size_t samples;
} tr_tuning;

/* What whole runs of the latest job have shown, under TAILRACE_SCHEDULE_AUTO. */
typedef struct tr_job_history {
    tr_workload work; /* under the usual schedule */
    tr_run_times times;
} tr_job_history;

struct tailrace_pipeline {
    tailrace_pipeline_options options; /* with the defaults filled in */
    tailrace_device_info device;       /* what all of its GPUs can do */
    tailrace_pipeline_report report;
    tr_tuning tunings[TAILRACE_MAX_SCHEDULES];
    tr_job_history history;
    tr_chunk_observer *observer;
    void *observer_context;
    /* The memory that a run got after more was refused, or 0. Indexed by `slots_are_mapped`. */
    size_t memory_found[2];
    bool running;
    size_t gpu_count;
    tr_pipeline_gpu gpus[];
};

/* Positions count chunks: retired <= issued[TR_STORE] <= issued[TR_COMPUTE] <= issued[TR_LOAD]. */
typedef struct tr_run {
    tailrace_pipeline *pipeline;
    const tailrace_job *job;
    tr_job_arrays arrays;
    tr_workload work;
    tr_slot_plan slots;
    size_t slot_bytes; /* each */
    size_t scratch_bytes;
    bool slots_are_mapped;
    bool is_compared; /* its time goes into the pipeline's history */

    size_t next_element;
    size_t issued[TR_STAGES];
    size_t retired;
    tailrace_status stop; /* why a callback has ended the run */
    tr_error_text stop_message;
} tr_run;

static inline tr_tuning *tr_run_tuning(const tr_run *run)
{
    return &run->pipeline->tunings[run->work.schedule];
}

/* Moves all chunks of a run that has its plan and its memory, and keeps the report up to date. */
tailrace_status tr_run_chunks(tr_run *run);

#endif

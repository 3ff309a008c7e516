/* A job's arrays: what memory each is in, and how a chunk of it gets to the kernel and back.
 * A kernel uses an array where it is if the schedule allows that, and otherwise a copy in a slot,
 * which is the memory for one chunk. */
#ifndef TR_PIPELINE_ARRAYS_H
#define TR_PIPELINE_ARRAYS_H

#include "backend/backend.h"
#include "pipeline/pipe_watch.h"
#include "pipeline/plan.h"

/* The alignment of everything in a slot. */
#define TR_SLOT_ALIGNMENT ((size_t)256)

typedef struct tr_job_array {
    tailrace_array_layout layout;
    char *address;
    tailrace_file_array in_file; /* in place of an address, if it has a file */
    bool is_read;                /* an output in place is both read and written */
    bool is_written;
    tr_space space;
    bool on_device;       /* in the memory of the GPU that runs all chunks */
    char *kernel_address; /* NULL if kernels cannot reach it */

    bool direct;        /* under this schedule, kernels use it where it is */
    bool prefetched;    /* the driver moves its pages first */
    size_t slot_offset; /* of a chunk's first element */
} tr_job_array;

typedef struct tr_job_arrays {
    tr_job_array all[2 * TAILRACE_MAX_ARRAYS];
    size_t count;
    size_t elements;
    bool periodic;
    const tr_job_array *inputs[TAILRACE_MAX_ARRAYS]; /* NULL past the last */
    const tr_job_array *outputs[TAILRACE_MAX_ARRAYS];
    bool needs_cpu[TR_STAGES]; /* the stage blocks the thread that performs it */
    bool evicts_inputs;        /* prefetched inputs go back to the host after use */
    bool has_pipe[TR_STAGES];  /* the stage may block for ever */
    tr_pipe_watch *watch;      /* set while a job that has a pipe runs */
} tr_job_arrays;

/* The slot's address for copies, and for kernels: they can differ for mapped memory. */
typedef struct tr_slot {
    char *address;
    char *kernel_address;
} tr_slot;

/* Checks a job of at least one element, and finds out what its arrays are. `device` has what all
 * of the pipeline's `gpus` can do. */
tailrace_status tr_arrays_open(const tr_scope *scope, const tailrace_device_info *device,
                               size_t gpus, const tailrace_pipeline_options *options,
                               const tailrace_job *job, tr_job_arrays *arrays);

tr_residence tr_arrays_residence(const tr_job_arrays *arrays);

/* Decides which arrays the schedule copies. Fills `work`, except for its count and scratch. */
tailrace_status tr_arrays_route(tr_job_arrays *arrays, const tailrace_device_info *device,
                                tailrace_schedule schedule, size_t budget, tr_workload *work);

/* Lays a slot out for chunks of up to `capacity` elements, and returns its size. */
size_t tr_arrays_lay_out(tr_job_arrays *arrays, size_t capacity);

/* Sets the chunk's addresses and pitches, from its range. */
void tr_arrays_point(const tr_job_arrays *arrays, tr_slot slot, tailrace_chunk *chunk);

/* Brings the chunk in (TR_LOAD) or out (TR_STORE), in the stream's order. */
tailrace_status tr_arrays_move(const tr_job_arrays *arrays, tr_stage_kind stage, tr_slot slot,
                               const tailrace_chunk *chunk, tailrace_stream *stream);

#endif

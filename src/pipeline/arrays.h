/* How a chunk gets in and out. A port is one of a job's arrays; only ports know what memory it is
 * in. A kernel uses an array where it is, if the schedule allows that, or else a copy in a slot. */
#ifndef TR_PIPELINE_ARRAYS_H
#define TR_PIPELINE_ARRAYS_H

#include "backend/backend.h"
#include "pipeline/plan.h"

/* Of everything in a slot. */
#define TR_SLOT_ALIGNMENT ((size_t)256)

typedef struct tr_port {
    tailrace_array_layout layout;
    char *address;
    tailrace_file_array in_file; /* in place of an address, if it has a file */
    bool is_read;                /* both, for an output in place */
    bool is_written;
    tr_space space;
    bool on_device; /* that runs all chunks */
    char *reach;    /* its address for kernels, or NULL */

    bool direct;        /* under this schedule, kernels use it where it is... */
    bool prefetched;    /* ...once the driver has moved its pages */
    size_t slot_offset; /* of a chunk's first element */
} tr_port;

typedef struct tr_ports {
    tr_port all[2 * TAILRACE_MAX_ARRAYS];
    size_t count;
    size_t elements;
    bool periodic;
    const tr_port *inputs[TAILRACE_MAX_ARRAYS]; /* NULL past the last */
    const tr_port *outputs[TAILRACE_MAX_ARRAYS];
    bool needs_cpu[TR_STAGES]; /* so that the stage blocks whoever issues it */
    bool evicts_inputs;        /* prefetched ones too go back to the host */
} tr_ports;

/* The slot's address for copies, and for kernels: they can differ for mapped memory. */
typedef struct tr_slot {
    char *address;
    char *reach;
} tr_slot;

/* Checks a job of at least one element, and finds out what its arrays are. `device` has what all
 * of the pipeline's `gpus` can do. */
tailrace_status tr_ports_open(const tr_scope *scope, const tailrace_device_info *device,
                              size_t gpus, const tailrace_pipeline_options *options,
                              const tailrace_job *job, tr_ports *ports);

tr_residence tr_ports_residence(const tr_ports *ports);

/* Decides each array's way under the schedule, and fills `work` but for its count and scratch. */
tailrace_status tr_ports_route(tr_ports *ports, const tailrace_device_info *device,
                               tailrace_schedule schedule, size_t budget, tr_workload *work);

/* Lays a slot out for chunks of up to `capacity` elements, and returns its size. */
size_t tr_ports_lay_out(tr_ports *ports, size_t capacity);

/* Sets the chunk's addresses and pitches, from its range. */
void tr_ports_point(const tr_ports *ports, tr_slot slot, tailrace_chunk *chunk);

/* Brings the chunk in (TR_LOAD) or out (TR_STORE), in the stream's order. */
tailrace_status tr_ports_move(const tr_ports *ports, tr_stage_kind stage, tr_slot slot,
                              const tailrace_chunk *chunk, tailrace_stream *stream);

#endif

/* What a pipeline keeps on one GPU: streams, events and the slots' memory. */
#ifndef TR_PIPELINE_GPU_H
#define TR_PIPELINE_GPU_H

#include <tailrace/buffer.h>

#include "async/io_thread.h"
#include "pipeline/arrays.h"

#define TR_MAX_DEPTH 32

/* The host may run this many rounds of the slots ahead of the GPU. */
#define TR_TICKETS_PER_SLOT 2

/* One stage of one chunk. */
typedef struct tr_step {
    tailrace_event *done;
    tailrace_event *began; /* these two are timed, and recorded only for a timed chunk */
    tailrace_event *ended;

    struct tr_ticket *ticket;
    tr_stage_kind stage;
    tailrace_stream *stream;
    const struct tr_step *after; /* or NULL */
    tr_io_request errand;        /* `done` is recorded once this has ended */
} tr_step;

/* A chunk on its way. */
typedef struct tr_ticket {
    tr_step steps[TR_STAGES];
    const struct tr_run *run;
    tailrace_chunk chunk;
    tr_slot slot;
    bool timed;
} tr_ticket;

typedef struct tr_arena {
    tailrace_buffer *buffer;
    size_t bytes;
} tr_arena;

typedef struct tr_lane {
    tr_context context;
    size_t depth;
    tailrace_stream *slot_streams[TR_MAX_DEPTH];
    tailrace_stream *upload_stream;
    tailrace_stream *download_stream;
    tailrace_event *origin; /* of a run's times */
    tr_ticket *tickets;
    tr_arena device; /* scratch, and then the slots... */
    tr_arena mapped; /* ...unless they are here */
} tr_lane;

/* In the scope's context. Close the lane after a failure too. */
tailrace_status tr_lane_open(const tr_scope *scope, size_t depth, tr_lane *lane);
void tr_lane_close(tr_lane *lane);

/* Keeps the memory that the lane has, if that is enough and within `budget`. With `strict`,
 * device memory that it outgrows goes back to the driver: the pool would hold it beside the new. */
tailrace_status tr_lane_reserve(tr_lane *lane, size_t device_bytes, size_t mapped_bytes,
                                size_t budget, bool strict);

/* Waits for whatever may still be under way, after a failure of any kind. */
void tr_lane_settle(tr_lane *lane);

#endif

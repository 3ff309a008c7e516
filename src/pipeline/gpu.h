/* What a pipeline keeps on one GPU: streams, events and the slots' memory. */
#ifndef TR_PIPELINE_GPU_H
#define TR_PIPELINE_GPU_H

#include <tailrace/buffer.h>

#include "async/io_thread.h"
#include "pipeline/arrays.h"

#define TR_MAX_DEPTH 32

/* The host may issue this many chunks for each slot before it waits for the oldest. */
#define TR_RECORDS_PER_SLOT 2

/* One stage of one chunk. */
typedef struct tr_step {
    tailrace_event *done;
    tailrace_event *began; /* these two are timed, and recorded only for a timed chunk */
    tailrace_event *ended;

    struct tr_chunk_record *record;
    tr_stage_kind stage;
    tailrace_stream *stream;
    const struct tr_step *after; /* the step that must be done first, or NULL */
    tr_io_request request;       /* `done` is recorded once this has ended */
    atomic_bool performed;       /* the request is about to end */
} tr_step;

/* What is kept of a chunk until it is complete. */
typedef struct tr_chunk_record {
    tr_step steps[TR_STAGES];
    const struct tr_run *run;
    tailrace_chunk chunk;
    tr_slot slot;
    bool timed;
} tr_chunk_record;

typedef struct tr_arena {
    tailrace_buffer *buffer;
    size_t bytes;
} tr_arena;

typedef struct tr_pipeline_gpu {
    tr_context context;
    size_t depth;
    tailrace_stream *slot_streams[TR_MAX_DEPTH];
    tailrace_stream *upload_stream;
    tailrace_stream *download_stream;
    tailrace_event *origin; /* a run's times count from here */
    tr_chunk_record *records;
    tr_arena device; /* scratch, and then the slots unless they are mapped */
    tr_arena mapped; /* the slots of the zero-copy schedule */
} tr_pipeline_gpu;

/* Opens it in the scope's context. It must be closed even after a failure. */
tailrace_status tr_pipeline_gpu_open(const tr_scope *scope, size_t depth, tr_pipeline_gpu *gpu);
void tr_pipeline_gpu_close(tr_pipeline_gpu *gpu);

/* Keeps the memory that it has, if that is enough and within `budget`. With `strict`,
 * device memory that it outgrows goes back to the driver: the pool would hold it beside the new. */
tailrace_status tr_pipeline_gpu_reserve(tr_pipeline_gpu *gpu, size_t device_bytes,
                                        size_t mapped_bytes, size_t budget, bool strict);

/* Waits for whatever may still be under way, after a failure of any kind. */
void tr_pipeline_gpu_settle(tr_pipeline_gpu *gpu);

#endif

/* The GPU's side of a frame ring: upload, kernels and download, each on a stream of its own.
 * It takes no lock. One thread starts frames, and another finishes them in the same order. */
#ifndef TR_FRAMES_GPU_WORK_H
#define TR_FRAMES_GPU_WORK_H

#include "frames/memory.h"

typedef enum tr_frame_stage {
    TR_FRAME_UPLOAD,
    TR_FRAME_COMPUTE,
    TR_FRAME_DOWNLOAD,
    TR_FRAME_STAGES,
} tr_frame_stage;

/* What all frames of a ring share. */
typedef struct tr_frame_path {
    tailrace_frames_options options;
    tr_frame_plan plan;
    tr_frame_layout input;
    tr_frame_layout output;
    tailrace_stream *streams[TR_FRAME_STAGES];
    tailrace_event *handover; /* orders each stream after the one before */
    bool may_poll;
} tr_frame_path;

/* The memory and the event of one frame. */
typedef struct tr_frame_work {
    tailrace_frame input; /* these two are what the caller sees */
    tailrace_frame output;
    tr_frame_memory input_memory;
    tr_frame_memory output_memory;
    tailrace_event *done;
    bool was_slow; /* the last wait for `done` was too long to poll */
    bool uploaded;
    bool downloaded;
} tr_frame_work;

/* Both start as zero, and must be freed even after a failure. */
tailrace_status tr_frame_path_create(const tailrace_frames_options *options, tr_frame_path *path);
tailrace_status tr_frame_work_create(const tr_frame_path *path, tr_frame_work *work);
void tr_frame_path_free(tr_frame_path *path);
void tr_frame_work_free(tr_frame_work *work);

/* Sets `input` up for the producer, and checks what the producer made of it. */
void tr_frame_work_reset(const tr_frame_path *path, tr_frame_work *work);
tailrace_status tr_frame_work_check(const tr_frame_path *path, tr_frame_work *work);

/* The first enqueues the frame; the second waits until its `output` is complete. When either fails,
 * it first waits for whatever may still use the frame's memory. */
tailrace_status tr_frame_work_start(const tr_frame_path *path, tr_frame_work *work);
tailrace_status tr_frame_work_finish(const tr_frame_path *path, tr_frame_work *work);

#endif

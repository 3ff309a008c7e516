/* Overlap as a careful programmer writes it against the driver. Nothing is allocated while it runs,
 * and the device holds all of the data, so that no chunk waits for another's memory. */
#ifndef TR_TOOL_BENCH_BY_HAND_H
#define TR_TOOL_BENCH_BY_HAND_H

#include <stdbool.h>
#include <stddef.h>

#include <tailrace/pipeline.h>

#define TR_HAND_STREAMS 4

/* Each enqueues one part of a chunk's work, and reports its own failure. */
typedef bool tr_hand_step(void *context, size_t chunk, tailrace_stream *stream);

typedef struct tr_by_hand {
    tr_hand_step *upload;
    tr_hand_step *compute;
    tr_hand_step *download;
    void *context;

    tailrace_stream *streams[TR_HAND_STREAMS];
    void *event;
} tr_by_hand;

/* Creates the streams and the event, which are left to the end of the process. */
bool tr_by_hand_open(tr_by_hand *hand);

/* Takes the sequential, depth-first, breadth-first and per-engine schedules. Waits for the end. */
bool tr_by_hand_run(const tr_by_hand *hand, tailrace_schedule schedule, size_t chunks);

/* cudaMemcpy3DAsync of one plane, or cudaMemcpyAsync for one row. */
bool tr_by_hand_copy(void *dst, size_t dst_pitch, const void *src, size_t src_pitch, size_t width,
                     size_t rows, tailrace_stream *stream);

#endif

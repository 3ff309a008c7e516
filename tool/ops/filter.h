/* Filters for video frames. All arithmetic is in integers, so the GPU and the CPU agree exactly.
 * docs/command.md defines each. */
#ifndef TR_TOOL_OPS_FILTER_H
#define TR_TOOL_OPS_FILTER_H

#include <tailrace/frames.h>

#include "tool/formats/picture.h"

typedef enum tr_filter_kind {
    TR_FILTER_COPY,
    TR_FILTER_GRAY,
    TR_FILTER_BLUR,
    TR_FILTER_SOBEL,
} tr_filter_kind;

/* Such as "blur"; NULL past the last. */
const char *tr_filter_name(tr_filter_kind kind);

typedef struct tr_filter tr_filter;

tailrace_status tr_filter_create(tr_filter_kind kind, const tr_picture *picture,
                                 tr_filter **filter);

/* NULL is ignored. */
void tr_filter_destroy(tr_filter *filter);

/* Both sides have the picture's planes, at device addresses and pitches of any alignment. */
tailrace_status tr_filter_enqueue(const tr_filter *filter, const tailrace_plane *dst,
                                  const tailrace_plane *src, tailrace_stream *stream);

/* The options of a ring that runs the filter, which must outlive it. */
tailrace_frames_options tr_filter_ring_options(tr_filter *filter);

#endif

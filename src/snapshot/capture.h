/* The sources of a snapshot, laid end to end as in its file, and their copies into chunks. */
#ifndef TR_SNAPSHOT_CAPTURE_H
#define TR_SNAPSHOT_CAPTURE_H

#include "backend/backend.h"
#include "copy/nd_layout.h"
#include "engine/section.h"

typedef struct tr_snapshot_part {
    tailrace_nd_range range; /* its destination is left out */
    bool overlapped;
} tr_snapshot_part;

typedef struct tr_capture {
    struct tr_capture_part *parts; /* none is empty */
    size_t count;
    size_t bytes;
    bool has_overlapped;
    bool has_managed;
    bool host_follows_stream; /* the stream may still write a source that the CPU is to copy */
} tr_capture;

/* Checks and copies the parts. If they have more than `overlap_limit` bytes, none stays overlapped.
 * Free the capture after a failure too. */
tailrace_status tr_capture_init(const tr_scope *scope, const tr_snapshot_part *parts, size_t count,
                                size_t overlap_limit, tr_capture *capture);
void tr_capture_free(const tr_capture *capture);

/* Copies what the overlapped parts, or else what the others, have of a section of the file. Copies
 * from the device may only be enqueued. */
tailrace_status tr_capture_section(const tr_scope *scope, const tr_capture *capture,
                                   tr_section section, bool overlapped, void *stream);

#endif

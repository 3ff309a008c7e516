/* One side of a batch: where each of its numbered bytes is, in memory or in a file. */
#ifndef TR_ENGINE_SEGMENTS_H
#define TR_ENGINE_SEGMENTS_H

#include <tailrace/file.h>

#include "backend/backend.h"
#include "engine/section.h"

typedef struct tr_segment {
    size_t at; /* the number of its first byte */
    size_t bytes;
    tailrace_file *file; /* NULL for memory */
    uint64_t position;   /* an offset in the file, or an address */
} tr_segment;

/* Segments are in the order of `at`, and may have gaps between them. */
typedef struct tr_segment_list {
    tr_segment *segments;
    size_t count;
    tr_segment only; /* a batch of one allocates nothing */
} tr_segment_list;

/* The list must stay in place. */
tailrace_status tr_segments_create(size_t capacity, tr_segment_list *list);
void tr_segments_destroy(tr_segment_list *list);

/* Lengthens the last segment if this one continues it, after a gap of up to `max_gap` bytes. */
void tr_segments_add(tr_segment_list *list, tr_segment segment, size_t max_gap);

/* The driver takes no copy that spans two allocations, so neighbours are joined only while they
 * are in the one where the last segment starts, of which `*room` bytes are left. */
void tr_segments_add_device(tr_segment_list *list, tr_segment segment, size_t extent, size_t *room);

static inline char *tr_segment_address(tr_segment segment)
{
    return (char *)(uintptr_t)segment.position;
}

/* Goes through the parts of the segments that lie in a section. */
typedef struct tr_segment_walk {
    const tr_segment *next, *end;
    tr_section section;
} tr_segment_walk;

tr_segment_walk tr_segments_walk(const tr_segment_list *list, tr_section section);

/* `staged` is the part's place in the section. */
bool tr_segment_next(tr_segment_walk *walk, tr_segment *part, char **staged);

/* Adds a copy to the list, which is enqueued first if it is full. */
tailrace_status tr_copies_add(tr_copy_list *copies, const tr_backend *backend,
                              tailrace_copy_range copy, void *stream);

/* Enqueues the copies between a section and the device memory of the segments. */
tailrace_status tr_segments_enqueue(const tr_segment_list *list, const tr_backend *backend,
                                    tr_section section, bool upload, void *stream);

#endif

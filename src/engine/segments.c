#include "engine/segments.h"

#include <stdlib.h>

#include "base/error.h"

tailrace_status tr_segments_create(size_t capacity, tr_segment_list *list)
{
    list->count = 0;
    list->segments = capacity > 1 ? reallocarray(NULL, capacity, sizeof(tr_segment)) : &list->only;
    if (!list->segments)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a batch of %zu", capacity);
    return TAILRACE_OK;
}

void tr_segments_destroy(tr_segment_list *list)
{
    if (list->segments != &list->only)
        free(list->segments);
}

static bool join(tr_segment_list *list, tr_segment segment, size_t max_gap)
{
    if (list->count == 0)
        return false;
    tr_segment *last = &list->segments[list->count - 1];
    size_t distance = segment.at - last->at;
    if (segment.file != last->file || segment.position - last->position != distance ||
        distance - last->bytes > max_gap)
        return false;
    last->bytes = distance + segment.bytes;
    return true;
}

void tr_segments_add(tr_segment_list *list, tr_segment segment, size_t max_gap)
{
    if (!join(list, segment, max_gap))
        list->segments[list->count++] = segment;
}

void tr_segments_add_device(tr_segment_list *list, tr_segment segment, size_t extent, size_t *room)
{
    if (segment.bytes > *room || !join(list, segment, 0)) {
        list->segments[list->count++] = segment;
        *room = extent;
    }
    *room -= segment.bytes;
}

tr_segment_walk tr_segments_walk(const tr_segment_list *list, tr_section section)
{
    size_t low = 0;
    for (size_t high = list->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        const tr_segment *segment = &list->segments[middle];
        if (segment->at + segment->bytes <= section.offset)
            low = middle + 1;
        else
            high = middle;
    }
    return (tr_segment_walk){list->segments + low, list->segments + list->count, section};
}

bool tr_segment_next(tr_segment_walk *walk, tr_segment *part, char **staged)
{
    const tr_section section = walk->section;
    const size_t end = section.offset + section.bytes;
    if (walk->next == walk->end || walk->next->at >= end)
        return false;
    const tr_segment whole = *walk->next++;
    const size_t at = tr_max(whole.at, section.offset);
    *part = (tr_segment){at, tr_min(whole.at + whole.bytes, end) - at, whole.file,
                         whole.position + (at - whole.at)};
    *staged = section.staged ? section.staged + (at - section.offset) : NULL;
    return true;
}

tailrace_status tr_copies_add(tr_copy_list *copies, const tr_backend *backend,
                              tailrace_copy_range copy, void *stream)
{
    if (copies->count == TR_COPY_LIST_MAX) {
        TR_TRY(backend->copy_list(copies, stream));
        copies->count = 0;
    }
    copies->dst[copies->count] = copy.dst;
    copies->src[copies->count] = copy.src;
    copies->bytes[copies->count++] = copy.bytes;
    return TAILRACE_OK;
}

tailrace_status tr_segments_enqueue(const tr_segment_list *list, const tr_backend *backend,
                                    tr_section section, bool upload, void *stream)
{
    tr_copy_list copies;
    copies.count = 0;
    tr_segment part;
    char *staged;
    for (tr_segment_walk walk = tr_segments_walk(list, section);
         tr_segment_next(&walk, &part, &staged);) {
        char *device = tr_segment_address(part);
        const tailrace_copy_range copy = {upload ? device : staged, upload ? staged : device,
                                          part.bytes};
        TR_TRY(tr_copies_add(&copies, backend, copy, stream));
    }
    return backend->copy_list(&copies, stream);
}

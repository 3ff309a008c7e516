#include "snapshot/capture.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "copy/copy.h"
#include "copy/nd_loops.h"

/* A copy engine finishes what it has been given before it serves another stream. So an overlapped
 * capture gives it no more than this at a time, and the program's own copies get in between. */
#define OVERLAPPED_PIECE (8 * TR_MIB)

/* A tr_nd with only the axes that it has. */
typedef struct tr_capture_part {
    size_t offset; /* in the file */
    size_t bytes;
    char *start;
    size_t width;
    size_t rank;
    tr_axis *axes;
    bool on_host;
    bool overlapped;
} tr_capture_part;

static tailrace_status locate(const tr_scope *scope, const tr_nd *nd, tr_capture *capture,
                              tr_capture_part *part)
{
    const tr_reach reach = tr_nd_reach(nd, TR_SRC);
    tr_place place;
    TR_TRY(tr_range_locate(scope, reach.start, reach.bytes, "source", &place));
    const tailrace_device_info *device = tr_scope_device(scope);
    const bool streams_reach_pageable =
        device->backend == TAILRACE_BACKEND_HOST || device->host_page_tables;
    part->on_host = tr_space_is_host(place.space);
    capture->has_managed |= place.space == TR_SPACE_MANAGED;
    capture->host_follows_stream |=
        place.space == TR_SPACE_PINNED || (part->on_host && streams_reach_pageable);
    return TAILRACE_OK;
}

static tailrace_status add_part(const tr_scope *scope, tr_snapshot_part given, tr_capture *capture)
{
    /* This numbers the bytes in C order. Each copy gets its real destination later. */
    given.range.dst = (void *)given.range.src;
    given.range.dst_strides = NULL;
    tr_nd nd;
    TR_TRY(tr_nd_from_range(&given.range, &nd));
    if (nd.width == 0)
        return TAILRACE_OK;

    tr_capture_part *part = &capture->parts[capture->count++];
    *part = (tr_capture_part){.offset = capture->bytes,
                              .bytes = tr_nd_bytes(&nd),
                              .start = nd.start[TR_SRC],
                              .width = nd.width,
                              .rank = nd.rank,
                              .overlapped = given.overlapped};
    if (__builtin_add_overflow(capture->bytes, part->bytes, &capture->bytes))
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the snapshot's size overflows");
    if (nd.rank > 0) {
        part->axes = calloc(nd.rank, sizeof *part->axes);
        if (!part->axes)
            return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a source's strides");
        memcpy(part->axes, nd.axes, nd.rank * sizeof *part->axes);
    }
    return locate(scope, &nd, capture, part);
}

tailrace_status tr_capture_init(const tr_scope *scope, const tr_snapshot_part *parts, size_t count,
                                size_t overlap_limit, tr_capture *capture)
{
    *capture = (tr_capture){.parts = calloc(tr_max(count, 1), sizeof *capture->parts)};
    if (!capture->parts)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a list of %zu sources", count);
    for (size_t i = 0; i < count; i++)
        TR_TRY(add_part(scope, parts[i], capture));
    for (size_t i = 0; i < capture->count; i++) {
        capture->parts[i].overlapped &= capture->bytes <= overlap_limit;
        capture->has_overlapped |= capture->parts[i].overlapped;
    }
    return TAILRACE_OK;
}

void tr_capture_free(const tr_capture *capture)
{
    for (size_t i = 0; i < capture->count; i++)
        free(capture->parts[i].axes);
    free(capture->parts);
}

static size_t find_part(const tr_capture *capture, size_t offset)
{
    size_t low = 0;
    for (size_t high = capture->count; high - low > 1;) {
        const size_t middle = low + (high - low) / 2;
        *(capture->parts[middle].offset <= offset ? &low : &high) = middle;
    }
    return low;
}

static void expand(const tr_capture_part *part, tr_nd *nd)
{
    nd->start[TR_DST] = part->start;
    nd->start[TR_SRC] = part->start;
    nd->width = part->width;
    nd->rank = part->rank;
    for (size_t i = 0; i < part->rank; i++)
        nd->axes[i] = part->axes[i];
}

static tailrace_status copy_part(const tr_scope *scope, const tr_capture_part *part,
                                 tr_section section, void *stream)
{
    tr_nd whole;
    expand(part, &whole);
    const size_t most = part->overlapped ? OVERLAPPED_PIECE : SIZE_MAX;
    const size_t end = tr_min(part->offset + part->bytes, section.offset + section.bytes);
    for (size_t at = tr_max(part->offset, section.offset); at < end;) {
        tr_nd box;
        tr_nd_box(&whole, at - part->offset, tr_min(end - at, most), &box);
        box.start[TR_DST] = section.staged + (at - section.offset);
        at += tr_nd_bytes(&box);
        if (part->on_host) {
            tr_nd_move_by_team(&box);
            continue;
        }
        TR_TRY(tr_nd_copy(scope, &box, stream));
        if (part->overlapped)
            TR_TRY(scope->backend->stream_wait(stream));
    }
    return TAILRACE_OK;
}

tailrace_status tr_capture_section(const tr_scope *scope, const tr_capture *capture,
                                   tr_section section, bool overlapped, void *stream)
{
    for (size_t i = find_part(capture, section.offset);
         i < capture->count && capture->parts[i].offset < section.offset + section.bytes; i++) {
        if (capture->parts[i].overlapped == overlapped)
            TR_TRY(copy_part(scope, &capture->parts[i], section, stream));
    }
    return TAILRACE_OK;
}

#include "file/move.h"

#include <stdlib.h>

#include "base/host.h"
#include "engine/stage.h"
#include "file/access.h"
#include "file/adjacent.h"
#include "file/check.h"
#include "file/direct.h"
#include "file/handle.h"
#include "file/map.h"
#include "memory/pages.h"

/* Reading over a gap of this size costs less than a second read. */
#define MAX_READ_GAP (16 * TR_KIB)

#define MAX_PIECES 1024 /* of one call: IOV_MAX */

#define COLD_SAMPLES 4

static tailrace_status access_file(const tr_file_batch *b, tr_segment part, char *address,
                                   bool padded)
{
    const tr_file_access access = {part.file,
                                   part.position,
                                   address,
                                   part.bytes,
                                   .may_be_direct = true,
                                   .padded = padded,
                                   .meter = (tr_meter *)&b->meter};
    return b->reading ? tr_file_get(access, NULL) : tr_file_put(access);
}

static tailrace_status move_staged(const void *contents, tr_section section,
                                   const tr_copy_loop *loop)
{
    (void)loop;
    const tr_file_batch *b = contents;
    tr_segment part;
    char *staged;
    for (tr_segment_walk walk = tr_segments_walk(&b->in_files, section);
         tr_segment_next(&walk, &part, &staged);)
        TR_TRY(access_file(b, part, staged, true));
    return TAILRACE_OK;
}

/* Parts that are neighbours in a file, and where each goes in host memory. */
typedef struct neighbours {
    tr_segment in_file;
    size_t count;
    struct iovec pieces[MAX_PIECES];
} neighbours;

static tailrace_status move_neighbours(const tr_file_batch *b, neighbours *n)
{
    const size_t count = n->count;
    n->count = 0;
    if (count > 1)
        return tr_file_scatter(n->in_file.file, n->in_file.position, n->pieces, count);
    return count > 0 ? access_file(b, n->in_file, n->pieces->iov_base, false) : TAILRACE_OK;
}

/* The two lists match one to one, and the second gives the addresses. Reads share calls, and drop
 * the gaps between them. */
static tailrace_status move_unstaged(const void *contents, tr_section section,
                                     const tr_copy_loop *loop)
{
    (void)loop;
    const tr_file_batch *b = contents;
    tr_segment_walk files = tr_segments_walk(&b->in_files, section);
    tr_segment_walk memory = tr_segments_walk(&b->in_memory, section);
    char dropped[MAX_READ_GAP];
    neighbours n;
    n.count = 0;
    tr_segment part;
    tr_segment in_memory;
    char *unused;
    while (tr_segment_next(&files, &part, &unused) &&
           tr_segment_next(&memory, &in_memory, &unused)) {
        const uint64_t gap = n.count > 0 && part.file == n.in_file.file
                                 ? part.position - (n.in_file.position + n.in_file.bytes)
                                 : UINT64_MAX;
        if (b->reading && part.file->seekable && gap <= MAX_READ_GAP && n.count + 2 <= MAX_PIECES) {
            if (gap > 0)
                n.pieces[n.count++] = (struct iovec){dropped, gap};
            n.in_file.bytes += gap + part.bytes;
        } else {
            TR_TRY(move_neighbours(b, &n));
            n.in_file = part;
        }
        n.pieces[n.count++] = (struct iovec){tr_segment_address(in_memory), part.bytes};
    }
    return move_neighbours(b, &n);
}

static tailrace_status move_on_link(const void *contents, const tr_backend *backend,
                                    tr_section section)
{
    const tr_file_batch *b = contents;
    return tr_segments_enqueue(&b->in_memory, backend, section, b->reading, b->stream);
}

/* Where the range starts in the transfer. For direct I/O, each byte must have the same place
 * within a sector as in its file, and two segments share no sector unless they are read as one. */
static size_t number_range(const tr_file_batch *b, tailrace_file_range range, size_t end)
{
    if (!b->reading || !range.file->seekable)
        return end;
    if (b->in_files.count > 0) {
        const tr_segment *last = &b->in_files.segments[b->in_files.count - 1];
        const uint64_t gap = range.offset - (last->position + last->bytes);
        if (last->file == range.file && gap <= MAX_READ_GAP)
            return end + gap;
    }
    return tr_round_up(end, TR_FILE_SECTOR) + (range.file->base + range.offset) % TR_FILE_SECTOR;
}

static void list_ranges(tr_file_batch *b, const tr_located_range *ranges, size_t count,
                        tr_transfer *transfer)
{
    b->in_files.count = 0;
    b->in_memory.count = 0;
    size_t room = 0;
    for (size_t i = 0; i < count; i++) {
        const tailrace_file_range range = ranges[i].range;
        const size_t at = number_range(b, range, transfer->bytes);
        const tr_segment in_file = {at, range.bytes, range.file, range.offset};
        const tr_segment in_memory = {at, range.bytes, NULL, (uintptr_t)range.address};
        if (ranges[i].on_device) {
            tr_segments_add(&b->in_files, in_file, MAX_READ_GAP);
            tr_segments_add_device(&b->in_memory, in_memory, ranges[i].extent, &room);
        } else {
            b->in_files.segments[b->in_files.count++] = in_file;
            b->in_memory.segments[b->in_memory.count++] = in_memory;
        }
        transfer->bytes = at + range.bytes;
        transfer->payload += range.bytes;
    }
}

static bool seems_cold(const tr_file_batch *b, size_t bytes)
{
    for (size_t i = 0; b->reading && i < COLD_SAMPLES; i++) {
        const size_t at = bytes / COLD_SAMPLES * i + bytes / COLD_SAMPLES / 2;
        tr_segment_walk walk = tr_segments_walk(&b->in_files, (tr_section){at, bytes - at, NULL});
        tr_segment part;
        char *unused;
        if (tr_segment_next(&walk, &part, &unused) && tr_file_is_cold(part.file, part.position))
            return true;
    }
    return false;
}

static tailrace_status move_alike(tr_file_batch *b, const tr_located_range *ranges, size_t count)
{
    tr_transfer transfer = {.upload = b->reading,
                            .stream = b->stream,
                            .meter = &b->meter,
                            .on_cpu = ranges->on_device ? move_staged : move_unstaged,
                            .on_link = move_on_link,
                            .contents = b};
    list_ranges(b, ranges, count, &transfer);
    const tr_file_request request = {.bytes = transfer.bytes,
                                     .reading = b->reading,
                                     .on_device = ranges->on_device,
                                     .pipe = !ranges->range.file->seekable,
                                     .cold = seems_cold(b, transfer.bytes)};
    const tr_copy_plan plan =
        tr_plan_file(b->scope ? tr_scope_device(b->scope) : NULL, tr_host_get()->threads, &request);
    if (plan.route == TAILRACE_ROUTE_HOST) {
        for (size_t i = 0; b->reading && !request.pipe && i < count; i++)
            tr_pages_prepare(ranges[i].range.address, ranges[i].range.bytes);
        return tr_move_on_host(&transfer, &plan);
    }
    return tr_stage_or_bounce(b->scope, &transfer, plan);
}

/* A pipe's ranges must keep their order, so it has one class whatever their memory. */
static int class_of(const tr_located_range *located)
{
    return located->range.file->seekable ? located->on_device : 2;
}

static int compare_ranges(const void *left, const void *right)
{
    const tr_located_range *a = left;
    const tr_located_range *b = right;
    if (class_of(a) != class_of(b))
        return class_of(a) - class_of(b);
    if (a->range.file != b->range.file)
        return a->range.file->fd - b->range.file->fd;
    return (a->range.offset > b->range.offset) - (a->range.offset < b->range.offset);
}

static tailrace_status check_against_files(tr_file_batch *b, const tr_located_range *ranges,
                                           size_t count)
{
    uint64_t size = 0;
    size_t numbered = 0; /* a bound on the size of the transfers, gaps included */
    for (size_t i = 0; i < count; i++) {
        const tailrace_file_range range = ranges[i].range;
        const bool follows = i > 0 && ranges[i - 1].range.file == range.file &&
                             class_of(&ranges[i - 1]) == class_of(&ranges[i]);
        TR_TRY(tr_file_check_next(range, b->reading, follows ? &ranges[i - 1].range : NULL, &size));
        if (__builtin_add_overflow(numbered, range.bytes + MAX_READ_GAP, &numbered))
            return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the batch's size overflows");
        b->meter.total += range.bytes;
    }
    return TAILRACE_OK;
}

static bool may_map(const tr_file_batch *b, const tr_located_range *located)
{
    return !b->reading && located->range.bytes >= TR_FILE_MAP_MIN_BYTES && b->scope &&
           tr_file_map_suits(tr_scope_device(b->scope));
}

static tailrace_status write_large(tr_file_batch *b, tr_located_range rest)
{
    size_t written;
    TR_TRY(tr_file_write_mapped(rest.range, b->stream, &b->meter, &written));
    rest.range.offset += written;
    rest.range.address = (char *)rest.range.address + written;
    rest.range.bytes -= written;
    rest.extent = tr_minus(rest.extent, written);
    return rest.range.bytes > 0 ? move_alike(b, &rest, 1) : TAILRACE_OK;
}

static tailrace_status move_sorted(tr_file_batch *b, const tr_located_range *ranges, size_t count)
{
    TR_TRY(tr_segments_create(count, &b->in_files));
    TR_TRY(tr_segments_create(count, &b->in_memory));
    for (size_t first = 0, end = 0; first < count; first = end) {
        if (may_map(b, &ranges[first])) {
            TR_TRY(write_large(b, ranges[end++]));
            continue;
        }
        while (end < count && class_of(&ranges[end]) == class_of(&ranges[first]) &&
               ranges[end].on_device == ranges[first].on_device && !may_map(b, &ranges[end]))
            end++;
        TR_TRY(move_alike(b, ranges + first, end - first));
    }
    return TAILRACE_OK;
}

tailrace_status tr_file_batch_move(tr_file_batch *b, tr_located_range *ranges, size_t count)
{
    qsort(ranges, count, sizeof *ranges, compare_ranges);
    TR_TRY(check_against_files(b, ranges, count));
    const tailrace_status status = move_sorted(b, ranges, count);
    tr_segments_destroy(&b->in_memory);
    tr_segments_destroy(&b->in_files);
    for (size_t i = 0; i < count && !b->reading && status != TAILRACE_OK; i++)
        tr_file_mark_failed(ranges[i].range.file);
    return status;
}

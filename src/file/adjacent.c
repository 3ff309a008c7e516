#include "file/adjacent.h"

#include <stdlib.h>

#include <tailrace/copy.h>
#include <tailrace/stream.h>

#include "backend/stream.h"
#include "base/log.h"
#include "file/direct_write.h"
#include "file/handle.h"
#include "file/map.h"
#include "memory/pages.h"

/* A direct write takes no more memory than one through a mapping. */
#define CHUNK_BYTES (TR_FILE_MAP_RESIDENT_BYTES / TR_DIRECT_CHUNKS)

typedef struct adjacent {
    const tailrace_file_range *ranges;
    size_t count;
    void *stream;
    tr_meter *meter;
    tailrace_copy_range *copies; /* has room for all ranges */
    size_t next;                 /* the first range that is not wholly copied */
    char *chunks;                /* of a direct write */
} adjacent;

static size_t end_of(const tailrace_file_range *range)
{
    return range->offset + range->bytes;
}

static size_t total_bytes(const adjacent *all)
{
    return end_of(&all->ranges[all->count - 1]) - all->ranges->offset;
}

/* Copies what the ranges have of the next part of the file. */
static tailrace_status copy_into(adjacent *all, tr_section part)
{
    size_t found = 0;
    const size_t end = part.offset + part.bytes;
    for (; all->next < all->count; all->next++) {
        const tailrace_file_range *range = &all->ranges[all->next];
        const size_t from = tr_max(range->offset, part.offset);
        const size_t to = tr_min(end_of(range), end);
        if (to > from)
            all->copies[found++] =
                (tailrace_copy_range){part.staged + (from - part.offset),
                                      (char *)range->address + (from - range->offset), to - from};
        if (end_of(range) > end)
            break;
    }
    const tailrace_batch_options options = {.struct_size = sizeof options, .stream = all->stream};
    const tailrace_status status = tailrace_memcpy_batch(all->copies, found, &options);
    const tr_error_text cause = tr_error_save();
    const tailrace_status waited = tailrace_stream_wait(all->stream);
    return status == TAILRACE_OK ? waited : tr_fail_as(status, &cause);
}

/* The pages are made first: in the copy itself, the whole team would wait for the same one. That
 * also turns a failure into a refusal, where a store would get SIGBUS. */
static tailrace_status write_mapped(adjacent *all, size_t *written)
{
    tailrace_file *file = all->ranges->file;
    const size_t start = all->ranges->offset;
    tr_file_map map;
    *written = 0;
    if (!tr_file_map_open(file, start, total_bytes(all), &map))
        return TAILRACE_OK;
    tr_log(TR_LOG_DEBUG, "%zu bytes are written through a mapping", map.bytes);
    tailrace_status status = TAILRACE_OK;
    for (size_t at = 0; at < map.bytes && status == TAILRACE_OK; at = *written) {
        const size_t bytes =
            tr_min(map.bytes - at, TR_FILE_MAP_RESIDENT_BYTES - (at ? 0 : map.lead_in));
        if (!tr_file_map_populate(&map, at, bytes))
            break;
        status = copy_into(all, (tr_section){start + at, bytes, map.address + at});
        tr_file_map_drop(&map, at, bytes);
        tr_file_start_writeback(file, start + at, bytes);
        *written += bytes;
        if (status == TAILRACE_OK)
            status = tr_meter_add(all->meter, bytes);
    }
    tr_file_map_close(&map);
    return status;
}

tailrace_status tr_file_write_mapped(tailrace_file_range range, void *stream, tr_meter *meter,
                                     size_t *written)
{
    tailrace_copy_range copy;
    return write_mapped(&(adjacent){&range, 1, stream, meter, .copies = &copy}, written);
}

static tailrace_status fill_chunk(void *context, tr_section *chunk, bool must_wait)
{
    (void)must_wait;
    adjacent *all = context;
    chunk->staged = all->chunks + chunk->offset % TR_FILE_MAP_RESIDENT_BYTES;
    tr_pages_prepare(chunk->staged, chunk->bytes);
    return copy_into(all, *chunk);
}

static tailrace_status count_chunk(void *context, tr_section chunk)
{
    const adjacent *all = context;
    const size_t start = tr_max(chunk.offset, all->ranges->offset);
    return tr_meter_add(all->meter, tr_minus(chunk.offset + chunk.bytes, start));
}

static tailrace_status write_direct(adjacent *all, size_t *written)
{
    const size_t end = end_of(&all->ranges[all->count - 1]);
    const size_t room = tr_min(end, TR_FILE_MAP_RESIDENT_BYTES);
    if (tr_pages_map(room, (void **)&all->chunks) != TAILRACE_OK)
        return TAILRACE_OK;
    const tr_chunk_source source = {CHUNK_BYTES, fill_chunk, count_chunk, all};
    const tailrace_status status =
        tr_file_write_direct(all->ranges->file, all->ranges->offset, end, &source);
    tr_pages_unmap(all->chunks, room);
    *written = total_bytes(all);
    return status;
}

static tailrace_status check_stream(void *stream, bool *may_map)
{
    tr_scope scope;
    TR_TRY(tr_stream_enter(stream, &scope, &stream));
    *may_map = tr_file_map_suits(tr_scope_device(&scope));
    return tr_leave(&scope, tr_refuse_capture(&scope, stream, "a transfer to or from a file"));
}

tailrace_status tr_file_write_adjacent(const tailrace_file_range *ranges, size_t count,
                                       void *stream, tr_meter *meter, bool *done)
{
    *done = false;
    adjacent all = {ranges, count, stream, .meter = meter};
    if (count == 0 || total_bytes(&all) < TR_FILE_MAP_MIN_BYTES)
        return TAILRACE_OK;
    bool may_map;
    TR_TRY(check_stream(stream, &may_map));
    const bool direct = tr_file_may_write_direct(ranges->file, total_bytes(&all));
    if (direct || (may_map && count > 1))
        all.copies = calloc(count, sizeof *all.copies);
    if (!all.copies)
        return TAILRACE_OK;
    size_t written = 0;
    const tailrace_status status =
        direct ? write_direct(&all, &written) : write_mapped(&all, &written);
    free(all.copies);
    *done = written == total_bytes(&all);
    return status;
}

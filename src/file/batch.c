/* The public reads and writes. Each waits for its stream, then finds out what its memory is. */
#include "file/batch.h"

#include <stdlib.h>

#include "backend/stream.h"
#include "copy/copy.h"
#include "engine/bounce.h"
#include "file/access.h"
#include "file/handle.h"
#include "file/host_io.h"

/* A range in the same allocation as `before`, which may be NULL, needs no call to the driver. */
static tailrace_status locate(const tr_file_batch *b, tailrace_file_range range,
                              const tr_located_range *before, tr_located_range *located)
{
    if (!range.file)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "a range's file is NULL");
    if (!b->scope) {
        *located = (tr_located_range){.range = range};
        return TAILRACE_OK;
    }
    const size_t distance =
        before ? (uintptr_t)range.address - (uintptr_t)before->range.address : 0;
    if (before && before->on_device && range.bytes <= tr_minus(before->extent, distance)) {
        *located = (tr_located_range){range, true, before->extent - distance};
        return TAILRACE_OK;
    }
    tr_place place;
    TR_TRY(tr_range_locate(b->scope, range.address, range.bytes,
                           b->reading ? "destination" : "source", &place));
    *located = (tr_located_range){range, !tr_space_is_host(place.space),
                                  tr_place_sure_extent(place, range.bytes)};
    return tr_await_other_gpu(b->scope, place, b->stream);
}

static tailrace_status await_turn(const tr_file_batch *b)
{
    TR_TRY(tr_refuse_capture(b->scope, b->stream, "a transfer to or from a file"));
    return b->scope->backend->stream_await_turn(b->stream);
}

static tailrace_status locate_and_move(tr_file_batch *b, const tailrace_file_range *ranges,
                                       size_t count, tr_located_range *located)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (ranges[i].bytes > 0)
            TR_TRY(locate(b, ranges[i], kept > 0 ? &located[kept - 1] : NULL, &located[kept]));
        kept += ranges[i].bytes > 0;
    }
    return kept > 0 ? tr_file_batch_move(b, located, kept) : TAILRACE_OK;
}

tailrace_status tr_file_batch_run(tr_file_batch *b, const tailrace_file_range *ranges, size_t count)
{
    if (b->scope)
        TR_TRY(await_turn(b));
    if (count == 0)
        return TAILRACE_OK;
    tr_located_range *located = reallocarray(NULL, count, sizeof *located);
    if (!located)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a batch of %zu", count);
    const tailrace_status status = locate_and_move(b, ranges, count, located);
    free(located);
    return status;
}

static tailrace_status move_batch(const tailrace_file_range *ranges, size_t count,
                                  const tailrace_batch_options *options, bool reading)
{
    tr_scope scope;
    tr_file_batch b = {.scope = &scope, .reading = reading};
    TR_TRY(tr_meter_from_options(options, &b.meter, &b.stream));
    if (count == 0)
        return TAILRACE_OK;
    if (!ranges)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the batch's ranges are NULL");

    TR_TRY(tr_stream_enter(b.stream, &scope, &b.stream));
    return tr_leave(&scope, tr_file_batch_run(&b, ranges, count));
}

tailrace_status tailrace_file_read_batch(const tailrace_file_range *ranges, size_t count,
                                         const tailrace_batch_options *options)
{
    return move_batch(ranges, count, options, true);
}

tailrace_status tailrace_file_write_batch(const tailrace_file_range *ranges, size_t count,
                                          const tailrace_batch_options *options)
{
    return move_batch(ranges, count, options, false);
}

tailrace_status tailrace_file_read(tailrace_file *file, uint64_t offset, void *dst, size_t bytes,
                                   void *stream)
{
    TR_REQUIRE(file);
    const tailrace_batch_options options = {.struct_size = sizeof options, .stream = stream};
    return move_batch(&(tailrace_file_range){file, offset, dst, bytes}, 1, &options, true);
}

tailrace_status tailrace_file_write(tailrace_file *file, uint64_t offset, const void *src,
                                    size_t bytes, void *stream)
{
    TR_REQUIRE(file);
    const tailrace_batch_options options = {.struct_size = sizeof options, .stream = stream};
    return move_batch(&(tailrace_file_range){file, offset, (void *)src, bytes}, 1, &options, false);
}

typedef struct pipe_read {
    const tr_file_batch *batch;
    tailrace_file_range range;
} pipe_read;

static tailrace_status pass_to_device(void *context, tr_section *section)
{
    const pipe_read *read = context;
    TR_TRY(tr_file_read_host(read->range.file, read->range.offset + section->offset,
                             section->staged, section->bytes, &section->bytes));
    return tailrace_memcpy_async((char *)read->range.address + section->offset, section->staged,
                                 section->bytes, read->batch->stream);
}

/* The staging loop needs to know a transfer's size, which a pipe does not tell. */
static tailrace_status read_pipe_to_device(const tr_file_batch *b, tailrace_file_range range,
                                           size_t *got)
{
    TR_TRY(tr_bounce(range.bytes, TR_BOUNCE_BYTES, pass_to_device, &(pipe_read){b, range}, got));
    return b->scope->backend->stream_wait(b->stream);
}

static tailrace_status read_pipe(const tr_file_batch *b, tailrace_file_range range, size_t *got)
{
    tr_located_range located;
    TR_TRY(await_turn(b));
    TR_TRY(locate(b, range, NULL, &located));
    return located.on_device
               ? read_pipe_to_device(b, range, got)
               : tr_file_read_host(range.file, range.offset, range.address, range.bytes, got);
}

tailrace_status tailrace_file_read_up_to(tailrace_file *file, uint64_t offset, void *dst,
                                         size_t bytes, void *stream, size_t *got)
{
    TR_REQUIRE(file);
    TR_REQUIRE(got);
    TR_TRY(tr_file_clamp(file, offset, &bytes));
    if (file->seekable || bytes == 0) {
        TR_TRY(tailrace_file_read(file, offset, dst, bytes, stream));
        *got = bytes;
        return TAILRACE_OK;
    }
    tr_scope scope;
    tr_file_batch b = {.scope = &scope, .reading = true};
    TR_TRY(tr_stream_enter(stream, &scope, &b.stream));
    return tr_leave(&scope, read_pipe(&b, (tailrace_file_range){file, offset, dst, bytes}, got));
}

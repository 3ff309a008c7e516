/* tailrace_copy: the background job of one flat copy. */
#include <tailrace/async_copy.h>

#include <stdlib.h>

#include "async/async.h"
#include "backend/stream.h"
#include "base/error.h"
#include "copy/copy.h"

struct tailrace_copy {
    tailrace_copy_range range;
    tailrace_async *job;
};

static tailrace_status copy_range(const tailrace_batch_options *options, void *user)
{
    const tailrace_copy_range *range = user;
    return tailrace_memcpy_async(range->dst, range->src, range->bytes, options->stream);
}

/* Whether tailrace_memcpy_async would only enqueue it. Between GPUs, it may have to relay it. */
static bool only_enqueues(tr_place dst, tr_place src, size_t bytes)
{
    if (dst.space == TR_SPACE_PAGEABLE || src.space == TR_SPACE_PAGEABLE ||
        bytes > tr_min(dst.extent, src.extent))
        return false;
    if (dst.space == TR_SPACE_DEVICE && src.space == TR_SPACE_DEVICE)
        return dst.device == src.device;
    return dst.space != TR_SPACE_PINNED || src.space != TR_SPACE_PINNED;
}

static tailrace_status choose_kind(const tr_scope *scope, tailrace_copy_range range,
                                   tr_side_kind *kind)
{
    *kind = TR_SIDE_ENQUEUED_UP;
    if (range.bytes == 0)
        return TAILRACE_OK;
    tr_place dst;
    tr_place src;
    TR_TRY(tr_range_locate(scope, range.dst, range.bytes, "destination", &dst));
    TR_TRY(tr_range_locate(scope, range.src, range.bytes, "source", &src));
    if (only_enqueues(dst, src, range.bytes))
        *kind = tr_space_is_host(dst.space) ? TR_SIDE_ENQUEUED_DOWN : TR_SIDE_ENQUEUED_UP;
    else
        *kind = tr_space_is_host(dst.space) ? TR_SIDE_DOWN : TR_SIDE_UP;
    return TAILRACE_OK;
}

static tailrace_status start(const tr_scope *scope, tailrace_copy *copy, void *stream)
{
    tr_side_kind kind;
    TR_TRY(choose_kind(scope, copy->range, &kind));
    const tailrace_async_options options = {
        .work = copy_range, .user = &copy->range, .stream = stream};
    return tr_async_start(scope, &options, kind, &copy->job);
}

tailrace_status tailrace_copy_start(void *dst, const void *src, size_t bytes, void *stream,
                                    tailrace_copy **copy)
{
    TR_REQUIRE(copy);
    tr_scope scope;
    TR_TRY(tr_stream_enter(stream, &scope, &stream));
    tailrace_copy *made = malloc(sizeof *made);
    if (!made)
        return tr_leave(&scope, TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory to start a copy"));

    made->range = (tailrace_copy_range){dst, src, bytes};
    const tailrace_status status = start(&scope, made, stream);
    if (status == TAILRACE_OK)
        *copy = made;
    else
        free(made);
    return tr_leave(&scope, status);
}

tailrace_status tailrace_copy_query(tailrace_copy *copy, bool *done)
{
    TR_REQUIRE(copy);
    return tailrace_async_query(copy->job, done);
}

tailrace_status tailrace_copy_wait(tailrace_copy *copy)
{
    TR_REQUIRE(copy);
    return tailrace_async_wait(copy->job, -1);
}

tailrace_status tailrace_copy_precede(tailrace_copy *copy, void *stream)
{
    TR_REQUIRE(copy);
    return tailrace_async_precede(copy->job, stream);
}

void tailrace_copy_destroy(tailrace_copy *copy)
{
    if (copy)
        tailrace_async_destroy(copy->job);
    free(copy);
}

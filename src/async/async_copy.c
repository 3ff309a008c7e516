/* tailrace_copy: a copy on a side stream, made by a courier where it needs the CPU. */
#include <tailrace/async_copy.h>

#include <stdlib.h>

#include <tailrace/copy.h>

#include "async/io_thread.h"
#include "async/side_stream.h"
#include "backend/stream.h"
#include "copy/copy.h"

struct tailrace_copy {
    void *dst;
    const void *src;
    size_t bytes;
    tr_side_stream *side;
    tailrace_event *turn;     /* the caller's stream, as it was at the start */
    tailrace_event *finished; /* recorded once the errand has ended */
    tr_io_request errand;
    bool may_be_moving; /* some of it may have been enqueued */
};

static tailrace_status enqueue(tailrace_copy *copy)
{
    TR_TRY(tailrace_memcpy_async(copy->dst, copy->src, copy->bytes, copy->side->stream));
    copy->may_be_moving = true;
    return tailrace_event_record(copy->finished, copy->side->stream);
}

static tailrace_status enqueue_in_turn(void *argument)
{
    tailrace_copy *copy = argument;
    TR_TRY(tr_event_await(copy->turn, TR_IO_POLL_NS));
    copy->may_be_moving = true; /* it goes in pieces, and may fail between two */
    return enqueue(copy);
}

/* Whether tailrace_memcpy_async would only enqueue it. Between GPUs, it may have to relay it. */
static bool engine_suffices(tr_place dst, tr_place src, size_t bytes)
{
    if (dst.space == TR_SPACE_PAGEABLE || src.space == TR_SPACE_PAGEABLE ||
        bytes > tr_min(dst.extent, src.extent))
        return false;
    if (dst.space == TR_SPACE_DEVICE && src.space == TR_SPACE_DEVICE)
        return dst.device == src.device;
    return dst.space != TR_SPACE_PINNED || src.space != TR_SPACE_PINNED;
}

static tailrace_status mark_turn(tailrace_copy *copy, void *stream)
{
    const tailrace_event_options untimed = {.struct_size = sizeof untimed, .untimed = true};
    TR_TRY(tailrace_event_create(&untimed, &copy->finished));
    TR_TRY(tailrace_event_create(&untimed, &copy->turn));

    tailrace_stream *callers;
    TR_TRY(tailrace_stream_wrap(stream, &callers));
    tailrace_status status = tailrace_event_record(copy->turn, callers);
    tailrace_stream_destroy(callers);
    return status;
}

static tailrace_status start(const tr_scope *scope, tailrace_copy *copy, void *stream)
{
    TR_TRY(tr_refuse_capture(scope, stream, "a background job"));
    tr_place dst = {TR_SPACE_DEVICE, .device = 0}; /* an empty copy is no work for a courier */
    tr_place src = dst;
    if (copy->bytes > 0) {
        TR_TRY(tr_range_locate(scope, copy->dst, copy->bytes, "destination", &dst));
        TR_TRY(tr_range_locate(scope, copy->src, copy->bytes, "source", &src));
    }
    TR_TRY(mark_turn(copy, stream));

    const bool enqueued = engine_suffices(dst, src, copy->bytes);
    const unsigned kind = (unsigned)enqueued << 1 | tr_space_is_host(dst.space);
    TR_TRY(tr_side_stream_take(scope, stream, kind, &copy->side));
    if (enqueued) {
        TR_TRY(tailrace_stream_wait_event(copy->side->stream, copy->turn));
        return enqueue(copy);
    }
    copy->errand = (tr_io_request){enqueue_in_turn, copy, .context = copy->side->context};
    return tr_io_request_send(&copy->errand, copy->side);
}

static void discard(tailrace_copy *copy, bool finished)
{
    const tr_error_text cause = tr_error_save();
    if (!finished && copy->may_be_moving) /* and no event follows it */
        tailrace_stream_wait(copy->side->stream);
    tr_side_stream_drop(copy->side);
    tailrace_event_destroy(copy->turn);
    tailrace_event_destroy(copy->finished);
    free(copy);
    tr_error_restore(&cause);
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

    *made = (tailrace_copy){.dst = dst, .src = src, .bytes = bytes};
    tailrace_status status = start(&scope, made, stream);
    if (status == TAILRACE_OK)
        *copy = made;
    else
        discard(made, false);
    return tr_leave(&scope, status);
}

tailrace_status tailrace_copy_query(tailrace_copy *copy, bool *done)
{
    TR_REQUIRE(copy);
    TR_REQUIRE(done);
    if (!tr_io_request_has_ended(&copy->errand)) {
        *done = false;
        return TAILRACE_OK;
    }
    TR_TRY(tr_io_request_wait(&copy->errand));
    return tailrace_event_query(copy->finished, done);
}

tailrace_status tailrace_copy_wait(tailrace_copy *copy)
{
    TR_REQUIRE(copy);
    TR_TRY(tr_io_request_wait(&copy->errand));
    return tailrace_event_wait(copy->finished);
}

tailrace_status tailrace_copy_precede(tailrace_copy *copy, void *stream)
{
    TR_REQUIRE(copy);
    tr_scope scope;
    void *handle;
    TR_TRY(tr_stream_enter(stream, &scope, &handle));
    TR_TRY(tr_leave(&scope, tr_refuse_capture(&scope, handle, "a background job")));
    TR_TRY(tr_io_request_wait(&copy->errand));
    tailrace_stream *later;
    TR_TRY(tailrace_stream_wrap(stream, &later));
    tailrace_status status = tailrace_stream_wait_event(later, copy->finished);
    tailrace_stream_destroy(later);
    return status;
}

void tailrace_copy_destroy(tailrace_copy *copy)
{
    if (copy)
        discard(copy, tailrace_copy_wait(copy) == TAILRACE_OK);
}

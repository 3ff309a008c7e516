/* tailrace_memcpy_nd. The flat ranges are copied as one batch, and then the others one by one. */
#include <tailrace/nd.h>

#include <stdlib.h>

#include "backend/stream.h"
#include "copy/copy.h"
#include "copy/nd_cross.h"
#include "copy/nd_loops.h"
#include "engine/route.h"
#include "engine/transfer.h"
#include "memory/pages.h"
#include "memory/scratch.h"

/* Progress is reported after each slice of at most this size. */
#define SLICE_BYTES TR_GIB

/* Copy engines, and the loops of a strided copy, are slow on narrower rows. */
#define MIN_ROW_BYTES 512

typedef struct nd_call {
    const tr_scope *scope;
    void *stream;
    tr_meter *meter; /* NULL if the caller reports progress */
} nd_call;

static tailrace_status copy_apart(const nd_call *call, const tr_nd *nd);

static tailrace_status locate_ends(const nd_call *call, const tr_nd *nd, tr_place places[2])
{
    const tr_reach dst = tr_nd_reach(nd, TR_DST);
    const tr_reach src = tr_nd_reach(nd, TR_SRC);
    TR_TRY(tr_range_locate(call->scope, dst.start, dst.bytes, "destination", &places[TR_DST]));
    return tr_range_locate(call->scope, src.start, src.bytes, "source", &places[TR_SRC]);
}

static bool kernel_reaches(const nd_call *call, const tr_place places[2])
{
    return !tr_space_is_host(places[TR_DST].space) &&
           !tr_is_on_other_gpu(call->scope, places[TR_DST]) &&
           !tr_space_is_host(places[TR_SRC].space) &&
           !tr_is_on_other_gpu(call->scope, places[TR_SRC]);
}

// NOLINTBEGIN(misc-no-recursion): each half has an end on the host, and so recurses no further.

static tailrace_status copy_through_temporary(const nd_call *call, const tr_nd *nd, bool on_device)
{
    const tailrace_buffer_options options = {sizeof options, tr_nd_bytes(nd),
                                             .kind = on_device ? TAILRACE_MEMORY_DEVICE
                                                               : TAILRACE_MEMORY_PAGEABLE};
    tailrace_buffer *buffer;
    TR_TRY(tailrace_buffer_create_async(&options, call->stream, &buffer));
    char *memory =
        on_device ? tailrace_buffer_device_address(buffer) : tailrace_buffer_host_address(buffer);
    const tr_nd inward = tr_nd_dense_at(nd, TR_DST, memory);
    const tr_nd outward = tr_nd_dense_at(nd, TR_SRC, memory);
    tailrace_status status = copy_apart(&(nd_call){call->scope, call->stream, NULL}, &inward);
    if (status == TAILRACE_OK)
        status = copy_apart(call, &outward);
    return tr_scratch_drop(buffer, call->stream, status);
}

/* The kernel must run on the GPU that has the memory. So this waits for the caller's stream, and
 * then works in that GPU's default stream. */
static tailrace_status cross_to_other_gpu(const nd_call *call, const tr_nd *nd, tr_end host,
                                          int device)
{
    tr_scope other;
    TR_TRY(call->scope->backend->stream_await_turn(call->stream));
    TR_TRY(tr_enter_device(device, &other));
    const tailrace_status status = tr_nd_cross(&other, nd, host, NULL);
    return tr_leave(&other, status == TAILRACE_OK ? other.backend->stream_wait(NULL) : status);
}

static tailrace_status move_on_host(const nd_call *call, const tr_nd *nd)
{
    TR_TRY(call->scope->backend->stream_await_turn(call->stream));
    if (tr_nd_is_dense(nd, TR_DST))
        tr_pages_prepare(nd->start[TR_DST], tr_nd_bytes(nd));
    tr_nd_move_by_team(nd);
    tr_route_add(TAILRACE_ROUTE_HOST, tr_nd_bytes(nd));
    return TAILRACE_OK;
}

static tailrace_status copy_slice(const nd_call *call, const tr_nd *nd, const tr_place places[2])
{
    tr_copy rows;
    const bool by_kernel = kernel_reaches(call, places);
    if (tr_nd_as_copy(nd, call->stream, &rows) &&
        (nd->rank == 0 || (nd->width >= MIN_ROW_BYTES && !by_kernel)))
        return tr_copy_run(&rows, false);
    if (by_kernel) {
        tr_route_add(TAILRACE_ROUTE_NOT_PAGEABLE, tr_nd_bytes(nd));
        return tr_nd_move_on_device(call->scope, nd, call->stream);
    }

    const tr_end host = tr_space_is_host(places[TR_DST].space) ? TR_DST : TR_SRC;
    const tr_place far = places[tr_other_end(host)];
    if (!tr_space_is_host(places[host].space))
        return copy_through_temporary(&(nd_call){call->scope, call->stream, NULL}, nd, false);
    if (tr_space_is_host(far.space))
        return move_on_host(call, nd);
    if (tr_is_on_other_gpu(call->scope, far))
        return cross_to_other_gpu(call, nd, host, far.device);
    return tr_nd_cross(call->scope, nd, host, call->stream);
}

/* Copies between ends that do not overlap. Slices are cut in the order of the host's memory, so
 * that each has long runs there. */
static tailrace_status copy_apart(const nd_call *call, const tr_nd *nd)
{
    tr_place places[2];
    TR_TRY(locate_ends(call, nd, places));
    tr_nd sorted = *nd;
    const bool upload =
        tr_space_is_host(places[TR_SRC].space) && !tr_space_is_host(places[TR_DST].space);
    tr_nd_sort(&sorted, upload ? TR_SRC : TR_DST);
    for (size_t done = 0, bytes = tr_nd_bytes(nd); done < bytes;) {
        tr_nd slice;
        tr_nd_box(&sorted, done, SLICE_BYTES, &slice);
        TR_TRY(copy_slice(call, &slice, places));
        done += tr_nd_bytes(&slice);
        if (call->meter)
            TR_TRY(tr_meter_add(call->meter, tr_nd_bytes(&slice)));
    }
    return TAILRACE_OK;
}

// NOLINTEND(misc-no-recursion)

tailrace_status tr_nd_copy(const tr_scope *scope, const tr_nd *nd, void *stream)
{
    return copy_apart(&(nd_call){scope, stream, NULL}, nd);
}

static bool goes_in_batch(const tr_nd *nd)
{
    return nd->rank == 0 && (!tr_nd_may_overlap(nd) || tr_nd_stays_in_place(nd));
}

static tailrace_status copy_alone(const nd_call *call, const tailrace_nd_range *range)
{
    tr_nd nd;
    TR_TRY(tr_nd_from_range(range, &nd));
    if (goes_in_batch(&nd))
        return TAILRACE_OK;
    if (tr_nd_stays_in_place(&nd))
        return tr_meter_add(call->meter, tr_nd_bytes(&nd));
    if (!tr_nd_may_overlap(&nd))
        return copy_apart(call, &nd);
    tr_place places[2];
    TR_TRY(locate_ends(call, &nd, places));
    return copy_through_temporary(call, &nd, kernel_reaches(call, places));
}

/* Sets `flat` if the range goes in the batch, which checks it later. Any other range is checked
 * here. */
static tailrace_status check_range(const nd_call *call, const tailrace_nd_range *range,
                                   tailrace_copy_range *flat)
{
    tr_nd nd;
    TR_TRY(tr_nd_from_range(range, &nd));
    if (__builtin_add_overflow(call->meter->total, tr_nd_bytes(&nd), &call->meter->total))
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the batch's size overflows");
    if (goes_in_batch(&nd)) {
        *flat = (tailrace_copy_range){nd.start[TR_DST], nd.start[TR_SRC], nd.width};
        return TAILRACE_OK;
    }
    TR_TRY(tr_refuse_capture(call->scope, call->stream, "a copy that is not flat"));
    tr_place places[2];
    return locate_ends(call, &nd, places);
}

static tailrace_status run(const nd_call *call, const tailrace_nd_range *ranges, size_t count,
                           tailrace_copy_range *flat)
{
    for (size_t i = 0; i < count; i++) {
        const tailrace_status status = check_range(call, &ranges[i], &flat[i]);
        if (status != TAILRACE_OK) {
            tr_error_prefix("range %zu", i);
            return status;
        }
    }
    const tailrace_batch_options options = tr_meter_options(call->meter, call->stream);
    TR_TRY(tailrace_memcpy_batch(flat, count, &options));
    for (size_t i = 0; i < count; i++) {
        if (flat[i].bytes == 0)
            TR_TRY(copy_alone(call, &ranges[i]));
    }
    return TAILRACE_OK;
}

tailrace_status tailrace_memcpy_nd(const tailrace_nd_range *ranges, size_t count,
                                   const tailrace_batch_options *options)
{
    tr_scope scope;
    nd_call call = {&scope, .meter = &(tr_meter){0}};
    TR_TRY(tr_meter_from_options(options, call.meter, &call.stream));
    if (count == 0)
        return TAILRACE_OK;
    TR_REQUIRE(ranges);

    TR_TRY(tr_stream_enter(call.stream, &scope, &call.stream));
    tailrace_copy_range *flat = calloc(count, sizeof *flat);
    const tailrace_status status =
        flat ? run(&call, ranges, count, flat)
             : TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a batch of %zu", count);
    free(flat);
    return tr_leave(&scope, status);
}

/* Every copy goes through here: its two sides are located, a route is planned, and it is taken. */
#include "copy/copy.h"

#include "backend/stream.h"
#include "base/error.h"
#include "base/thread.h"
#include "copy/by_driver.h"
#include "copy/half.h"
#include "copy/relay.h"
#include "engine/packing.h"
#include "engine/route.h"
#include "engine/stage.h"
#include "engine/tuner.h"
#include "memory/pages.h"

static bool measure_reach(tr_view view, tailrace_extent extent, size_t *plane, size_t *reach)
{
    return !__builtin_mul_overflow(extent.rows - 1, view.pitch, plane) &&
           !__builtin_add_overflow(*plane, extent.width, plane) &&
           !__builtin_mul_overflow(extent.planes - 1, view.plane_pitch, reach) &&
           !__builtin_add_overflow(*reach, *plane, reach);
}

tailrace_status tr_view_check(tr_view view, tailrace_extent extent, const char *side)
{
    const tailrace_status invalid = TAILRACE_ERROR_INVALID_ARGUMENT;
    size_t plane;
    size_t reach;
    if (!view.start)
        return TR_FAIL(invalid, "the %s is NULL", side);
    if (extent.rows > 1 && view.pitch < extent.width)
        return TR_FAIL(invalid, "the %s's pitch of %zu is less than the width of %zu", side,
                       view.pitch, extent.width);
    if (!measure_reach(view, extent, &plane, &reach) || reach > PTRDIFF_MAX ||
        reach > UINTPTR_MAX - (uintptr_t)view.start)
        return TR_FAIL(invalid,
                       "the %s of %zu x %zu x %zu bytes runs past the end of the address space",
                       side, extent.width, extent.rows, extent.planes);
    if (extent.planes > 1 && view.plane_pitch < plane)
        return TR_FAIL(invalid, "the %s's plane pitch of %zu is less than a plane's %zu bytes",
                       side, view.plane_pitch, plane);
    return TAILRACE_OK;
}

/* A copy may be cut up, so the driver would find a bad range only after some of it had moved.
 * Looking for holes takes a call for each mapping, which a small copy can leave to the driver. */
tailrace_status tr_view_locate(const tr_scope *scope, tr_view view, tailrace_extent extent,
                               const char *side, tr_place *place)
{
    TR_TRY(scope->backend->locate(view.start, place));
    const size_t reach = tr_view_reach(view, extent);
    const bool one_driver_call =
        place->space == TR_SPACE_DEVICE && reach < TR_PLAN_MIN_STAGED && tr_extent_is_flat(extent);
    if (place->may_have_holes && (reach > place->extent || !one_driver_call))
        TR_TRY(scope->backend->measure_mapped(view.start, reach, place));

    /* Ordinary memory may follow a registered range. */
    if (reach <= place->extent || (tr_space_is_host(place->space) && !place->may_have_holes))
        return TAILRACE_OK;
    return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                   "the %s %p has %zu bytes %s, but %zu are needed", side, (void *)view.start,
                   place->extent,
                   place->may_have_holes ? "mapped in one piece" : "left in its allocation", reach);
}

static tailrace_status locate_both(tr_copy_call *call)
{
    const tr_copy *copy = &call->copy;
    TR_TRY(tr_view_locate(call->scope, copy->dst, copy->extent, "destination", &call->dst));
    return tr_view_locate(call->scope, copy->src, copy->extent, "source", &call->src);
}

static bool leaves_allocation(const tr_copy_call *call, tr_view view, tr_place place)
{
    return tr_view_reach(view, call->copy.extent) > place.extent;
}

static bool is_partly_pinned(const tr_copy_call *call)
{
    return leaves_allocation(call, call->copy.dst, call->dst) ||
           leaves_allocation(call, call->copy.src, call->src);
}

static tailrace_status make_plan(const tr_copy_call *call, tr_copy_plan *plan)
{
    const tr_copy *copy = &call->copy;
    tr_copy_request request = {
        .dst = call->dst.space, .src = call->src.space, .bytes = tr_extent_bytes(copy->extent)};
    request.cold_source = tr_extent_is_flat(copy->extent) && request.src == TR_SPACE_PAGEABLE &&
                          tr_pages_absent(copy->src.start, request.bytes);

    /* In a default stream such a copy follows the work of both GPUs, which only the driver sees. */
    if (request.dst == TR_SPACE_DEVICE && request.src == TR_SPACE_DEVICE &&
        !tr_stream_is_default(copy->stream) && call->dst.device != call->src.device) {
        bool reachable;
        TR_TRY(
            call->scope->backend->peer_reachable(call->dst.device, call->src.device, &reachable));
        request.without_peer_access = !reachable;
    }
    *plan = tr_plan_tuned(call->scope, request);
    return TAILRACE_OK;
}

tailrace_status tr_await_other_gpu(const tr_scope *scope, tr_place place, void *stream)
{
    if (!tr_is_on_other_gpu(scope, place) || !tr_stream_is_default(stream))
        return TAILRACE_OK;
    tr_scope other;
    TR_TRY(tr_enter_device(place.device, &other));
    return tr_leave(&other, other.backend->stream_await_turn(stream));
}

/* The CPU may touch the user's memory, or hold slots, only once the stream has got to the copy.
 * If it gets no slots, the plan changes to one that hands the copy to the driver. */
static tailrace_status await_turn(const tr_copy_call *call, tr_copy_plan *plan, tr_lease *lease)
{
    if (tr_route_is_ours(plan->route)) {
        TR_TRY(call->scope->backend->stream_await_turn(call->copy.stream));
        TR_TRY(tr_await_other_gpu(call->scope,
                                  call->dst.space == TR_SPACE_DEVICE ? call->dst : call->src,
                                  call->copy.stream));
    }
    if (plan->staging_bytes > 0) {
        tailrace_route route = tr_ring_lease(call->scope, tr_extent_bytes(call->copy.extent),
                                             plan->staging_bytes, lease);
        if (route != TAILRACE_ROUTE_STAGED)
            *plan = (tr_copy_plan){.route = route};
    }
    return TAILRACE_OK;
}

typedef struct halves {
    tr_half on_cpu;
    tr_half on_link;
    void *stream;
    bool cold_source;
} halves;

static tailrace_status move_on_cpu(const void *contents, tr_section section,
                                   const tr_copy_loop *loop)
{
    const halves *both = contents;
    if (both->cold_source)
        tr_pages_read_ahead(both->on_cpu.nd.start[TR_SRC] + section.offset, section.bytes);
    tr_half_copy(&both->on_cpu, section, loop);
    return TAILRACE_OK;
}

static tailrace_status move_on_link(const void *contents, const tr_backend *backend,
                                    tr_section section)
{
    const halves *both = contents;
    return tr_half_enqueue(&both->on_link, backend, section, both->stream);
}

static tailrace_status move_by_team(const tr_copy_call *call, tr_copy_plan *plan,
                                    const tr_lease *lease)
{
    const tr_copy *copy = &call->copy;
    halves both; /* large, and so not cleared */
    tr_nd_from_copy(copy, &both.on_cpu.nd);
    both.stream = copy->stream;
    both.cold_source = plan->read_ahead;
    const tr_transfer transfer = {.bytes = tr_extent_bytes(copy->extent),
                                  .upload = tr_space_is_host(call->src.space),
                                  .stream = copy->stream,
                                  .on_cpu = move_on_cpu,
                                  .on_link = move_on_link,
                                  .contents = &both};
    if (plan->route == TAILRACE_ROUTE_HOST)
        return tr_move_on_host(&transfer, plan);
    both.on_link = tr_half_of(&both.on_cpu.nd, transfer.upload ? TR_DST : TR_SRC);
    both.on_cpu = tr_half_of(&both.on_cpu.nd, transfer.upload ? TR_SRC : TR_DST);
    const uint64_t start = tr_now_ns();
    const bool flat = tr_extent_is_flat(copy->extent);
    if (flat && transfer.upload && tr_may_pack(call->scope, call->dst, transfer.bytes)) {
        const tailrace_copy_range range = {copy->dst.start, copy->src.start, transfer.bytes};
        TR_TRY(tr_stage_upload(call->scope, &transfer, &range, 1, plan, lease));
    } else {
        TR_TRY(tr_stage(call->scope, &transfer, plan, lease));
    }

    /* With short rows or a cold source, the time says nothing about the variant. */
    if (plan->route == TAILRACE_ROUTE_STAGED && plan->variants > 1 && flat && !plan->read_ahead) {
        const tr_tuned choice = transfer.upload ? TR_TUNE_UPLOAD : TR_TUNE_DOWNLOAD;
        tr_tuner_learn(tr_tuner_find(call->scope->device, choice, transfer.bytes), plan->variant,
                       plan->variants, transfer.bytes, tr_seconds_since(start));
    }
    return TAILRACE_OK;
}

static tailrace_status follow_plan(const tr_copy_call *call, tr_copy_plan *plan,
                                   const tr_lease *lease)
{
    const tr_copy *copy = &call->copy;
    size_t bytes = tr_extent_bytes(copy->extent);
    if (plan->threads > 0 && tr_extent_is_flat(copy->extent) &&
        call->dst.space == TR_SPACE_PAGEABLE)
        tr_pages_prepare(copy->dst.start, bytes);
    if (plan->route == TAILRACE_ROUTE_RELAYED)
        TR_TRY(tr_relay(call->scope, copy, lease));
    else if (tr_route_is_ours(plan->route))
        TR_TRY(move_by_team(call, plan, lease));
    else
        TR_TRY(tr_copy_by_driver(call));
    tr_route_add(plan->route, bytes);
    return TAILRACE_OK;
}

static tailrace_status copy_located(const tr_copy_call *call)
{
    tr_copy_plan plan;
    tr_lease lease;
    TR_TRY(make_plan(call, &plan));
    TR_TRY(await_turn(call, &plan, &lease));
    return follow_plan(call, &plan, &lease);
}

/* The driver takes no range that runs out of a pinned allocation. A flat one is cut there, so that
 * what is pinned is not staged; a strided one counts as pageable. */
static tailrace_status copy_partly_pinned(tr_copy_call *call)
{
    tr_copy *copy = &call->copy;
    if (!tr_extent_is_flat(copy->extent)) {
        if (leaves_allocation(call, copy->dst, call->dst))
            call->dst.space = TR_SPACE_PAGEABLE;
        if (leaves_allocation(call, copy->src, call->src))
            call->src.space = TR_SPACE_PAGEABLE;
        return copy_located(call);
    }
    for (size_t left = copy->extent.width;;) {
        size_t part = tr_min(left, tr_min(call->dst.extent, call->src.extent));
        copy->extent.width = part;
        TR_TRY(copy_located(call));
        left -= part;
        if (left == 0) /* the caller cannot know how much of it was pageable */
            return call->scope->backend->stream_wait(copy->stream);
        copy->dst.start += part;
        copy->src.start += part;
        copy->extent.width = left;
        TR_TRY(locate_both(call));
    }
}

static tailrace_status hand_over(const tr_copy_call *call, tailrace_route route)
{
    TR_TRY(tr_call_driver(call));
    tr_route_add(route, tr_extent_bytes(call->copy.extent));
    return TAILRACE_OK;
}

/* Does for a small copy what tr_copy_by_driver does for the others. The pointers are looked up only
 * now, while the copy is under way. */
static tailrace_status finish_small_copy(const tr_copy_call *call)
{
    const tr_backend *backend = call->scope->backend;
    tr_place dst;
    tr_place src;
    TR_TRY(backend->locate(call->copy.dst.start, &dst));
    if (dst.space != TR_SPACE_MANAGED && dst.space != TR_SPACE_PAGEABLE)
        return TAILRACE_OK;
    TR_TRY(backend->locate(call->copy.src.start, &src));
    if (!tr_is_managed_and_pageable(dst, src))
        return TAILRACE_OK;
    bool capturing;
    TR_TRY(backend->stream_is_capturing(call->copy.stream, &capturing));
    return capturing ? TAILRACE_OK : backend->stream_wait(call->copy.stream);
}

static tailrace_status run_in_scope(tr_copy_call *call)
{
    const tr_backend *backend = call->scope->backend;
    const tr_copy *copy = &call->copy;

    /* Looking the pointers up first would delay a small copy by a tenth. */
    if (backend->copy && tr_extent_is_flat(copy->extent) &&
        copy->extent.width < TR_PLAN_MIN_STAGED && tr_driver_finishes_with_pageable(call)) {
        tailrace_status status = hand_over(call, TAILRACE_ROUTE_SMALL);
        if (status == TAILRACE_OK)
            return finish_small_copy(call);
        if (status != TAILRACE_ERROR_INVALID_ARGUMENT)
            return status;
    }

    bool capturing;
    TR_TRY(backend->stream_is_capturing(copy->stream, &capturing));
    if (capturing)
        return hand_over(call, TAILRACE_ROUTE_CAPTURE);
    TR_TRY(locate_both(call));
    return is_partly_pinned(call) ? copy_partly_pinned(call) : copy_located(call);
}

static bool is_in_place(const tr_copy *copy)
{
    return copy->dst.start == copy->src.start && copy->dst.pitch == copy->src.pitch &&
           copy->dst.plane_pitch == copy->src.plane_pitch;
}

tailrace_status tr_check_apart(const void *dst, const void *src, size_t bytes)
{
    const uintptr_t to = (uintptr_t)dst;
    const uintptr_t from = (uintptr_t)src;
    if (tr_max(to, from) - tr_min(to, from) < bytes)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "the %zu bytes at %p overlap their source at %p", bytes, dst, src);
    return TAILRACE_OK;
}

/* On success the caller must leave `scope`. */
static tailrace_status open_call(const tr_copy *copy, tr_scope *scope, tr_copy_call *call)
{
    TR_TRY(tr_view_check(copy->dst, copy->extent, "destination"));
    TR_TRY(tr_view_check(copy->src, copy->extent, "source"));
    call->scope = scope;
    tr_nd simplest;
    tr_nd_from_copy(copy, &simplest);
    tr_nd_as_copy(&simplest, copy->stream, &call->copy);

    if (!is_in_place(&call->copy))
        TR_TRY(tr_check_apart(copy->dst.start, copy->src.start, call->copy.extent.width));
    return tr_stream_enter(copy->stream, scope, &call->copy.stream);
}

tailrace_status tr_copy_run(const tr_copy *copy, bool blocking)
{
    if (tr_extent_is_empty(copy->extent))
        return TAILRACE_OK;
    tr_scope scope;
    tr_copy_call call = {.blocking = blocking};
    TR_TRY(open_call(copy, &scope, &call));
    return tr_leave(&scope, is_in_place(&call.copy) ? TAILRACE_OK : run_in_scope(&call));
}

/* The driver queues a modest upload behind a busy stream and returns, and a program may count on
 * that. Staging would have to wait for the stream. */
static tailrace_status keep_running_ahead(const tr_copy_call *call, tr_copy_plan *plan)
{
    bool idle = true;
    if (plan->route == TAILRACE_ROUTE_STAGED && call->src.space == TR_SPACE_PAGEABLE &&
        tr_extent_bytes(call->copy.extent) <= TR_PLAN_MAX_QUEUED)
        TR_TRY(call->scope->backend->stream_query(call->copy.stream, &idle));
    if (!idle)
        *plan = (tr_copy_plan){.route = TAILRACE_ROUTE_STREAM_BUSY};
    return TAILRACE_OK;
}

/* The list of what a program's ordinary memory may be copied to and from. */
static bool is_listed(tr_place place)
{
    return (place.space == TR_SPACE_PAGEABLE || place.space == TR_SPACE_PINNED ||
            place.space == TR_SPACE_DEVICE) &&
           !place.maps_host_pages;
}

static bool may_take_offer(const tr_copy_call *call)
{
    return (call->dst.space == TR_SPACE_PAGEABLE || call->src.space == TR_SPACE_PAGEABLE) &&
           is_listed(call->dst) && is_listed(call->src) && !is_partly_pinned(call);
}

static tailrace_status plan_offer(tr_copy_call *call, tr_copy_plan *plan, tr_lease *lease)
{
    bool capturing;
    TR_TRY(call->scope->backend->stream_is_capturing(call->copy.stream, &capturing));
    *plan =
        (tr_copy_plan){.route = capturing ? TAILRACE_ROUTE_CAPTURE : TAILRACE_ROUTE_NOT_PAGEABLE};
    if (capturing || is_in_place(&call->copy))
        return TAILRACE_OK;
    TR_TRY(locate_both(call));
    if (!may_take_offer(call))
        return TAILRACE_OK;
    TR_TRY(make_plan(call, plan));
    TR_TRY(keep_running_ahead(call, plan));
    return await_turn(call, plan, lease);
}

tailrace_status tr_copy_offer(const tr_copy *copy, tailrace_route *route, bool *taken)
{
    *route = TAILRACE_ROUTE_SMALL;
    *taken = false;
    if (tr_extent_is_empty(copy->extent))
        return TAILRACE_OK;
    tr_scope scope;
    tr_copy_call call = {0};
    TR_TRY(open_call(copy, &scope, &call));

    tr_copy_plan plan;
    tr_lease lease;
    tailrace_status status = plan_offer(&call, &plan, &lease);
    if (status != TAILRACE_OK)
        return tr_leave(&scope, status);
    *taken = tr_route_is_ours(plan.route);
    if (*taken)
        status = follow_plan(&call, &plan, &lease);
    else
        tr_route_add(plan.route, tr_extent_bytes(copy->extent));
    *route = plan.route;
    return tr_leave(&scope, status);
}

static tr_copy flat_copy(void *dst, const void *src, size_t bytes, void *stream)
{
    return (tr_copy){{.start = dst}, {.start = (char *)src}, {bytes, 1, 1}, stream};
}

tailrace_status tailrace_memcpy(void *dst, const void *src, size_t bytes)
{
    tr_copy copy = flat_copy(dst, src, bytes, NULL);
    return tr_copy_run(&copy, true);
}

tailrace_status tailrace_memcpy_async(void *dst, const void *src, size_t bytes, void *stream)
{
    tr_copy copy = flat_copy(dst, src, bytes, stream);
    return tr_copy_run(&copy, false);
}

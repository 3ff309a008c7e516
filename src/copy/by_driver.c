#include "copy/by_driver.h"

#include "base/error.h"
#include "copy/half.h"
#include "engine/bounce.h"

tailrace_status tr_call_driver(const tr_copy_call *call)
{
    const tr_backend *backend = call->scope->backend;
    const tr_copy *copy = &call->copy;
    if (!tr_extent_is_flat(copy->extent)) {
        TR_TRY(backend->copy_strided(copy));
        bool on_device = call->dst.space == TR_SPACE_DEVICE && call->src.space == TR_SPACE_DEVICE;
        return call->blocking && !on_device ? backend->stream_wait(copy->stream) : TAILRACE_OK;
    }
    if (call->blocking)
        return backend->copy(copy->dst.start, copy->src.start, copy->extent.width);
    return backend->copy_async(copy->dst.start, copy->src.start, copy->extent.width, copy->stream);
}

/* CUDA does not promise this of cuMemcpyAsync. A discrete GPU's driver does it all the same, as it
 * must move those bytes with the CPU; programs rely on that, and the contract test checks it. */
bool tr_driver_finishes_with_pageable(const tr_copy_call *call)
{
    const tailrace_device_info *device = tr_scope_device(call->scope);
    return call->blocking || (tr_extent_is_flat(call->copy.extent) && !device->integrated &&
                              !device->host_page_tables);
}

static tailrace_status move_half(const tr_copy_call *call, tr_end user, tr_section section)
{
    const tr_backend *backend = call->scope->backend;
    tr_nd nd;
    tr_nd_from_copy(&call->copy, &nd);
    const tr_half half = tr_half_of(&nd, user);
    if (tr_space_is_host(user == TR_DST ? call->dst.space : call->src.space)) {
        tr_half_copy(&half, section, &tr_copy_loop_plain);
        return TAILRACE_OK;
    }
    void *stream = call->copy.stream;
    return tr_stream_settle(backend, stream, tr_half_enqueue(&half, backend, section, stream));
}

static tailrace_status move_both_halves(void *call, tr_section *section)
{
    TR_TRY(move_half(call, TR_SRC, *section));
    return move_half(call, TR_DST, *section);
}

/* The driver refuses a host range that is pinned only in part, but takes ordinary memory. */
static tailrace_status copy_by_bounce(const tr_copy_call *call)
{
    TR_TRY(call->scope->backend->stream_await_turn(call->copy.stream));
    return tr_bounce(tr_extent_bytes(call->copy.extent), TR_BOUNCE_BYTES, move_both_halves,
                     (void *)call, NULL);
}

tailrace_status tr_copy_by_driver(const tr_copy_call *call)
{
    tailrace_status status = tr_call_driver(call);
    if (call->dst.space != TR_SPACE_PAGEABLE && call->src.space != TR_SPACE_PAGEABLE)
        return status;
    if (status == TAILRACE_ERROR_INVALID_ARGUMENT)
        return copy_by_bounce(call);
    const bool managed = tr_is_managed_and_pageable(call->dst, call->src);
    if (status == TAILRACE_OK && (managed || !tr_driver_finishes_with_pageable(call)))
        return call->scope->backend->stream_wait(call->copy.stream);
    return status;
}

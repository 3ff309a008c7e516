#include "copy/by_driver.h"

#include <stdlib.h>

#include "base/error.h"
#include "engine/box.h"

#define BOUNCE_BYTES (4 * TR_MIB)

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

/* CUDA does not promise it of cuMemcpyAsync. A discrete GPU's driver keeps it all the same, as it
 * must move those bytes with the CPU; programs rely on that, and the contract test checks it. */
bool tr_driver_keeps_our_promise(const tr_copy_call *call)
{
    const tailrace_device_info *device = tr_scope_device(call->scope);
    return call->blocking || (tr_extent_is_flat(call->copy.extent) && !device->integrated &&
                              !device->host_page_tables);
}

static tailrace_status run_leg(const tr_backend *backend, const tr_copy *leg, tr_space space,
                               tr_section section)
{
    if (tr_space_is_host(space)) {
        tr_leg_run_on_cpu(leg, section, &tr_copy_loop_plain);
        return TAILRACE_OK;
    }
    tailrace_status status = tr_leg_enqueue(backend, leg, section);
    tailrace_status waited = backend->stream_wait(leg->stream); /* a part may be in flight */
    return waited == TAILRACE_OK ? status : waited;
}

/* The driver refuses a host range that is pinned only in part. Plain memory in between suits it. */
static tailrace_status copy_by_bounce(const tr_copy_call *call)
{
    const tr_backend *backend = call->scope->backend;
    const tr_copy inward = tr_leg_inward(&call->copy);
    const tr_copy outward = tr_leg_outward(&call->copy);
    size_t bytes = tr_extent_bytes(call->copy.extent);
    TR_TRY(backend->stream_await_turn(call->copy.stream));
    char *bounce = malloc(tr_min(bytes, BOUNCE_BYTES));
    if (!bounce)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory to copy a partly pinned range");

    tailrace_status status = TAILRACE_OK;
    for (size_t at = 0; at < bytes && status == TAILRACE_OK; at += BOUNCE_BYTES) {
        tr_section section = {at, tr_min(bytes - at, BOUNCE_BYTES), bounce};
        status = run_leg(backend, &inward, call->src.space, section);
        if (status == TAILRACE_OK)
            status = run_leg(backend, &outward, call->dst.space, section);
    }
    free(bounce);
    return status;
}

tailrace_status tr_copy_by_driver(const tr_copy_call *call)
{
    tailrace_status status = tr_call_driver(call);
    if (call->dst.space != TR_SPACE_PAGEABLE && call->src.space != TR_SPACE_PAGEABLE)
        return status;
    if (status == TAILRACE_ERROR_INVALID_ARGUMENT)
        return copy_by_bounce(call);
    bool managed = call->dst.space == TR_SPACE_MANAGED || call->src.space == TR_SPACE_MANAGED;
    if (status == TAILRACE_OK && (managed || !tr_driver_keeps_our_promise(call)))
        return call->scope->backend->stream_wait(call->copy.stream);
    return status;
}

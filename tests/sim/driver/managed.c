/* Managed memory. Nothing migrates here, so hints are only checked. */
#include "region.h"

typedef struct attachment {
    tr_sim_range memory;
    unsigned flags;
    const tr_sim_stream *stream;
} attachment;

tr_cu_result cuMemAllocManaged(tr_cu_address *address, size_t bytes, unsigned flags)
{
    SIM_ENTER(SIM_IN_CONTEXT | SIM_UNSAFE);
    if (!address || bytes == 0 || (flags != TR_CU_ATTACH_GLOBAL && flags != TR_CU_ATTACH_HOST))
        return TR_CU_INVALID_VALUE;
    int device = tr_sim_current_context()->device;
    /* Without page faults on the GPU there is no oversubscription. */
    if (!tr_sim.profile->concurrent_managed &&
        (bytes > tr_sim_device_free_bytes(device) ||
         tr_sim.counters.managed_bytes > tr_sim_device_free_bytes(device) - bytes))
        return TR_CU_OUT_OF_MEMORY;
    tr_sim_region *region;
    SIM_TRY(tr_sim_region_allocate(SIM_MANAGED, bytes, device, &region));
    region->attachment = region->first_attachment = flags;
    tr_sim_regions_guard();
    *address = region->base;
    return TR_CU_SUCCESS;
}

static void apply_attachment(void *data)
{
    const attachment *wanted = data;
    tr_sim_region *region = tr_sim_region_of(wanted->memory);
    if (region) {
        region->attachment = wanted->flags;
        region->attached_stream = wanted->flags == TR_CU_ATTACH_SINGLE ? wanted->stream : NULL;
        tr_sim_regions_guard();
    }
}

static tr_cu_result attach(void *handle, tr_cu_address address, size_t bytes, unsigned flags)
{
    tr_sim_stream *stream;
    SIM_TRY(tr_sim_stream_use(handle, &stream));
    if (stream->capture)
        return tr_sim_capture_break(stream->capture, TR_CU_STREAM_CAPTURE_UNSUPPORTED);
    const tr_sim_region *region = tr_sim_region_starting(address, SIM_MANAGED);
    bool single = flags == TR_CU_ATTACH_SINGLE && !tr_sim_stream_is_legacy(stream);
    if (!region || (bytes != 0 && bytes != region->bytes) ||
        (flags != TR_CU_ATTACH_GLOBAL && flags != TR_CU_ATTACH_HOST && !single))
        return TR_CU_INVALID_VALUE;

    /* The CPU loses access as early as CUDA allows, and regains it as late. */
    attachment wanted = {{address, region->bytes, region->id}, flags, stream};
    tr_sim_work_kind kind = flags == TR_CU_ATTACH_HOST ? SIM_BOOKKEEPING : SIM_MARKER;
    tr_sim_enqueue(stream, tr_sim_work_create(kind, apply_attachment, &wanted, sizeof wanted));
    return TR_CU_SUCCESS;
}

static tr_cu_result check_hint_range(tr_cu_address address, size_t bytes)
{
    const tr_sim_region *region = tr_sim_region_within(address, bytes);
    bool valid = region ? region->kind == SIM_MANAGED && region->base <= address &&
                              bytes <= region->base + region->bytes - address
                        : address != 0 && tr_sim.profile->host_page_tables;
    return valid && bytes > 0 ? TR_CU_SUCCESS : TR_CU_INVALID_VALUE;
}

static tr_cu_result check_location(tr_cu_location location)
{
    if (location.type == TR_CU_LOCATION_HOST)
        return TR_CU_SUCCESS;
    if (location.type != TR_CU_LOCATION_DEVICE)
        return TR_CU_INVALID_VALUE;
    return tr_sim.profile->concurrent_managed ? tr_sim_device_check(location.id)
                                              : TR_CU_INVALID_DEVICE;
}

static tr_cu_location location_of(int device)
{
    return device == TR_CU_CPU_DEVICE ? (tr_cu_location){TR_CU_LOCATION_HOST, 0}
                                      : (tr_cu_location){TR_CU_LOCATION_DEVICE, device};
}

static tr_cu_result prefetch(tr_cu_address address, size_t bytes, tr_cu_location location,
                             unsigned flags, void *handle)
{
    tr_sim_stream *stream;
    SIM_TRY(flags == 0 ? tr_sim_stream_use(handle, &stream) : TR_CU_INVALID_VALUE);
    SIM_TRY(check_hint_range(address, bytes));
    SIM_TRY(tr_sim.profile->concurrent_managed ? check_location(location) : TR_CU_INVALID_DEVICE);
    tr_sim_enqueue_marker(stream, (tr_sim_mark){0});
    return TR_CU_SUCCESS;
}

static tr_cu_result advise(tr_cu_address address, size_t bytes, int advice, tr_cu_location location)
{
    SIM_TRY(check_hint_range(address, bytes));
    switch (advice) {
    case TR_CU_ADVISE_READ_MOSTLY:
    case TR_CU_ADVISE_UNSET_READ_MOSTLY:
    case TR_CU_ADVISE_UNSET_PREFERRED_LOCATION:
        return TR_CU_SUCCESS;
    case TR_CU_ADVISE_PREFERRED_LOCATION:
    case TR_CU_ADVISE_ACCESSED_BY:
    case TR_CU_ADVISE_UNSET_ACCESSED_BY:
        return check_location(location);
    default:
        return TR_CU_INVALID_VALUE;
    }
}

tr_cu_result cuMemAdvise(tr_cu_address address, size_t bytes, int advice, int device)
{
    SIM_ENTER(SIM_IN_CONTEXT);
    return advise(address, bytes, advice, location_of(device));
}

tr_cu_result cuMemAdvise_v2(tr_cu_address address, size_t bytes, int advice,
                            tr_cu_location location)
{
    SIM_ENTER(SIM_IN_CONTEXT);
    return advise(address, bytes, advice, location);
}

/* clang-format off */
SIM_ENTRY_PAIR(cuStreamAttachMemAsync, _ptsz, SIM_IN_CONTEXT,
               (void *stream, tr_cu_address address, size_t bytes, unsigned flags),
               attach(SIM_OR_DEFAULT(stream), address, bytes, flags))
SIM_ENTRY_PAIR(cuMemPrefetchAsync, _ptsz, SIM_IN_CONTEXT,
               (tr_cu_address address, size_t bytes, int device, void *stream),
               prefetch(address, bytes, location_of(device), 0, SIM_OR_DEFAULT(stream)))
SIM_ENTRY_PAIR(cuMemPrefetchAsync_v2, _ptsz, SIM_IN_CONTEXT,
               (tr_cu_address address, size_t bytes, tr_cu_location to, unsigned flags, void *stream),
               prefetch(address, bytes, to, flags, SIM_OR_DEFAULT(stream)))
/* clang-format on */

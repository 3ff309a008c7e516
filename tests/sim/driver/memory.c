/* Device, pool, pinned and registered memory. */
#include "region.h"

enum {
    PITCH_ALIGNMENT = 512
};

static tr_cu_result allocate(tr_sim_memory kind, size_t bytes, int device, tr_cu_address *address)
{
    tr_sim_region *region;
    if (!address || bytes == 0)
        return TR_CU_INVALID_VALUE;
    SIM_TRY(tr_sim_region_allocate(kind, bytes, device, &region));
    *address = region->base;
    return TR_CU_SUCCESS;
}

tr_cu_result cuMemAlloc_v2(tr_cu_address *address, size_t bytes)
{
    SIM_ENTER(SIM_IN_CONTEXT | SIM_UNSAFE);
    return allocate(SIM_DEVICE, bytes, tr_sim_current_context()->device, address);
}

tr_cu_result cuMemAllocPitch_v2(tr_cu_address *address, size_t *pitch, size_t width, size_t height,
                                unsigned element_bytes)
{
    SIM_ENTER(SIM_IN_CONTEXT | SIM_UNSAFE);
    if (!pitch || (element_bytes != 4 && element_bytes != 8 && element_bytes != 16))
        return TR_CU_INVALID_VALUE;
    size_t padded = tr_sim_round_up(width, PITCH_ALIGNMENT), bytes;
    if (padded < width || __builtin_mul_overflow(padded, height, &bytes))
        return TR_CU_OUT_OF_MEMORY;
    SIM_TRY(allocate(SIM_DEVICE, bytes, tr_sim_current_context()->device, address));
    *pitch = padded;
    return TR_CU_SUCCESS;
}

/* A region that cuMemFree or cuMemFreeAsync could take, or NULL. */
static tr_sim_region *freeable(tr_cu_address address)
{
    tr_sim_region *region = tr_sim_region_at(address);
    return region && region->base == address && region->counted &&
                   !tr_sim_is_host_memory(region->kind)
               ? region
               : NULL;
}

tr_cu_result cuMemFree_v2(tr_cu_address address)
{
    SIM_ENTER(SIM_IN_CONTEXT | SIM_UNSAFE);
    if (address == 0)
        return TR_CU_SUCCESS;
    tr_sim_region *region = freeable(address);
    if (!region)
        return TR_CU_INVALID_VALUE;
    if (region->kind != SIM_POOL)
        return tr_sim_region_free(region);
    tr_sim_region_remove(region);
    return TR_CU_SUCCESS;
}

tr_cu_result cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
    SIM_ENTER(SIM_IN_CONTEXT);
    if (free_bytes)
        *free_bytes = tr_sim_device_free_bytes(tr_sim_current_context()->device);
    if (total_bytes)
        *total_bytes = tr_sim_device_memory();
    return TR_CU_SUCCESS;
}

static void poison_later(void *data)
{
    const tr_sim_region *region = tr_sim_region_of(*(tr_sim_range *)data);
    if (region)
        tr_sim_pages_poison(region->inside, region->bytes);
}

static void remove_later(void *data)
{
    tr_sim_region *region = tr_sim_region_of(*(tr_sim_range *)data);
    if (region)
        tr_sim_region_remove(region);
}

static void enqueue_for(tr_sim_stream *stream, void (*run)(void *), const tr_sim_region *region)
{
    tr_sim_range range = {region->base, region->bytes, region->id};
    tr_sim_work *work = tr_sim_work_create(SIM_BOOKKEEPING, run, &range, sizeof range);
    work->written = (tr_sim_range){region->base, region->bytes, 0};
    tr_sim_enqueue(stream, work);
}

/* Graphs that own memory are not simulated. */
static tr_cu_result use_uncaptured(void *handle, tr_sim_stream **stream)
{
    SIM_TRY(tr_sim_stream_use(handle, stream));
    return (*stream)->capture ? TR_CU_NOT_SUPPORTED : TR_CU_SUCCESS;
}

/* Whatever is written before the stream reaches the allocation is lost. */
static tr_cu_result allocate_in_order(tr_cu_address *address, size_t bytes, void *handle)
{
    tr_sim_stream *stream;
    SIM_TRY(use_uncaptured(handle, &stream));
    SIM_TRY(allocate(SIM_POOL, bytes, stream->object.context->device, address));
    enqueue_for(stream, poison_later, tr_sim_region_at(*address));
    return TR_CU_SUCCESS;
}

/* Of the explicit pools, only those on the host are simulated. */
typedef struct host_pool {
    tr_sim_object object;
    bool open_to_device;
} host_pool;

tr_cu_result cuMemPoolCreate(void **pool, const tr_cu_pool_properties *properties)
{
    SIM_ENTER(SIM_HEALTHY);
    if (!pool || !properties || properties->type != TR_CU_ALLOCATION_PINNED)
        return TR_CU_INVALID_VALUE;
    if (properties->location.type != TR_CU_LOCATION_HOST_NUMA)
        return TR_CU_NOT_SUPPORTED;
    *pool = tr_sim_object_create(SIM_HOST_POOL, sizeof(host_pool), NULL, NULL);
    return TR_CU_SUCCESS;
}

tr_cu_result cuMemPoolDestroy(void *pool)
{
    SIM_ENTER(SIM_HEALTHY);
    tr_sim_object_destroy(tr_sim_object_check(pool, SIM_HOST_POOL));
    return TR_CU_SUCCESS;
}

tr_cu_result cuMemPoolSetAccess(void *handle, const tr_cu_access *access, size_t count)
{
    SIM_ENTER(SIM_HEALTHY);
    host_pool *pool = tr_sim_object_check(handle, SIM_HOST_POOL);
    SIM_TRY(access && count == 1 ? tr_sim_device_check(access->location.id) : TR_CU_INVALID_VALUE);
    pool->open_to_device = access->flags != 0;
    return TR_CU_SUCCESS;
}

tr_cu_result cuMemAllocFromPoolAsync(tr_cu_address *address, size_t bytes, void *handle,
                                     void *stream)
{
    SIM_ENTER(SIM_HEALTHY);
    const host_pool *pool = tr_sim_object_check(handle, SIM_HOST_POOL);
    SIM_TRY(pool->open_to_device ? TR_CU_SUCCESS : TR_CU_NOT_SUPPORTED);
    SIM_TRY(allocate_in_order(address, bytes, stream ? stream : TR_CU_STREAM_LEGACY));
    tr_sim_region *region = tr_sim_region_at(*address);
    region->host_pages = region->cpu_access = true;
    region->range_base = 0; /* as a real driver reports it */
    tr_sim_regions_guard();
    return TR_CU_SUCCESS;
}

/* The room is free at once, as a pool would reuse it for the stream's next allocation. */
static tr_cu_result free_in_order(tr_cu_address address, void *handle)
{
    tr_sim_stream *stream;
    SIM_TRY(use_uncaptured(handle, &stream));
    tr_sim_region *region = freeable(address);
    if (!region || region->kind == SIM_MANAGED)
        return address ? TR_CU_INVALID_VALUE : TR_CU_SUCCESS;
    tr_sim_region_uncount(region);
    enqueue_for(stream, remove_later, region);
    return TR_CU_SUCCESS;
}

static tr_cu_result check_pin(size_t bytes)
{
    if (bytes <= tr_sim.largest_pin)
        return TR_CU_SUCCESS;
    tr_sim.counters.injected_failures++;
    return TR_CU_OUT_OF_MEMORY;
}

static tr_cu_result allocate_pinned(void **pointer, size_t bytes, unsigned flags)
{
    if (!pointer ||
        flags > (TR_CU_HOST_PORTABLE | TR_CU_HOST_DEVICE_MAP | TR_CU_HOST_WRITE_COMBINED))
        return TR_CU_INVALID_VALUE;
    SIM_TRY(check_pin(bytes));
    tr_sim_region *region = NULL;
    if (bytes > 0) {
        SIM_TRY(
            tr_sim_region_allocate(SIM_PINNED, bytes, tr_sim_current_context()->device, &region));
        region->flags = flags | TR_CU_HOST_DEVICE_MAP;
    }
    *pointer = region ? region->inside : NULL;
    return TR_CU_SUCCESS;
}

tr_cu_result cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags)
{
    SIM_ENTER(SIM_IN_CONTEXT | SIM_UNSAFE);
    return allocate_pinned(pointer, bytes, flags);
}

tr_cu_result cuMemAllocHost_v2(void **pointer, size_t bytes)
{
    SIM_ENTER(SIM_IN_CONTEXT | SIM_UNSAFE);
    return allocate_pinned(pointer, bytes, 0);
}

tr_cu_result cuMemFreeHost(void *pointer)
{
    SIM_ENTER(SIM_IN_CONTEXT | SIM_UNSAFE);
    if (!pointer)
        return TR_CU_SUCCESS;
    tr_sim_region *region = tr_sim_region_starting(tr_sim_address(pointer), SIM_PINNED);
    return region ? tr_sim_region_free(region) : TR_CU_INVALID_VALUE;
}

tr_cu_result cuMemHostRegister_v2(void *pointer, size_t bytes, unsigned flags)
{
    SIM_ENTER(SIM_IN_CONTEXT | SIM_UNSAFE);
    const unsigned known_flags =
        TR_CU_HOST_PORTABLE | TR_CU_HOST_DEVICE_MAP | TR_CU_REGISTER_READ_ONLY;
    tr_cu_address base = tr_sim_address(pointer);
    bool read_only = flags & TR_CU_REGISTER_READ_ONLY;
    if (!tr_sim_device_supports(TR_CU_DEVICE_REGISTERS_MEMORY) ||
        (read_only && !tr_sim_device_supports(TR_CU_DEVICE_REGISTERS_READ_ONLY)))
        return TR_CU_NOT_SUPPORTED;
    if (!pointer || base + bytes <= base || (flags & ~known_flags))
        return TR_CU_INVALID_VALUE;
    const tr_sim_region *known = tr_sim_region_within(base, bytes);
    if (known)
        return known->kind == SIM_REGISTERED ? TR_CU_ALREADY_REGISTERED : TR_CU_INVALID_VALUE;
    if (!tr_sim_pages_permit(base, bytes, !read_only && !tr_sim.profile->host_page_tables))
        return TR_CU_INVALID_VALUE;
    SIM_TRY(check_pin(bytes));

    tr_sim_region *region =
        tr_sim_region_add(SIM_REGISTERED, base, bytes, pointer, tr_sim_current_context()->device);
    region->flags = flags | TR_CU_HOST_DEVICE_MAP;
    return TR_CU_SUCCESS;
}

tr_cu_result cuMemHostUnregister(void *pointer)
{
    SIM_ENTER(SIM_IN_CONTEXT | SIM_UNSAFE);
    tr_sim_region *region = tr_sim_region_starting(tr_sim_address(pointer), SIM_REGISTERED);
    if (region)
        return tr_sim_region_free(region);
    return tr_sim_region_at(tr_sim_address(pointer)) ? TR_CU_INVALID_VALUE : TR_CU_NOT_REGISTERED;
}

static const tr_sim_region *pinned_at(const void *pointer)
{
    const tr_sim_region *region = tr_sim_region_at(tr_sim_address(pointer));
    return region && tr_sim_is_host_memory(region->kind) ? region : NULL;
}

tr_cu_result cuMemHostGetDevicePointer_v2(tr_cu_address *address, void *pointer, unsigned flags)
{
    SIM_ENTER(SIM_IN_CONTEXT);
    const tr_sim_region *mapping = tr_sim_region_at(tr_sim_address(pointer));
    bool host_mapping = mapping && mapping->kind == SIM_MAPPING && mapping->host_pages;
    if (!address || flags != 0 || !(pinned_at(pointer) || host_mapping))
        return TR_CU_INVALID_VALUE;
    *address = tr_sim_address(pointer);
    return TR_CU_SUCCESS;
}

tr_cu_result cuMemHostGetFlags(unsigned *flags, void *pointer)
{
    SIM_ENTER(SIM_IN_CONTEXT);
    const tr_sim_region *region = pinned_at(pointer);
    if (!flags || !region)
        return TR_CU_INVALID_VALUE;
    *flags = region->flags;
    return TR_CU_SUCCESS;
}

/* clang-format off */
SIM_ENTRY_PAIR(cuMemAllocAsync, _ptsz, SIM_HEALTHY,
               (tr_cu_address *address, size_t bytes, void *stream),
               allocate_in_order(address, bytes, SIM_OR_DEFAULT(stream)))
SIM_ENTRY_PAIR(cuMemFreeAsync, _ptsz, SIM_HEALTHY, (tr_cu_address address, void *stream),
               free_in_order(address, SIM_OR_DEFAULT(stream)))
/* clang-format on */

/* The table of regions, the bytes that they count for, and when the CPU may touch them. */
#include "region.h"

#include <stdlib.h>
#include <string.h>

static tr_sim_region **regions; /* by address; they never overlap */
static size_t count, capacity;
static size_t device_used[SIM_MAX_DEVICES];

static void raise_level(uint64_t *level, uint64_t *peak, size_t bytes)
{
    *level += bytes;
    if (*peak < *level)
        *peak = *level;
}

size_t tr_sim_device_free_bytes(int device)
{
    size_t total = tr_sim_device_memory();
    return device_used[device] < total ? total - device_used[device] : 0;
}

void tr_sim_device_take(int device, size_t bytes)
{
    device_used[device] += bytes;
    raise_level(&tr_sim.counters.device_bytes, &tr_sim.counters.peak_device_bytes, bytes);
}

void tr_sim_device_give(int device, size_t bytes)
{
    device_used[device] -= bytes;
    tr_sim.counters.device_bytes -= bytes;
}

static uint64_t *number_of(tr_sim_memory kind)
{
    return kind == SIM_REGISTERED ? &tr_sim.counters.registrations : &tr_sim.counters.allocations;
}

/* A mapping counts for nothing: its physical memory does. */
static void count_in(tr_sim_region *region)
{
    if (region->kind == SIM_MAPPING)
        return;
    region->counted = true;
    ++*number_of(region->kind);
    if (tr_sim_is_host_memory(region->kind))
        raise_level(&tr_sim.counters.pinned_bytes, &tr_sim.counters.peak_pinned_bytes,
                    region->bytes);
    else if (region->kind == SIM_MANAGED)
        tr_sim.counters.managed_bytes += region->bytes;
    else
        tr_sim_device_take(region->device, region->bytes);
}

void tr_sim_region_uncount(tr_sim_region *region)
{
    if (!region->counted)
        return;
    region->counted = false;
    --*number_of(region->kind);
    if (tr_sim_is_host_memory(region->kind))
        tr_sim.counters.pinned_bytes -= region->bytes;
    else if (region->kind == SIM_MANAGED)
        tr_sim.counters.managed_bytes -= region->bytes;
    else
        tr_sim_device_give(region->device, region->bytes);
}

/* The index of the first region that ends above `address`. */
static size_t position(tr_cu_address address)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (regions[middle]->base + regions[middle]->bytes > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

tr_sim_region *tr_sim_region_numbered(size_t index)
{
    return index < count ? regions[index] : NULL;
}

tr_sim_region *tr_sim_region_within(tr_cu_address address, size_t bytes)
{
    tr_sim_region *region = tr_sim_region_numbered(position(address));
    return region && (region->base <= address || region->base - address < bytes) ? region : NULL;
}

tr_sim_region *tr_sim_region_at(tr_cu_address address)
{
    return tr_sim_region_within(address, 1);
}

tr_sim_region *tr_sim_region_of(tr_sim_range range)
{
    tr_sim_region *region = tr_sim_region_at(range.address);
    return region && region->id == range.buffer_id ? region : NULL;
}

tr_sim_region *tr_sim_region_starting(tr_cu_address base, tr_sim_memory kind)
{
    tr_sim_region *region = tr_sim_region_at(base);
    return region && region->base == base && region->kind == kind ? region : NULL;
}

tr_sim_region *tr_sim_region_add(tr_sim_memory kind, tr_cu_address base, size_t bytes, void *inside,
                                 int device)
{
    static uint64_t last_id;
    if (tr_sim_region_within(base, bytes))
        tr_sim_abort("memory at %p was unmapped while still registered", tr_sim_pointer(base));
    if (count == capacity) {
        capacity = capacity * 2 + 16;
        tr_sim_region **larger = reallocarray(regions, capacity, sizeof(tr_sim_region *));
        if (!larger)
            tr_sim_abort("out of memory");
        regions = larger;
    }
    tr_sim_region *region = tr_sim_allocate(sizeof *region);
    *region = (tr_sim_region){
        .kind = kind,
        .base = base,
        .bytes = bytes,
        .inside = inside,
        .id = ++last_id,
        .context = kind == SIM_POOL || kind == SIM_MAPPING ? NULL : tr_sim_current_context(),
        .device = device,
        .closed = !tr_sim_is_host_memory(kind),
        .accessible = kind != SIM_MAPPING,
        .range_base = base,
        .range_bytes = bytes,
    };
    size_t index = position(base);
    memmove(regions + index + 1, regions + index, (count++ - index) * sizeof(tr_sim_region *));
    regions[index] = region;
    count_in(region);
    return region;
}

tr_cu_result tr_sim_region_allocate(tr_sim_memory kind, size_t bytes, int device,
                                    tr_sim_region **region)
{
    tr_cu_address base;
    unsigned char *inside;
    if ((kind >= SIM_DEVICE && bytes > tr_sim_device_free_bytes(device)) ||
        !tr_sim_pages_allocate(kind, bytes, &base, &inside))
        return TR_CU_OUT_OF_MEMORY;
    *region = tr_sim_region_add(kind, base, bytes, inside, device);
    return TR_CU_SUCCESS;
}

void tr_sim_region_remove(tr_sim_region *region)
{
    size_t index = position(region->base);
    memmove(regions + index, regions + index + 1, (--count - index) * sizeof(tr_sim_region *));
    tr_sim_region_uncount(region);
    if (region->kind != SIM_REGISTERED && region->kind != SIM_MAPPING)
        tr_sim_pages_free(region);
    free(region);
}

tr_cu_result tr_sim_region_free(tr_sim_region *region)
{
    tr_sim_range range = {region->base, region->bytes, region->id};
    SIM_TRY(tr_sim_wait_for_device(region->context));
    region = tr_sim_region_of(range);
    if (!region)
        return TR_CU_INVALID_VALUE;
    tr_sim_region_remove(region);
    return TR_CU_SUCCESS;
}

void tr_sim_regions_remove_context(const tr_sim_context *context)
{
    for (size_t i = count; i-- > 0;)
        if (regions[i]->context == context)
            tr_sim_region_remove(regions[i]);
}

void tr_sim_regions_detach_stream(const tr_sim_stream *stream)
{
    for (size_t i = 0; i < count; i++) {
        if (regions[i]->attached_stream == stream) {
            regions[i]->attached_stream = NULL;
            regions[i]->attachment = regions[i]->first_attachment;
        }
    }
    tr_sim_regions_guard();
}

/* A host function sees its own stream as idle, and there is no opening memory to one thread alone.
 */
static bool holds_managed_memory(const tr_sim_stream *stream)
{
    return stream->managed_users > 0 &&
           !(stream->head->running && stream->head->kind == SIM_HOST_FUNCTION);
}

void tr_sim_regions_guard(void)
{
    unsigned reached = 0; /* a bit for each device whose memory a running twin may touch */
    bool device_active = false;
    for (const tr_sim_stream *stream = tr_sim_busy_streams; stream; stream = stream->next_busy) {
        const tr_sim_context *context = stream->object.context;
        if (stream->head->running && stream->head->kind == SIM_TWIN)
            reached |= 1U << context->device | context->peers;
        device_active = device_active || holds_managed_memory(stream);
    }

    for (size_t i = 0; i < count; i++) {
        tr_sim_region *region = regions[i];
        bool open;
        if (region->kind >= SIM_DEVICE)
            open = region->cpu_access || (region->accessible && (reached & (1U << region->device)));
        else if (region->kind != SIM_MANAGED || region->attachment == TR_CU_ATTACH_HOST || reached)
            open = true;
        else if (region->attached_stream)
            open = !holds_managed_memory(region->attached_stream);
        else
            open = !device_active;
        if (open == region->closed) {
            tr_sim_pages_protect(region, open);
            region->closed = !open;
        }
    }
}

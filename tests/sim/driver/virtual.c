/* Virtual memory management: ranges over several mappings or reservations, with holes, or on the
 * host. */
#include "region.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    GRANULE = 2 << 20
};

/* All reservations lie in one arena. The simulator's own view of an address is this far above it,
 * so that neighbours are neighbours there too. */
#define ARENA_BYTES ((size_t)16 << 30)

typedef struct reservation {
    tr_cu_address base;
    size_t bytes;
    struct reservation *next;
} reservation;

typedef struct tr_sim_physical {
    uint64_t handle; /* 0 once released */
    int file;
    int device;
    bool on_host;
    size_t bytes;
    unsigned mappings;
    struct tr_sim_physical *next;
} tr_sim_physical;

static reservation *reservations;
static tr_sim_physical *physicals;

static bool is_granular(size_t bytes)
{
    return bytes > 0 && bytes % GRANULE == 0 && bytes <= SIZE_MAX / 4;
}

static bool is_host(tr_cu_location location)
{
    return location.type == TR_CU_LOCATION_HOST || location.type == TR_CU_LOCATION_HOST_NUMA;
}

static tr_cu_result check_location(tr_cu_location location)
{
    if (is_host(location))
        return location.id == 0 ? TR_CU_SUCCESS : TR_CU_INVALID_VALUE;
    return location.type == TR_CU_LOCATION_DEVICE ? tr_sim_device_check(location.id)
                                                  : TR_CU_INVALID_VALUE;
}

static tr_cu_result check_properties(const tr_cu_allocation_properties *properties)
{
    if (!tr_sim_device_supports(TR_CU_DEVICE_VIRTUAL_MEMORY))
        return TR_CU_NOT_SUPPORTED;
    if (!properties || properties->type != TR_CU_ALLOCATION_PINNED)
        return TR_CU_INVALID_VALUE;
    return check_location(properties->location);
}

tr_cu_result cuMemGetAllocationGranularity(size_t *granularity,
                                           const tr_cu_allocation_properties *properties, int which)
{
    SIM_ENTER(SIM_STARTED);
    (void)which;
    SIM_TRY(granularity ? check_properties(properties) : TR_CU_INVALID_VALUE);
    *granularity = GRANULE;
    return TR_CU_SUCCESS;
}

static const reservation *reservation_within(tr_cu_address address, size_t bytes)
{
    const reservation *range = reservations;
    while (range && (range->base >= address + bytes || range->base + range->bytes <= address))
        range = range->next;
    return range;
}

/* Takes the hint if that range is free, and otherwise keeps a granule away from all others. Gives 0
 * if there is no room. */
static tr_cu_address find_room(size_t bytes, size_t alignment, tr_cu_address hint)
{
    static tr_cu_address arena;
    if (!arena)
        arena = tr_sim_address(tr_sim_pages_reserve(NULL, 2 * ARENA_BYTES));
    if (!arena || bytes > ARENA_BYTES)
        return 0;
    const tr_cu_address last = arena + ARENA_BYTES - bytes;
    if (hint >= arena && hint <= last && hint % alignment == 0 && !reservation_within(hint, bytes))
        return hint;
    tr_cu_address at = tr_sim_round_up(arena, alignment);
    for (const reservation *other; at <= last && (other = reservation_within(at, bytes + GRANULE));)
        at = tr_sim_round_up(other->base + other->bytes + GRANULE, alignment);
    return at <= last ? at : 0;
}

tr_cu_result cuMemAddressReserve(tr_cu_address *address, size_t bytes, size_t alignment,
                                 tr_cu_address hint, uint64_t flags)
{
    SIM_ENTER(SIM_HEALTHY);
    if (!tr_sim_device_supports(TR_CU_DEVICE_VIRTUAL_MEMORY))
        return TR_CU_NOT_SUPPORTED;
    if (!address || !is_granular(bytes) || (alignment & (alignment - 1)) ||
        alignment > SIZE_MAX / 4 || flags != 0)
        return TR_CU_INVALID_VALUE;
    tr_cu_address base = find_room(bytes, alignment > GRANULE ? alignment : GRANULE, hint);
    if (!base)
        return TR_CU_OUT_OF_MEMORY;
    reservation *range = tr_sim_allocate(sizeof *range);
    *range = (reservation){base, bytes, reservations};
    *address = base;
    reservations = range;
    return TR_CU_SUCCESS;
}

tr_cu_result cuMemAddressFree(tr_cu_address address, size_t bytes)
{
    SIM_ENTER(SIM_HEALTHY);
    reservation **link = &reservations;
    while (*link && (*link)->base != address)
        link = &(*link)->next;
    reservation *range = *link;
    if (!range || range->bytes != bytes || tr_sim_region_within(address, bytes))
        return TR_CU_INVALID_VALUE;
    *link = range->next;
    free(range);
    return TR_CU_SUCCESS;
}

bool tr_sim_is_reserved(tr_cu_address address)
{
    return reservation_within(address, 1) != NULL;
}

tr_cu_result cuMemCreate(uint64_t *handle, size_t bytes,
                         const tr_cu_allocation_properties *properties, uint64_t flags)
{
    SIM_ENTER(SIM_HEALTHY);
    static uint64_t last_handle;
    SIM_TRY(check_properties(properties));
    if (!handle || !is_granular(bytes) || flags != 0)
        return TR_CU_INVALID_VALUE;
    int device = properties->location.id;
    bool on_host = is_host(properties->location);
    int file =
        on_host || bytes <= tr_sim_device_free_bytes(device) ? tr_sim_pages_create(bytes) : -1;
    if (file < 0)
        return TR_CU_OUT_OF_MEMORY;
    tr_sim_physical *memory = tr_sim_allocate(sizeof *memory);
    *handle = ++last_handle;
    *memory = (tr_sim_physical){*handle, file, device, on_host, bytes, 0, physicals};
    physicals = memory;
    tr_sim_device_take(device, on_host ? 0 : bytes);
    tr_sim.counters.allocations++;
    return TR_CU_SUCCESS;
}

static tr_sim_physical *physical_of(uint64_t handle)
{
    tr_sim_physical *memory = handle ? physicals : NULL;
    while (memory && memory->handle != handle)
        memory = memory->next;
    return memory;
}

static void free_if_unused(tr_sim_physical *memory)
{
    if (memory->handle || memory->mappings > 0)
        return;
    tr_sim_physical **link = &physicals;
    while (*link != memory)
        link = &(*link)->next;
    *link = memory->next;
    tr_sim_device_give(memory->device, memory->on_host ? 0 : memory->bytes);
    tr_sim.counters.allocations--;
    close(memory->file);
    free(memory);
}

tr_cu_result cuMemRelease(uint64_t handle)
{
    SIM_ENTER(SIM_HEALTHY);
    tr_sim_physical *memory = physical_of(handle);
    if (!memory)
        return TR_CU_INVALID_VALUE;
    memory->handle = 0;
    free_if_unused(memory);
    return TR_CU_SUCCESS;
}

tr_cu_result cuMemMap(tr_cu_address address, size_t bytes, size_t offset, uint64_t handle,
                      uint64_t flags)
{
    SIM_ENTER(SIM_HEALTHY);
    const reservation *range = reservation_within(address, 1);
    tr_sim_physical *memory = physical_of(handle);
    if (!range || !memory || bytes != memory->bytes || offset != 0 || flags != 0 ||
        address % GRANULE != 0 || bytes > range->base + range->bytes - address ||
        tr_sim_region_within(address, bytes))
        return TR_CU_INVALID_VALUE;
    void *inside = tr_sim_pointer(address + ARENA_BYTES);
    if (!tr_sim_pages_map(tr_sim_pointer(address), bytes, memory->file, false) ||
        !tr_sim_pages_map(inside, bytes, memory->file, true))
        return TR_CU_OUT_OF_MEMORY;
    tr_sim_region *region = tr_sim_region_add(SIM_MAPPING, address, bytes, inside, memory->device);
    region->range_base = range->base;
    region->range_bytes = range->bytes;
    region->physical = memory;
    region->host_pages = memory->on_host;
    memory->mappings++;
    return TR_CU_SUCCESS;
}

/* The range must consist of whole mappings. */
static tr_cu_result check_mapped(tr_cu_address address, size_t bytes)
{
    do {
        const tr_sim_region *region = tr_sim_region_starting(address, SIM_MAPPING);
        if (!region || region->bytes > bytes)
            return TR_CU_INVALID_VALUE;
        address += region->bytes;
        bytes -= region->bytes;
    } while (bytes > 0);
    return TR_CU_SUCCESS;
}

tr_cu_result cuMemSetAccess(tr_cu_address address, size_t bytes, const tr_cu_access *access,
                            size_t count)
{
    SIM_ENTER(SIM_HEALTHY);
    SIM_TRY(access && count > 0 ? check_mapped(address, bytes) : TR_CU_INVALID_VALUE);
    for (size_t i = 0; i < count; i++) {
        SIM_TRY(check_location(access[i].location));
        for (size_t done = 0; done < bytes;) {
            tr_sim_region *region = tr_sim_region_at(address + done);
            if (!is_host(access[i].location))
                region->accessible = access[i].flags != 0;
            else if (region->host_pages)
                region->cpu_access = access[i].flags != 0;
            else
                return TR_CU_NOT_SUPPORTED;
            done += region->bytes;
        }
    }
    tr_sim_regions_guard();
    return TR_CU_SUCCESS;
}

tr_cu_result cuMemUnmap(tr_cu_address address, size_t bytes)
{
    SIM_ENTER(SIM_HEALTHY);
    SIM_TRY(tr_sim_wait_for_device(NULL));
    SIM_TRY(check_mapped(address, bytes));
    for (size_t done = 0; done < bytes;) {
        tr_sim_region *region = tr_sim_region_at(address + done);
        done += region->bytes;
        (void)tr_sim_pages_reserve(tr_sim_pointer(region->base), region->bytes);
        (void)tr_sim_pages_reserve(region->inside, region->bytes);
        region->physical->mappings--;
        free_if_unused(region->physical);
        tr_sim_region_remove(region);
    }
    return TR_CU_SUCCESS;
}

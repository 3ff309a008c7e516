/* What the driver tells of an address. */
#include "region.h"

#include <string.h>

enum {
    NO_DEVICE = -2
};

static bool cpu_reaches(const tr_sim_region *region)
{
    return region->kind < SIM_DEVICE || region->cpu_access;
}

static tr_cu_result describe_since_11(const tr_sim_region *region, int attribute, void *value)
{
    static char some_pool;
    if (tr_sim.profile->driver_version < 11030)
        return TR_CU_INVALID_VALUE;
    if (attribute == TR_CU_POINTER_POOL)
        *(void **)value = region->kind == SIM_POOL ? &some_pool : NULL;
    else if (region->flags & TR_CU_REGISTER_READ_ONLY)
        *(unsigned *)value = TR_CU_POINTER_READ_ONLY;
    else
        *(unsigned *)value = region->accessible ? TR_CU_ACCESS_READ_WRITE : 0;
    return TR_CU_SUCCESS;
}

/* Null values where `region` is NULL. A truth value fills one byte only: callers must zero the
 * rest. */
static tr_cu_result describe(const tr_sim_region *region, tr_cu_address address, int attribute,
                             void *value)
{
    static const tr_sim_region nothing = {.kind = SIM_PAGEABLE, .device = NO_DEVICE};
    const tr_sim_region *known = region ? region : &nothing;
    bool on_host = tr_sim_is_host_memory(known->kind) || known->host_pages;
    if (!value)
        return TR_CU_INVALID_VALUE;

    switch (attribute) {
    case TR_CU_POINTER_CONTEXT:
        *(void **)value = known->context;
        break;
    case TR_CU_POINTER_MEMORY_TYPE:
        *(unsigned *)value = !region ? 0 : on_host ? TR_CU_MEMORY_HOST : TR_CU_MEMORY_DEVICE;
        break;
    case TR_CU_POINTER_DEVICE_POINTER:
        *(tr_cu_address *)value = region || tr_sim.profile->host_page_tables ? address : 0;
        break;
    case TR_CU_POINTER_HOST_POINTER:
        *(void **)value = region && cpu_reaches(region) ? tr_sim_pointer(address) : NULL;
        break;
    case TR_CU_POINTER_BUFFER_ID:
        memcpy(value, &known->id, sizeof known->id);
        break;
    case TR_CU_POINTER_IS_MANAGED:
        *(unsigned char *)value = known->kind == SIM_MANAGED;
        break;
    case TR_CU_POINTER_MAPPED:
        *(unsigned char *)value = region != NULL;
        break;
    case TR_CU_POINTER_DEVICE:
        *(int *)value = known->device;
        break;
    case TR_CU_POINTER_RANGE_START:
        *(tr_cu_address *)value = known->range_base;
        break;
    case TR_CU_POINTER_RANGE_SIZE:
        *(size_t *)value = known->range_bytes;
        break;
    case TR_CU_POINTER_POOL:
    case TR_CU_POINTER_ACCESS:
        return describe_since_11(known, attribute, value);
    default:
        return TR_CU_INVALID_VALUE;
    }
    return TR_CU_SUCCESS;
}

tr_cu_result cuPointerGetAttribute(void *value, int attribute, tr_cu_address address)
{
    SIM_ENTER(SIM_STARTED);
    const tr_sim_region *region = tr_sim_region_at(address);
    if (!region || (attribute == TR_CU_POINTER_HOST_POINTER && !cpu_reaches(region)))
        return TR_CU_INVALID_VALUE;
    return describe(region, address, attribute, value);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the driver's signature */
tr_cu_result cuPointerGetAttributes(unsigned count, int *attributes, void **values,
                                    tr_cu_address address)
{
    SIM_ENTER(SIM_STARTED);
    if (count == 0 || !attributes || !values)
        return TR_CU_INVALID_VALUE;
    const tr_sim_region *region = tr_sim_region_at(address);
    for (unsigned i = 0; i < count; i++)
        SIM_TRY(describe(region, address, attributes[i], values[i]));
    return TR_CU_SUCCESS;
}

tr_cu_result cuMemGetAddressRange_v2(tr_cu_address *base, size_t *bytes, tr_cu_address address)
{
    SIM_ENTER(SIM_IN_CONTEXT);
    const tr_sim_region *region = tr_sim_region_at(address);
    /* It knows only the memory of the current device. */
    if (!region ||
        (region->kind >= SIM_DEVICE && region->device != tr_sim_current_context()->device))
        return TR_CU_NOT_FOUND;
    if (base) /* of host memory it gives the host pointer, even where there is none */
        *base = region->host_pages && !region->cpu_access ? 0 : region->base;
    if (bytes)
        *bytes = region->bytes;
    return TR_CU_SUCCESS;
}

#include "setups.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>

#include <cmocka.h>

#define OK(call) assert_int_equal(call, TR_CU_SUCCESS)

/* The first driver with memory and pools at CU_MEM_LOCATION_TYPE_HOST_NUMA. */
#define HOST_NUMA_VERSION 12020

static const tr_cu_location on_device = {TR_CU_LOCATION_DEVICE, 0};
static const tr_cu_location on_host = {TR_CU_LOCATION_HOST_NUMA, 0};

static bool driver_has(int attribute, int version)
{
    int value = 0;
    int installed = 0;
    OK(cuDriverGetVersion(&installed));
    return installed >= version && cuDeviceGetAttribute(&value, attribute, 0) == TR_CU_SUCCESS &&
           value;
}

static void map_granule(tr_cu_address at, size_t bytes, char letter)
{
    const tr_cu_allocation_properties properties = {
        .type = TR_CU_ALLOCATION_PINNED, .location = letter == 'x' ? on_device : on_host};
    uint64_t memory = 0;
    OK(cuMemCreate(&memory, bytes, &properties, 0));
    OK(cuMemMap(at, bytes, 0, memory, 0));
    OK(cuMemRelease(memory));
    OK(cuMemSetAccess(at, bytes, &(tr_cu_access){on_device, TR_CU_ACCESS_READ_WRITE}, 1));
    if (letter == 'c')
        OK(cuMemSetAccess(at, bytes, &(tr_cu_access){on_host, TR_CU_ACCESS_READ_WRITE}, 1));
}

sparse_range sparse_create(const char *layout)
{
    if (!driver_has(TR_CU_DEVICE_VIRTUAL_MEMORY, strpbrk(layout, "hc") ? HOST_NUMA_VERSION : 0))
        skip();
    const tr_cu_allocation_properties properties = {.type = TR_CU_ALLOCATION_PINNED,
                                                    .location = on_device};
    sparse_range range = {.layout = layout};
    OK(cuMemGetAllocationGranularity(&range.granule, &properties, 0));

    /* Find free addresses for all of it, then ask for each reservation by its address. */
    OK(cuMemAddressReserve(&range.base, strlen(layout) * range.granule, 0, 0, 0));
    OK(cuMemAddressFree(range.base, strlen(layout) * range.granule));
    for (const char *part = layout; *part; part += *part == '|') {
        const size_t granules = strcspn(part, "|");
        tr_cu_address start = 0;
        OK(cuMemAddressReserve(&start, granules * range.granule, 0, range.base + range.bytes, 0));
        if (part == layout)
            range.base = start;
        if (start != range.base + range.bytes)
            skip();
        for (size_t i = 0; i < granules; i++, part++, range.bytes += range.granule) {
            if (*part != '.')
                map_granule(range.base + range.bytes, range.granule, *part);
        }
    }
    return range;
}

void sparse_destroy(sparse_range range)
{
    tr_cu_address start = range.base;
    for (const char *part = range.layout; *part; part += *part == '|') {
        const size_t granules = strcspn(part, "|");
        for (size_t i = 0; i < granules; i++, part++) {
            if (*part != '.')
                OK(cuMemUnmap(start + i * range.granule, range.granule));
        }
        OK(cuMemAddressFree(start, granules * range.granule));
        start += granules * range.granule;
    }
}

tr_cu_address host_pool_allocate(size_t bytes, void **pool)
{
    const tr_cu_pool_properties properties = {.type = TR_CU_ALLOCATION_PINNED, .location = on_host};
    if (!driver_has(TR_CU_DEVICE_MEMORY_POOLS, HOST_NUMA_VERSION) ||
        cuMemPoolCreate(pool, &properties) != TR_CU_SUCCESS)
        skip();
    tr_cu_address memory = 0;
    OK(cuMemPoolSetAccess(*pool, &(tr_cu_access){on_device, TR_CU_ACCESS_READ_WRITE}, 1));
    OK(cuMemAllocFromPoolAsync(&memory, bytes, *pool, NULL));
    OK(cuStreamSynchronize(NULL));
    return memory;
}

void host_pool_free(tr_cu_address memory, void *pool)
{
    OK(cuMemFreeAsync(memory, NULL));
    OK(cuStreamSynchronize(NULL));
    OK(cuMemPoolDestroy(pool));
}

green_context green_create(void)
{
    green_context green = {0};
    if (!cuGreenCtxStreamCreate)
        return green;
    tr_cu_resource multiprocessors;
    void *description = NULL;
    OK(cuDeviceGetDevResource(0, &multiprocessors, TR_CU_RESOURCE_MULTIPROCESSORS));
    OK(cuDevResourceGenerateDesc(&description, &multiprocessors, 1));
    OK(cuGreenCtxCreate(&green.handle, description, 0, TR_CU_GREEN_DEFAULT_STREAM));
    OK(cuCtxFromGreenCtx(&green.context, green.handle));
    OK(cuGreenCtxStreamCreate(&green.stream, green.handle, TR_CU_STREAM_NON_BLOCKING, 0));
    return green;
}

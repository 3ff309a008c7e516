#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/driver.h"
#include "base/error.h"

#define HOST_FLAGS (TR_CU_HOST_PORTABLE | TR_CU_HOST_DEVICE_MAP)

/* Mappings start and end at multiples of this. */
#define MAPPING_GRANULE (2 * TR_MIB)

static tailrace_status allocate(tr_allocation type, size_t bytes, void **address)
{
    if (type == TR_ALLOCATE_PINNED)
        return TR_CUDA(cuMemHostAlloc, (address, bytes, HOST_FLAGS));
    if (type == TR_ALLOCATE_WRITE_COMBINED)
        return TR_CUDA(cuMemHostAlloc, (address, bytes, HOST_FLAGS | TR_CU_HOST_WRITE_COMBINED));

    tr_cu_address device;
    unsigned attachment = type == TR_ALLOCATE_MANAGED ? TR_CU_ATTACH_GLOBAL : TR_CU_ATTACH_HOST;
    TR_TRY(type == TR_ALLOCATE_DEVICE ? TR_CUDA(cuMemAlloc_v2, (&device, bytes))
                                      : TR_CUDA(cuMemAllocManaged, (&device, bytes, attachment)));
    *address = (void *)(uintptr_t)device;
    return TAILRACE_OK;
}

static void free_memory(tr_allocation type, void *address)
{
    if (type == TR_ALLOCATE_PINNED || type == TR_ALLOCATE_WRITE_COMBINED)
        tr_cuda.cuMemFreeHost(address);
    else
        tr_cuda.cuMemFree_v2(tr_cuda_address(address));
}

static tailrace_status free_bytes(size_t *bytes)
{
    size_t total;
    return TR_CUDA(cuMemGetInfo_v2, (bytes, &total));
}

/* 0 if the memory has no such attribute, or the driver is too old to know it. */
static uint64_t attribute_of(const void *address, int attribute)
{
    uint64_t value = 0;
    tr_cuda.cuPointerGetAttributes(1, &attribute, (void *[]){&value}, tr_cuda_address(address));
    return value;
}

/* The call for it does not know memory from a host pool. */
static tailrace_status device_address(void *pinned, void **address)
{
    tr_cu_address device = 0;
    const tr_cu_result result = tr_cuda.cuMemHostGetDevicePointer_v2(&device, pinned, 0);
    if (result == TR_CU_INVALID_VALUE)
        device = attribute_of(pinned, TR_CU_POINTER_DEVICE_POINTER);
    if (!device)
        TR_TRY(tr_cuda_status(result, "cuMemHostGetDevicePointer"));
    *address = (void *)(uintptr_t)device;
    return TAILRACE_OK;
}

static tailrace_status pin(void *address, size_t bytes, bool read_only)
{
    const unsigned flags = HOST_FLAGS | (read_only ? TR_CU_REGISTER_READ_ONLY : 0);
    const tr_cu_result result = tr_cuda.cuMemHostRegister_v2(address, bytes, flags);
    const tailrace_status status = tr_cuda_status(result, "cuMemHostRegister_v2");
    const bool forbidden = result == TR_CU_NOT_PERMITTED || result == TR_CU_OPERATING_SYSTEM;
    return forbidden ? TAILRACE_ERROR_UNSUPPORTED : status;
}

static tailrace_status unpin(void *address)
{
    return TR_CUDA(cuMemHostUnregister, (address));
}

static tailrace_status locate(const void *address, tr_place *place)
{
    /* Zeroed and wide: the driver may write fewer bytes, and for plain memory none. */
    uint64_t type = 0;
    uint64_t managed = 0;
    tr_cu_address start = 0;
    size_t size = 0;
    const void *context = NULL;
    const void *on_host = NULL;
    int attributes[] = {TR_CU_POINTER_MEMORY_TYPE, TR_CU_POINTER_IS_MANAGED,
                        TR_CU_POINTER_RANGE_START, TR_CU_POINTER_RANGE_SIZE,
                        TR_CU_POINTER_DEVICE,      TR_CU_POINTER_CONTEXT,
                        TR_CU_POINTER_HOST_POINTER};
    void *results[] = {&type,          &managed,         &start,          &size,
                       &place->device, (void *)&context, (void *)&on_host};
    tr_cu_result result = tr_cuda.cuPointerGetAttributes(TR_COUNT_OF(attributes), attributes,
                                                         results, tr_cuda_address(address));
    if (result != TR_CU_SUCCESS && result != TR_CU_INVALID_CONTEXT)
        return tr_cuda_failure(result, "cuPointerGetAttributes");

    /* A registration may be reported under its other address, where host and device differ. Its
     * extent is unknown then, and the driver checks the range. */
    size_t offset = tr_cuda_address(address) - start;
    place->extent = offset < size ? size - offset : SIZE_MAX;
    place->context = context;
    place->may_have_holes = !context;
    place->maps_host_pages = type == TR_CU_MEMORY_HOST && !context;

    /* The CPU cannot use that other address, nor a mapping that it was given no access to. */
    const bool cpu_reaches = on_host ? on_host == address : !place->maps_host_pages;
    if (managed)
        place->space = TR_SPACE_MANAGED;
    else if (type == TR_CU_MEMORY_HOST && cpu_reaches)
        place->space = TR_SPACE_PINNED;
    else if (type != 0)
        place->space = TR_SPACE_DEVICE;
    else
        *place = (tr_place){.space = TR_SPACE_PAGEABLE, .extent = SIZE_MAX};

    /* Host pages are on no GPU, so they count as the memory of the current one if it has access. */
    if (place->maps_host_pages && !cpu_reaches &&
        attribute_of(address, TR_CU_POINTER_DEVICE_POINTER))
        return TR_CUDA(cuCtxGetDevice, (&place->device));
    return TAILRACE_OK;
}

/* At least this much is mapped from the address on; 0 if nothing is, for the current device. */
static tailrace_status bytes_left_in_mapping(const char *address, size_t *left)
{
    tr_cu_address start = 0;
    size_t size = 0;
    const tr_cu_address at = tr_cuda_address(address);
    const tr_cu_result result = tr_cuda.cuMemGetAddressRange_v2(&start, &size, at);
    if (result != TR_CU_NOT_FOUND && result != TR_CU_INVALID_VALUE)
        TR_TRY(tr_cuda_status(result, "cuMemGetAddressRange"));
    if (result != TR_CU_SUCCESS)
        *left = 0;
    else if (start != 0)
        *left = tr_minus(start + size, at);
    else /* the driver gives no start for host memory that the CPU cannot reach */
        *left = tr_min(size, MAPPING_GRANULE - at % MAPPING_GRANULE);
    return TAILRACE_OK;
}

/* A range that starts where the CPU can reach it is copied by the CPU, in the driver too, so it
 * must stay in such memory. */
static bool continues(const tr_place *first, const tr_place *next)
{
    return next->may_have_holes &&
           (first->space != TR_SPACE_PINNED || next->space == TR_SPACE_PINNED);
}

static tailrace_status measure_mapped(const void *address, size_t bytes, tr_place *place)
{
    const char *start = address;
    size_t mapped;
    TR_TRY(bytes_left_in_mapping(start, &mapped));
    /* The driver describes no mapping that is closed to this device. Whole reservations have to
     * stand in for the mappings then. */
    const bool described = mapped > 0;
    if (!described)
        mapped = place->extent;

    /* The allocations of a pool lie side by side too, but do not join up. */
    const bool may_go_on = mapped < bytes && !attribute_of(address, TR_CU_POINTER_POOL);
    while (may_go_on && mapped < bytes) {
        tr_place next;
        TR_TRY(locate(start + mapped, &next));
        size_t left = tr_min(next.extent, bytes - mapped);
        if (described)
            TR_TRY(bytes_left_in_mapping(start + mapped, &left));
        if (left == 0 || !continues(place, &next))
            break;
        place->maps_host_pages |= next.maps_host_pages;
        mapped += left;
    }
    place->extent = mapped;
    return TAILRACE_OK;
}

void tr_cuda_add_memory(tr_backend *backend)
{
    backend->allocate = allocate;
    backend->free = free_memory;
    backend->device_address = device_address;
    backend->locate = locate;
    backend->pin = pin;
    backend->unpin = unpin;
    backend->measure_mapped = measure_mapped;
    backend->free_bytes = free_bytes;
}

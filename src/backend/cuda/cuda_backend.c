#include "backend/cuda/cuda_backend.h"

#include <stdlib.h>
#include <string.h>

#include "backend/cuda/driver.h"
#include "base/error.h"
#include "base/numa.h"
#include "base/options.h"
#include "base/sysfs.h"

/* An attribute that is newer than the driver is a capability that it lacks. */
static tailrace_status read_attribute(int device, int attribute, int *value)
{
    *value = 0;
    tr_cu_result result = tr_cuda.cuDeviceGetAttribute(value, attribute, device);
    return result == TR_CU_INVALID_VALUE ? TAILRACE_OK
                                         : tr_cuda_status(result, "cuDeviceGetAttribute");
}

static tailrace_status read_capabilities(int device, tailrace_device_info *info)
{
    const struct {
        int attribute;
        int *number;
        bool *flag;
    } fields[] = {
        {TR_CU_DEVICE_COMPUTE_MAJOR, .number = &info->compute_major},
        {TR_CU_DEVICE_COMPUTE_MINOR, .number = &info->compute_minor},
        {TR_CU_DEVICE_MULTIPROCESSORS, .number = &info->multiprocessors},
        {TR_CU_DEVICE_COPY_ENGINES, .number = &info->copy_engines},
        {TR_CU_DEVICE_CONCURRENT_KERNELS, .flag = &info->concurrent_kernels},
        {TR_CU_DEVICE_INTEGRATED, .flag = &info->integrated},
        {TR_CU_DEVICE_MAPS_HOST_MEMORY, .flag = &info->maps_host_memory},
        {TR_CU_DEVICE_REGISTERS_MEMORY, .flag = &info->registers_memory},
        {TR_CU_DEVICE_MANAGED_MEMORY, .flag = &info->managed_memory},
        {TR_CU_DEVICE_CONCURRENT_MANAGED, .flag = &info->concurrent_managed},
        {TR_CU_DEVICE_PAGEABLE_ACCESS, .flag = &info->pageable_access},
        {TR_CU_DEVICE_HOST_PAGE_TABLES, .flag = &info->host_page_tables},
        {TR_CU_DEVICE_HOST_ATOMICS, .flag = &info->host_atomics},
        {TR_CU_DEVICE_MEMORY_POOLS, .flag = &info->memory_pools},
    };
    for (size_t i = 0; i < TR_COUNT_OF(fields); i++) {
        int value;
        TR_TRY(read_attribute(device, fields[i].attribute, &value));
        if (fields[i].number)
            *fields[i].number = value;
        else
            *fields[i].flag = value != 0;
    }
    return TAILRACE_OK;
}

static bool host_is_tegra(void)
{
    char names[512]; /* parted by NULs */
    size_t bytes = tr_sysfs_read(names, sizeof names, "/proc/device-tree/compatible");
    return memmem(names, bytes, "nvidia,tegra", strlen("nvidia,tegra")) != NULL;
}

/* NVIDIA's notes on Tegra rule these out, whatever the attributes say. */
static void apply_tegra_limits(tailrace_device_info *info)
{
    if (tr_device_lacks_io_coherence(info))
        info->registers_memory = info->host_atomics = false;
    if (!info->integrated && host_is_tegra())
        info->managed_memory = info->concurrent_managed = false;
}

static tailrace_status describe(int device, tailrace_device_info *info)
{
    *info = (tailrace_device_info){.struct_size = sizeof *info, .backend = TAILRACE_BACKEND_CUDA};
    size_t memory_bytes;
    TR_TRY(TR_CUDA(cuDriverGetVersion, (&info->driver_version)));
    TR_TRY(TR_CUDA(cuDeviceGetName, (info->name, sizeof info->name - 1, device)));
    TR_TRY(TR_CUDA(cuDeviceTotalMem_v2, (&memory_bytes, device)));
    info->memory_bytes = memory_bytes;
    TR_TRY(read_capabilities(device, info));
    apply_tegra_limits(info);
    info->managed_atomics = info->concurrent_managed;

    if (info->integrated ||
        tr_cuda.cuDeviceGetPCIBusId(info->pci_address, sizeof info->pci_address - 1, device))
        info->pci_address[0] = '\0';
    for (char *c = info->pci_address; *c; c++) {
        if (*c >= 'A' && *c <= 'F')
            *c += 'a' - 'A';
    }
    info->numa_node = tr_numa_node_of_device(info->pci_address);
    return TAILRACE_OK;
}

static tailrace_status start_driver(int *count, bool *expected_gpu)
{
    TR_TRY(tr_cuda_driver_load(expected_gpu));
    tr_cu_result result = tr_cuda.cuInit(0);
    if (result == TR_CU_NO_DEVICE && getenv("CUDA_VISIBLE_DEVICES"))
        *expected_gpu = false;
    /* The program may hold device pointers then, which the host back end would fault on. */
    if (result == TR_CU_NOT_INITIALIZED)
        return TR_FAIL(TAILRACE_ERROR_FORKED, TR_CUDA_FORKED_MESSAGE);
    if (result == TR_CU_DEINITIALIZED)
        return tr_cuda_failure(result, "cuInit");
    if (result != TR_CU_SUCCESS)
        return TR_FAIL(TAILRACE_ERROR_NO_DEVICE, "the CUDA driver has no GPU to offer (%s)",
                       tr_cuda_result_name(result));

    TR_TRY(TR_CUDA(cuDeviceGetCount, (count)));
    if (*count == 0)
        return TR_FAIL(TAILRACE_ERROR_NO_DEVICE, "the CUDA driver sees no GPU");
    return TAILRACE_OK;
}

tailrace_status tr_cuda_backend_open(const tr_backend **backend, bool *driver_failed)
{
    static tailrace_device_info devices[TR_MAX_DEVICES];
    static tr_backend table = {.id = TAILRACE_BACKEND_CUDA, .devices = devices};

    int count = 0;
    bool expected_gpu = false;
    const tailrace_status started = start_driver(&count, &expected_gpu);
    *driver_failed = started == TAILRACE_ERROR_NO_DEVICE && expected_gpu;
    TR_TRY(started);
    if (count > TR_MAX_DEVICES)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED,
                       "%d GPUs are past the limit of %d: set CUDA_VISIBLE_DEVICES", count,
                       TR_MAX_DEVICES);
    for (int device = 0; device < count; device++)
        TR_TRY(describe(device, &devices[device]));

    table.device_count = count;
    tr_cuda_add_contexts(&table);
    tr_cuda_add_streams(&table);
    tr_cuda_add_memory(&table);
    tr_cuda_add_managed(&table);
    tr_cuda_add_copies(&table);
    tr_cuda_add_kernels(&table);
    *backend = &table;
    return TAILRACE_OK;
}

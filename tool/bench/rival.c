#include "tool/bench/rival.h"

#include <string.h>

#include "backend/cuda/driver.h"
#include "tool/common/cli.h"

#define DRIVER(symbol, arguments) tr_cli_check(NULL, TR_CUDA(symbol, arguments))

static bool has_gpu;
static bool simulated;

bool tr_rival_start(tailrace_device_info *device)
{
    int number;
    if (!tr_cli_device(&number, device))
        return false;
    has_gpu = device->backend == TAILRACE_BACKEND_CUDA;
    simulated = strstr(device->name, "Simulated GPU") != NULL;
    return tr_cli_check(NULL, tailrace_device_select(number));
}

bool tr_rival_is_simulated(void)
{
    return simulated;
}

bool tr_rival_copy(void *dst, const void *src, size_t bytes)
{
    if (has_gpu)
        return DRIVER(cuMemcpy, (tr_cuda_address(dst), tr_cuda_address(src), bytes));
    memcpy(dst, src, bytes);
    return true;
}

bool tr_rival_copy_async(void *dst, const void *src, size_t bytes)
{
    return DRIVER(cuMemcpyAsync, (tr_cuda_address(dst), tr_cuda_address(src), bytes, NULL));
}

static tr_cu_side_2d side_at(const void *address, size_t pitch)
{
    return (tr_cu_side_2d){
        .memory_type = TR_CU_MEMORY_UNIFIED, .device = tr_cuda_address(address), .pitch = pitch};
}

bool tr_rival_copy_2d(void *dst, size_t dst_pitch, const void *src, size_t src_pitch, size_t width,
                      size_t rows)
{
    tr_cu_copy_2d copy = {side_at(src, src_pitch), side_at(dst, dst_pitch), width, rows};
    return DRIVER(cuMemcpy2DUnaligned_v2, (&copy));
}

void *tr_rival_pin(size_t bytes)
{
    void *memory;
    return DRIVER(cuMemHostAlloc, (&memory, bytes, 0)) ? memory : NULL;
}

void tr_rival_unpin(void *memory)
{
    tr_cuda.cuMemFreeHost(memory);
}

bool tr_rival_is_pinned(const void *address)
{
    tr_cu_address device;
    return tr_cuda.cuMemHostGetDevicePointer_v2(&device, (void *)address, 0) == TR_CU_SUCCESS;
}

bool tr_rival_copy_registered(void *dst, const void *src, size_t bytes, void *host)
{
    if (!DRIVER(cuMemHostRegister_v2, (host, bytes, 0)))
        return false;
    bool copied = tr_rival_copy(dst, src, bytes);
    return DRIVER(cuMemHostUnregister, (host)) && copied;
}

tailrace_buffer *tr_bench_buffer(tailrace_memory_kind kind, size_t bytes)
{
    tailrace_buffer_options options = {.struct_size = sizeof options, .bytes = bytes, .kind = kind};
    tailrace_buffer *buffer = NULL;
    tr_cli_check(NULL, tailrace_buffer_create(&options, &buffer));
    return buffer;
}

bool tr_bench_trim_pools(void)
{
    return tr_cli_check(NULL, tailrace_pool_trim(TAILRACE_POOL_PINNED, 0)) &&
           tr_cli_check(NULL, tailrace_pool_trim(TAILRACE_POOL_DEVICE, 0));
}

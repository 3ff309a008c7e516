#include "support/cuda_support.h"

#include <stdlib.h>

void *start_cuda(void)
{
    void *context = NULL;
    assert_cu(cuInit(0));
    assert_cu(cuDevicePrimaryCtxRetain(&context, 0));
    assert_cu(cuCtxSetCurrent(context));
    return context;
}

char *device_alloc(size_t bytes)
{
    tr_cu_address device = 0;
    assert_cu(cuMemAlloc_v2(&device, bytes));
    return (char *)(uintptr_t)device;
}

void device_free(char *device)
{
    assert_cu(cuCtxSynchronize());
    assert_cu(cuMemFree_v2(address_of(device)));
}

char *alloc_in_another_context(size_t bytes)
{
    void *ours = start_cuda();
    void *other = NULL;
    assert_cu(cuCtxCreate_v2(&other, 0, 0));
    char *memory = device_alloc(bytes);
    assert_cu(cuCtxSetCurrent(ours));
    return memory;
}

void check_round_trip(char *device, size_t bytes, void *stream, uint64_t seed)
{
    char *sent = random_bytes(bytes, seed);
    char *received = malloc(bytes);
    assert_ok(tailrace_memcpy_async(device, sent, bytes, stream));
    assert_ok(tailrace_memcpy_async(received, device, bytes, stream));
    assert_same(received, sent, bytes);
    free(sent);
    free(received);
}

void check_device_holds(const char *device, const void *expected, size_t bytes)
{
    char *found = malloc(bytes);
    assert_cu(cuCtxSynchronize());
    assert_cu(cuMemcpyDtoH_v2(found, address_of(device), bytes));
    assert_same(found, expected, bytes);
    free(found);
}

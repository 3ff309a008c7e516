/* What becomes of a large copy between ordinary memory and each kind of memory in cuda.h.
 *
 *   Memory from                                          The copy
 *   ---------------------------------------------------  -------------------------------------
 *   malloc, mmap                                         is made by the team
 *   cuMemAllocHost, cuMemHostAlloc, cuMemHostRegister    is made by the team
 *   cuMemHostRegister with READ_ONLY                     the same; into it, goes to the driver
 *   cuMemAlloc, cuMemAllocPitch                          is staged
 *   cuMemAllocAsync, or another pool on a device         is staged
 *   cuMemCreate on a device, over any reservations       is staged
 *   cuMemCreate on the host, in any part of the range    goes to the driver
 *   a pool on the host                                   goes to the driver
 *   cuMemAllocManaged                                    goes to the driver
 *   cuArrayCreate, cuArray3DCreate, mipmapped arrays     goes to the driver
 *   reserved addresses with nothing mapped               goes to the driver
 *
 * The driver reports the remaining kinds as one of those, so they are treated alike, and are not
 * made here. As device memory: cuModuleGetGlobal, cuLibraryGetGlobal, cuIpcOpenMemHandle, a graph's
 * allocation node, imported handles and pools, multicast mappings, and buffers that are mapped from
 * external memory or graphics resources. As managed memory: cuLibraryGetManaged and managed pools.
 * As registered memory: cuMemHostRegister with IOMEMORY.
 */
#include <stdlib.h>
#include <sys/mman.h>

#include "preload_support.h"
#include "support/cuda_support.h"

#define BYTES (4 * TR_MIB)

static uint64_t bytes_taken(void)
{
    return bytes_by_route(TAILRACE_ROUTE_STAGED) + bytes_by_route(TAILRACE_ROUTE_HOST);
}

static void check_route(tr_cu_address memory, tailrace_route route)
{
    char *sent = random_bytes(BYTES, memory);
    char *received = calloc(1, BYTES);
    const uint64_t before = bytes_by_route(route);
    assert_cu(cuMemcpy(memory, address_of(sent), BYTES));
    assert_cu(cuMemcpyAsync(address_of(received), memory, BYTES, NULL));
    assert_cu(cuStreamSynchronize(NULL));
    assert_same(received, sent, BYTES);
    assert_int_equal(bytes_by_route(route) - before, 2 * BYTES);
    free(sent);
    free(received);
}

static tailrace_route staged(void)
{
    return device_stages() ? TAILRACE_ROUTE_STAGED : TAILRACE_ROUTE_PLATFORM;
}

static void check_layout(const char *layout, tailrace_route route)
{
    const sparse_range range = sparse_create(layout);
    check_route(range.base + range.bytes / 2 - BYTES / 2, route);
    sparse_destroy(range);
}

static char *map_pages(void)
{
    char *pages = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(pages != MAP_FAILED);
    return pages;
}

TEST(ordinary_and_pinned_memory)
{
    char *pages = map_pages();
    check_route(address_of(pages), TAILRACE_ROUTE_HOST);
    assert_cu(cuMemHostRegister_v2(pages, BYTES, 0));
    check_route(address_of(pages), TAILRACE_ROUTE_HOST);
    assert_cu(cuMemHostUnregister(pages));
    munmap(pages, BYTES);

    static const unsigned flags[] = {0, TR_CU_HOST_DEVICE_MAP, TR_CU_HOST_WRITE_COMBINED};
    for (size_t i = 0; i < TR_COUNT_OF(flags); i++) {
        void *pinned = NULL;
        assert_cu(cuMemHostAlloc(&pinned, BYTES, flags[i]));
        check_route(address_of(pinned), TAILRACE_ROUTE_HOST);
        assert_cu(cuMemFreeHost(pinned));
    }
}

TEST(memory_registered_read_only)
{
    char *pages = map_pages();
    char *host = random_bytes(BYTES, 1);
    memcpy(pages, host, BYTES);
    assert_int_equal(mprotect(pages, BYTES, PROT_READ), 0);
    if (cuMemHostRegister_v2(pages, BYTES, TR_CU_REGISTER_READ_ONLY) == TR_CU_NOT_SUPPORTED)
        skip();
    const uint64_t before = bytes_taken();
    assert_int_equal(cuMemcpy(address_of(pages), address_of(host), BYTES), TR_CU_INVALID_VALUE);
    assert_int_equal(bytes_taken(), before);
    memset(host, 0, BYTES);
    assert_cu(cuMemcpy(address_of(host), address_of(pages), BYTES));
    assert_int_equal(bytes_taken() - before, BYTES);
    assert_same(host, pages, BYTES);
    assert_cu(cuMemHostUnregister(pages));
    munmap(pages, BYTES);
    free(host);
}

TEST(device_memory)
{
    tr_cu_address memory = 0;
    size_t pitch = 0;
    assert_cu(cuMemAlloc_v2(&memory, BYTES));
    check_route(memory, staged());
    assert_cu(cuMemFree_v2(memory));
    assert_cu(cuMemAllocPitch_v2(&memory, &pitch, 4 * TR_KIB, TR_KIB, 4));
    check_route(memory, staged());
    assert_cu(cuMemFree_v2(memory));
    assert_cu(cuMemAllocAsync(&memory, BYTES, NULL));
    check_route(memory, staged());
    assert_cu(cuMemFreeAsync(memory, NULL));
}

TEST(mappings_of_device_memory)
{
    check_layout("xx", staged());
    check_layout("x|x", staged());
}

TEST(mappings_of_host_memory)
{
    check_layout("hh", TAILRACE_ROUTE_NOT_PAGEABLE);
    check_layout("cc", TAILRACE_ROUTE_NOT_PAGEABLE);
    check_layout("xh", TAILRACE_ROUTE_NOT_PAGEABLE);
}

TEST(a_pool_on_the_host)
{
    void *pool = NULL;
    const tr_cu_address memory = host_pool_allocate(BYTES, &pool);
    check_route(memory, TAILRACE_ROUTE_NOT_PAGEABLE);
    host_pool_free(memory, pool);
}

TEST(managed_memory)
{
    if (!may_use_managed())
        skip();
    tr_cu_address memory = 0;
    assert_cu(cuMemAllocManaged(&memory, BYTES, TR_CU_ATTACH_GLOBAL));
    check_route(memory, TAILRACE_ROUTE_NOT_PAGEABLE);
    assert_cu(cuMemFree_v2(memory));
}

TEST(reserved_addresses)
{
    const sparse_range range = sparse_create("..");
    char *host = random_bytes(BYTES, 1);
    const uint64_t before = bytes_taken();
    assert_int_equal(cuMemcpyHtoD_v2(range.base, host, BYTES), TR_CU_INVALID_VALUE);
    assert_int_equal(bytes_taken(), before);
    free(host);
    sparse_destroy(range);
}

/* The simulator has no arrays, so this names none: the driver's refusal shows where the copy went.
 */
TEST(a_side_that_is_declared_an_array)
{
    char *host = random_bytes(BYTES, 1);
    char *device = device_alloc(BYTES);
    const tr_cu_copy_2d copy = {
        .source = {.memory_type = TR_CU_MEMORY_HOST, .host = host, .pitch = 4 * TR_KIB},
        .destination = {.memory_type = TR_CU_MEMORY_ARRAY,
                        .device = address_of(device),
                        .pitch = 4 * TR_KIB},
        .width_bytes = 4 * TR_KIB,
        .height = TR_KIB,
    };
    const uint64_t before = bytes_taken();
    assert_int_not_equal(cuMemcpy2D_v2(&copy), TR_CU_SUCCESS);
    assert_int_equal(bytes_taken(), before);
    device_free(device);
    free(host);
}

TEST(device_memory_in_a_green_context)
{
    const green_context green = green_create();
    if (!green.handle)
        skip();
    void *popped = NULL;
    assert_cu(cuCtxPushCurrent_v2(green.context));
    char *device = device_alloc(BYTES);
    check_route(address_of(device), staged());
    assert_cu(cuCtxPopCurrent_v2(&popped));
    assert_cu(cuGreenCtxDestroy(green.handle));
    check_route(address_of(device), staged());
    device_free(device);
}

int main(void)
{
    use_a_team();
    start_cuda();
    set_up_ring();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_and_pinned_memory),
        cmocka_unit_test(device_memory),
        cmocka_unit_test(mappings_of_device_memory),
        cmocka_unit_test(mappings_of_host_memory),
        cmocka_unit_test(a_pool_on_the_host),
        cmocka_unit_test(managed_memory),
        cmocka_unit_test(reserved_addresses),
        cmocka_unit_test(device_memory_in_a_green_context),
        cmocka_unit_test(memory_registered_read_only),
        cmocka_unit_test(a_side_that_is_declared_an_array),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Memory that the program got from CUDA itself. */
#include <stdlib.h>

#include "support/cuda_support.h"

#define BYTES (6 * TR_MIB)

static void check_both_ways(char *host, size_t bytes, uint64_t seed)
{
    char *device = device_alloc(bytes);
    char *expected = random_bytes(bytes, seed);
    for (int blocking = 0; blocking < 2; blocking++) {
        assert_cu(cuMemsetD8_v2(address_of(device), 0, bytes));
        memcpy(host, expected, bytes);
        assert_ok(blocking ? tailrace_memcpy(device, host, bytes)
                           : tailrace_memcpy_async(device, host, bytes, NULL));
        check_device_holds(device, expected, bytes);
        memset(host, 0, bytes);
        assert_ok(blocking ? tailrace_memcpy(host, device, bytes)
                           : tailrace_memcpy_async(host, device, bytes, NULL));
        assert_cu(cuStreamSynchronize(NULL));
        assert_same(host, expected, bytes);
    }
    device_free(device);
    free(expected);
}

static char *host_pages(void)
{
    return aligned_alloc(64 * TR_KIB, BYTES);
}

TEST(memory_pinned_by_anyone_is_not_staged)
{
    void *allocated = NULL;
    char *registered = host_pages();
    assert_cu(cuMemHostAlloc(&allocated, BYTES, 0));
    assert_cu(cuMemHostRegister_v2(registered, BYTES / 2, 0));
    assert_cu(cuMemHostRegister_v2(registered + BYTES / 2, BYTES / 2, 0));

    uint64_t staged = bytes_by_route(TAILRACE_ROUTE_STAGED);
    check_both_ways(allocated, BYTES, 1);
    check_both_ways((char *)allocated + 4097, BYTES / 2, 2);
    check_both_ways(registered + 1, BYTES / 2 - 1, 3);
    check_both_ways(registered + 1, BYTES - 2, 4); /* across two registrations */
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_STAGED), staged);

    assert_cu(cuMemHostUnregister(registered));
    assert_cu(cuMemHostUnregister(registered + BYTES / 2));
    assert_cu(cuMemFreeHost(allocated));
    free(registered);
}

TEST(a_partly_registered_range_copies_exactly)
{
    const size_t pinned_bytes = 64 * TR_KIB;
    char *host = host_pages();
    char *pinned = host + BYTES / 2;
    assert_cu(cuMemHostRegister_v2(pinned, pinned_bytes, 0));
    for (size_t reach = 1000; reach < BYTES / 4; reach *= 1100) {
        check_both_ways(pinned - reach, reach + 100, 1);
        check_both_ways(pinned + 100, pinned_bytes + reach, 2);
        check_both_ways(pinned - reach, pinned_bytes + 2 * reach, 3);
    }
    assert_cu(cuMemHostUnregister(pinned));
    free(host);
}

TEST(and_so_does_a_partly_registered_window)
{
    const size_t width = 1000;
    char *host = host_pages();
    char *device = device_alloc(BYTES);
    char *expected = random_bytes(BYTES, 1);
    assert_cu(cuMemHostRegister_v2(host + 64 * TR_KIB, 64 * TR_KIB, 0));
    for (size_t i = 0; i < 4; i++) {
        char *window = host + (i % 2 ? 65 : 1) * TR_KIB;
        size_t rows = i / 2 ? 2000 : 100;
        for (size_t row = 0; row < rows; row++)
            memcpy(window + 2 * row * width, expected + i + row * width, width);
        assert_ok(tailrace_memcpy_2d_async(device, width, window, 2 * width, width, rows, NULL));
        check_device_holds(device, expected + i, rows * width);
        memset(host, 0, BYTES);
        assert_ok(tailrace_memcpy_2d(window, 2 * width, device, width, width, rows));
        for (size_t row = 0; row < rows; row++)
            assert_same(window + 2 * row * width, expected + i + row * width, width);
    }
    assert_cu(cuMemHostUnregister(host + 64 * TR_KIB));
    device_free(device);
    free(expected);
    free(host);
}

TEST(a_device_range_past_its_allocation_moves_nothing)
{
    char *device = device_alloc(BYTES);
    char *before = random_bytes(BYTES + 1, 1);
    char *host = random_bytes(BYTES + 1, 2);
    assert_ok(tailrace_memcpy(device, before, BYTES));

    assert_fails(tailrace_memcpy(device, host, BYTES + 1), TAILRACE_ERROR_INVALID_ARGUMENT,
                 "6291456 bytes left in its allocation");
    assert_fails(tailrace_memcpy(device + BYTES - 1, host, 2), TAILRACE_ERROR_INVALID_ARGUMENT,
                 "destination");
    check_device_holds(device, before, BYTES);
    memcpy(host, before, BYTES);
    assert_fails(tailrace_memcpy_async(host, device + 1, BYTES, NULL),
                 TAILRACE_ERROR_INVALID_ARGUMENT, "source");
    assert_same(host, before, BYTES);
    device_free(device);
    free(before);
    free(host);
}

/* As PyTorch's expandable segments are: one reservation, mapped part by part. */
TEST(a_range_may_span_mappings_but_not_a_hole)
{
    const sparse_range range = sparse_create("xx.x");
    const size_t part = range.granule;
    char *device = (char *)(uintptr_t)range.base;

    check_round_trip(device + 1, 2 * part - 1, NULL, 1);
    char *before = random_bytes(4 * part, 2);
    assert_ok(tailrace_memcpy(device, before, 2 * part));
    assert_fails(tailrace_memcpy(device, before + 1, 4 * part - 1), TAILRACE_ERROR_INVALID_ARGUMENT,
                 "mapped");
    check_device_holds(device, before, 2 * part);
    sparse_destroy(range);
    free(before);
}

TEST(a_copy_into_managed_memory_is_complete_on_return_at_any_size)
{
    if (!may_use_managed())
        skip();
    tr_cu_address address = 0;
    assert_cu(cuMemAllocManaged(&address, BYTES, TR_CU_ATTACH_GLOBAL));
    char *managed = (char *)(uintptr_t)address;
    char *sent = random_bytes(BYTES + 1, 1);
    for (size_t bytes = 96; bytes <= BYTES; bytes *= 256) {
        assert_ok(tailrace_memcpy(managed, sent, bytes));
        assert_same(managed, sent, bytes);
        assert_ok(tailrace_memcpy_async(managed, sent + 1, bytes, NULL));
        assert_same(managed, sent + 1, bytes);
    }
    assert_cu(cuMemFree_v2(address));
    free(sent);
}

TEST(managed_memory_goes_to_the_driver)
{
    if (!may_use_managed())
        skip();
    tr_cu_address managed = 0;
    assert_cu(cuMemAllocManaged(&managed, BYTES, TR_CU_ATTACH_GLOBAL));
    uint64_t before = bytes_by_route(TAILRACE_ROUTE_NOT_PAGEABLE);
    check_round_trip((char *)(uintptr_t)managed, BYTES, NULL, 1);
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_NOT_PAGEABLE) - before, 2 * BYTES);
    assert_cu(cuMemFree_v2(managed));
}

int main(void)
{
    use_a_team();
    start_cuda();
    warm_up_ring();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_pinned_by_anyone_is_not_staged),
        cmocka_unit_test(a_partly_registered_range_copies_exactly),
        cmocka_unit_test(and_so_does_a_partly_registered_window),
        cmocka_unit_test(a_device_range_past_its_allocation_moves_nothing),
        cmocka_unit_test(a_range_may_span_mappings_but_not_a_hole),
        cmocka_unit_test(a_copy_into_managed_memory_is_complete_on_return_at_any_size),
        cmocka_unit_test(managed_memory_goes_to_the_driver),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

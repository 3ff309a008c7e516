/* What happens at a budget. */
#include <stdlib.h>

#include "support/cuda_support.h"
#include "support/kernels.h"
#include "support/sysroot.h"

static void check_container_of_128_mib(void)
{
    start_cuda();
    assert_int_equal(pool_stats(TAILRACE_POOL_PINNED).budget_bytes, 64 * TR_MIB);
    assert_buffer_fails(TAILRACE_MEMORY_PINNED, 65 * TR_MIB, TAILRACE_ERROR_OUT_OF_MEMORY,
                        "the budget of 64 MiB for pinned memory (TAILRACE_PINNED_MAX)");
    check_round_trip(device_alloc(70 * TR_MIB), 70 * TR_MIB, NULL, 1);
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_STAGED), 140 * TR_MIB);
    assert_true(sim_find()->counters().peak_pinned_bytes <= 64 * TR_MIB);
}

PROCESS_TEST(the_pinned_budget_follows_a_parent_group_of_version_2)
{
    sysroot_create();
    sysroot_write("/proc/self/cgroup", "0::/pod/job\n");
    sysroot_write("/sys/fs/cgroup/pod/job/memory.max", "max\n");
    sysroot_write("/sys/fs/cgroup/pod/memory.max", "134217728\n");
    check_container_of_128_mib();
}

PROCESS_TEST(and_of_version_1)
{
    sysroot_create();
    sysroot_write("/proc/self/cgroup", "4:memory:/pod/job\n");
    sysroot_write("/sys/fs/cgroup/memory/pod/job/memory.limit_in_bytes", "9223372036854771712\n");
    sysroot_write("/sys/fs/cgroup/memory/pod/memory.limit_in_bytes", "134217728\n");
    check_container_of_128_mib();
}

PROCESS_TEST(an_automatic_buffer_past_the_budget_is_pageable_and_still_staged)
{
    setenv("TAILRACE_PINNED_MAX", "32M", 1);
    tailrace_buffer *pinned = new_buffer(TAILRACE_MEMORY_AUTO, 24 * TR_MIB);
    tailrace_buffer *crowding = new_buffer(TAILRACE_MEMORY_AUTO, 8 * TR_MIB);
    tailrace_buffer *large = new_buffer(TAILRACE_MEMORY_AUTO, 64 * TR_MIB);
    assert_int_equal(describe(pinned).kind, TAILRACE_MEMORY_PINNED);
    assert_int_equal(describe(crowding).kind, TAILRACE_MEMORY_PAGEABLE); /* the ring's room */
    assert_int_equal(describe(large).kind, TAILRACE_MEMORY_PAGEABLE);
    assert_non_null(strstr(describe(large).reason, "no room to pin"));

    void *device = NULL;
    assert_ok(tailrace_buffer_acquire_gpu(large, TAILRACE_ACCESS_READ, NULL, &device));
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_STAGED), 64 * TR_MIB);
    tailrace_buffer_destroy(pinned);
    tailrace_buffer_destroy(crowding);
    tailrace_buffer_destroy(large);
}

PROCESS_TEST(at_its_budget_a_pool_makes_room_or_waits)
{
    setenv("TAILRACE_DEVICE_MAX", "10M", 1);
    gate *held = gate_create();
    tailrace_buffer_destroy(new_buffer(TAILRACE_MEMORY_DEVICE, 6 * TR_MIB));
    assert_buffer_fails(TAILRACE_MEMORY_DEVICE, 11 * TR_MIB, TAILRACE_ERROR_OUT_OF_MEMORY,
                        "TAILRACE_DEVICE_MAX");
    assert_int_equal(pool_stats(TAILRACE_POOL_DEVICE).kept_bytes, 6 * TR_MIB);

    tailrace_buffer *buffer = new_buffer(TAILRACE_MEMORY_DEVICE, 8 * TR_MIB);
    assert_int_equal(pool_stats(TAILRACE_POOL_DEVICE).kept_bytes, 0);
    assert_buffer_fails(TAILRACE_MEMORY_DEVICE, 3 * TR_MIB, TAILRACE_ERROR_OUT_OF_MEMORY,
                        "8 MiB is in use");

    gate_shut(held, NULL);
    assert_ok(tailrace_buffer_destroy_async(buffer, NULL));
    gate_open_soon(held);
    buffer = new_buffer(TAILRACE_MEMORY_DEVICE, 8 * TR_MIB);
    bool done = false;
    assert_ok(tailrace_stream_query(NULL, &done));
    assert_true(done);
    tailrace_buffer_destroy(buffer);
    gate_destroy(held);
}

PROCESS_TEST(kept_memory_goes_back_when_the_driver_runs_out)
{
    setenv("TAILRACE_DEVICE_MAX", "1G", 1);
    sim_find()->set_device_memory(16 * TR_MIB);
    for (size_t mib = 8; mib < 14; mib++)
        tailrace_buffer_destroy(new_buffer(TAILRACE_MEMORY_DEVICE, mib * TR_MIB));
    assert_buffer_fails(TAILRACE_MEMORY_DEVICE, 17 * TR_MIB, TAILRACE_ERROR_OUT_OF_MEMORY,
                        "CUDA_ERROR_OUT_OF_MEMORY");
    assert_int_equal(pool_stats(TAILRACE_POOL_DEVICE).charged_bytes, 0);
}

PROCESS_TEST(pinning_stops_short_of_what_is_available_now)
{
    const tailrace_status full = TAILRACE_ERROR_OUT_OF_MEMORY;
    sysroot_create();
    sysroot_write("/proc/meminfo", "MemTotal: 16777216 kB\nMemAvailable: 20480 kB\n");
    assert_buffer_fails(TAILRACE_MEMORY_PINNED, 32 * TR_MIB, full, "only 20 MiB available");
    assert_buffer_fails(TAILRACE_MEMORY_WRITE_COMBINED, 32 * TR_MIB, full, "only 20 MiB available");

    /* Of 1 GiB, 1000 MiB are in use, and 40 of those are page cache or reclaimable slab. */
    sysroot_write("/proc/meminfo", "MemTotal: 16777216 kB\n");
    sysroot_write("/proc/self/cgroup", "0::/\n");
    sysroot_write("/sys/fs/cgroup/memory.max", "1073741824\n");
    sysroot_write("/sys/fs/cgroup/memory.current", "1048576000\n");
    sysroot_write("/sys/fs/cgroup/memory.stat",
                  "anon 1\ninactive_file 20971520\nactive_file 10485760\n"
                  "slab_reclaimable 10485760\nslab_unreclaimable 1048576\n");
    assert_buffer_fails(TAILRACE_MEMORY_PINNED, 60 * TR_MIB, full, "only 64 MiB available");
    tailrace_buffer_destroy(new_buffer(TAILRACE_MEMORY_PINNED, 32 * TR_MIB));
}

PROCESS_TEST(kept_memory_leaves_room_for_the_ring)
{
    setenv("TAILRACE_PINNED_MAX", "32M", 1);
    tailrace_buffer_destroy(new_buffer(TAILRACE_MEMORY_PINNED, 31 * TR_MIB));
    warm_up_ring();
}

PROCESS_TEST(sizes_that_never_return_do_not_pile_up)
{
    sim_find()->set_device_memory(128 * TR_MIB);
    for (size_t mib = 8; mib < 24; mib++)
        tailrace_buffer_destroy(new_buffer(TAILRACE_MEMORY_DEVICE, mib * TR_MIB / 2));
    tailrace_pool_stats stats = pool_stats(TAILRACE_POOL_DEVICE);
    assert_true(stats.kept_bytes <= 2 * stats.peak_used_bytes + 12 * TR_MIB);
}

PROCESS_TEST(a_request_that_cannot_fit_leaves_the_pool_alone)
{
    setenv("TAILRACE_DEVICE_MAX", "10M", 1);
    tailrace_buffer *used = new_buffer(TAILRACE_MEMORY_DEVICE, 6 * TR_MIB);
    tailrace_buffer_destroy(new_buffer(TAILRACE_MEMORY_DEVICE, TR_MIB));
    assert_buffer_fails(TAILRACE_MEMORY_DEVICE, 5 * TR_MIB, TAILRACE_ERROR_OUT_OF_MEMORY, "budget");
    assert_int_equal(pool_stats(TAILRACE_POOL_DEVICE).kept_bytes, TR_MIB);
    tailrace_buffer_destroy(used);
}

PROCESS_TEST(a_discrete_gpu_on_a_tegra_has_no_managed_memory)
{
    sysroot_create();
    sysroot_write("/proc/device-tree/compatible", "nvidia,tegra234");
    assert_false(current_device().managed_memory);
    assert_buffer_fails(TAILRACE_MEMORY_MANAGED, 1, TAILRACE_ERROR_UNSUPPORTED, "Tegra");
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_pinned_budget_follows_a_parent_group_of_version_2),
        cmocka_unit_test(and_of_version_1),
        cmocka_unit_test(an_automatic_buffer_past_the_budget_is_pageable_and_still_staged),
        cmocka_unit_test(at_its_budget_a_pool_makes_room_or_waits),
        cmocka_unit_test(kept_memory_goes_back_when_the_driver_runs_out),
        cmocka_unit_test(pinning_stops_short_of_what_is_available_now),
        cmocka_unit_test(kept_memory_leaves_room_for_the_ring),
        cmocka_unit_test(sizes_that_never_return_do_not_pile_up),
        cmocka_unit_test(a_request_that_cannot_fit_leaves_the_pool_alone),
        cmocka_unit_test(a_discrete_gpu_on_a_tegra_has_no_managed_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

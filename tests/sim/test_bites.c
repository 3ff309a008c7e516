/* The simulator exposes mistakes that a real GPU would mostly hide, and its controls work.
 * This file has the controls; bites_*.c have the rest. */
#include "fixture.h"

static void the_nth_call_fails_once_or_for_good(void **state)
{
    const fixture *f = *state;
    const sim_control *sim = sim_find();
    sim->reset_counters();
    sim->fail_once("cuMemsetD8", 2, TR_CU_OUT_OF_MEMORY);
    OK(cuMemsetD8_v2(f->device[0], 0, BYTES));
    OK(cuMemsetD8Async(f->device[0], 0, BYTES, NULL));
    EXPECT(TR_CU_OUT_OF_MEMORY, cuMemsetD8_v2_ptds(f->device[0], 1, BYTES));
    OK(cuMemsetD8_v2(f->device[1], 0, BYTES));
    assert_true(device_is(f->device[0], BYTES, 0));

    sim->fail_always("*", 2, TR_CU_UNKNOWN);
    OK(cuEventQuery(f->event));
    EXPECT(TR_CU_UNKNOWN, cuCtxSynchronize());
    EXPECT(TR_CU_UNKNOWN, cuEventQuery(f->event));
    assert_int_equal(sim->counters().injected_failures, 3);
    sim->clear_failures();
    OK(cuEventQuery(f->event));
}

static void pins_and_device_memory_can_be_limited(void **state)
{
    const fixture *f = *state;
    const sim_control *sim = sim_find();
    void *pinned;
    sim->refuse_pins_above(BYTES / 2);
    EXPECT(TR_CU_OUT_OF_MEMORY, cuMemHostAlloc(&pinned, BYTES / 2 + 1, 0));
    if (device_has(TR_CU_DEVICE_REGISTERS_MEMORY))
        EXPECT(TR_CU_OUT_OF_MEMORY, cuMemHostRegister_v2(f->pageable[0], BYTES, 0));
    OK(cuMemHostAlloc(&pinned, BYTES / 2, 0));
    OK(cuMemFreeHost(pinned));

    tr_cu_address memory;
    sim->set_device_memory((size_t)3 * BYTES);
    EXPECT(TR_CU_OUT_OF_MEMORY, cuMemAlloc_v2(&memory, BYTES + 1));
    OK(cuMemAlloc_v2(&memory, BYTES));
    OK(cuMemFree_v2(memory));
    sim->set_device_memory(0);
}

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

static void a_sticky_error_drops_work_and_stays(void **state)
{
    const fixture *f = *state;
    bool called = false;
    gate_close(f->streams[0]);
    OK(cuMemsetD8Async(f->device[0], 1, BYTES, f->streams[0]));
    OK(cuLaunchHostFunc(f->streams[0], set_flag, &called));
    sim_find()->raise_sticky_error(TR_CU_ILLEGAL_ADDRESS);
    EXPECT(TR_CU_ILLEGAL_ADDRESS, cuStreamSynchronize(f->streams[1]));
    EXPECT(TR_CU_ILLEGAL_ADDRESS, cuMemcpy(f->device[0], f->device[1], BYTES));
    gate_open();

    sim_find()->clear_failures();
    assert_true(device_is(f->device[0], BYTES, 0));
    assert_false(called);
}

static void counters_follow_the_calls(void **state)
{
    const fixture *f = *state;
    const sim_control *sim = sim_find();
    sim->reset_counters();
    void *pinned, *module;
    OK(cuMemHostAlloc(&pinned, 1000, 0));
    OK(cuModuleLoadData(&module, "any image"));
    OK(cuMemcpyHtoD_v2(f->device[0], f->pageable[0], 100));
    OK(cuMemcpyHtoD_v2_ptds(f->device[0], pinned, 20));
    OK(cuMemcpyDtoH_v2(f->pageable[0], f->device[0], 3));
    assert_int_equal(sim->counters().device_waits, 0);
    OK(cuMemFreeHost(pinned));

    sim_counters expected = {
        .calls = 6,
        .device_waits = 1,
        .bytes_from_pageable = 100,
        .bytes_to_pageable = 3,
        .bytes_copied = 123,
        .peak_pinned_bytes = UINT64_C(2) * BYTES + 1000,
        .peak_device_bytes = UINT64_C(2) * BYTES,
        .pinned_bytes = UINT64_C(2) * BYTES,
        .device_bytes = UINT64_C(2) * BYTES,
        .allocations = 4,
        .streams = 3,
        .events = 1,
        .modules = 1,
    };
#define ASSERT_EXPECTED(name) assert_int_equal(sim->counters().name, expected.name);
    SIM_TOTALS(ASSERT_EXPECTED)
    SIM_LEVELS(ASSERT_EXPECTED)
    assert_int_equal(sim->calls("cuMemcpyHtoD"), 2);
    assert_int_equal(sim->calls("cuMemcpyHtoD_v2"), 1);
    assert_int_equal(sim->calls("cuMemcpy"), 0);
    assert_int_equal(sim->calls("*"), 6);

    void *kernel;
    OK(cuModuleGetFunction(&kernel, module, "any_kernel"));
    EXPECT(TR_CU_NOT_SUPPORTED, cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    OK(cuModuleUnload(module));
}

static void peer_access_can_be_taken_away(void **state)
{
    (void)state;
    void *peer;
    int possible;
    if (cuDevicePrimaryCtxRetain(&peer, 1) == TR_CU_INVALID_DEVICE)
        skip();
    sim_find()->set_peer_access(false);
    OK(cuDeviceCanAccessPeer(&possible, 0, 1));
    assert_false(possible);
    EXPECT(TR_CU_PEER_ACCESS_UNSUPPORTED, cuCtxEnablePeerAccess(peer, 0));
    sim_find()->set_peer_access(true);
    OK(cuCtxEnablePeerAccess(peer, 0));
    EXPECT(TR_CU_PEER_ACCESS_ALREADY_ENABLED, cuCtxEnablePeerAccess(peer, 0));
    OK(cuCtxDisablePeerAccess(peer));
    OK(cuDevicePrimaryCtxRelease(1));
}

int main(void)
{
    const struct CMUnitTest controls[] = {
        FIXTURE_TEST(the_nth_call_fails_once_or_for_good),
        FIXTURE_TEST(pins_and_device_memory_can_be_limited),
        FIXTURE_TEST(a_sticky_error_drops_work_and_stays),
        FIXTURE_TEST(counters_follow_the_calls),
        FIXTURE_TEST(peer_access_can_be_taken_away),
    };
    if (!sim_find()) {
        print_message("skipped: this is a real driver\n");
        return 77;
    }
    /* First, as its children must find the driver untouched. */
    int failed = bites_test_process();
    if (!driver_start())
        return 1;
    failed += bites_test_order();
    failed += bites_test_memory();
    failed += cmocka_run_group_tests(controls, NULL, NULL);
    return failed != 0;
}

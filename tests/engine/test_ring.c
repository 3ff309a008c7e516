/* When the ring is set up, how much it pins, and what happens without it. */
#include <stdlib.h>

#include "backend/backend.h"
#include "engine/ring.h"
#include "support/cuda_support.h"

/* Offers enough bytes to pay for the ring. */
static void copy_plenty(void)
{
    char *device = device_alloc(8 * TR_MIB);
    for (size_t sent = 0; sent <= TR_RING_PAYBACK_BYTES; sent += 16 * TR_MIB)
        check_round_trip(device, 8 * TR_MIB, NULL, sent);
    device_free(device);
}

PROCESS_TEST(the_ring_waits_until_it_pays_and_then_costs_nothing_more)
{
    const sim_control *sim = sim_find();
    start_cuda();
    char *device = device_alloc(4 * TR_MIB);
    check_round_trip(device, 4 * TR_MIB, NULL, 1);
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_WARMING_UP), 8 * TR_MIB);
    assert_int_equal(sim->counters().peak_pinned_bytes, 0);
    assert_int_equal(count_threads("tailrace"), 0);

    copy_plenty();
    assert_in_range(sim->counters().pinned_bytes, 1, 128 * TR_MIB);

    sim->reset_counters();
    check_round_trip(device, 4 * TR_MIB, NULL, 2);
    sim_counters steady = sim->counters();
    assert_int_equal(steady.bytes_from_pageable + steady.bytes_to_pageable, 0);
    assert_int_equal(steady.device_waits, 0);
    assert_int_equal(steady.events, 0);
    assert_int_equal(sim->calls("cuMemHostRegister") + sim->calls("cuMemAlloc"), 0);
}

PROCESS_TEST(the_ring_shrinks_to_the_budget)
{
    setenv("TAILRACE_PINNED_MAX", "10M", 1);
    start_cuda();
    copy_plenty();
    assert_int_equal(sim_find()->counters().peak_pinned_bytes, 8 * TR_MIB);
    assert_true(bytes_by_route(TAILRACE_ROUTE_STAGED) > 0);
}

PROCESS_TEST(the_ring_shrinks_to_what_the_driver_pins)
{
    sim_find()->refuse_pins_above(5 * TR_MIB);
    start_cuda();
    copy_plenty();
    assert_int_equal(sim_find()->counters().pinned_bytes, 4 * TR_MIB);
    assert_true(bytes_by_route(TAILRACE_ROUTE_STAGED) > 0);
}

PROCESS_TEST(with_all_pins_refused_copies_succeed_and_pinning_is_tried_again_later)
{
    const sim_control *sim = sim_find();
    sim->refuse_pins_above(0);
    start_cuda();
    copy_plenty();
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_STAGED), 0);
    assert_true(bytes_by_route(TAILRACE_ROUTE_PIN_REFUSED) > 0);
    assert_cu(cuCtxSynchronize());

    sim->clear_failures();
    copy_plenty();
    assert_int_equal(sim->counters().pinned_bytes, 0);
    copy_plenty();
    assert_true(bytes_by_route(TAILRACE_ROUTE_STAGED) > 0);
}

PROCESS_TEST(leases_never_overlap_and_a_full_ring_sends_copies_to_the_driver)
{
    start_cuda();
    warm_up_ring();
    tr_scope scope;
    assert_ok(tr_enter(NULL, &scope));
    tr_lease leases[65];
    size_t count = 0;
    size_t leased = 0;
    while (tr_ring_lease(&scope, TR_GIB, TR_GIB, &leases[count]) == TAILRACE_ROUTE_STAGED) {
        memset(leases[count].start, (int)count, leases[count].bytes);
        leased += leases[count++].bytes;
    }
    assert_int_equal(leased, TR_RING_BYTES);

    char *device = device_alloc(9 * TR_MIB);
    check_round_trip(device, 9 * TR_MIB, NULL, 1);
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_RING_BUSY), 18 * TR_MIB);

    /* One slot is enough for a copy of any size. */
    tr_ring_release(&leases[--count]);
    check_round_trip(device, 9 * TR_MIB, NULL, 2);
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_RING_BUSY), 18 * TR_MIB);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(leases[i].start[0], i);
        assert_same(leases[i].start, leases[i].start + 1, leases[i].bytes - 1);
    }
    tr_leave(&scope, TAILRACE_OK);
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_ring_waits_until_it_pays_and_then_costs_nothing_more),
        cmocka_unit_test(the_ring_shrinks_to_the_budget),
        cmocka_unit_test(the_ring_shrinks_to_what_the_driver_pins),
        cmocka_unit_test(with_all_pins_refused_copies_succeed_and_pinning_is_tried_again_later),
        cmocka_unit_test(leases_never_overlap_and_a_full_ring_sends_copies_to_the_driver),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

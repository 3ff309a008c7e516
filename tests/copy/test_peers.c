/* Copies between two GPUs. */
#include <stdlib.h>

#include "support/cuda_support.h"
#include "support/kernels.h"

#define WIDTH (4 * TR_KIB + 4)
#define ROWS 17000 /* enough to set the ring up, and to fill a lease twice */
#define BYTES (WIDTH * ROWS)

static char *alloc_on(int device, size_t bytes)
{

    assert_ok(tailrace_device_select(device));
    return device_alloc(bytes);
}

/* There with a pitch and back flat, behind a kernel on the same stream. */
static void check_there_and_back(void)
{
    char *far = alloc_on(1, BYTES + 100 * ROWS);
    char *near = alloc_on(0, 2 * BYTES);
    char *expected = random_bytes(BYTES, 1);
    tailrace_stream *stream = new_stream(true);
    assert_ok(tailrace_memcpy_async(near, expected, BYTES, stream));
    enqueue_step(near, WIDTH, 3, stream);
    apply_step(expected, WIDTH, 3);
    assert_ok(tailrace_memcpy_2d_async(far, WIDTH + 100, near, WIDTH, WIDTH, ROWS, stream));
    assert_ok(tailrace_memcpy_2d_async(near + BYTES, WIDTH, far, WIDTH + 100, WIDTH, ROWS, stream));
    check_device_holds(near + BYTES, expected, BYTES);
    free(expected);
    tailrace_stream_destroy(stream);
}

PROCESS_TEST(with_peer_access_the_driver_copies)
{
    assert_ok(tailrace_device_enable_peer(1));
    assert_ok(tailrace_device_enable_peer(1));
    check_there_and_back();
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_NOT_PAGEABLE), 2 * BYTES);
    assert_int_equal(sim_find()->calls("cuCtxEnablePeerAccess"), 2);
}

PROCESS_TEST(without_it_they_are_relayed_through_the_ring)
{
    sim_find()->set_peer_access(false);
    assert_fails(tailrace_device_enable_peer(1), TAILRACE_ERROR_UNSUPPORTED, "cannot reach");
    check_there_and_back();
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_RELAYED), 2 * BYTES);
    assert_int_equal(sim_find()->counters().events, 0);
}

PROCESS_TEST(a_download_from_the_other_gpu_follows_its_default_stream)
{
    char *far = alloc_on(1, TR_MIB);
    char *expected = random_bytes(TR_MIB, 1);
    char *found = malloc(TR_MIB);
    assert_ok(tailrace_memcpy(far, expected, TR_MIB));
    assert_ok(tailrace_device_select(0));
    warm_up_ring();

    assert_ok(tailrace_device_select(1));
    gate *held = gate_create();
    gate_shut(held, NULL);
    enqueue_step(far, TR_MIB / 4, 3, NULL);
    apply_step(expected, TR_MIB / 4, 3);
    assert_ok(tailrace_device_select(0));
    gate_open_soon(held);
    assert_ok(tailrace_memcpy(found, far, TR_MIB));
    assert_same(found, expected, TR_MIB);
    gate_destroy(held);
    free(expected);
    free(found);
}

PROCESS_TEST(each_call_of_a_relay_fails_in_turn)
{
    const sim_control *sim = sim_find();
    const size_t bytes = 4 * TR_MIB;
    sim->set_peer_access(false);
    char *far = alloc_on(1, bytes);
    char *near = alloc_on(0, bytes);
    warm_up_ring();
    char *expected = random_bytes(bytes, 1);
    tailrace_stream *stream = new_stream(false);
    assert_ok(tailrace_memcpy(near, expected, bytes));
    for (uint64_t nth = 1, injected = 1; injected > 0; nth++) {
        assert_cu(cuMemsetD8_v2(address_of(far), 0, bytes));
        sim->reset_counters();
        sim->fail_once("*", nth, TR_CU_UNKNOWN);
        tailrace_status status = tailrace_memcpy_async(far, near, bytes, stream);
        sim->clear_failures();
        injected = sim->counters().injected_failures;
        if (status == TAILRACE_OK)
            check_device_holds(far, expected, bytes);
        else
            assert_fails(status, TAILRACE_ERROR_DRIVER, "CUDA_ERROR_UNKNOWN");
    }
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_RING_BUSY), 0);

    uint64_t relayed = bytes_by_route(TAILRACE_ROUTE_RELAYED);
    assert_true(relayed > 0);
    assert_ok(tailrace_memcpy(far, near, bytes)); /* must follow both GPUs' default streams */
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_RELAYED), relayed);
    free(expected);
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_peer_access_the_driver_copies),
        cmocka_unit_test(without_it_they_are_relayed_through_the_ring),
        cmocka_unit_test(a_download_from_the_other_gpu_follows_its_default_stream),
        cmocka_unit_test(each_call_of_a_relay_fails_in_turn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

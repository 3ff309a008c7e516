/* A failure at any driver call gives an error or the right bytes, and harms no later copy. */
#include <pthread.h>
#include <stdlib.h>

#include "support/cuda_support.h"
#include "support/kernels.h"

#define BYTES (2 * TR_MIB)

static void fail_each_call_in_turn(bool upload)
{
    const sim_control *sim = sim_find();
    start_cuda();
    warm_up_ring();
    char *device = device_alloc(BYTES);
    size_t errors = 0;
    /* Polling makes the number of calls vary, so this goes well past the calls that differ. */
    for (uint64_t nth = 1; nth < 60; nth++) {
        char *expected = random_bytes(BYTES, nth);
        char *found = calloc(1, BYTES);
        if (!upload)
            assert_ok(tailrace_memcpy(device, expected, BYTES));

        sim->fail_once("*", nth, TR_CU_UNKNOWN);
        tailrace_status status = upload ? tailrace_memcpy(device, expected, BYTES)
                                        : tailrace_memcpy(found, device, BYTES);
        sim->clear_failures();

        if (status != TAILRACE_OK) {
            errors++;
            assert_fails(status, TAILRACE_ERROR_DRIVER, "CUDA_ERROR_UNKNOWN");
        } else if (upload) {
            check_device_holds(device, expected, BYTES);
        } else {
            assert_same(found, expected, BYTES);
        }
        free(expected);
        free(found);

        uint64_t staged = bytes_by_route(TAILRACE_ROUTE_STAGED);
        check_round_trip(device, BYTES, NULL, ~nth);
        assert_int_equal(bytes_by_route(TAILRACE_ROUTE_STAGED) - staged, 2 * BYTES);
    }
    assert_true(errors > 10);
    assert_true(sim->counters().events <= sim->counters().injected_failures - errors);
    assert_int_equal(sim->counters().registrations, 1);
}

PROCESS_TEST(each_call_of_an_upload_fails_in_turn)
{
    fail_each_call_in_turn(true);
}

PROCESS_TEST(each_call_of_a_download_fails_in_turn)
{
    fail_each_call_in_turn(false);
}

static void *copy_until_failure(void *device)
{
    char *host = random_bytes(BYTES, 1);
    tailrace_status status = TAILRACE_OK;
    for (int round = 0; status == TAILRACE_OK; round++)
        status =
            round % 2 ? tailrace_memcpy(host, device, BYTES) : tailrace_memcpy(device, host, BYTES);
    assert_fails(status, TAILRACE_ERROR_DRIVER, "CUDA_ERROR_ILLEGAL_ADDRESS");
    free(host);
    return NULL;
}

PROCESS_TEST(a_sticky_error_ends_every_copy)
{
    start_cuda();
    warm_up_ring();
    pthread_t threads[4];
    for (size_t i = 0; i < TR_COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, copy_until_failure, device_alloc(BYTES)),
                         0);
    sleep_ms(50);
    sim_find()->raise_sticky_error(TR_CU_ILLEGAL_ADDRESS);
    for (size_t i = 0; i < TR_COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
}

PROCESS_TEST(a_gpu_that_fails_is_an_error_and_not_the_host)
{
    unsetenv("TAILRACE_BACKEND");
    sim_find()->fail_once("cuDeviceTotalMem", 1, TR_CU_UNKNOWN);
    assert_fails(tailrace_device_wait(), TAILRACE_ERROR_DRIVER, "cuDeviceTotalMem");
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_call_of_an_upload_fails_in_turn),
        cmocka_unit_test(each_call_of_a_download_fails_in_turn),
        cmocka_unit_test(a_sticky_error_ends_every_copy),
        cmocka_unit_test(a_gpu_that_fails_is_an_error_and_not_the_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

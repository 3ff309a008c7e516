/* Telling a driver that cannot start from a process that was meant to have no GPU. */
#include <stdlib.h>

#include "backend/backend.h"
#include "support/support.h"

static void check_falls_back(bool driver_failed, const char *reason)
{
    const tr_backend *backend = NULL;
    assert_ok(tr_backend_get(&backend));
    assert_int_equal(backend->id, TAILRACE_BACKEND_HOST);
    assert_int_equal(tr_backend_driver_failed(), driver_failed);
    assert_non_null(strstr(tr_backend_host_reason(), reason));
}

PROCESS_TEST(a_driver_that_fails_is_named)
{
    setenv("SIMCUDA_FAIL", "cuInit:1:999", 1);
    check_falls_back(true, "CUDA_ERROR_UNKNOWN");
}

PROCESS_TEST(so_is_a_driver_that_finds_no_gpu)
{
    setenv("SIMCUDA_FAIL", "cuInit:1:100", 1);
    check_falls_back(true, "CUDA_ERROR_NO_DEVICE");
}

PROCESS_TEST(hidden_gpus_are_no_failure)
{
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    check_falls_back(false, "CUDA_ERROR_NO_DEVICE");
}

PROCESS_TEST(nor_is_asking_for_the_host)
{
    setenv("TAILRACE_BACKEND", "host", 1);
    check_falls_back(false, "asked for");
}

int main(void)
{
    unsetenv("TAILRACE_BACKEND");
    unsetenv("CUDA_VISIBLE_DEVICES");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_driver_that_fails_is_named),
        cmocka_unit_test(so_is_a_driver_that_finds_no_gpu),
        cmocka_unit_test(hidden_gpus_are_no_failure),
        cmocka_unit_test(nor_is_asking_for_the_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

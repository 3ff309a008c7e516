#include <stdlib.h>

#include "base/options.h"
#include "support/support.h"

PROCESS_TEST(a_call_overrides_the_variable)
{
    setenv("TAILRACE_THREADS", "nonsense", 1);
    setenv("TAILRACE_PINNED_MAX", "1.5g", 1);
    setenv("TAILRACE_HUGE_PAGES", "0", 1);
    setenv("TAILRACE_LOG", "", 1);
    assert_ok(tailrace_option_set("threads", "3"));
    assert_ok(tr_options_check());
    assert_int_equal(tr_options_get()->threads, 3);
    assert_int_equal(tr_options_get()->pinned_max, 1536 * TR_MIB);
    assert_false(tr_options_get()->huge_pages);
    assert_fails(tailrace_option_set("threads", "2"), TAILRACE_ERROR_UNSUPPORTED, "fixed");
}

PROCESS_TEST(a_bad_call_names_the_cause)
{
    const tailrace_status invalid = TAILRACE_ERROR_INVALID_ARGUMENT;
    assert_fails(tailrace_option_set("thread", "3"), invalid, "no option \"thread\"");
    assert_fails(tailrace_option_set("threads", "0"), invalid, "1 to 64");
    assert_fails(tailrace_option_set("backend", "gpu\n\033[2J"), invalid, "\"gpu\\x0a\\x1b[2J\"");
    assert_fails(tailrace_option_set("sysroot", "/dev/null"), invalid, "a folder");
    assert_fails(tailrace_option_set(NULL, ""), invalid, "name is NULL");
    assert_int_equal(tr_options_get()->threads, TR_OPTION_AUTO);
}

PROCESS_TEST(a_bad_variable_fails_every_call)
{
    setenv("TAILRACE_PINNED_MAX", "lots", 1);
    char bytes[2] = "a";
    for (int call = 0; call < 2; call++)
        assert_fails(tailrace_memcpy(bytes + 1, bytes, 1), TAILRACE_ERROR_INVALID_ARGUMENT,
                     "TAILRACE_PINNED_MAX is \"lots\"");
}

PROCESS_TEST(a_misspelt_variable_is_named_but_harmless)
{
    assert_ok(tr_options_check_spelling());
    setenv("TAILRACE_NUM_THREAD", "2", 1);
    assert_fails(
        tr_options_check_spelling(), TAILRACE_ERROR_INVALID_ARGUMENT,
        "TAILRACE_NUM_THREAD is no option, and is ignored; the nearest is TAILRACE_THREADS");
    assert_ok(tailrace_device_wait());
}

PROCESS_TEST(no_gpu_is_an_error_only_when_one_was_asked_for)
{
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    setenv("TAILRACE_BACKEND", "CUDA", 1);
    assert_fails(tailrace_device_wait(), TAILRACE_ERROR_NO_DEVICE, "CUDA driver");
}

PROCESS_TEST(without_a_gpu_the_host_runs)
{
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    unsetenv("TAILRACE_BACKEND");
    assert_int_equal(current_device().backend, TAILRACE_BACKEND_HOST);
    assert_fails(tailrace_device_select(1), TAILRACE_ERROR_NO_DEVICE, "host back end");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_overrides_the_variable),
        cmocka_unit_test(a_bad_call_names_the_cause),
        cmocka_unit_test(a_bad_variable_fails_every_call),
        cmocka_unit_test(a_misspelt_variable_is_named_but_harmless),
        cmocka_unit_test(no_gpu_is_an_error_only_when_one_was_asked_for),
        cmocka_unit_test(without_a_gpu_the_host_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

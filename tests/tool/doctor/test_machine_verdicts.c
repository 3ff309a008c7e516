#include "support/support.h"
#include "tool/doctor/machine/machine.h"

static tr_check link_check(tr_link_state under_load, double rate)
{
    const tr_machine machine = {
        .device.backend = TAILRACE_BACKEND_CUDA,
        .link = {.current = under_load, .maximum = {5, 16}, .ceiling = 63000000000},
        .upload_rate = rate,
    };
    return tr_machine_judge(&machine).all[TR_CHECK_LINK];
}

TEST(a_link_that_reads_as_idle_but_copies_fast_is_no_fault)
{
    assert_int_equal(link_check((tr_link_state){1, 16}, 52e9).verdict, TR_VERDICT_OK);
    assert_null(link_check((tr_link_state){1, 16}, 52e9).fix);
}

TEST(a_link_that_stays_slow_or_narrow_under_load_is_one)
{
    const tr_check slow = link_check((tr_link_state){1, 16}, 3.2e9);
    assert_int_equal(slow.verdict, TR_VERDICT_WARNING);
    assert_non_null(strstr(slow.detail, "runs as PCIe 1 x16, and could be PCIe 5 x16"));
    const tr_check narrow = link_check((tr_link_state){5, 8}, 27e9);
    assert_int_equal(narrow.verdict, TR_VERDICT_WARNING);
    assert_non_null(strstr(narrow.fix, "lanes"));
}

TEST(a_whole_link_is_not_blamed_for_slow_copies)
{
    const tr_check shared = link_check((tr_link_state){5, 16}, 20e9);
    assert_int_equal(shared.verdict, TR_VERDICT_WARNING);
    assert_non_null(strstr(shared.fix, "other users"));
}

TEST(a_link_that_was_not_loaded_is_not_judged)
{
    assert_int_equal(link_check((tr_link_state){1, 16}, 0).verdict, TR_VERDICT_UNKNOWN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_link_that_reads_as_idle_but_copies_fast_is_no_fault),
        cmocka_unit_test(a_link_that_stays_slow_or_narrow_under_load_is_one),
        cmocka_unit_test(a_whole_link_is_not_blamed_for_slow_copies),
        cmocka_unit_test(a_link_that_was_not_loaded_is_not_judged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

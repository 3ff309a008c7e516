#include "base/size.h"
#include "support/support.h"

TEST(sizes_are_read_as_people_type_them)
{
    static const struct {
        const char *text;
        size_t bytes;
    } cases[] = {
        {"0", 0},
        {"4096", 4096},
        {"17B", 17},
        {"512M", 512 * TR_MIB},
        {"2GiB", 2 * TR_GIB},
        {"2Gi", 2 * TR_GIB},
        {"1.5g", 1536 * TR_MIB},
        {".5k", 512},
        {"0.1k", 102},
        {" 64 kB\r\n", 64 * TR_KIB},
        {"1T", 1024 * TR_GIB},
        {"1.00000000000000000000000001M", TR_MIB},
        {"18446744073709551615", SIZE_MAX},
    };
    for (size_t i = 0; i < TR_COUNT_OF(cases); i++) {
        size_t bytes = 1;
        assert_true(tr_parse_size(cases[i].text, &bytes));
        assert_int_equal(bytes, cases[i].bytes);
    }
}

TEST(other_text_is_no_size)
{
    static const char *const cases[] = {
        "",     " ",   "M",    ".",    "-1",  "+1",        "1.5",
        "1,5G", "1e3", "0x10", "1 2M", "1MM", "16777216T", "18446744073709551616",
    };
    for (size_t i = 0; i < TR_COUNT_OF(cases); i++) {
        size_t bytes = 7;
        assert_false(tr_parse_size(cases[i], &bytes));
        assert_int_equal(bytes, 7);
    }
}

TEST(sizes_are_printed_in_their_largest_unit)
{
    assert_string_equal(tr_format_size(0).text, "0 B");
    assert_string_equal(tr_format_size(1023).text, "1023 B");
    assert_string_equal(tr_format_size(64 * TR_MIB).text, "64 MiB");
    assert_string_equal(tr_format_size(1536 * TR_MIB).text, "1.5 GiB");
    assert_string_equal(tr_format_size(SIZE_MAX).text, "15.9 EiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_read_as_people_type_them),
        cmocka_unit_test(other_text_is_no_size),
        cmocka_unit_test(sizes_are_printed_in_their_largest_unit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* What reports are printed with: escaped text, JSON and tables. */
#include <math.h>

#include "support/support.h"
#include "tool/common/json.h"
#include "tool/common/table.h"
#include "tool/common/text.h"

static char printed[1024];

static FILE *capture(void)
{
    FILE *stream = fmemopen(printed, sizeof printed, "w");
    assert_non_null(stream);
    return stream;
}

static void assert_printed(FILE *stream, const char *expected)
{
    assert_int_equal(fclose(stream), 0);
    assert_string_equal(printed, expected);
}

TEST(only_plain_text_reaches_the_terminal)
{
    static const char *const cases[][2] = {
        {"\xc3\xa9 \xe6\x97\xa5 \xf0\x9f\x8c\x8a", "\xc3\xa9 \xe6\x97\xa5 \xf0\x9f\x8c\x8a"},
        {"a\nb\x1b[2J\x7f", "a\\x0ab\\x1b[2J\\x7f"},
        {"\xc2\x9b", "\\xc2\\x9b"},                   /* the 8-bit form of ESC [ */
        {"\xe2\x80\xa8", "\\xe2\\x80\\xa8"},          /* a line separator */
        {"\xc0\xaf", "\\xc0\\xaf"},                   /* overlong */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},          /* a surrogate */
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"}, /* past Unicode */
        {"\xe6\x97", "\\xe6\\x97"},                   /* cut off */
    };
    for (size_t i = 0; i < TR_COUNT_OF(cases); i++) {
        FILE *stream = capture();
        tr_text_print(cases[i][0], stream);
        assert_printed(stream, cases[i][1]);
    }
}

TEST(json_is_valid_whatever_it_holds)
{
    FILE *stream = capture();
    tr_json json = tr_json_begin(stream);
    tr_json_string(&json, "a\"b", "\\\n\xff\xc3\xa9");
    tr_json_object(&json, "empty");
    tr_json_close(&json);
    tr_json_array(&json, "list");
    tr_json_count(&json, NULL, UINT64_MAX);
    tr_json_number(&json, NULL, 0.25);
    tr_json_number(&json, NULL, NAN);
    tr_json_number(&json, NULL, -INFINITY);
    tr_json_bool(&json, NULL, true);
    tr_json_end(&json);
    assert_printed(stream, "{\n"
                           "  \"a\\\"b\": \"\\\\\\u000a\\ufffd\xc3\xa9\",\n"
                           "  \"empty\": {},\n"
                           "  \"list\": [\n"
                           "    18446744073709551615,\n"
                           "    0.25,\n"
                           "    null,\n"
                           "    null,\n"
                           "    true\n"
                           "  ]\n"
                           "}\n");
}

TEST(columns_line_up_with_no_trailing_space)
{
    FILE *stream = capture();
    tr_table table = {.align = "lr", .indent = 1};
    tr_table_row(&table, "way\tGB/s\tnote");
    tr_table_row(&table, "%s\t%d", "caf\xc3\xa9", 7);
    tr_table_row(&table, "\n");
    tr_table_cell(&table, "\tlast");
    tr_table_print(&table, stream);
    assert_printed(stream, " way   GB/s  note\n"
                           " caf\xc3\xa9     7\n"
                           " \\x0a        last\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_plain_text_reaches_the_terminal),
        cmocka_unit_test(json_is_valid_whatever_it_holds),
        cmocka_unit_test(columns_line_up_with_no_trailing_space),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Y4M's lines, good and bad, and the sizes of frames. */
#include <stdio.h>
#include <stdlib.h>

#include "support/support.h"
#include "tool/formats/y4m.h"

static tailrace_status parse_tags(const char *tags, tr_picture *picture)
{
    char line[2 * TR_Y4M_MAX_LINE];
    return tr_y4m_parse_header(line, (size_t)sprintf(line, "YUV4MPEG2 %s\n", tags), picture);
}

TEST(headers_give_the_format_and_the_size)
{
    static const struct {
        const char *tags;
        const char *format;
        size_t bytes;
        bool interlaced;
    } cases[] = {
        {"W5 H3", "yuv420p", 27, false},
        {"H3  W5 I? C420paldv F0:0 A0:0 Zwhatever X ", "yuv420p", 27, false},
        {"W5 H3 It C411", "yuv411p", 27, true},
        {"W5 H3 Ib C422 XYSCSS=444", "yuv422p", 33, true},
        {"W5 H3 Im XYSCSS=444P10", "yuv444p10le", 90, true},
        {"W5 H3 Ip C444alpha XCOLORRANGE=FULL", "yuva444p", 60, false},
        {"W5 H3 C420p9", "yuv420p9le", 54, false},
        {"W5 H3 Cmono", "gray", 15, false},
        {"W5 H3 Cmono16", "gray16le", 30, false},
        {"W16384 H16384 C444p16", "yuv444p16le", (size_t)6 << 28, false},
    };
    for (size_t i = 0; i < TR_COUNT_OF(cases); i++) {
        tr_picture picture = {0};
        assert_ok(parse_tags(cases[i].tags, &picture));
        assert_string_equal(picture.format.name, cases[i].format);
        assert_int_equal(tr_picture_bytes(&picture), cases[i].bytes);
        assert_int_equal(picture.interlaced, cases[i].interlaced);
    }
}

TEST(bad_headers_name_their_fault)
{
    const tailrace_status broken = TAILRACE_ERROR_BAD_FILE;
    const tailrace_status unsupported = TAILRACE_ERROR_UNSUPPORTED;
    tr_picture picture;
    assert_fails(parse_tags("H3", &picture), broken, "no width");
    assert_fails(parse_tags("W3", &picture), broken, "no height");
    assert_fails(parse_tags("W-3 H3", &picture), broken, "width is \"-3\"");
    assert_fails(parse_tags("W3 H18446744073709551617", &picture), broken, "height is");
    assert_fails(parse_tags("W0 H3", &picture), broken, "no pixels");
    assert_fails(parse_tags("W3 H3 I", &picture), broken, "interlacing");
    assert_fails(parse_tags("W3 H3 C420p11", &picture), unsupported, "\"420p11\"");
    assert_fails(parse_tags("W3 H3 C", &picture), unsupported, "colour space");
    assert_fails(parse_tags("W4294967296 H4294967296", &picture), unsupported, "limit");
    assert_fails(parse_tags("W100000 H100000", &picture), unsupported, "2 GiB");
    assert_fails(tr_y4m_parse_header("", 0, &picture), broken, "empty");
    assert_fails(tr_y4m_parse_header("YUV4MPEG2 W", 11, &picture), broken, "cut off");
    assert_fails(tr_y4m_parse_header("YUV4MPEG23\n", 11, &picture), broken, "not a Y4M");
    assert_fails(tr_y4m_parse_header("YUV4MPEG2 \0\n", 12, &picture), broken, "zero byte");
}

TEST(a_header_may_be_as_long_as_the_limit)
{
    char tags[TR_Y4M_MAX_LINE] = "W1 H1 ";
    tr_picture picture;
    while (strlen(tags) < TR_Y4M_MAX_LINE - strlen("YUV4MPEG2 \n"))
        tags[strlen(tags)] = 'X';
    assert_ok(parse_tags(tags, &picture));
    tags[strlen(tags)] = 'X';
    assert_fails(parse_tags(tags, &picture), TAILRACE_ERROR_UNSUPPORTED, "4096 bytes");
}

TEST(frame_lines)
{
    const tailrace_status broken = TAILRACE_ERROR_BAD_FILE;
    assert_ok(tr_y4m_check_frame_line("FRAME\n", 6));
    assert_ok(tr_y4m_check_frame_line("FRAME Itpp Xa=b\n", 16));
    assert_fails(tr_y4m_check_frame_line("FRA", 3), broken, "cut off");
    assert_fails(tr_y4m_check_frame_line("FRAMES\n", 7), broken, "does not start with FRAME");
    assert_fails(tr_y4m_check_frame_line("YUV4MPEG2 W1\n", 13), broken, "another stream");
}

TEST(short_rows_are_told_by_where_the_first_frame_ends)
{
    tr_picture picture;
    char data[60] = {0};
    assert_ok(parse_tags("W5 H3 C420p10", &picture));
    assert_true(tr_y4m_has_short_rows(&picture, data, 50));
    assert_false(tr_y4m_has_short_rows(&picture, data, 49));
    assert_false(tr_y4m_has_short_rows(&picture, data, 60));
    sprintf(data + 50, "FRAME\n");
    assert_true(tr_y4m_has_short_rows(&picture, data, 60));
    assert_false(tr_y4m_has_short_rows(&picture, data, 54));
    assert_ok(parse_tags("W6 H3 C420p10", &picture));
    assert_false(tr_y4m_may_have_short_rows(&picture));
}

/* Each line is in an allocation of its own size, for the sanitizers' sake. */
TEST(a_damaged_header_is_refused_or_within_the_limits)
{
    static const char good[] = "YUV4MPEG2 W641 H480 F30:1 It A1:1 C420p10 XYSCSS=420P10\n";
    uint64_t random = 1;
    for (int round = 0; round < 5000; round++) {
        const size_t bytes = round % 4 ? strlen(good) : 1 + random_next(&random) % strlen(good);
        char *line = random_bytes(bytes, 1);
        for (size_t i = 0; i < bytes; i++)
            line[i] = good[random_next(&random) % 24 ? i : random_next(&random) % sizeof good];
        tr_picture picture;
        if (tr_y4m_parse_header(line, bytes, &picture) == TAILRACE_OK)
            assert_in_range(tr_picture_bytes(&picture), 1, TR_PICTURE_MAX_BYTES);
        free(line);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(headers_give_the_format_and_the_size),
        cmocka_unit_test(bad_headers_name_their_fault),
        cmocka_unit_test(a_header_may_be_as_long_as_the_limit),
        cmocka_unit_test(frame_lines),
        cmocka_unit_test(short_rows_are_told_by_where_the_first_frame_ends),
        cmocka_unit_test(a_damaged_header_is_refused_or_within_the_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

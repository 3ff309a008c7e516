/* The line of progress, on a terminal of the test's own and in a pipe. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "support/support.h"
#include "tool/common/cli.h"
#include "tool/common/progress.h"

TEST(the_time_left_follows_from_the_pace_so_far)
{
    assert_string_equal(tr_progress_describe(0, 100, 1).text, "0%");
    assert_string_equal(tr_progress_describe(25, 100, 1.5).text, "25%, 5 s left");
    assert_string_equal(tr_progress_describe(1, 2, 79.5).text, "50%, 1 min 20 s left");
    assert_string_equal(tr_progress_describe(1, 2, 7500).text, "50%, 2 h 5 min left");
    assert_string_equal(tr_progress_describe(1, SIZE_MAX, 1).text, "0%");
    assert_string_equal(tr_progress_describe(101, 100, 1).text, "100%");
    assert_string_equal(tr_progress_describe(3 * TR_GIB, 0, 2).text, "3 GiB so far, 1.5 GiB/s");
}

/* Works for long enough to show, and fails. Closes both descriptors. */
static const char *shown_by_failing_work(int from, int to)
{
    const int saved = dup(STDERR_FILENO);
    dup2(to, STDERR_FILENO);
    close(to);
    tr_progress_begin("Sorting %d GiB", 4);
    tr_progress_update(1, 4, NULL);
    usleep(550000);
    tr_progress_update(2, 4, NULL);
    tr_cli_error(NULL, "full");
    tr_progress_update(3, 4, NULL);
    dup2(saved, STDERR_FILENO);
    close(saved);

    static char text[256];
    size_t length = 0;
    for (ssize_t count; (count = read(from, text + length, sizeof text - 1 - length)) > 0;)
        length += (size_t)count;
    text[length] = '\0';
    close(from);
    return text;
}

TEST(a_terminal_gets_a_line_that_fits_and_is_erased_before_an_error)
{
    const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    assert_true(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    assert_int_equal(ioctl(terminal, TIOCSWINSZ, &(struct winsize){.ws_col = 19}), 0);
    const char *text = shown_by_failing_work(terminal, open(ptsname(terminal), O_RDWR | O_NOCTTY));
    assert_string_equal(text, "\rSorting 4 GiB: 50%\r\r                  \rtailrace: full\r\n");
}

TEST(a_pipe_gets_none)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_string_equal(shown_by_failing_work(ends[0], ends[1]), "tailrace: full\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_time_left_follows_from_the_pace_so_far),
        cmocka_unit_test(a_terminal_gets_a_line_that_fits_and_is_erased_before_an_error),
        cmocka_unit_test(a_pipe_gets_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

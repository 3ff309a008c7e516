/* Outputs on a file system that has no unnamed files, as NFS has none, or that is full. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/support.h"
#include "tool/common/output.h"

#define PATH "out"

static int fallocate_error;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
int __real_openat(int folder, const char *path, int flags, mode_t mode);
int __wrap_openat(int folder, const char *path, int flags, mode_t mode);
int __wrap_fallocate(int fd, int mode, off_t offset, off_t bytes);

int __wrap_openat(int folder, const char *path, int flags, mode_t mode)
{
    errno = EOPNOTSUPP;
    return (flags & O_TMPFILE) == O_TMPFILE ? -1 : __real_openat(folder, path, flags, mode);
}

int __wrap_fallocate(int fd, int mode, off_t offset, off_t bytes)
{
    (void)fd, (void)mode, (void)offset, (void)bytes;
    errno = fallocate_error;
    return -1;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static size_t count_temporaries(void)
{
    glob_t found = {0};
    glob(".tailrace-*", 0, NULL, &found);
    const size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static void assert_holds(const char *expected)
{
    char text[8] = "";
    const int fd = open(PATH, O_RDONLY | O_CLOEXEC);
    assert_true(read(fd, text, sizeof text - 1) > 0);
    close(fd);
    assert_string_equal(text, expected);
}

static int make_old_file(void **state)
{
    (void)state;
    FILE *file = fopen(PATH, "we");
    return !file || fputs("old", file) < 0 || fclose(file) != 0;
}

TEST(the_old_file_stays_until_the_commit)
{
    tr_output output;
    fallocate_error = EOPNOTSUPP;
    assert_true(tr_output_open(PATH, -1, &output));
    assert_true(tr_output_reserve(&output, 3));
    assert_true(tr_output_write(&output, "new", 3));
    assert_int_equal(count_temporaries(), 1);
    assert_holds("old");
    assert_true(tr_output_commit(&output));
    tr_output_close(&output);
    assert_int_equal(count_temporaries(), 0);
    assert_holds("new");
}

TEST(a_full_disk_shows_early_and_leaves_nothing)
{
    tr_output output;
    fallocate_error = ENOSPC;
    assert_true(tr_output_open(PATH, -1, &output));
    assert_false(tr_output_reserve(&output, 3));
    tr_output_close(&output);
    assert_int_equal(count_temporaries(), 0);
    assert_holds("old");
}

TEST(a_signal_leaves_nothing_and_still_kills)
{
    const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        const pid_t child = fork();
        if (child == 0) {
            /* A job in the background inherits some signals as ignored. */
            signal(signals[i], SIG_DFL);
            tr_output output;
            if (tr_output_open(PATH, -1, &output) && count_temporaries() == 1)
                raise(signals[i]);
            _exit(EXIT_FAILURE);
        }
        assert_int_equal(wait_for_child(child), 128 + signals[i]);
        assert_int_equal(count_temporaries(), 0);
        assert_holds("old");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_old_file_stays_until_the_commit, make_old_file),
        cmocka_unit_test_setup(a_full_disk_shows_early_and_leaves_nothing, make_old_file),
        cmocka_unit_test_setup(a_signal_leaves_nothing_and_still_kills, make_old_file),
    };
    char folder[] = P_tmpdir "/tailrace-output-XXXXXX";
    if (!mkdtemp(folder) || chdir(folder) != 0)
        return EXIT_FAILURE;
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(PATH);
    rmdir(folder);
    return failures;
}

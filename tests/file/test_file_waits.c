/* A callback can end every wait for another program, and a handled signal ends none. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "file/file.h"
#include "support/files.h"
#include "tensors/tensors.h"

#define FIFO "fifo"
#define BIG_ENDIAN_HEADER                                                                          \
    "\x93NUMPY\1\0\x36\0{'descr': '>u2', 'fortran_order': False, 'shape':(9,)}"

static bool give_up(size_t done, size_t count, void *user)
{
    (void)done, (void)count, (void)user;
    return false;
}

static const tailrace_batch_options impatient = {sizeof impatient, .progress = give_up};

static const size_t tensor_bytes = 3;
static const tailrace_tensor tensor = {
    sizeof tensor, "a", TAILRACE_DTYPE_UINT8, .dimensions = 1, .shape = &tensor_bytes, .bytes = 3};

#define assert_cancelled(call) assert_fails(call, TAILRACE_ERROR_CANCELLED, "cancelled")

static int open_both_ends(void)
{
    return open(FIFO, O_RDWR | O_NONBLOCK | O_CLOEXEC);
}

TEST(a_fifo_that_nobody_opens)
{
    tailrace_tensors *tensors;
    assert_cancelled(tr_tensors_open_watched(FIFO, give_up, NULL, &tensors));
    assert_cancelled(tailrace_npy_save(FIFO, &tensor, "abc", &impatient));
}

TEST(a_header_or_swapped_data_that_stops_coming)
{
    const int fd = open_both_ends();
    tailrace_tensors *tensors;
    assert_int_equal(write(fd, BIG_ENDIAN_HEADER, 20), 20);
    assert_cancelled(tr_tensors_open_watched(FIFO, give_up, NULL, &tensors));

    assert_int_equal(write(fd, BIG_ENDIAN_HEADER, sizeof BIG_ENDIAN_HEADER),
                     sizeof BIG_ENDIAN_HEADER);
    assert_ok(tailrace_tensors_open(FIFO, &tensors));
    uint16_t values[9];
    assert_cancelled(tailrace_tensors_read(tensors, NULL, (void *[]){values}, 1, &impatient));
    tailrace_tensors_close(tensors);
    close(fd);
}

TEST(a_header_for_a_full_pipe)
{
    const int fd = open_both_ends();
    static const char filler[PIPE_BUF];
    while (write(fd, filler, sizeof filler) > 0)
        continue;
    assert_cancelled(tailrace_npy_save(FIFO, &tensor, "abc", &impatient));
    close(fd);
}

TEST(a_terminal_that_nobody_reads_or_types_at)
{
    const int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (master < 0 || unlockpt(master) != 0)
        skip();
    const int fd = open(ptsname(master), O_RDWR | O_NOCTTY | O_CLOEXEC);
    tailrace_file_range range = {.address = calloc(1, TR_MIB), .bytes = TR_MIB};
    assert_ok(tailrace_file_wrap(fd, "terminal", &range.file));
    assert_cancelled(tailrace_file_read_batch(&range, 1, &impatient));
    assert_cancelled(tailrace_file_write_batch(&range, 1, &impatient));
    tailrace_file_close(range.file);
    free(range.address);
    close(fd);
    close(master);
}

static void ignore(int number)
{
    (void)number;
}

static void interrupt_for_a_while(pthread_t thread)
{
    for (int i = 0; i < 10; i++) {
        sleep_ms(3);
        pthread_kill(thread, SIGUSR1);
    }
}

static void *write_late(void *reader)
{
    interrupt_for_a_while(*(pthread_t *)reader);
    write_file(FIFO, "abc", 3);
    return NULL;
}

static void *read_late(void *writer)
{
    interrupt_for_a_while(*(pthread_t *)writer);
    assert_file_holds(FIFO, "abc", 3);
    return NULL;
}

TEST(a_handled_signal_fails_nothing)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL);
    pthread_t self = pthread_self();
    pthread_t other;
    tailrace_status (*const opens[])(const char *, tailrace_file **) = {tailrace_file_open,
                                                                        tr_file_open_blocking};
    tailrace_file *file;
    for (size_t i = 0; i < TR_COUNT_OF(opens); i++) {
        assert_int_equal(pthread_create(&other, NULL, write_late, &self), 0);
        assert_ok(opens[i](FIFO, &file));
        char found[8] = "";
        size_t got;
        assert_ok(tailrace_file_read_up_to(file, 0, found, sizeof found, NULL, &got));
        assert_string_equal(found, "abc");
        tailrace_file_close(file);
        pthread_join(other, NULL);
    }

    assert_int_equal(pthread_create(&other, NULL, read_late, &self), 0);
    file = create_file(FIFO);
    assert_ok(tailrace_file_write(file, 0, "ab", 2, NULL));
    assert_ok(tailrace_file_commit(file, true));
    assert_ok(tailrace_file_write(file, 2, "c", 1, NULL)); /* a pipe has no name to protect */
    tailrace_file_close(file);
    pthread_join(other, NULL);
}

int main(void)
{
    enter_scratch_folder();
    if (mkfifo(FIFO, 0600) != 0)
        return EXIT_FAILURE;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fifo_that_nobody_opens),
        cmocka_unit_test(a_header_or_swapped_data_that_stops_coming),
        cmocka_unit_test(a_header_for_a_full_pipe),
        cmocka_unit_test(a_terminal_that_nobody_reads_or_types_at),
        cmocka_unit_test(a_handled_signal_fails_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

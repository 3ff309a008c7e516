/* Storage that is cold, slow to give, interrupted, cut off, broken or full. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#include "file/direct.h"
#include "file/file.h"
#include "support/files.h"

#define BYTES (12 * TR_MIB + 777)
#define FAULT_AT (7 * TR_MIB + 100)

static struct {
    atomic_bool grudging; /* calls are cut short or interrupted */
    atomic_bool cold;
    atomic_bool foreign; /* another user's, of which mincore says that all is cached */
    atomic_bool refuses_direct;
    atomic_bool slow, reading; /* a call takes a while, and a read is under way */
    atomic_int error;          /* at FAULT_AT; -1 for the file's end */
    atomic_size_t calls, direct_calls;
} storage;

/* The bytes that a call may move, or what it is to return at once. */
static ssize_t allowance(int fd, size_t bytes, off_t offset)
{
    const size_t call = atomic_fetch_add(&storage.calls, 1);
    const bool direct = fcntl(fd, F_GETFL) & O_DIRECT;
    storage.direct_calls += direct;
    errno = direct && storage.refuses_direct    ? EINVAL
            : storage.grudging && call % 3 == 0 ? EINTR
                                                : 0;
    if (errno)
        return -1;
    if (storage.error && (size_t)offset >= FAULT_AT) {
        errno = storage.error;
        return storage.error < 0 ? 0 : -1;
    }
    if (storage.error)
        bytes = tr_min(bytes, FAULT_AT - (size_t)offset);
    return (ssize_t)(storage.grudging ? tr_min(bytes, direct ? 8192 : 50001) : bytes);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
ssize_t __real_pread(int fd, void *data, size_t bytes, off_t offset);
ssize_t __wrap_pread(int fd, void *data, size_t bytes, off_t offset);
ssize_t __real_pwrite(int fd, const void *data, size_t bytes, off_t offset);
ssize_t __wrap_pwrite(int fd, const void *data, size_t bytes, off_t offset);
ssize_t __wrap_preadv2(int fd, const struct iovec *parts, int count, off_t offset, int flags);
int __real_mincore(void *address, size_t bytes, unsigned char *resident);
int __wrap_mincore(void *address, size_t bytes, unsigned char *resident);

ssize_t __wrap_pread(int fd, void *data, size_t bytes, off_t offset)
{
    if (storage.slow) {
        storage.reading = true;
        sleep_ms(100);
        storage.reading = false;
    }
    const ssize_t allowed = allowance(fd, bytes, offset);
    return allowed <= 0 ? allowed : __real_pread(fd, data, (size_t)allowed, offset);
}

ssize_t __wrap_pwrite(int fd, const void *data, size_t bytes, off_t offset)
{
    if (storage.slow)
        sleep_ms(100);
    const ssize_t allowed = allowance(fd, bytes, offset);
    return allowed <= 0 ? allowed : __real_pwrite(fd, data, (size_t)allowed, offset);
}

ssize_t __wrap_preadv2(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
    (void)fd, (void)parts, (void)count, (void)offset;
    errno = EAGAIN;
    return storage.cold && (flags & RWF_NOWAIT) ? -1 : 1;
}

int __wrap_mincore(void *address, size_t bytes, unsigned char *resident)
{
    const bool cached = __real_mincore(address, bytes, resident) != 0 || (*resident & 1);
    *resident = storage.foreign || (cached && !storage.cold);
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static char *data;
static tailrace_buffer *device;

static int set_up(void **state)
{
    (void)state;
    memset(&storage, 0, sizeof storage);
    data = random_bytes(BYTES, 1);
    write_file("in", data, BYTES);
    warm_up_ring();
    device = new_buffer(TAILRACE_MEMORY_DEVICE, BYTES);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    tailrace_buffer_destroy(device);
    free(data);
    return 0;
}

static tailrace_file_info check_whole_read(size_t offset)
{
    char *found = calloc(1, BYTES);
    assert_ok(tailrace_memcpy(address_in(device), found, BYTES));
    tailrace_file *file = open_file("in");
    assert_ok(tailrace_file_read(file, offset, address_in(device), BYTES - offset, NULL));
    assert_ok(tailrace_memcpy(found, address_in(device), BYTES - offset));
    assert_same(found, data + offset, BYTES - offset);
    const tailrace_file_info info = describe_file(file);
    tailrace_file_close(file);
    free(found);
    return info;
}

TEST(short_and_interrupted_calls_lose_nothing)
{
    storage.grudging = true;
    check_whole_read(3);
    storage.cold = true;
    check_whole_read(0);
    tailrace_file *out = create_file("out");
    assert_ok(tailrace_file_write(out, 0, address_in(device), BYTES, NULL));
    assert_ok(tailrace_file_commit(out, false));
    tailrace_file_close(out);
    assert_file_holds("out", data, BYTES);
}

TEST(a_warm_file_is_never_read_directly)
{
    assert_int_equal(check_whole_read(0).warm_bytes, BYTES);
    assert_int_equal(storage.direct_calls, 0);
}

TEST(another_users_file_is_told_cold_from_warm_too)
{
    storage.foreign = true;
    assert_int_equal(check_whole_read(0).warm_bytes, BYTES);
    storage.cold = true;
    assert_int_equal(check_whole_read(0).cold_bytes, BYTES);
}

TEST(a_cold_file_gets_few_large_direct_reads_however_small_its_ranges)
{
    const int fd = open("in", O_RDONLY | O_DIRECT | O_CLOEXEC);
    if (fd < 0 || current_device().backend == TAILRACE_BACKEND_HOST)
        skip();
    close(fd);
    enum {
        COUNT = 4000,
        EACH = 3000
    };
    static tailrace_file_range ranges[COUNT];
    storage.cold = true;
    tailrace_file *file = open_file("in");
    for (size_t i = 0; i < COUNT; i++)
        ranges[i] =
            (tailrace_file_range){file, 77 + i * (EACH + 8), address_in(device) + i * EACH, EACH};
    assert_ok(tailrace_file_read_batch(ranges, COUNT, NULL));
    assert_in_range(storage.calls, 1, BYTES / TR_MIB + 1);
    assert_true(describe_file(file).direct_bytes >= (size_t)COUNT * EACH);
    assert_int_equal(describe_file(file).warm_bytes, 0);
    tailrace_file_close(file);
    check_whole_read(77);
}

TEST(a_cold_file_that_was_read_lately_is_left_in_the_cache)
{
    tailrace_file *file = open_file("in");
    storage.cold = true;
    assert_ok(tailrace_file_read(file, 0, address_in(device), BYTES, NULL));
    assert_int_equal(describe_file(file).cold_bytes, BYTES);
    assert_int_equal(storage.direct_calls, 0);
    tailrace_file_close(file);
}

TEST(storage_that_refuses_direct_reads_gets_ordinary_ones)
{
    storage.cold = true;
    storage.refuses_direct = true;
    const tailrace_file_info info = check_whole_read(0);
    assert_int_equal(info.cold_bytes, BYTES);
    assert_int_equal(info.direct_bytes, 0);
}

/* Blocks are read at once, and any of those from the fault on may fail first. */
static void assert_names_an_offset_from_the_fault_on(void)
{
    const char *number = strstr(tailrace_last_error(), "byte ");
    assert_non_null(number);
    assert_in_range(strtoull(number + strlen("byte "), NULL, 10), FAULT_AT, BYTES - 1);
}

TEST(a_failed_or_early_ending_read_names_its_offset)
{
    tailrace_file *file = open_file("in");
    storage.error = EIO;
    assert_fails(tailrace_file_read(file, 0, address_in(device), BYTES, NULL), TAILRACE_ERROR_IO,
                 "in: cannot read at byte");
    assert_int_equal(tailrace_last_errno(), EIO);
    assert_names_an_offset_from_the_fault_on();
    storage.error = -1;
    assert_fails(tailrace_file_read(file, 0, address_in(device), BYTES, NULL),
                 TAILRACE_ERROR_BAD_FILE, "in: cut off");
    assert_names_an_offset_from_the_fault_on();
    tailrace_file_close(file);
    storage.error = 0;
    check_whole_read(0);
}

TEST(a_full_disk_names_its_offset_and_leaves_the_old_file)
{
    write_file("out", "old", 3);
    tailrace_file *out = create_file("out");
    storage.error = ENOSPC;
    assert_fails(tailrace_file_write(out, 0, address_in(device), BYTES, NULL), TAILRACE_ERROR_IO,
                 "No space left");
    assert_names_an_offset_from_the_fault_on();
    assert_fails(tailrace_file_commit(out, false), TAILRACE_ERROR_IO, "not kept");
    tailrace_file_close(out);
    assert_file_holds("out", "old", 3);
}

static void *read_directly(void *file)
{
    void *memory = aligned_alloc(TR_FILE_SECTOR, TR_MIB);
    tr_file_read_direct((tailrace_file_range){file, 0, memory, TR_MIB}, false);
    free(memory);
    return NULL;
}

TEST(a_fork_waits_for_a_direct_read)
{
    const int fd = open("in", O_RDONLY | O_DIRECT | O_CLOEXEC);
    if (fd < 0)
        skip();
    close(fd);
    storage.cold = true;
    tailrace_file *file = open_file("in");
    storage.slow = true;
    pthread_t reader;
    assert_int_equal(pthread_create(&reader, NULL, read_directly, file), 0);
    while (!storage.reading && storage.calls == 0)
        sleep_ms(1);
    const pid_t child = fork();
    if (child == 0)
        _exit(storage.reading);
    assert_int_equal(wait_for_child(child), 0);
    pthread_join(reader, NULL);
    assert_int_equal(storage.direct_calls, 1);
    tailrace_file_close(file);
}

TEST(a_file_that_shrinks_has_no_early_end)
{
    tailrace_file *file = open_file("in");
    assert_int_equal(truncate("in", 100), 0);
    size_t got;
    assert_ok(tailrace_file_read_up_to(file, 0, data, 100, NULL, &got));
    for (uint64_t offset = 0; offset <= 200; offset += 100) {
        assert_fails(tailrace_file_read_up_to(file, offset, address_in(device), 101, NULL, &got),
                     TAILRACE_ERROR_BAD_FILE, "in: cut off");
        assert_fails(tr_file_read_host(file, offset, data, 101, &got), TAILRACE_ERROR_BAD_FILE,
                     "in: cut off");
    }
    tailrace_file_close(file);
}

TEST(an_error_keeps_its_path_as_it_was_given)
{
    tailrace_file *file;
    assert_fails(tailrace_file_open("a\n\xff", &file), TAILRACE_ERROR_IO, "a\\x0a");
    const tr_error_text saved = tr_error_save();
    assert_fails(tailrace_file_open(NULL, &file), TAILRACE_ERROR_INVALID_ARGUMENT, "NULL");
    assert_null(tr_error_path());
    tr_error_restore(&saved);
    tr_error_prefix("loading");
    assert_string_equal(tr_error_path(), "a\n\xff");
}

static bool stops_with_a_full_arena(size_t done, size_t count, void *calls_by_then)
{
    (void)count;
    *(size_t *)calls_by_then = storage.calls;
    return done < 5 * TR_MIB;
}

/* The arena holds seven chunks, and the one thread writes each with one call. */
PROCESS_TEST(a_cancelled_snapshot_does_not_write_what_it_holds)
{
    setenv("TAILRACE_THREADS", "1", 1);
    data = random_bytes(BYTES, 1);
    const tailrace_tensor tensor = {
        sizeof tensor, "a", TAILRACE_DTYPE_UINT8, .dimensions = 1, .shape = &(size_t){BYTES},
        .bytes = BYTES};
    const tailrace_snapshot_source source = {sizeof source, .address = data};
    size_t calls_by_then = 0;
    const tailrace_snapshot_options options = {sizeof options, .progress = stops_with_a_full_arena,
                                               .user = &calls_by_then,
                                               .host_memory = 4 * TR_MIB - 1};
    tailrace_snapshot *snapshot;
    storage.slow = true;
    assert_fails(tailrace_snapshot_start("s", &tensor, &source, 1, NULL, 0, &options, &snapshot),
                 TAILRACE_ERROR_CANCELLED, "after");
    assert_true(storage.calls - calls_by_then < 6);
    free(data);
}

#define FAULT_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    use_a_team();

    enter_scratch_folder();
    const struct CMUnitTest tests[] = {
        /* Its process must be forked before the library has read its options. */
        cmocka_unit_test(a_cancelled_snapshot_does_not_write_what_it_holds),
        FAULT_TEST(short_and_interrupted_calls_lose_nothing),
        FAULT_TEST(a_warm_file_is_never_read_directly),
        FAULT_TEST(another_users_file_is_told_cold_from_warm_too),
        FAULT_TEST(a_cold_file_gets_few_large_direct_reads_however_small_its_ranges),
        FAULT_TEST(a_cold_file_that_was_read_lately_is_left_in_the_cache),
        FAULT_TEST(storage_that_refuses_direct_reads_gets_ordinary_ones),
        FAULT_TEST(a_failed_or_early_ending_read_names_its_offset),
        FAULT_TEST(a_full_disk_names_its_offset_and_leaves_the_old_file),
        FAULT_TEST(a_fork_waits_for_a_direct_read),
        FAULT_TEST(a_file_that_shrinks_has_no_early_end),
        cmocka_unit_test(an_error_keeps_its_path_as_it_was_given),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

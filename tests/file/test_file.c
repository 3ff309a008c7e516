/* Files and pipes, to and from memory of every kind. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/files.h"
#include "support/kernels.h"

#define BYTES (5 * TR_MIB + 123)
#define MAX_RANGES 600

static const tailrace_memory_kind kinds[] = {TAILRACE_MEMORY_DEVICE, TAILRACE_MEMORY_PAGEABLE,
                                             TAILRACE_MEMORY_PINNED};

static void assert_buffer_holds(const tailrace_buffer *buffer, const void *expected, size_t bytes)
{
    char *found = malloc(bytes);
    assert_ok(tailrace_memcpy(found, address_in(buffer), bytes));
    assert_same(found, expected, bytes);
    free(found);
}

static void drop_from_cache(const char *path)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    assert_int_equal(fdatasync(fd), 0);
    assert_int_equal(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
    close(fd);
}

/* Ranges of two files that follow each other, leave gaps, overlap and jump, into two buffers. */
static void check_random_reads(uint64_t seed, tailrace_file *const files[2], char *const data[2])
{
    static tailrace_file_range ranges[MAX_RANGES];
    tailrace_buffer *buffers[] = {new_buffer(kinds[0], BYTES), new_buffer(kinds[seed % 3], BYTES)};
    char *models[] = {random_bytes(BYTES, seed), random_bytes(BYTES, ~seed)};
    for (size_t i = 0; i < 2; i++)
        assert_ok(tailrace_memcpy(address_in(buffers[i]), models[i], BYTES));

    const size_t longest = (size_t)64 << seed % 16;
    size_t count = 0;
    for (size_t at = 0, offset = 0; count < MAX_RANGES; count++) {
        const uint64_t dice = random_next(&seed);
        const size_t bytes = random_next(&seed) % longest;
        const size_t file = dice % 8 == 0;
        const size_t buffer = dice / 8 % 4 == 0;
        at += dice / 32 % 2 ? random_next(&seed) % 256 : 0;
        offset += dice / 64 % 2 ? random_next(&seed) % 20000 : 0;
        if (dice / 128 % 8 == 0 || offset + bytes > BYTES)
            offset = dice / 1024 % 2 ? BYTES - bytes : random_next(&seed) % (BYTES - bytes);
        if (at + bytes > BYTES)
            break;
        ranges[count] =
            (tailrace_file_range){files[file], offset, address_in(buffers[buffer]) + at, bytes};
        memcpy(models[buffer] + at, data[file] + offset, bytes);
        at += bytes;
        offset += bytes;
    }
    assert_ok(tailrace_file_read_batch(ranges, count, NULL));
    for (size_t i = 0; i < 2; i++) {
        assert_buffer_holds(buffers[i], models[i], BYTES);
        tailrace_buffer_destroy(buffers[i]);
        free(models[i]);
    }
}

TEST(any_ranges_are_read_exactly_warm_and_cold)
{
    const char *paths[] = {"a", "b"};
    char *data[2];
    tailrace_file *files[2];
    for (size_t i = 0; i < 2; i++) {
        data[i] = random_bytes(BYTES, i);
        write_file(paths[i], data[i], BYTES);
        files[i] = open_file(paths[i]);
    }
    /* The first of them come before the ring is set up. */
    for (uint64_t seed = 0; seed < 32; seed++) {
        for (size_t i = 0; i < 2 && seed >= 16; i++)
            drop_from_cache(paths[i]);
        check_random_reads(seed * 7, files, data);
    }
    for (size_t i = 0; i < 2; i++) {
        tailrace_file_close(files[i]);
        free(data[i]);
    }
}

TEST(ranges_in_any_order_make_a_file_that_appears_only_when_committed)
{
    char *data = random_bytes(BYTES, 3);
    for (uint64_t seed = 0; seed < 6; seed++) {
        write_file("out", "old", 3);
        tailrace_buffer *buffer = new_buffer(kinds[seed % 3], BYTES);
        assert_ok(tailrace_memcpy(address_in(buffer), data, BYTES));
        tailrace_file *file = create_file("out");
        assert_ok(tailrace_file_reserve(file, BYTES));

        static tailrace_file_range ranges[MAX_RANGES];
        uint64_t random = seed;
        size_t count = 0;
        for (size_t end = BYTES; end > 0; count++) {
            const size_t wanted = random_next(&random) % (seed < 3 ? 40000 : BYTES);
            const size_t bytes = count == MAX_RANGES - 1 ? end : tr_min(end, wanted);
            end -= bytes;
            char *from = count % 5 == 4 ? data : address_in(buffer);
            ranges[count] = (tailrace_file_range){file, end, from + end, bytes};
        }
        assert_ok(tailrace_file_write_batch(ranges, count, NULL));
        assert_file_holds("out", "old", 3);
        assert_ok(tailrace_file_commit(file, seed == 0));
        tailrace_file_close(file);
        assert_file_holds("out", data, BYTES);
        tailrace_buffer_destroy(buffer);
    }
    free(data);
}

TEST(a_scratch_file_reads_back_and_has_no_name)
{
    assert_int_equal(mkdir("spill", 0700), 0);
    tailrace_file *file;
    assert_ok(tailrace_file_create_scratch("spill", &file));
    assert_int_equal(rmdir("spill"), 0);
    char found[8] = "";
    size_t got;
    assert_ok(tailrace_file_write(file, 2, "text", 4, NULL));
    assert_ok(tailrace_file_read_up_to(file, 3, found, sizeof found, NULL, &got));
    assert_int_equal(got, 3);
    assert_string_equal(found, "ext");
    tailrace_file_close(file);
    assert_fails(tailrace_file_create_scratch("spill", &file), TAILRACE_ERROR_IO, "in spill");
}

TEST(transfers_follow_the_work_of_their_stream)
{
    const size_t bytes = 3 * TR_MIB;
    char *data = random_bytes(bytes, 4);
    write_file("in", data, bytes);
    tailrace_file *in = open_file("in");
    tailrace_file *out = create_file("out");
    tailrace_buffer *device = new_buffer(TAILRACE_MEMORY_DEVICE, bytes);
    tailrace_stream *stream = new_stream(true);
    gate *held = gate_create();

    gate_shut(held, stream);
    enqueue_step(address_in(device), bytes / 4, 1, stream);
    gate_open_soon(held);
    assert_ok(tailrace_file_read(in, 0, address_in(device), bytes, stream));
    enqueue_step(address_in(device), bytes / 4, 2, stream);
    assert_ok(tailrace_file_write(out, 0, address_in(device), bytes, stream));
    assert_ok(tailrace_file_commit(out, false));
    apply_step(data, bytes / 4, 2);
    assert_file_holds("out", data, bytes);

    gate_destroy(held);
    tailrace_stream_destroy(stream);
    tailrace_buffer_destroy(device);
    tailrace_file_close(in);
    tailrace_file_close(out);
    free(data);
}

TEST(a_pipe_is_read_forwards_to_its_end)
{
    char *data = random_bytes(BYTES, 5);
    for (size_t i = 0; i < TR_COUNT_OF(kinds); i++) {
        tailrace_buffer *buffer = new_buffer(kinds[i], BYTES);
        char *to = address_in(buffer);
        tailrace_file *pipe = pipe_of(data, BYTES);
        assert_false(describe_file(pipe).seekable);
        char word[4];
        const tailrace_file_range ranges[] = {
            {pipe, 70004, to + 100, 400000}, {pipe, 70000, word, 4}, {pipe, 5, to, 100}};
        assert_ok(tailrace_file_read_batch(ranges, 3, NULL));
        char *expected = malloc(400100);
        memcpy(expected, data + 5, 100);
        memcpy(expected + 100, data + 70004, 400000);
        assert_buffer_holds(buffer, expected, 400100);
        assert_same(word, data + 70000, 4);
        free(expected);

        assert_fails(tailrace_file_read(pipe, 0, to, 1, NULL), TAILRACE_ERROR_INVALID_ARGUMENT,
                     "cannot go from byte 470004 to 0");
        size_t got;
        assert_ok(tailrace_file_read_up_to(pipe, 500000, to, BYTES, NULL, &got));
        assert_int_equal(got, BYTES - 500000);
        assert_buffer_holds(buffer, data + 500000, got);
        assert_fails(tailrace_file_read(pipe, BYTES + 9, to, 1, NULL), TAILRACE_ERROR_BAD_FILE,
                     "the pipe: ends too soon, at byte 5243003");
        tailrace_file_close(pipe);
        tailrace_buffer_destroy(buffer);
    }
    free(data);
}

TEST(a_pipe_is_written_in_order)
{
    char *data = random_bytes(BYTES, 6);
    tailrace_buffer *device = new_buffer(TAILRACE_MEMORY_DEVICE, BYTES);
    assert_ok(tailrace_memcpy(address_in(device), data, BYTES));
    tailrace_file *pipe;
    drain *far = drain_open(BYTES, &pipe);
    assert_fails(tailrace_file_write(pipe, 1, data, 1, NULL), TAILRACE_ERROR_INVALID_ARGUMENT,
                 "is a pipe");
    const tailrace_file_range ranges[] = {{pipe, 80, address_in(device) + 80, BYTES - 80},
                                          {pipe, 0, data, 80}};
    assert_ok(tailrace_file_write_batch(ranges, 2, NULL));
    tailrace_file_close(pipe);
    assert_drained(far, data, BYTES);
    tailrace_buffer_destroy(device);
    free(data);
}

typedef struct blocked_read {
    tailrace_file_range range;
    atomic_bool waiting, give_up;
    tailrace_status status;
} blocked_read;

static bool keep_waiting(size_t done, size_t count, void *user)
{
    (void)done, (void)count;
    blocked_read *read = user;
    read->waiting = true;
    return !read->give_up;
}

static void *read_silent_pipe(void *argument)
{
    blocked_read *read = argument;
    const tailrace_batch_options options = {sizeof options, .progress = keep_waiting, .user = read};
    read->status = tailrace_file_read_batch(&read->range, 1, &options);
    return NULL;
}

/* Enough of them to take every worker and every slot, if they took any. */
TEST(silent_pipes_hold_no_copy_up_and_can_be_cancelled)
{
    enum {
        READERS = 8
    };
    const size_t bytes = 4 * TR_MIB;
    warm_up_ring();
    tailrace_buffer *device = new_buffer(TAILRACE_MEMORY_DEVICE, (READERS + 1) * bytes);
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    blocked_read reads[READERS] = {0};
    pthread_t threads[READERS];
    for (size_t i = 0; i < READERS; i++) {
        reads[i].range =
            (tailrace_file_range){NULL, 0, address_in(device) + (i + 1) * bytes, bytes};
        assert_ok(tailrace_file_wrap(ends[0], "silent", &reads[i].range.file));
        assert_int_equal(pthread_create(&threads[i], NULL, read_silent_pipe, &reads[i]), 0);
    }
    for (size_t i = 0; i < READERS; i++) {
        while (!reads[i].waiting)
            sleep_ms(5);
    }

    char *data = random_bytes(bytes, 7);
    const uint64_t staged = bytes_by_route(TAILRACE_ROUTE_STAGED);
    assert_ok(tailrace_memcpy(address_in(device), data, bytes));
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_STAGED) - staged, device_stages() ? bytes : 0);
    assert_buffer_holds(device, data, bytes);

    for (size_t i = 0; i < READERS; i++)
        reads[i].give_up = true;
    for (size_t i = 0; i < READERS; i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(reads[i].status, TAILRACE_ERROR_CANCELLED);
        tailrace_file_close(reads[i].range.file);
    }
    close(ends[0]);
    close(ends[1]);
    tailrace_buffer_destroy(device);
    free(data);
}

static bool give_up(size_t done, size_t count, void *user)
{
    (void)done, (void)count, (void)user;
    return false;
}

static void *trickle(void *descriptor)
{
    while (write(*(int *)descriptor, "x", 1) == 1)
        sleep_ms(5);
    return NULL;
}

static void assert_can_be_cancelled(int descriptor, bool reading)
{
    tailrace_file_range range = {.address = calloc(4, TR_MIB), .bytes = 4 * TR_MIB};
    assert_ok(tailrace_file_wrap(descriptor, "slow", &range.file));
    close(descriptor);
    const tailrace_batch_options options = {sizeof options, .progress = give_up};
    assert_fails(
        (reading ? tailrace_file_read_batch : tailrace_file_write_batch)(&range, 1, &options),
        TAILRACE_ERROR_CANCELLED, "cancelled");
    tailrace_file_close(range.file);
    free(range.address);
}

TEST(a_pipe_that_trickles_or_is_never_drained_can_be_cancelled)
{
    int ends[2];
    pthread_t writer;
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(pthread_create(&writer, NULL, trickle, &ends[1]), 0);
    assert_can_be_cancelled(ends[0], true);
    pthread_join(writer, NULL);
    close(ends[1]);

    for (int is_socket = 0; is_socket < 2; is_socket++) {
        assert_int_equal(is_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends), 0);
        assert_can_be_cancelled(ends[1], false);
        close(ends[0]);
    }
}

TEST(a_wrapped_file_counts_from_where_it_stood)
{
    char *data = random_bytes(BYTES, 8);
    write_file("in", data, BYTES);
    drop_from_cache("in");
    const int fd = open("in", O_RDONLY | O_CLOEXEC);
    assert_int_equal(lseek(fd, 1001, SEEK_SET), 1001);
    tailrace_file *file;
    assert_ok(tailrace_file_wrap(fd, "in", &file));
    close(fd);
    assert_int_equal(describe_file(file).bytes, BYTES - 1001);
    tailrace_buffer *device = new_buffer(TAILRACE_MEMORY_DEVICE, BYTES);
    assert_ok(tailrace_file_read(file, 2, address_in(device), BYTES - 1003, NULL));
    assert_buffer_holds(device, data + 1003, BYTES - 1003);
    tailrace_file_close(file);
    tailrace_buffer_destroy(device);
    free(data);
}

TEST(a_cold_mapping_is_copied_exactly)
{
    const size_t bytes = 9 * TR_MIB + 5;
    char *data = random_bytes(bytes, 9);
    write_file("in", data, bytes);
    drop_from_cache("in");
    const int fd = open("in", O_RDONLY | O_CLOEXEC);
    char *mapped = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, fd, 0);
    tailrace_buffer *device = new_buffer(TAILRACE_MEMORY_DEVICE, bytes);
    assert_ok(tailrace_memcpy(address_in(device), mapped + 77, bytes - 77));
    assert_buffer_holds(device, data + 77, bytes - 77);
    munmap(mapped, bytes);
    close(fd);
    tailrace_buffer_destroy(device);
    free(data);
}

TEST(what_cannot_be_done_is_refused_by_name_before_any_byte_moves)
{
    const tailrace_status invalid = TAILRACE_ERROR_INVALID_ARGUMENT;
    tailrace_file *file = NULL;
    assert_fails(tailrace_file_open("absent", &file), TAILRACE_ERROR_IO, "absent: cannot open");
    assert_int_equal(tailrace_last_errno(), ENOENT);
    assert_fails(tailrace_file_open(".", &file), TAILRACE_ERROR_IO, "Is a directory");
    assert_fails(tailrace_file_create("absent/out", &file), TAILRACE_ERROR_IO, "cannot write");
    assert_fails(tailrace_file_wrap(-1, "closed", &file), TAILRACE_ERROR_IO, "Bad file");
    assert_null(file);

    write_file("in", "0123456789", 10);
    file = open_file("in");
    char found[16] = "";
    const tailrace_file_range ranges[] = {{file, 0, found, 4}, {file, 3, found + 4, 8}};
    assert_fails(tailrace_file_read_batch(ranges, 2, NULL), TAILRACE_ERROR_BAD_FILE,
                 "in: has 10 bytes, too few for 8 at byte 3");
    assert_int_equal(tailrace_last_errno(), 0);
    assert_string_equal(found, "");
    assert_fails(tailrace_file_read(file, UINT64_MAX, found, 2, NULL), invalid, "no file has");
    assert_fails(tailrace_file_read(file, 0, NULL, 2, NULL), invalid, "destination is NULL");
    assert_fails(tailrace_file_write(file, 0, found, 2, NULL), invalid, "not open for writing");
    tailrace_file_close(file);

    file = create_file("never");
    const tailrace_file_range writes[] = {{file, 0, found, 4}, {file, 3, found, 8}};
    assert_fails(tailrace_file_write_batch(writes, 2, NULL), invalid, "overlap at byte 3");
    tailrace_file_close(file);
    assert_int_not_equal(access("never", F_OK), 0);
}

int main(void)
{
    use_a_team();
    setenv("TAILRACE_DIRECT_IO", "on", 1);
    enter_scratch_folder();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_ranges_are_read_exactly_warm_and_cold),
        cmocka_unit_test(ranges_in_any_order_make_a_file_that_appears_only_when_committed),
        cmocka_unit_test(a_scratch_file_reads_back_and_has_no_name),
        cmocka_unit_test(transfers_follow_the_work_of_their_stream),
        cmocka_unit_test(a_pipe_is_read_forwards_to_its_end),
        cmocka_unit_test(a_pipe_is_written_in_order),
        cmocka_unit_test(silent_pipes_hold_no_copy_up_and_can_be_cancelled),
        cmocka_unit_test(a_pipe_that_trickles_or_is_never_drained_can_be_cancelled),
        cmocka_unit_test(a_wrapped_file_counts_from_where_it_stood),
        cmocka_unit_test(a_cold_mapping_is_copied_exactly),
        cmocka_unit_test(what_cannot_be_done_is_refused_by_name_before_any_byte_moves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

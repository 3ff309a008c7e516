/* A snapshot has the values of its call, whatever happens to the sources afterwards. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdalign.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "support/files.h"
#include "support/kernels.h"

#define WORDS (5 * TR_MIB / 4 + 3)
#define BYTES (WORDS * sizeof(uint32_t))

static const size_t word_count = WORDS;

static tailrace_tensor words_named(const char *name)
{
    return (tailrace_tensor){sizeof(tailrace_tensor), name,
                             TAILRACE_DTYPE_UINT32,   .dimensions = 1,
                             .shape = &word_count,    .bytes = BYTES};
}

static tailrace_snapshot_source source_at(const void *address, bool overlapped)
{
    return (tailrace_snapshot_source){sizeof(tailrace_snapshot_source), address, NULL, overlapped};
}

static tailrace_status try_one(const char *path, const void *address, bool overlapped,
                               tailrace_snapshot_options options, tailrace_snapshot **snapshot)
{
    const tailrace_tensor tensor = words_named("a");
    const tailrace_snapshot_source source = source_at(address, overlapped);
    options.struct_size = sizeof options;
    return tailrace_snapshot_start(path, &tensor, &source, 1, NULL, 0, &options, snapshot);
}

static tailrace_snapshot *start_one(const char *path, const void *address, bool overlapped,
                                    tailrace_snapshot_options options)
{
    tailrace_snapshot *snapshot = NULL;
    assert_ok(try_one(path, address, overlapped, options, &snapshot));
    return snapshot;
}

static void finish(tailrace_snapshot *snapshot)
{
    assert_ok(tailrace_snapshot_wait(snapshot, TAILRACE_SNAPSHOT_WRITTEN, -1));
    assert_ok(tailrace_snapshot_wait(snapshot, TAILRACE_SNAPSHOT_CAPTURED, 0));
    tailrace_snapshot_destroy(snapshot);
}

static void assert_stored(const char *path, const char *name, const void *expected, size_t bytes)
{
    tailrace_tensors *tensors;
    size_t index;
    void *found = malloc(bytes);
    assert_ok(tailrace_tensors_open(path, &tensors));
    assert_ok(tailrace_tensors_find(tensors, name, &index));
    assert_ok(tailrace_tensors_read(tensors, &index, &found, 1, NULL));
    assert_same(found, expected, bytes);
    tailrace_tensors_close(tensors);
    free(found);
}

static tailrace_buffer *on_device(const void *data)
{
    tailrace_buffer *buffer = new_buffer(TAILRACE_MEMORY_DEVICE, BYTES);
    assert_ok(tailrace_memcpy(tailrace_buffer_device_address(buffer), data, BYTES));
    assert_ok(tailrace_device_wait());
    return buffer;
}

static void check_values_of_the_call(size_t host_memory, bool overlapped)
{
    char *expected = random_bytes(BYTES, 1);
    char *host = random_bytes(BYTES, 1);
    tailrace_buffer *buffers[] = {on_device(expected), on_device(expected)};
    char *first = tailrace_buffer_device_address(buffers[0]);
    char *second = tailrace_buffer_device_address(buffers[1]);
    tailrace_stream *stream = new_stream(true);
    const tailrace_tensor tensors[] = {words_named("first"), words_named("host"),
                                       words_named("second")};
    const tailrace_snapshot_source sources[] = {source_at(first, false), source_at(host, false),
                                                source_at(second, overlapped)};
    const tailrace_snapshot_options options = {sizeof options, stream, .host_memory = host_memory};
    tailrace_snapshot *snapshot;

    enqueue_step(first, WORDS, 1, stream);
    enqueue_step(second, WORDS, 1, stream);
    assert_ok(tailrace_snapshot_start("s", tensors, sources, 3, NULL, 0, &options, &snapshot));
    memset(host, 0, BYTES);
    enqueue_step(first, WORDS, 2, stream);
    if (overlapped)
        assert_ok(tailrace_snapshot_precede(snapshot, stream));
    enqueue_step(second, WORDS, 2, stream);
    finish(snapshot);

    assert_stored("s", "host", expected, BYTES);
    apply_step(expected, WORDS, 1);
    assert_stored("s", "first", expected, BYTES);
    assert_stored("s", "second", expected, BYTES);
    assert_ok(tailrace_stream_wait(stream));
    tailrace_stream_destroy(stream);
    tailrace_buffer_destroy(buffers[0]);
    tailrace_buffer_destroy(buffers[1]);
    free(host);
    free(expected);
}

PROCESS_TEST(the_file_has_the_values_of_the_call)
{
    enter_scratch_folder();
    check_values_of_the_call(0, false);
    check_values_of_the_call(0, true);
    check_values_of_the_call(16 * TR_MIB, true);
}

PROCESS_TEST(a_snapshot_past_the_budget_stays_within_it)
{
    enter_scratch_folder();
    char *data = random_bytes(BYTES, 1);
    finish(start_one("s", data, true, (tailrace_snapshot_options){.host_memory = TR_MIB}));
    assert_true(pool_stats(TAILRACE_POOL_PINNED).peak_used_bytes <= TR_MIB);
    assert_stored("s", "a", data, BYTES);
    free(data);
    check_values_of_the_call(TR_MIB, false);
    check_values_of_the_call(TR_MIB, true);
}

PROCESS_TEST(the_arena_need_not_be_pinned)
{
    setenv("TAILRACE_PINNED_MAX", "2M", 1);
    enter_scratch_folder();
    check_values_of_the_call(0, false);
    check_values_of_the_call(16 * TR_MIB, true);
}

PROCESS_TEST(a_pageable_chunk_that_was_kept_gets_the_new_values)
{
    setenv("TAILRACE_PINNED_MAX", "2M", 1);
    enter_scratch_folder();
    const size_t count = 17 * TR_MIB;
    tailrace_tensor tensor = words_named("a");
    tensor.shape = &count;
    tensor.bytes = count * sizeof(uint32_t);
    char *data = malloc(tensor.bytes);
    const tailrace_snapshot_source source = source_at(data, false);
    const tailrace_snapshot_options options = {sizeof options, .not_durable = true};
    for (uint64_t seed = 1; seed <= 2; seed++) {
        random_fill(data, tensor.bytes, seed);
        tailrace_snapshot *snapshot;
        assert_ok(tailrace_snapshot_start("s", &tensor, &source, 1, NULL, 0, &options, &snapshot));
        finish(snapshot);
        assert_stored("s", "a", data, tensor.bytes);
        unlink("s");
    }
    free(data);
}

PROCESS_TEST(a_second_snapshot_allocates_nothing)
{
    if (current_device().backend == TAILRACE_BACKEND_HOST)
        skip_in_child();
    enter_scratch_folder();
    char *data = random_bytes(BYTES, 1);
    finish(start_one("s", data, false, (tailrace_snapshot_options){0}));
    const uint64_t misses = pool_stats(TAILRACE_POOL_PINNED).misses;
    finish(start_one("s", data, false, (tailrace_snapshot_options){.not_durable = true}));
    assert_int_equal(pool_stats(TAILRACE_POOL_PINNED).misses, misses);
    assert_int_equal(pool_stats(TAILRACE_POOL_PINNED).used_bytes, 0);
    free(data);
}

static bool is_cached(const char *path, off_t offset)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    void *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, offset);
    unsigned char resident = 0;
    assert_int_equal(mincore(page, 1, &resident), 0);
    munmap(page, 1);
    close(fd);
    return resident & 1;
}

static bool note_done(size_t done, size_t count, void *reported)
{
    *(size_t *)reported = done;
    return done <= count;
}

PROCESS_TEST(durable_files_bypass_the_page_cache)
{
    enter_scratch_folder();
    static alignas(4096) char sector[4096];
    const int fd = open("trial", O_CREAT | O_WRONLY | O_DIRECT | O_CLOEXEC, 0600);
    const bool bypasses = fd >= 0 && write(fd, sector, sizeof sector) > 0 && !is_cached("trial", 0);
    if (!bypasses)
        skip_in_child();
    close(fd);
    char *data = random_bytes(BYTES, 1);
    finish(start_one("s", data, false, (tailrace_snapshot_options){0}));
    assert_false(is_cached("s", 0));
    assert_stored("s", "a", data, BYTES);

    const tailrace_tensor tensors[] = {words_named("a"), words_named("b"), words_named("c"),
                                       words_named("d")};
    const void *addresses[] = {data, data, data, data};
    size_t reported = 0;
    const tailrace_batch_options options = {sizeof options, .progress = note_done,
                                            .user = &reported, .durable = true};
    assert_ok(tailrace_safetensors_save("t", tensors, addresses, 4, NULL, 0, &options));
    assert_false(is_cached("t", 8 * TR_MIB));
    assert_int_equal(reported, 4 * BYTES);
    assert_stored("t", "a", data, BYTES);
    assert_stored("t", "d", data, BYTES);
    free(data);
}

PROCESS_TEST(the_call_does_not_wait_for_the_stream)
{
    if (!device_stages())
        skip_in_child();
    enter_scratch_folder();
    char *data = random_bytes(BYTES, 1);
    tailrace_buffer *buffer = on_device(data);
    const char *device = tailrace_buffer_device_address(buffer);
    tailrace_stream *stream = new_stream(true);
    const tailrace_snapshot_options options = {.stream = stream};
    finish(start_one("s", device, false, options)); /* pinning may wait for the device */
    gate *held = gate_create();
    for (int overlapped = 0; overlapped < 2; overlapped++) {
        gate_shut(held, stream);
        tailrace_snapshot *snapshot = start_one("t", device, overlapped, options);
        assert_fails(tailrace_snapshot_wait(snapshot, TAILRACE_SNAPSHOT_CAPTURED, 5),
                     TAILRACE_ERROR_TIMEOUT, "5 ms");
        gate_open(held);
        finish(snapshot);
        assert_stored("t", "a", data, BYTES);
    }
    gate_destroy(held);
    tailrace_stream_destroy(stream);
    tailrace_buffer_destroy(buffer);
    free(data);
}

PROCESS_TEST(a_strided_source_is_stored_in_c_order_across_chunks)
{
    enum {
        ROWS = 701,
        COLUMNS = 1003
    };
    enter_scratch_folder();
    uint32_t *data = (uint32_t *)random_bytes(BYTES, 1);
    uint32_t *expected = malloc(BYTES);
    for (size_t i = 0; i < (size_t)ROWS * COLUMNS; i++)
        expected[i] = data[i % COLUMNS * ROWS + (ROWS - 1 - i / COLUMNS)];
    tailrace_buffer *buffer = on_device(data);
    const uint32_t *places[] = {data, tailrace_buffer_device_address(buffer)};
    tailrace_tensor tensor = words_named("a");
    tensor.dimensions = 2;
    tensor.shape = (size_t[]){ROWS, COLUMNS};
    tensor.bytes = sizeof *data * ROWS * COLUMNS;
    const tailrace_snapshot_options options = {sizeof options, .host_memory = 4 * TR_MIB};
    for (size_t i = 0; i < 4; i++) {
        tailrace_snapshot_source source = source_at(places[i % 2] + ROWS - 1, i / 2);
        source.strides = (ptrdiff_t[]){-4, (ptrdiff_t)4 * ROWS};
        tailrace_snapshot *snapshot;
        assert_ok(tailrace_snapshot_start("s", &tensor, &source, 1, NULL, 0, &options, &snapshot));
        finish(snapshot);
        assert_stored("s", "a", expected, tensor.bytes);
    }
    tailrace_buffer_destroy(buffer);
    free(expected);
    free(data);
}

PROCESS_TEST(snapshots_to_one_name_land_in_order)
{
    enter_scratch_folder();
    char *data = random_bytes(BYTES, 0);
    tailrace_snapshot *snapshots[5];
    for (size_t i = 0; i < TR_COUNT_OF(snapshots); i++) {
        random_fill(data, BYTES, i);
        snapshots[i] = start_one("s", data, false, (tailrace_snapshot_options){.not_durable = i});
    }
    for (size_t i = TR_COUNT_OF(snapshots); i-- > 0;)
        finish(snapshots[i]);
    assert_stored("s", "a", data, BYTES);
    free(data);
}

static void *save_under(void *name)
{
    char *data = random_bytes(BYTES, *(const unsigned char *)name);
    finish(start_one(name, data, false, (tailrace_snapshot_options){.host_memory = 4 * TR_MIB}));
    assert_stored(name, "a", data, BYTES);
    free(data);
    return NULL;
}

PROCESS_TEST(threads_that_compete_for_the_arena_all_finish)
{
    enter_scratch_folder();
    char *names[] = {"a", "b", "c"};
    pthread_t threads[TR_COUNT_OF(names)];
    for (size_t i = 0; i < TR_COUNT_OF(names); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, save_under, names[i]), 0);
    for (size_t i = 0; i < TR_COUNT_OF(names); i++)
        pthread_join(threads[i], NULL);
}

PROCESS_TEST(a_failed_write_keeps_the_old_file_and_frees_the_arena)
{
    enter_scratch_folder();
    char *data = random_bytes(BYTES, 1);
    const tailrace_snapshot_options small = {.host_memory = TR_MIB};
    finish(start_one("s", data, false, small));
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){2 * TR_MIB, RLIM_INFINITY});
    char *other = random_bytes(BYTES, 2);
    tailrace_snapshot *snapshot = start_one("s", other, false, small);
    assert_fails(tailrace_snapshot_wait(snapshot, TAILRACE_SNAPSHOT_WRITTEN, -1), TAILRACE_ERROR_IO,
                 "File too large");
    assert_int_equal(pool_stats(TAILRACE_POOL_PINNED).used_bytes, 0);
    tailrace_snapshot_destroy(snapshot);
    assert_stored("s", "a", data, BYTES);
    free(other);
    free(data);
}

static bool stops_halfway(size_t done, size_t count, void *user)
{
    (void)user;
    return done < count / 2;
}

PROCESS_TEST(a_cancelled_or_refused_call_leaves_no_file)
{
    enter_scratch_folder();
    char *data = random_bytes(BYTES, 1);
    tailrace_snapshot *snapshot = NULL;
    tailrace_snapshot_options options = {.host_memory = TR_MIB, .progress = stops_halfway};
    assert_fails(try_one("s", data, false, options, &snapshot), TAILRACE_ERROR_CANCELLED, "after");
    assert_fails(try_one("s", NULL, false, options, &snapshot), TAILRACE_ERROR_INVALID_ARGUMENT,
                 "tensor 0: its address is NULL");
    assert_fails(try_one("no/s", data, false, options, &snapshot), TAILRACE_ERROR_IO, "no/s");
    options.host_memory = 5;
    assert_fails(try_one("s", data, false, options, &snapshot), TAILRACE_ERROR_INVALID_ARGUMENT,
                 "host_memory");
    assert_null(snapshot);
    assert_int_equal(access("s", F_OK), -1);
    assert_int_equal(pool_stats(TAILRACE_POOL_PINNED).used_bytes, 0);
    free(data);
}

PROCESS_TEST(a_child_leaves_its_parents_snapshot_alone)
{
    enter_scratch_folder();
    char *data = random_bytes(BYTES, 1);
    tailrace_snapshot *snapshot = start_one("s", data, false, (tailrace_snapshot_options){0});
    const pid_t child = fork();
    if (child == 0) {
        const tailrace_status status =
            tailrace_snapshot_wait(snapshot, TAILRACE_SNAPSHOT_WRITTEN, -1);
        tailrace_snapshot_destroy(snapshot);
        _exit(status != TAILRACE_ERROR_FORKED);
    }
    assert_int_equal(wait_for_child(child), 0);
    finish(snapshot);
    assert_stored("s", "a", data, BYTES);
    free(data);
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_file_has_the_values_of_the_call),
        cmocka_unit_test(a_snapshot_past_the_budget_stays_within_it),
        cmocka_unit_test(the_arena_need_not_be_pinned),
        cmocka_unit_test(a_pageable_chunk_that_was_kept_gets_the_new_values),
        cmocka_unit_test(a_second_snapshot_allocates_nothing),
        cmocka_unit_test(durable_files_bypass_the_page_cache),
        cmocka_unit_test(the_call_does_not_wait_for_the_stream),
        cmocka_unit_test(a_strided_source_is_stored_in_c_order_across_chunks),
        cmocka_unit_test(snapshots_to_one_name_land_in_order),
        cmocka_unit_test(threads_that_compete_for_the_arena_all_finish),
        cmocka_unit_test(a_failed_write_keeps_the_old_file_and_frees_the_arena),
        cmocka_unit_test(a_cancelled_or_refused_call_leaves_no_file),
        cmocka_unit_test(a_child_leaves_its_parents_snapshot_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

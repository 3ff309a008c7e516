/* Many copies as one job. */
#include <stdlib.h>

#include "support/kernels.h"

#define BYTES (6 * TR_MIB)
#define MAX_RANGES 2000

/* Random ranges of the first BYTES, with gaps and without, and applies them to `model`. */
static size_t scatter(char *dst, const char *src, const char *data, char *model, uint64_t seed,
                      tailrace_copy_range *ranges)
{
    const size_t longest = (size_t)16 << random_next(&seed) % 18;
    size_t count = 0;
    for (size_t at = 0; count < MAX_RANGES; count++) {
        at += random_next(&seed) % 2 ? random_next(&seed) % 300 : 0;
        const size_t bytes = random_next(&seed) % longest;
        if (at + bytes > BYTES)
            break;
        const size_t from = random_next(&seed) % 2 ? at : random_next(&seed) % (BYTES - bytes + 1);
        ranges[count] = (tailrace_copy_range){dst + at, src + from, bytes};
        memcpy(model + at, data + from, bytes);
        at += bytes;
    }
    return count;
}

TEST(every_range_arrives_and_no_gap_is_written)
{
    const tailrace_memory_kind kinds[] = {TAILRACE_MEMORY_PAGEABLE, TAILRACE_MEMORY_DEVICE,
                                          TAILRACE_MEMORY_PINNED};
    static tailrace_copy_range ranges[MAX_RANGES];
    warm_up_ring();
    for (uint64_t seed = 0; seed < 18; seed++) {
        tailrace_buffer *src = new_buffer(kinds[seed % 3], BYTES);
        tailrace_buffer *dst = new_buffer(kinds[seed / 3 % 3], BYTES);
        char *data = random_bytes(BYTES, seed);
        char *model = random_bytes(BYTES, ~seed);
        assert_ok(tailrace_memcpy(address_in(src), data, BYTES));
        assert_ok(tailrace_memcpy(address_in(dst), model, BYTES));

        const size_t count = scatter(address_in(dst), address_in(src), data, model, seed, ranges);
        assert_ok(tailrace_memcpy_batch(ranges, count, NULL));
        assert_ok(tailrace_memcpy(data, address_in(dst), BYTES));
        assert_same(data, model, BYTES);
        tailrace_buffer_destroy(src);
        tailrace_buffer_destroy(dst);
        free(data);
        free(model);
    }
}

TEST(small_ranges_are_staged_together_behind_the_streams_work)
{
    enum {
        COUNT = 512,
        EACH = 4096,
        ALL = COUNT * EACH
    };
    warm_up_ring();
    gate *held = gate_create();
    tailrace_stream *stream = new_stream(true);
    tailrace_buffer *device = new_buffer(TAILRACE_MEMORY_DEVICE, ALL);
    char *expected = random_bytes(ALL, 1);
    char *found = calloc(1, ALL);
    assert_ok(tailrace_memcpy(address_in(device), expected, ALL));
    assert_ok(tailrace_device_wait());
    apply_step(expected, ALL / 4, 9);
    tailrace_copy_range ranges[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        ranges[COUNT - 1 - i] =
            (tailrace_copy_range){found + i * EACH, address_in(device) + i * EACH, EACH};

    const uint64_t staged = bytes_by_route(TAILRACE_ROUTE_STAGED);
    gate_shut(held, stream);
    enqueue_step(address_in(device), ALL / 4, 9, stream);
    gate_open_soon(held);
    const tailrace_batch_options options = {.struct_size = sizeof options, .stream = stream};
    assert_ok(tailrace_memcpy_batch(ranges, COUNT, &options));
    assert_same(found, expected, ALL);
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_STAGED) - staged, device_stages() ? ALL : 0);

    gate_destroy(held);
    tailrace_stream_destroy(stream);
    tailrace_buffer_destroy(device);
    free(expected);
    free(found);
}

TEST(a_bad_range_is_named_before_any_byte_moves)
{
    char src[64] = "data";
    char dst[64] = "";
    tailrace_copy_range ranges[] = {{dst, src, 8}, {NULL, NULL, 0}, {dst + 8, NULL, 8}};
    assert_fails(tailrace_memcpy_batch(ranges, 3, NULL), TAILRACE_ERROR_INVALID_ARGUMENT,
                 "range 2: the source is NULL");
    ranges[2].src = dst + 12;
    assert_fails(tailrace_memcpy_batch(ranges, 3, NULL), TAILRACE_ERROR_INVALID_ARGUMENT,
                 "overlap");
    assert_string_equal(dst, "");
    assert_ok(tailrace_memcpy_batch(NULL, 0, NULL));
}

typedef struct watcher {
    size_t done, count;
    bool goes_on;
} watcher;

static bool watch(size_t done, size_t count, void *user)
{
    watcher *seen = user;
    assert_in_range(done, seen->done, count);
    seen->done = done;
    seen->count = count;
    return seen->goes_on;
}

TEST(progress_reaches_the_end_and_can_cancel)
{
    const size_t bytes = 2 * TR_MIB;
    tailrace_copy_range ranges[40];
    tailrace_buffer *device = new_buffer(TAILRACE_MEMORY_DEVICE, TR_COUNT_OF(ranges) * bytes);
    char *host = random_bytes(bytes, 1);
    for (size_t i = 0; i < TR_COUNT_OF(ranges); i++)
        ranges[i] = (tailrace_copy_range){address_in(device) + i * bytes, host, bytes};

    watcher seen = {.goes_on = false};
    const tailrace_batch_options options = {sizeof options, .progress = watch, .user = &seen};
    assert_fails(tailrace_memcpy_batch(ranges, TR_COUNT_OF(ranges), &options),
                 TAILRACE_ERROR_CANCELLED, "cancelled after");
    assert_int_equal(seen.count, TR_COUNT_OF(ranges) * bytes);
    assert_true(seen.done < seen.count);

    seen = (watcher){.goes_on = true};
    assert_ok(tailrace_memcpy_batch(ranges, 3, &options));
    assert_int_equal(seen.done, 3 * bytes);
    assert_ok(tailrace_device_wait());
    tailrace_buffer_destroy(device);
    free(host);
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_range_arrives_and_no_gap_is_written),
        cmocka_unit_test(small_ranges_are_staged_together_behind_the_streams_work),
        cmocka_unit_test(a_bad_range_is_named_before_any_byte_moves),
        cmocka_unit_test(progress_reaches_the_end_and_can_cancel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

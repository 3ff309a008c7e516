/* The bytes, through the public interface alone, on every back end and profile. */
#include <pthread.h>
#include <stdlib.h>

#include "support/support.h"

#define GUARD 128
#define THREADS 8

static const tailrace_memory_kind kinds[] = {TAILRACE_MEMORY_PAGEABLE, TAILRACE_MEMORY_PINNED,
                                             TAILRACE_MEMORY_DEVICE};

/* Copies between random alignments, and checks the bytes around the destination too. */
static void check_copy(char *dst, char *src, size_t bytes, tailrace_stream *stream, uint64_t *seed)
{
    size_t whole = bytes + 2 * GUARD;
    size_t to = random_next(seed) % GUARD;
    size_t from = random_next(seed) % GUARD;
    char *source = random_bytes(whole, random_next(seed));
    char *expected = random_bytes(whole, random_next(seed));
    assert_ok(tailrace_memcpy_async(src, source, whole, stream));
    assert_ok(tailrace_memcpy_async(dst, expected, whole, stream));
    memcpy(expected + to, source + from, bytes);

    if (stream)
        assert_ok(tailrace_memcpy_async(dst + to, src + from, bytes, stream));
    else
        assert_ok(tailrace_memcpy(dst + to, src + from, bytes));
    assert_ok(tailrace_memcpy_async(source, dst, whole, stream));
    assert_same(source, expected, whole);
    free(source);
    free(expected);
}

TEST(any_two_kinds_any_size_any_alignment)
{
    static const size_t sizes[] = {
        0, 1, 4097, 256 * TR_KIB - 1, 256 * TR_KIB, TR_MIB + 1, 3 * TR_MIB - 7};
    uint64_t seed = 1;
    tailrace_stream *stream = new_stream(true);
    for (size_t pair = 0; pair < 9; pair++) {
        tailrace_buffer *dst = new_buffer(kinds[pair / 3], 4 * TR_MIB);
        tailrace_buffer *src = new_buffer(kinds[pair % 3], 4 * TR_MIB);
        for (size_t i = 0; i < 2 * TR_COUNT_OF(sizes); i++)
            check_copy(address_in(dst), address_in(src), sizes[i / 2], i % 2 ? stream : NULL,
                       &seed);
        tailrace_buffer_destroy(dst);
        tailrace_buffer_destroy(src);
    }
    tailrace_stream_destroy(stream);
}

TEST(a_copy_wraps_round_its_window_into_untouched_pages)
{
    const size_t bytes = 70 * TR_MIB + 12345;
    char *source = random_bytes(bytes, 2);
    tailrace_buffer *device = new_buffer(TAILRACE_MEMORY_DEVICE, bytes);
    tailrace_buffer *fresh = new_buffer(TAILRACE_MEMORY_PAGEABLE, bytes + TR_MIB);
    char *dst = address_in(fresh) + TR_MIB / 2 + 3;
    uint64_t staged = bytes_by_route(TAILRACE_ROUTE_STAGED);

    assert_ok(tailrace_memcpy(address_in(device), source, bytes));
    assert_ok(tailrace_memcpy(dst, address_in(device), bytes));
    assert_same(dst, source, bytes);
    assert_true(dst[-1] == 0 && dst[bytes] == 0);
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_STAGED) - staged,
                     device_stages() ? 2 * bytes : 0);
    tailrace_buffer_destroy(device);
    tailrace_buffer_destroy(fresh);
    free(source);
}

static void *copy_at_random(void *number)
{
    uint64_t seed = (uintptr_t)number;
    tailrace_stream *stream = seed % 3 == 0 ? NULL : new_stream(seed % 3 == 1);
    tailrace_buffer *device = new_buffer(TAILRACE_MEMORY_DEVICE, 5 * TR_MIB);
    tailrace_buffer *host = new_buffer(TAILRACE_MEMORY_PAGEABLE, 5 * TR_MIB);
    for (int round = 0; round < 8; round++) {
        size_t bytes = random_next(&seed) % (4 * TR_MIB >> round / 2);
        check_copy(address_in(round % 2 ? host : device), address_in(round % 2 ? device : host),
                   bytes, stream, &seed);
    }
    tailrace_buffer_destroy(device);
    tailrace_buffer_destroy(host);
    tailrace_stream_destroy(stream);
    return NULL;
}

TEST(many_threads_at_once)
{
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, copy_at_random, (void *)i), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

TEST(bad_ranges_are_refused_by_name)
{
    const tailrace_status invalid = TAILRACE_ERROR_INVALID_ARGUMENT;
    char bytes[16] = "0123456789";
    assert_ok(tailrace_memcpy(NULL, NULL, 0));
    assert_ok(tailrace_memcpy(bytes, bytes, sizeof bytes));
    assert_fails(tailrace_memcpy(NULL, bytes, 1), invalid, "destination");
    assert_fails(tailrace_memcpy_async(bytes, NULL, 1, NULL), invalid, "source");
    assert_fails(tailrace_memcpy(bytes + 1, bytes, 2), invalid, "overlap");
    assert_fails(tailrace_memcpy(bytes + 8, bytes, SIZE_MAX), invalid, "address space");
    assert_string_equal(bytes, "0123456789");
}

int main(void)
{
    use_a_team();
    warm_up_ring();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_two_kinds_any_size_any_alignment),
        cmocka_unit_test(a_copy_wraps_round_its_window_into_untouched_pages),
        cmocka_unit_test(many_threads_at_once),
        cmocka_unit_test(bad_ranges_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

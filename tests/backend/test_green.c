/* Green contexts, which have streams of their own and share all else with the primary context. */
#include <stdlib.h>

#include "support/cuda_support.h"
#include "support/kernels.h"

#define BYTES (4 * TR_MIB)
#define RANGES 32

static void *primary;

static void start(void)
{
    primary = start_cuda();
    warm_up_ring();
}

static green_context enter_green(void)
{
    const green_context green = green_create();
    if (!green.handle)
        skip_in_child();
    assert_cu(cuCtxSetCurrent(green.context));
    return green;
}

static void end_green(green_context green)
{
    assert_cu(cuCtxSetCurrent(primary));
    assert_cu(cuGreenCtxDestroy(green.handle));
}

PROCESS_TEST(a_batch_runs_in_the_default_stream)
{
    start();
    enter_green();
    const size_t step = BYTES / RANGES;
    char *device = device_alloc(BYTES);
    char *sent = random_bytes(BYTES, 1);
    char *received = calloc(1, BYTES);
    tailrace_copy_range up[RANGES];
    tailrace_copy_range down[RANGES];
    for (size_t i = 0; i < RANGES; i++) { /* in reverse, so that no two ranges join up */
        char *there = device + (RANGES - 1 - i) * step;
        up[i] = (tailrace_copy_range){there, sent + i * step, step};
        down[i] = (tailrace_copy_range){received + i * step, there, step};
    }
    assert_ok(tailrace_memcpy_batch(up, RANGES, NULL));
    assert_ok(tailrace_memcpy_batch(down, RANGES, NULL));
    assert_same(received, sent, BYTES);
    free(sent);
    free(received);
}

PROCESS_TEST(any_number_of_them_share_one_ring)
{
    start();
    char *device = device_alloc(BYTES);
    const size_t pinned = pool_stats(TAILRACE_POOL_PINNED).charged_bytes;
    for (uint64_t round = 0; round < 4; round++) {
        const green_context green = enter_green();
        const uint64_t staged = bytes_by_route(TAILRACE_ROUTE_STAGED);
        check_round_trip(device, BYTES, NULL, round);
        check_round_trip(device, BYTES, green.stream, round + 10);
        assert_int_equal(bytes_by_route(TAILRACE_ROUTE_STAGED) - staged,
                         device_stages() ? 4 * BYTES : 0);
        if (round % 2)
            end_green(green);
    }
    assert_int_equal(pool_stats(TAILRACE_POOL_PINNED).charged_bytes, pinned);
}

PROCESS_TEST(what_is_made_in_one_outlives_it)
{
    start();
    const green_context green = enter_green();
    tailrace_stream *stream = new_stream(true);
    tailrace_stream *wrapped = NULL;
    tailrace_event *event = NULL;
    tailrace_buffer *kept = new_buffer(TAILRACE_MEMORY_DEVICE, BYTES);
    assert_ok(tailrace_stream_wrap(green.stream, &wrapped));
    assert_ok(tailrace_event_create(NULL, &event));
    enqueue_step(address_in(kept), 1, 1, wrapped);
    assert_ok(tailrace_event_record(event, wrapped));
    assert_ok(tailrace_buffer_destroy_async(new_buffer(TAILRACE_MEMORY_DEVICE, BYTES), wrapped));
    assert_ok(tailrace_buffer_destroy_async(new_buffer(TAILRACE_MEMORY_PINNED, BYTES), NULL));
    end_green(green);

    assert_fails(tailrace_stream_wait(wrapped), TAILRACE_ERROR_CONTEXT_LOST, "DESTROYED");
    assert_ok(tailrace_event_wait(event));
    enqueue_step(address_in(kept), 1, 1, stream);
    check_round_trip(address_in(kept), BYTES, stream, 1);
    assert_ok(tailrace_event_record(event, stream));
    tailrace_event_destroy(event);
    tailrace_stream_destroy(wrapped);
    tailrace_stream_destroy(stream);
    tailrace_buffer_destroy(kept);
    assert_ok(tailrace_pool_trim(TAILRACE_POOL_DEVICE, 0));
    assert_ok(tailrace_pool_trim(TAILRACE_POOL_PINNED, 0));
    assert_int_equal(pool_stats(TAILRACE_POOL_DEVICE).kept_bytes, 0);
}

PROCESS_TEST(memory_can_be_freed_while_a_dead_one_is_current)
{
    start();
    const green_context green = enter_green();
    tailrace_buffer_destroy(new_buffer(TAILRACE_MEMORY_DEVICE, BYTES));
    assert_cu(cuGreenCtxDestroy(green.handle));
    assert_ok(tailrace_pool_trim(TAILRACE_POOL_DEVICE, 0));
    assert_int_equal(pool_stats(TAILRACE_POOL_DEVICE).kept_bytes, 0);
    char byte = 0;
    assert_fails(tailrace_memcpy(&byte, "x", 1), TAILRACE_ERROR_CONTEXT_LOST, "DESTROYED");
}

/* A download in the background must follow the kernel before it, and precede what comes after. */
static void check_background_copy(char *device, void *handle, tailrace_memory_kind kind)
{
    tailrace_stream *stream = NULL;
    tailrace_copy *copy = NULL;
    tailrace_buffer *host = new_buffer(kind, BYTES);
    char *expected = random_bytes(BYTES, kind);
    assert_ok(tailrace_stream_wrap(handle, &stream));
    assert_ok(tailrace_memcpy_async(device, expected, BYTES, handle));
    enqueue_step(device, BYTES / 4, 1, stream);
    assert_ok(tailrace_copy_start(address_in(host), device, BYTES, handle, &copy));
    assert_ok(tailrace_copy_precede(copy, handle));
    enqueue_step(device, BYTES / 4, 2, stream);
    assert_ok(tailrace_copy_wait(copy));
    apply_step(expected, BYTES / 4, 1);
    assert_same(address_in(host), expected, BYTES);
    assert_ok(tailrace_stream_wait(stream));
    tailrace_copy_destroy(copy);
    tailrace_stream_destroy(stream);
    tailrace_buffer_destroy(host);
    free(expected);
}

PROCESS_TEST(background_copies_follow_a_green_stream_from_either_context)
{
    start();
    char *device = device_alloc(BYTES);
    for (int round = 0; round < 2; round++) {
        const tailrace_memory_kind kind = round ? TAILRACE_MEMORY_PINNED : TAILRACE_MEMORY_PAGEABLE;
        const green_context green = enter_green();
        check_background_copy(device, NULL, kind);
        check_background_copy(device, green.stream, kind);
        assert_cu(cuCtxSetCurrent(primary));
        check_background_copy(device, green.stream, kind);
        end_green(green);
        check_background_copy(device, NULL, kind);
    }
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_batch_runs_in_the_default_stream),
        cmocka_unit_test(any_number_of_them_share_one_ring),
        cmocka_unit_test(what_is_made_in_one_outlives_it),
        cmocka_unit_test(memory_can_be_freed_while_a_dead_one_is_current),
        cmocka_unit_test(background_copies_follow_a_green_stream_from_either_context),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

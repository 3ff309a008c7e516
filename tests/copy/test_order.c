/* Copies keep their place among the caller's other work. */
#include <pthread.h>
#include <stdlib.h>

#include "support/cuda_support.h"
#include "support/kernels.h"

#define LARGE (3 * TR_MIB)

static const size_t sizes[] = {4 * TR_KIB, LARGE}; /* one for the driver, one for the ring */

static tailrace_stream *wrap(void *handle)
{
    tailrace_stream *stream = NULL;
    assert_ok(tailrace_stream_wrap(handle, &stream));
    return stream;
}

/* Behind a shut gate: kernel, upload, kernel, download, with no wait between. */
static void check_sandwich(tailrace_stream *kernels, void *copies, bool blocking, size_t bytes)
{
    gate *held = gate_create();
    char *device = device_alloc(bytes);
    char *host = random_bytes(bytes, bytes);
    char *expected = random_bytes(bytes, bytes);
    uint32_t words = (uint32_t)(bytes / 4);
    apply_step(expected, words, 2);

    gate_shut(held, kernels);
    enqueue_step(device, words, 1, kernels);
    gate_open_soon(held);
    assert_ok(blocking ? tailrace_memcpy(device, host, bytes)
                       : tailrace_memcpy_async(device, host, bytes, copies));
    memset(host, 0, bytes); /* it has been consumed */
    enqueue_step(device, words, 2, kernels);
    assert_ok(blocking ? tailrace_memcpy(host, device, bytes)
                       : tailrace_memcpy_async(host, device, bytes, copies));
    assert_same(host, expected, bytes);

    gate_destroy(held);
    device_free(device);
    free(host);
    free(expected);
}

TEST(a_copy_follows_and_precedes_the_work_of_its_stream)
{
    tailrace_stream *blocking = new_stream(false);
    tailrace_stream *non_blocking = new_stream(true);
    tailrace_stream *per_thread = wrap(TR_CU_STREAM_PER_THREAD);
    for (size_t i = 0; i < TR_COUNT_OF(sizes); i++) {
        check_sandwich(NULL, NULL, false, sizes[i]);
        check_sandwich(non_blocking, non_blocking, false, sizes[i]);
        check_sandwich(non_blocking, tailrace_stream_handle(non_blocking), false, sizes[i]);
        check_sandwich(per_thread, TR_CU_STREAM_PER_THREAD, false, sizes[i]);
        /* Through the legacy stream's order with blocking ones. */
        check_sandwich(blocking, NULL, true, sizes[i]);
        check_sandwich(per_thread, NULL, true, sizes[i]);
        check_sandwich(NULL, blocking, false, sizes[i]);
    }
    tailrace_stream_destroy(blocking);
    tailrace_stream_destroy(non_blocking);
    tailrace_stream_destroy(per_thread);
}

static void fill_late(void *host)
{
    sleep_ms(20);
    random_fill(host, LARGE, 7);
}

TEST(a_staged_source_is_read_only_once_the_stream_gets_there)
{
    if (!device_stages())
        skip();
    tailrace_stream *blocking = new_stream(false);
    void *writers[] = {NULL, tailrace_stream_handle(blocking), NULL};
    void *copiers[] = {NULL, NULL, tailrace_stream_handle(blocking)};
    char *device = device_alloc(LARGE);
    char *expected = random_bytes(LARGE, 7);
    for (size_t i = 0; i < TR_COUNT_OF(writers); i++) {
        char *host = calloc(1, LARGE);
        assert_cu(cuLaunchHostFunc(writers[i], fill_late, host));
        assert_ok(tailrace_memcpy_async(device, host, LARGE, copiers[i]));
        check_device_holds(device, expected, LARGE);
        free(host);
    }
    device_free(device);
    free(expected);
    tailrace_stream_destroy(blocking);
}

TEST(a_copy_waits_for_a_stream_ordered_allocation)
{
    if (!current_device().memory_pools)
        skip();
    gate *held = gate_create();
    tailrace_stream *stream = new_stream(true);
    void *handle = tailrace_stream_handle(stream);
    char *expected = random_bytes(LARGE, 1);
    char *found = malloc(LARGE);
    tr_cu_address device = 0;

    gate_shut(held, stream);
    gate_open_soon(held);
    assert_cu(cuMemAllocAsync(&device, LARGE, handle));
    assert_cu(cuMemsetD8Async(device, 0, LARGE, handle));
    assert_ok(tailrace_memcpy_async((void *)(uintptr_t)device, expected, LARGE, handle));
    enqueue_step((void *)(uintptr_t)device, LARGE / 4, 5, stream);
    assert_ok(tailrace_memcpy_async(found, (void *)(uintptr_t)device, LARGE, handle));
    assert_cu(cuMemFreeAsync(device, handle));
    apply_step(expected, LARGE / 4, 5);
    assert_same(found, expected, LARGE);

    gate_destroy(held);
    tailrace_stream_destroy(stream);
    free(expected);
    free(found);
}

TEST(a_pinned_copy_is_only_enqueued)
{
    gate *held = gate_create();
    tailrace_buffer *pinned = new_buffer(TAILRACE_MEMORY_PINNED, LARGE);
    char *host = tailrace_buffer_host_address(pinned);
    char *device = device_alloc(LARGE);
    gate_shut(held, NULL);
    assert_ok(tailrace_memcpy_async(device, host, LARGE, NULL));
    random_fill(host, LARGE, 1);
    gate_open(held);
    check_device_holds(device, host, LARGE);
    gate_destroy(held);
    device_free(device);
    tailrace_buffer_destroy(pinned);
}

typedef struct stuck_copy {
    pthread_t thread;
    char *device;
    tailrace_stream *stream;
} stuck_copy;

static void *copy_behind_gate(void *argument)
{
    stuck_copy *stuck = argument;
    check_round_trip(stuck->device, 33 * TR_MIB, stuck->stream, address_of(stuck->device));
    return NULL;
}

TEST(copies_stuck_on_a_shut_stream_hold_nobody_else_up)
{
    if (!device_stages())
        skip();
    gate *held = gate_create();
    tailrace_stream *shut = new_stream(true);
    tailrace_stream *open = new_stream(true);
    char *device = device_alloc(LARGE);
    stuck_copy stuck[3];
    for (size_t i = 0; i < TR_COUNT_OF(stuck); i++)
        stuck[i] = (stuck_copy){.device = device_alloc(33 * TR_MIB), .stream = shut};

    gate_shut(held, shut);
    for (size_t i = 0; i < TR_COUNT_OF(stuck); i++)
        assert_int_equal(pthread_create(&stuck[i].thread, NULL, copy_behind_gate, &stuck[i]), 0);
    uint64_t staged = bytes_by_route(TAILRACE_ROUTE_STAGED);
    for (uint64_t round = 0; round < 10; round++, sleep_ms(20))
        check_round_trip(device, LARGE, open, round);
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_STAGED) - staged, 20 * LARGE);

    gate_open(held);
    for (size_t i = 0; i < TR_COUNT_OF(stuck); i++) {
        pthread_join(stuck[i].thread, NULL);
        device_free(stuck[i].device);
    }
    gate_destroy(held);
    device_free(device);
    tailrace_stream_destroy(shut);
    tailrace_stream_destroy(open);
}

TEST(a_copy_on_a_capturing_stream_is_replayed_with_the_graph)
{
    tailrace_stream *stream = new_stream(true);
    void *handle = tailrace_stream_handle(stream);
    char *device = device_alloc(LARGE);
    char *host = random_bytes(LARGE, 1);
    void *graph = NULL;
    void *executable = NULL;

    uint64_t captured = bytes_by_route(TAILRACE_ROUTE_CAPTURE);
    assert_cu(cuStreamBeginCapture_v2(handle, TR_CU_CAPTURE_MODE_GLOBAL));
    assert_ok(tailrace_memcpy_async(device, host, LARGE, stream));
    assert_cu(cuStreamEndCapture(handle, &graph));
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_CAPTURE) - captured, LARGE);

    assert_cu(cuGraphInstantiate(&executable, graph, NULL, NULL, 0));
    for (uint64_t seed = 2; seed < 4; seed++) {
        random_fill(host, LARGE, seed);
        assert_cu(cuGraphLaunch(executable, handle));
        check_device_holds(device, host, LARGE);
    }
    assert_cu(cuGraphExecDestroy(executable));
    assert_cu(cuGraphDestroy(graph));
    device_free(device);
    free(host);
    tailrace_stream_destroy(stream);
}

int main(void)
{
    use_a_team();
    start_cuda();
    warm_up_ring();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_follows_and_precedes_the_work_of_its_stream),
        cmocka_unit_test(a_staged_source_is_read_only_once_the_stream_gets_there),
        cmocka_unit_test(a_copy_waits_for_a_stream_ordered_allocation),
        cmocka_unit_test(a_pinned_copy_is_only_enqueued),
        cmocka_unit_test(copies_stuck_on_a_shut_stream_hold_nobody_else_up),
        cmocka_unit_test(a_copy_on_a_capturing_stream_is_replayed_with_the_graph),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

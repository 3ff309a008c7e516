/* Tailrace works in the program's contexts, and leaves them as they were. */
#include <pthread.h>
#include <stdlib.h>

#include "engine/ring.h"
#include "support/cuda_support.h"
#include "support/kernels.h"

#define BYTES TR_RING_PAYBACK_BYTES

static void *current_context(void)
{
    void *context = NULL;
    assert_cu(cuCtxGetCurrent(&context));
    return context;
}

static void check_staged_round_trip(char *device, void *stream)
{
    uint64_t staged = bytes_by_route(TAILRACE_ROUTE_STAGED);
    check_round_trip(device, BYTES, stream, staged);
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_STAGED) - staged,
                     device_stages() ? 2 * BYTES : 0);
}

PROCESS_TEST(a_thread_without_a_context_is_left_without)
{
    start_cuda();
    char *device = device_alloc(BYTES);
    assert_cu(cuCtxSetCurrent(NULL));
    check_staged_round_trip(device, NULL);
    assert_null(current_context());
    int mode = TR_CU_CAPTURE_MODE_GLOBAL;
    assert_cu(cuThreadExchangeStreamCaptureMode(&mode));
    assert_int_equal(mode, TR_CU_CAPTURE_MODE_GLOBAL);
}

PROCESS_TEST(a_programs_own_contexts_are_used_and_may_be_destroyed)
{
    assert_cu(cuInit(0));
    for (int round = 0; round < 3; round++) {
        void *context = NULL;
        assert_cu(cuCtxCreate_v2(&context, 0, 0));
        tailrace_stream *stream = new_stream(true);
        check_staged_round_trip(device_alloc(BYTES), stream);
        assert_ptr_equal(current_context(), context);
        assert_cu(cuCtxDestroy_v2(context));
        assert_fails(tailrace_stream_wait(stream), TAILRACE_ERROR_CONTEXT_LOST, "destroyed");
        tailrace_stream_destroy(stream);
    }
    unsigned flags = 0;
    int active = 1;
    assert_cu(cuDevicePrimaryCtxGetState(0, &flags, &active));
    assert_false(active);
}

static void assert_no_kernel_ran(void)
{
    if (sim_find())
        assert_int_equal(sim_find()->calls("cuLaunchKernel"), 0);
}

PROCESS_TEST(no_kernel_moves_a_strided_array_of_another_context)
{
    char *theirs = alloc_in_another_context(6);
    char *ours = device_alloc(6);
    const size_t shape[] = {2, 3};
    const ptrdiff_t transposed[] = {1, 2};
    const tailrace_nd_range up = {theirs, "abcdef", 1, 2, shape, transposed, NULL};
    assert_ok(tailrace_memcpy_nd(&up, 1, NULL));
    const tailrace_nd_range across = {ours, theirs, 1, 2, shape, NULL, transposed};
    assert_ok(tailrace_memcpy_nd(&across, 1, NULL));
    check_device_holds(theirs, "adbecf", 6);
    check_device_holds(ours, "abcdef", 6);
    assert_no_kernel_ran();
}

PROCESS_TEST(rows_of_another_context_are_copied_only_without_a_kernel)
{
    char *theirs = alloc_in_another_context(4);
    const int32_t indices[] = {1, 0};
    tailrace_rows_copy copy = {sizeof copy,
                               .width = 2,
                               .count = 2,
                               .dst = theirs,
                               .dst_rows = 2,
                               .src = "abcd",
                               .src_rows = 2,
                               .src_indices = indices,
                               .src_index_bytes = sizeof *indices};
    assert_ok(tailrace_memcpy_rows(&copy, NULL));
    check_device_holds(theirs, "cdab", 4);

    copy.dst_indices = indices;
    copy.dst_index_bytes = sizeof *indices;
    assert_fails(tailrace_memcpy_rows(&copy, NULL), TAILRACE_ERROR_UNSUPPORTED,
                 "destination is memory of another context");
    copy.src = theirs;
    copy.dst = device_alloc(4);
    assert_fails(tailrace_memcpy_rows(&copy, NULL), TAILRACE_ERROR_UNSUPPORTED,
                 "source is memory of another context");
    assert_no_kernel_ran();
}

PROCESS_TEST(a_stream_of_another_gpu_takes_the_copy_there)
{
    int count = 0;
    assert_ok(tailrace_device_count(&count));
    if (count < 2)
        skip_in_child();
    assert_ok(tailrace_device_select(1));
    char *device = device_alloc(BYTES);
    tailrace_stream *stream = new_stream(true);
    assert_ok(tailrace_device_select(0));
    void *context = current_context();

    check_staged_round_trip(device, tailrace_stream_handle(stream));
    check_staged_round_trip(device, NULL);
    assert_ptr_equal(current_context(), context);

    tailrace_event *event = NULL;
    assert_ok(tailrace_event_create(NULL, &event));
    assert_fails(tailrace_event_record(event, stream), TAILRACE_ERROR_INVALID_ARGUMENT,
                 "(device 0) and the stream (device 1)");
    tailrace_event_destroy(event);
    tailrace_stream_destroy(stream);
}

PROCESS_TEST(after_a_reset_old_objects_say_so_and_new_work_runs)
{
    start_cuda();
    for (uint32_t round = 0; round < 2; round++) {
        tailrace_stream *stream = new_stream(false);
        tailrace_buffer *buffer = new_buffer(TAILRACE_MEMORY_DEVICE, BYTES);
        tailrace_buffer *pinned = new_buffer(TAILRACE_MEMORY_PINNED, TR_MIB);
        tailrace_event *event = NULL;
        assert_ok(tailrace_event_create(NULL, &event));
        char *device = tailrace_buffer_device_address(buffer);
        check_staged_round_trip(device, stream);

        uint32_t word = 4;
        assert_ok(tailrace_memcpy(device, &word, sizeof word));
        enqueue_step(device, 1, round, stream);
        assert_ok(tailrace_memcpy(&word, device, sizeof word));
        assert_int_equal(word, 12 + round);

        assert_cu(cuDevicePrimaryCtxReset(0));
        assert_fails(tailrace_stream_wait(stream), TAILRACE_ERROR_CONTEXT_LOST, "reset");
        assert_fails(tailrace_event_record(event, NULL), TAILRACE_ERROR_CONTEXT_LOST, "reset");
        /* What is made now may get the old addresses, and must outlive the old objects. */
        tailrace_buffer *successor = new_buffer(TAILRACE_MEMORY_DEVICE, BYTES);
        tailrace_stream_destroy(stream);
        tailrace_event_destroy(event);
        tailrace_buffer_destroy(buffer);
        tailrace_buffer_destroy(pinned);
        check_round_trip(tailrace_buffer_device_address(successor), TR_MIB, NULL, round);
        tailrace_buffer_destroy(successor);
    }
    if (sim_find())
        assert_int_equal(sim_find()->counters().peak_pinned_bytes, TR_RING_BYTES + TR_MIB);
}

static void *first_use(void *device)
{
    tailrace_stream *stream = new_stream(true);
    check_staged_round_trip(device, stream);
    check_round_trip(device, 100, stream, 1);
    tailrace_buffer_destroy(new_buffer(TAILRACE_MEMORY_PINNED, TR_MIB));
    tailrace_stream_destroy(stream);
    return NULL;
}

PROCESS_TEST(first_use_leaves_another_threads_capture_valid)
{
    start_cuda();
    char *device = device_alloc(BYTES);
    void *stream = NULL;
    void *graph = NULL;
    assert_cu(cuStreamCreate(&stream, TR_CU_STREAM_NON_BLOCKING));
    assert_cu(cuStreamBeginCapture_v2(stream, TR_CU_CAPTURE_MODE_GLOBAL));
    assert_cu(cuMemsetD8Async(address_of(device), 1, 100, stream));

    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, first_use, device), 0);
    pthread_join(other, NULL);

    size_t nodes = 0;
    assert_cu(cuStreamEndCapture(stream, &graph));
    assert_cu(cuGraphGetNodes(graph, NULL, &nodes));
    assert_int_equal(nodes, 1);
    assert_cu(cuGraphDestroy(graph));
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thread_without_a_context_is_left_without),
        cmocka_unit_test(a_programs_own_contexts_are_used_and_may_be_destroyed),
        cmocka_unit_test(no_kernel_moves_a_strided_array_of_another_context),
        cmocka_unit_test(rows_of_another_context_are_copied_only_without_a_kernel),
        cmocka_unit_test(a_stream_of_another_gpu_takes_the_copy_there),
        cmocka_unit_test(after_a_reset_old_objects_say_so_and_new_work_runs),
        cmocka_unit_test(first_use_leaves_another_threads_capture_valid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

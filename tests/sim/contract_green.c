/* The contract on green contexts. */
#include "fixture.h"

static void a_green_context_has_no_per_thread_stream(void **state)
{
    const fixture *f = *state;
    const green_context green = green_create();
    SKIP_UNLESS(green.handle);
    void *found = &found;
    OK(cuStreamGetGreenCtx(NULL, &found));
    assert_null(found);
    OK(cuStreamGetCtx(green.stream, &found));
    assert_ptr_equal(found, green.context);

    OK(cuCtxPushCurrent_v2(green.context));
    OK(cuStreamGetGreenCtx(NULL, &found));
    assert_ptr_equal(found, green.handle);
    EXPECT(TR_CU_INVALID_HANDLE, cuStreamQuery(TR_CU_STREAM_PER_THREAD));
    EXPECT(TR_CU_INVALID_HANDLE,
           cuMemcpyAsync(f->device[0], f->device[1], BYTES, TR_CU_STREAM_PER_THREAD));
    OK(cuCtxPopCurrent_v2(&found));
    OK(cuStreamDestroy_v2(green.stream));
    OK(cuGreenCtxDestroy(green.handle));
}

static void only_its_streams_end_with_it(void **state)
{
    const fixture *f = *state;
    const green_context green = green_create();
    SKIP_UNLESS(green.handle);
    tr_cu_address memory;
    void *event, *stream, *found;
    unsigned flags = 0;
    OK(cuCtxPushCurrent_v2(green.context));
    OK(cuMemAlloc_v2(&memory, BYTES));
    OK(cuEventCreate(&event, 0));
    OK(cuStreamCreate(&stream, 0));
    OK(cuStreamGetFlags(stream, &flags));
    OK(cuEventRecord(f->event, NULL));
    OK(cuCtxPopCurrent_v2(&found));
    assert_int_equal(flags, TR_CU_STREAM_NON_BLOCKING);
    assert_ptr_equal(pointer_query(memory).context, f->context);
    OK(cuEventRecord(event, f->streams[0]));
    OK(cuEventRecord(f->event, green.stream));

    OK(cuGreenCtxDestroy(green.handle));
    EXPECT(TR_CU_CONTEXT_IS_DESTROYED, cuStreamQuery(green.stream));
    EXPECT(TR_CU_CONTEXT_IS_DESTROYED, cuStreamGetCtx(stream, &found));
    OK(cuEventSynchronize(f->event));
    OK(cuEventDestroy_v2(event));
    device_write(memory, BYTES, 1);
    assert_true(device_is(memory, BYTES, 1));
    OK(cuMemFree_v2(memory));
}

static void asking_for_one_leaves_a_capture_valid(void **state)
{
    const fixture *f = *state;
    SKIP_UNLESS(cuStreamGetGreenCtx);
    void *green, *graph;
    OK(cuStreamBeginCapture_v2(f->streams[0], TR_CU_CAPTURE_MODE_GLOBAL));
    OK(cuStreamGetGreenCtx(NULL, &green));
    OK(cuStreamEndCapture(f->streams[0], &graph));
    OK(cuGraphDestroy(graph));
}

int contract_test_green(void)
{
    const struct CMUnitTest green[] = {
        FIXTURE_TEST(a_green_context_has_no_per_thread_stream),
        FIXTURE_TEST(only_its_streams_end_with_it),
        FIXTURE_TEST(asking_for_one_leaves_a_capture_valid),
    };
    return cmocka_run_group_tests(green, NULL, NULL);
}

/* What a pipeline asks of the driver, and how it bears the driver's failures. */
#include "pipeline/trial.h"
#include "support/cuda_support.h"

#define PINNED TAILRACE_MEMORY_PINNED

static const sim_control *sim;

static uint64_t allocating_calls(void)
{
    return sim->calls("cuMemAlloc") + sim->calls("cuMemHostAlloc") +
           sim->calls("cuMemHostRegister") + sim->calls("cuStreamCreateWithPriority");
}

PROCESS_TEST(a_warm_run_allocates_nothing_and_never_waits_for_the_device)
{
    for (tailrace_schedule schedule = 0; schedule < TAILRACE_SCHEDULE_MANAGED; schedule++) {
        trial t = {.count = 2000, .kinds = {PINNED, 0, 0, PINNED}};
        trial_open(&t);
        t.options.schedule = schedule;
        t.options.device_memory = 16 * TR_KIB;
        tailrace_pipeline *pipeline = trial_pipeline(&t);
        trial_run(&t, pipeline);

        sim->reset_counters();
        const sim_counters before = sim->counters();
        assert_true(trial_run(&t, pipeline).chunks > 2);
        assert_int_equal(allocating_calls(), 0);
        assert_int_equal(sim->counters().device_waits, 0);
        assert_int_equal(sim->counters().events, before.events);
        tailrace_pipeline_destroy(pipeline);
        trial_close(&t);
    }
    assert_int_equal(sim->counters().streams, 0);
    assert_int_equal(sim->counters().events, 0);
}

static int do_nothing(const tailrace_chunk *chunk, void *user)
{
    (void)chunk;
    (void)user;
    return 0;
}

static tailrace_pipeline *new_reader(size_t device_memory)
{
    const tailrace_pipeline_options options = {
        .struct_size = sizeof options,
        .launch = do_nothing,
        .inputs = {{.element_bytes = 1}},
        .device_memory = device_memory,
    };
    tailrace_pipeline *pipeline = NULL;
    assert_ok(tailrace_pipeline_create(&options, &pipeline));
    return pipeline;
}

static tailrace_status read_bytes(tailrace_pipeline *pipeline, size_t bytes)
{
    static char zeros[20 * TR_MIB];
    const tailrace_job job = {.struct_size = sizeof job, .count = bytes, .inputs = {zeros}};
    return tailrace_pipeline_run(pipeline, &job);
}

PROCESS_TEST(the_device_gives_no_more_than_the_budget_for_ten_times_the_data)
{
    tailrace_pipeline *pipeline = new_reader(2 * TR_MIB);
    sim->reset_counters();
    const uint64_t before = sim->counters().device_bytes;
    assert_ok(read_bytes(pipeline, 2 * TR_MIB));
    assert_ok(read_bytes(pipeline, 20 * TR_MIB));
    assert_in_range(sim->counters().peak_device_bytes - before, 1, 2 * TR_MIB);
    tailrace_pipeline_destroy(pipeline);
}

PROCESS_TEST(the_budget_holds_after_the_pool_has_rounded_up)
{
    for (size_t budget = 1100; budget < 2 * TR_MIB; budget = budget * 5 + 1) {
        tailrace_pipeline *pipeline = new_reader(budget);
        assert_ok(tailrace_pool_trim(TAILRACE_POOL_DEVICE, 0));
        sim->reset_counters();
        const uint64_t before = sim->counters().device_bytes;
        assert_ok(read_bytes(pipeline, 2 * budget));
        assert_in_range(sim->counters().peak_device_bytes - before, budget / 2, budget);
        tailrace_pipeline_destroy(pipeline);
    }
}

PROCESS_TEST(the_budget_holds_while_jobs_grow)
{
    const size_t budget = 64 * TR_KIB;
    tailrace_pipeline *pipeline = new_reader(budget);
    sim->reset_counters();
    const uint64_t before = sim->counters().device_bytes;
    for (size_t bytes = budget / 8; bytes <= budget; bytes += budget / 8)
        assert_ok(read_bytes(pipeline, bytes));
    assert_in_range(sim->counters().peak_device_bytes - before, 1, budget);
    tailrace_pipeline_destroy(pipeline);

    tailrace_pool_stats pool = {.struct_size = sizeof pool};
    assert_ok(tailrace_pool_describe(TAILRACE_POOL_DEVICE, &pool));
    assert_int_equal(pool.used_bytes, 0);
}

PROCESS_TEST(chunks_shrink_to_what_the_device_has_left)
{
    sim->set_device_memory(64 * TR_MIB);
    start_cuda();
    device_alloc(59 * TR_MIB);
    tailrace_pipeline *pipeline = new_reader(0);
    assert_ok(read_bytes(pipeline, 20 * TR_MIB));
    assert_in_range(report_of(pipeline).memory_bytes, 1, 5 * TR_MIB);
    sim->reset_counters();
    assert_ok(read_bytes(pipeline, 20 * TR_MIB));
    assert_int_equal(sim->calls("cuMemAlloc"), 0);
    tailrace_pipeline_destroy(pipeline);
}

static size_t memory_to_read(tailrace_pipeline *pipeline, size_t bytes)
{
    assert_ok(read_bytes(pipeline, bytes));
    return report_of(pipeline).memory_bytes;
}

PROCESS_TEST(a_run_that_found_no_memory_does_not_shrink_the_next)
{
    tailrace_pipeline *pipeline = new_reader(0);
    sim->fail_always("cuMemAlloc", 1, TR_CU_OUT_OF_MEMORY);
    assert_int_equal(read_bytes(pipeline, 4096), TAILRACE_ERROR_OUT_OF_MEMORY);
    sim->clear_failures();
    assert_true(memory_to_read(pipeline, 4096) >= 4096);
    tailrace_pipeline_destroy(pipeline);
}

PROCESS_TEST(a_lack_of_mapped_memory_does_not_shrink_chunks_on_the_device)
{
    static char zeros[64 * TR_KIB];
    tailrace_pipeline *pipeline = new_reader(0);
    const size_t before = memory_to_read(pipeline, sizeof zeros);

    sim->refuse_pins_above(sizeof zeros / 4);
    const tailrace_job job = {.struct_size = sizeof job, .count = sizeof zeros, .inputs = {zeros}};
    tailrace_comparison table = {.struct_size = sizeof table};
    assert_ok(tailrace_pipeline_compare(pipeline, &job, &table));
    assert_in_range(table.chunk_elements[TAILRACE_SCHEDULE_ZERO_COPY], 1, sizeof zeros / 4);
    assert_int_equal(memory_to_read(pipeline, sizeof zeros), before);
    tailrace_pipeline_destroy(pipeline);
}

PROCESS_TEST(arrays_on_the_device_are_not_copied)
{
    const tailrace_memory_kind device = TAILRACE_MEMORY_DEVICE;
    trial t = {.count = 100, .kinds = {device, PINNED, device, device}};
    trial_open(&t);
    tailrace_pipeline *pipeline = trial_pipeline(&t);
    sim->reset_counters();
    assert_ok(tailrace_pipeline_run(pipeline, &t.job));
    assert_int_equal(sim->counters().bytes_copied, t.count);
    tailrace_pipeline_destroy(pipeline);
    trial_close(&t);
}

PROCESS_TEST(an_array_of_another_context_is_copied)
{
    char *theirs = alloc_in_another_context(100);
    tailrace_pipeline *pipeline = new_reader(0);
    const tailrace_job job = {sizeof job, .count = 100, .inputs = {theirs}};
    sim->reset_counters();
    assert_ok(tailrace_pipeline_run(pipeline, &job));
    assert_int_equal(sim->counters().bytes_copied, job.count);
    tailrace_pipeline_destroy(pipeline);
}

static int note_device(trial *t, const tailrace_chunk *chunk)
{
    ((size_t *)t->hook_context)[chunk->device]++;
    return 0;
}

PROCESS_TEST(it_uses_the_current_gpu_or_spreads_over_a_list)
{
    size_t chunks[2] = {0};
    assert_ok(tailrace_device_select(1));
    trial t = {.count = 100, .halo = 3, .hook = note_device, .hook_context = chunks};
    trial_open(&t);
    t.options.chunk_elements = 10;
    trial_run_once(&t);
    assert_same(chunks, ((size_t[]){0, 10}), sizeof chunks);

    t.options.devices = (int[]){0, 1};
    t.options.device_count = 2;
    trial_run_once(&t);
    assert_same(chunks, ((size_t[]){5, 15}), sizeof chunks);
    int current = 0;
    assert_ok(tailrace_device_current(&current));
    assert_int_equal(current, 1);

    tailrace_pipeline *none = NULL;
    t.options.devices = (int[]){0, 2};
    assert_fails(tailrace_pipeline_create(&t.options, &none), TAILRACE_ERROR_NO_DEVICE, "device 2");
    assert_int_equal(sim->counters().streams, 0);
    trial_close(&t);
}

PROCESS_TEST(the_managed_schedule_prefetches_each_chunk_and_needs_managed_memory)
{
    trial t = {.count = 100};
    trial_open(&t);
    t.options.schedule = TAILRACE_SCHEDULE_MANAGED;
    t.options.chunk_elements = 10;
    tailrace_pipeline *pipeline = trial_pipeline(&t);
    assert_fails(tailrace_pipeline_run(pipeline, &t.job), TAILRACE_ERROR_UNSUPPORTED, "managed");
    trial_close(&t);

    t.kinds[FIELD] = t.kinds[RESULT] = TAILRACE_MEMORY_MANAGED;
    trial_open(&t);
    sim->reset_counters();
    trial_run(&t, pipeline);
    assert_int_equal(sim->calls("cuMemPrefetchAsync"), 10 * 3); /* both in, and the result out */
    tailrace_pipeline_destroy(pipeline);
    trial_close(&t);
}

PROCESS_TEST(a_failed_call_ends_the_run_and_the_next_one_works)
{
    static const char *const entries[] = {"cuMemcpyAsync", "cuEventRecord", "cuStreamWaitEvent"};
    trial t = {.count = 120, .kinds = {0, 0, PINNED, PINNED}};
    trial_open(&t);
    t.options.chunk_elements = 10;
    tailrace_pipeline *pipeline = trial_pipeline(&t);
    for (size_t i = 0; i < TR_COUNT_OF(entries); i++) {
        for (uint64_t nth = 1; nth < 24; nth += 5) {
            sim->fail_once(entries[i], nth, TR_CU_NOT_SUPPORTED);
            assert_int_not_equal(tailrace_pipeline_run(pipeline, &t.job), TAILRACE_OK);
            assert_non_null(strstr(tailrace_last_error(), entries[i]));
            trial_run(&t, pipeline);
        }
    }
    tailrace_pipeline_destroy(pipeline);
    trial_close(&t);
}

static int fault(trial *t, const tailrace_chunk *chunk)
{
    (void)t;
    if (chunk->index == 5)
        sim->raise_sticky_error(TR_CU_ILLEGAL_ADDRESS);
    return 0;
}

PROCESS_TEST(a_kernels_fault_is_reported_and_hangs_nothing)
{
    trial t = {.count = 200, .hook = fault};
    trial_open(&t);
    t.options.chunk_elements = 10;
    tailrace_pipeline *pipeline = trial_pipeline(&t);
    assert_fails(tailrace_pipeline_run(pipeline, &t.job), TAILRACE_ERROR_DRIVER, "ILLEGAL_ADDRESS");
    tailrace_pipeline_destroy(pipeline);
    trial_close(&t);
}

static int fail_on_the_second_gpu(trial *t, const tailrace_chunk *chunk)
{
    (void)t;
    return chunk->device == 1 && chunk->index > 4;
}

PROCESS_TEST(a_failure_on_one_gpu_ends_the_run_on_both)
{
    for (tailrace_schedule schedule = 1; schedule < TAILRACE_SCHEDULE_MANAGED; schedule++) {
        trial t = {.count = 400, .hook = fail_on_the_second_gpu};
        trial_open(&t);
        t.options.schedule = schedule;
        t.options.chunk_elements = 10;
        t.options.devices = (int[]){0, 1};
        t.options.device_count = 2;
        tailrace_pipeline *pipeline = trial_pipeline(&t);
        assert_fails(tailrace_pipeline_run(pipeline, &t.job), TAILRACE_ERROR_CALLBACK, "50 to 59");
        trial_check(&t, 50);

        t.hook = NULL;
        sim->fail_once("cuEventRecord", 17, TR_CU_NOT_SUPPORTED);
        assert_int_not_equal(tailrace_pipeline_run(pipeline, &t.job), TAILRACE_OK);
        trial_run(&t, pipeline);
        tailrace_pipeline_destroy(pipeline);
        trial_close(&t);
    }
}

PROCESS_TEST(after_a_reset_it_can_only_be_destroyed)
{
    start_cuda();
    tailrace_pipeline *pipeline = new_reader(0);
    assert_ok(read_bytes(pipeline, 100));
    assert_cu(cuDevicePrimaryCtxReset(0));
    assert_fails(read_bytes(pipeline, 100), TAILRACE_ERROR_CONTEXT_LOST, "reset");
    tailrace_pipeline_destroy(pipeline);
}

PROCESS_TEST(it_follows_either_default_stream_and_refuses_a_capture)
{
    start_cuda();
    trial t = {.count = 100, .kinds = {TAILRACE_MEMORY_DEVICE, 0, PINNED}};
    trial_open(&t);
    tailrace_pipeline *pipeline = trial_pipeline(&t);
    void *const streams[] = {NULL, TR_CU_STREAM_LEGACY, TR_CU_STREAM_PER_THREAD};
    for (unsigned i = 0; i < TR_COUNT_OF(streams); i++) {
        assert_cu(cuMemsetD8Async(address_of(t.job.inputs[0]), (unsigned char)i, 400,
                                  TR_CU_STREAM_PER_THREAD));
        memset(t.before[FIELD], (int)i, 400);
        t.job.stream = streams[i];
        assert_ok(tailrace_pipeline_run(pipeline, &t.job));
        trial_check(&t, t.count);
    }
    assert_cu(cuStreamBeginCapture_v2(t.job.stream, TR_CU_CAPTURE_MODE_RELAXED));
    assert_fails(tailrace_pipeline_run(pipeline, &t.job), TAILRACE_ERROR_UNSUPPORTED, "captured");
    void *graph;
    assert_cu(cuStreamEndCapture(t.job.stream, &graph));
    tailrace_pipeline_destroy(pipeline);
    trial_close(&t);
}

PROCESS_TEST(a_background_copy_refuses_a_capture_and_leaves_it_valid)
{
    static char host[64];
    start_cuda();
    void *device = device_alloc(sizeof host);
    void *const stream = TR_CU_STREAM_PER_THREAD;
    tailrace_copy *copy = NULL;
    assert_ok(tailrace_copy_start(device, host, sizeof host, stream, &copy));
    assert_ok(tailrace_copy_wait(copy));

    assert_cu(cuStreamBeginCapture_v2(stream, TR_CU_CAPTURE_MODE_RELAXED));
    tailrace_copy *none = NULL;
    assert_fails(tailrace_copy_start(device, host, sizeof host, stream, &none),
                 TAILRACE_ERROR_UNSUPPORTED, "captured");
    assert_fails(tailrace_copy_precede(copy, stream), TAILRACE_ERROR_UNSUPPORTED, "captured");
    void *graph;
    assert_cu(cuStreamEndCapture(stream, &graph));
    tailrace_copy_destroy(copy);
}

int main(void)
{
    use_a_team();
    sim = sim_find();
    if (!sim)
        return 77;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_warm_run_allocates_nothing_and_never_waits_for_the_device),
        cmocka_unit_test(the_device_gives_no_more_than_the_budget_for_ten_times_the_data),
        cmocka_unit_test(the_budget_holds_after_the_pool_has_rounded_up),
        cmocka_unit_test(the_budget_holds_while_jobs_grow),
        cmocka_unit_test(chunks_shrink_to_what_the_device_has_left),
        cmocka_unit_test(a_run_that_found_no_memory_does_not_shrink_the_next),
        cmocka_unit_test(a_lack_of_mapped_memory_does_not_shrink_chunks_on_the_device),
        cmocka_unit_test(arrays_on_the_device_are_not_copied),
        cmocka_unit_test(an_array_of_another_context_is_copied),
        cmocka_unit_test(it_uses_the_current_gpu_or_spreads_over_a_list),
        cmocka_unit_test(the_managed_schedule_prefetches_each_chunk_and_needs_managed_memory),
        cmocka_unit_test(a_failed_call_ends_the_run_and_the_next_one_works),
        cmocka_unit_test(a_kernels_fault_is_reported_and_hangs_nothing),
        cmocka_unit_test(a_failure_on_one_gpu_ends_the_run_on_both),
        cmocka_unit_test(after_a_reset_it_can_only_be_destroyed),
        cmocka_unit_test(it_follows_either_default_stream_and_refuses_a_capture),
        cmocka_unit_test(a_background_copy_refuses_a_capture_and_leaves_it_valid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

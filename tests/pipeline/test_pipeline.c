/* What a pipeline promises beyond the right bytes: overlap, budgets, stopping and refusals. */
#include <stdlib.h>

#include "pipeline/pipeline.h"
#include "pipeline/trial.h"
#include "support/kernels.h"

#define PINNED TAILRACE_MEMORY_PINNED

static trial *open_in(tailrace_memory_kind kind, trial *t)
{
    for (size_t i = 0; i < ARRAYS; i++)
        t->kinds[i] = kind;
    trial_open(t);
    return t;
}

TEST(a_time_loop_reruns_it_on_other_buffers_and_counts)
{
    trial even = {.count = 500, .halo = 2, .periodic = true};
    trial odd = {.count = 1700, .halo = 2, .periodic = true};
    trial_open(&even);
    open_in(PINNED, &odd);
    even.options.device_memory = 16 * TR_KIB;
    tailrace_pipeline *pipeline = trial_pipeline(&even);
    for (int step = 0; step < 4; step++)
        assert_in_range(trial_run(step % 2 ? &odd : &even, pipeline).memory_bytes, 1, 16 * TR_KIB);
    tailrace_pipeline_destroy(pipeline);
    trial_close(&odd);
    trial_close(&even);
}

static int note_chunk(const tailrace_chunk *chunk, void *sizes)
{
    assert_null(chunk->outputs[0]);
    assert_non_null(chunk->scratch);
    assert_int_equal((uintptr_t)chunk->scratch % 256, 0);
    ((size_t *)sizes)[chunk->index] = chunk->count;
    return 0;
}

TEST(a_reduction_with_a_fixed_chunk_is_cut_alike_under_every_schedule)
{
    static const float values[1000];
    for (tailrace_schedule schedule = 1; schedule < TAILRACE_SCHEDULE_MANAGED; schedule++) {
        size_t sizes[4] = {0};
        const tailrace_pipeline_options options = {
            .struct_size = sizeof options,
            .launch = note_chunk,
            .inputs = {{.element_bytes = sizeof(float)}},
            .scratch_bytes = 100,
            .schedule = schedule,
            .chunk_elements = 333,
            .device_memory = 4000,
        };
        const tailrace_job job = {sizeof job, TR_COUNT_OF(values), {values}, .user = sizes};
        tailrace_pipeline *pipeline = NULL;
        assert_ok(tailrace_pipeline_create(&options, &pipeline));
        assert_ok(tailrace_pipeline_run(pipeline, &job));
        assert_same(sizes, ((size_t[]){333, 333, 333, 1}), sizeof sizes);
        tailrace_pipeline_destroy(pipeline);
    }
}

TEST(the_first_chunks_are_timed_and_their_times_resize_the_later_ones)
{
    trial t = {.count = 2000};
    open_in(PINNED, &t)->options.schedule = TAILRACE_SCHEDULE_PER_ENGINE;
    t.options.device_memory = 32 * TR_KIB;
    tailrace_pipeline *pipeline = trial_pipeline(&t);
    const size_t chunks = trial_run(&t, pipeline).chunks;
    tr_tuning *tuning = &pipeline->tunings[TAILRACE_SCHEDULE_PER_ENGINE];
    assert_true(chunks > 1);
    assert_int_equal(tuning->samples, tr_min(chunks, TR_TUNING_SAMPLES));
    assert_true(tuning->costs.seconds[TR_COMPUTE] > 0);

    /* Times of our own, so that the outcome does not depend on this machine. */
    tuning->samples = TR_TUNING_SAMPLES;
    tuning->costs = (tr_costs){{2e-6, 2e-6, 2e-6}};
    /* 8 ms to hide at 8 us a chunk; or 5 ms at 60 us, where the CPU makes the copies. */
    assert_int_equal(trial_run(&t, pipeline).chunk_elements, tuning->work.needs_cpu ? 192 : 56);
    tailrace_pipeline_destroy(pipeline);
    trial_close(&t);
}

static void check_alternative(tailrace_memory_kind kind, tailrace_schedule alternative)
{
    trial t = {.count = 520, .words = 1024, .layers = 2};
    open_in(kind, &t)->options.touches_once = true;
    t.options.device_memory = 6 * TR_MIB;
    tailrace_pipeline *pipeline = trial_pipeline(&t);
    assert_ok(tailrace_pipeline_run(pipeline, &t.job));
    const tailrace_pipeline_report first = report_of(pipeline);
    const size_t held = pool_stats(TAILRACE_POOL_DEVICE).used_bytes;

    /* Times of our own, so that the outcome does not depend on this machine. */
    pipeline->tunings[first.schedule].costs = (tr_costs){{1, 0, 1}};
    const tailrace_pipeline_report second = trial_run(&t, pipeline);
    assert_int_equal(second.schedule, alternative);
    assert_in_range(second.memory_bytes, 1, first.memory_bytes);
    assert_int_equal(pool_stats(TAILRACE_POOL_DEVICE).used_bytes, held);
    assert_int_equal(pipeline->history.times.runs[1], 1);

    pipeline->history.times = (tr_run_times){{3, 3}, {{1, 1, 1}, {2, 2, 2}}};
    assert_int_equal(trial_run(&t, pipeline).schedule, first.schedule);
    assert_int_equal(pipeline->history.times.runs[0], 4);
    tailrace_pipeline_destroy(pipeline);
    trial_close(&t);
}

TEST(auto_times_another_schedule_on_a_rerun_in_the_same_memory)
{
    if (current_device().backend == TAILRACE_BACKEND_HOST || current_device().integrated)
        skip();
    check_alternative(TAILRACE_MEMORY_PAGEABLE, TAILRACE_SCHEDULE_SEQUENTIAL);
    check_alternative(PINNED, TAILRACE_SCHEDULE_ZERO_COPY);
}

/* Reads what a copy engine may be writing. */
__attribute__((no_sanitize("thread"))) static uint64_t peek(const volatile uint64_t *word)
{
    return *word;
}

/* While chunk 1's kernel is held, chunk 2 must go up and run, and chunk 0 must come down. */
static int hold_the_second_chunk(trial *t, const tailrace_chunk *chunk)
{
    if (chunk->index == 1)
        gate_shut(t->hook_context, chunk->stream);
    if (chunk->index != 2)
        return 0;
    assert_ok(tailrace_stream_wait(chunk->stream));
    const uint64_t tag = (uint8_t)t->before[BYTES][0];
    for (int waited = 0; waited < 10000 && peek(t->job.outputs[1]) != tag; waited++)
        sleep_ms(1);
    const bool arrived = peek(t->job.outputs[1]) == tag;
    gate_open(t->hook_context);
    return !arrived;
}

TEST(copies_and_kernels_of_different_chunks_overlap)
{
    const tailrace_memory_kind kinds[] = {PINNED, TAILRACE_MEMORY_PAGEABLE};
    for (size_t i = 0; i < TR_COUNT_OF(kinds); i++) {
        trial t = {.count = 600, .hook_context = gate_create()};
        open_in(kinds[i], &t)->options.chunk_elements = 100;
        t.options.schedule = TAILRACE_SCHEDULE_PER_ENGINE;
        tailrace_pipeline *pipeline = trial_pipeline(&t);
        trial_run(&t, pipeline); /* loading the kernel may wait for the device */
        t.hook = hold_the_second_chunk;
        trial_run(&t, pipeline);
        tailrace_pipeline_destroy(pipeline);
        gate_destroy(t.hook_context);
        trial_close(&t);
    }
}

TEST(a_run_starts_after_the_callers_stream)
{
    trial t = {.count = 400};
    open_in(TAILRACE_MEMORY_MAPPED, &t);
    tailrace_stream *stream = new_stream(true);
    gate *held = gate_create();
    tailrace_pipeline *pipeline = trial_pipeline(&t);
    trial_run(&t, pipeline);

    gate_shut(held, stream);
    enqueue_step(tailrace_buffer_device_address(t.buffers[FIELD]), 400, 7, stream);
    apply_step(t.before[FIELD], 400, 7);
    gate_open_soon(held);
    t.job.stream = stream;
    assert_ok(tailrace_pipeline_run(pipeline, &t.job));
    trial_check(&t, t.count);

    tailrace_pipeline_destroy(pipeline);
    gate_destroy(held);
    tailrace_stream_destroy(stream);
    trial_close(&t);
}

static bool cancel_past_a_quarter(size_t done, size_t count, void *user)
{
    size_t *last = ((trial *)user)->hook_context;
    assert_true(*last < count / 4);
    assert_int_equal(done, *last + 10);
    *last = done;
    return done < count / 4;
}

TEST(cancelling_leaves_a_prefix_done_and_the_rest_untouched)
{
    for (tailrace_schedule schedule = 1; schedule < TAILRACE_SCHEDULE_MANAGED; schedule++) {
        size_t last = 0;
        trial t = {.count = 200, .in_place = true, .hook_context = &last};
        open_in(schedule % 2 ? PINNED : TAILRACE_MEMORY_PAGEABLE, &t);
        t.options.schedule = schedule;
        t.options.chunk_elements = 10;
        t.job.progress = cancel_past_a_quarter;
        tailrace_pipeline *pipeline = trial_pipeline(&t);
        assert_fails(tailrace_pipeline_run(pipeline, &t.job), TAILRACE_ERROR_CANCELLED, "cancel");
        assert_in_range(report_of(pipeline).elements_done, 50, 150);
        assert_int_equal(report_of(pipeline).elements_done, t.launched_elements);
        trial_check(&t, t.launched_elements);

        t.job.progress = NULL;
        trial_run(&t, pipeline);
        tailrace_pipeline_destroy(pipeline);
        trial_close(&t);
    }
}

static int fail_the_seventh_chunk(trial *t, const tailrace_chunk *chunk)
{
    (void)t;
    return chunk->index == 6 ? 719 : 0;
}

TEST(a_failing_launcher_ends_the_run_after_the_chunks_before_it)
{
    for (tailrace_schedule schedule = 1; schedule < TAILRACE_SCHEDULE_ZERO_COPY; schedule++) {
        trial t = {.count = 200, .hook = fail_the_seventh_chunk};
        trial_open(&t);
        t.options.schedule = schedule;
        t.options.chunk_elements = 10;
        tailrace_pipeline *pipeline = trial_pipeline(&t);
        assert_fails(tailrace_pipeline_run(pipeline, &t.job), TAILRACE_ERROR_CALLBACK,
                     "returned 719 for elements 60 to 69");
        assert_int_equal(t.launched_chunks, 7);
        assert_int_equal(report_of(pipeline).elements_done, 60);
        trial_check(&t, 60);

        t.hook = NULL;
        trial_run(&t, pipeline);
        tailrace_pipeline_destroy(pipeline);
        trial_close(&t);
    }
}

static int run_again(trial *t, const tailrace_chunk *chunk)
{
    (void)chunk;
    return (int)tailrace_pipeline_run(t->hook_context, &t->job);
}

TEST(a_launcher_cannot_run_its_own_pipeline_and_its_error_is_passed_on)
{
    trial t = {.count = 10, .hook = run_again};
    trial_open(&t);
    t.hook_context = trial_pipeline(&t);
    assert_fails(tailrace_pipeline_run(t.hook_context, &t.job), TAILRACE_ERROR_CALLBACK,
                 "0 to 9: the pipeline is running already");
    tailrace_pipeline_destroy(t.hook_context);
    trial_close(&t);
}

static size_t refused_budget(trial *t, size_t budget)
{
    static const char words[] = "the smallest budget that would do is ";
    t->options.device_memory = budget;
    tailrace_pipeline *pipeline = trial_pipeline(t);
    assert_fails(tailrace_pipeline_run(pipeline, &t->job), TAILRACE_ERROR_OUT_OF_MEMORY, words);
    const size_t named = strtoull(strstr(tailrace_last_error(), words) + strlen(words), NULL, 10);
    tailrace_pipeline_destroy(pipeline);
    return named;
}

TEST(a_budget_too_small_names_the_smallest_that_would_do)
{
    for (size_t chunk = 0; chunk <= 7; chunk += 7) {
        trial t = {.count = 20, .words = 1000, .halo = 2};
        trial_open(&t);
        t.options.schedule = TAILRACE_SCHEDULE_PER_ENGINE;
        t.options.chunk_elements = chunk;
        const size_t smallest = refused_budget(&t, 1);
        assert_int_equal(refused_budget(&t, smallest - 1), smallest);
        trial_check(&t, 0);
        t.options.device_memory = smallest;
        assert_in_range(trial_run_once(&t).memory_bytes, smallest * 8 / 10, smallest);
        trial_close(&t);
    }
}

TEST(comparing_times_each_schedule_that_can_run)
{
    trial t = {.count = 300};
    open_in(PINNED, &t)->options.schedule = TAILRACE_SCHEDULE_DEPTH_FIRST;
    tailrace_pipeline *pipeline = trial_pipeline(&t);
    tailrace_comparison table = {.struct_size = sizeof table};
    assert_ok(tailrace_pipeline_compare(pipeline, &t.job, &table));
    trial_check(&t, t.count);

    assert_true(table.seconds[table.fastest] > 0);
    for (tailrace_schedule schedule = 1; schedule < TAILRACE_SCHEDULE_MANAGED; schedule++) {
        assert_true(table.seconds[schedule] >= table.seconds[table.fastest]);
        assert_in_range(table.chunk_elements[schedule], 1, t.count);
    }
    assert_int_equal(table.seconds[TAILRACE_SCHEDULE_MANAGED] > 0,
                     current_device().backend == TAILRACE_BACKEND_HOST);
    assert_int_equal(trial_run(&t, pipeline).schedule, TAILRACE_SCHEDULE_DEPTH_FIRST);
    tailrace_pipeline_destroy(pipeline);
    trial_close(&t);
}

#define assert_options_refused(change, words)                                                      \
    do {                                                                                           \
        tailrace_pipeline_options options = t.options;                                             \
        tailrace_pipeline *none = NULL;                                                            \
        change;                                                                                    \
        assert_fails(tailrace_pipeline_create(&options, &none), TAILRACE_ERROR_INVALID_ARGUMENT,   \
                     words);                                                                       \
    } while (0)

TEST(bad_options_are_refused)
{
    static const int twice[] = {0, 0};
    trial t = {.count = 1};
    trial_open(&t);
    assert_options_refused(options.launch = NULL, "needs a launcher");
    assert_options_refused(options.inputs[3].element_bytes = 4, "input 3 follows");
    assert_options_refused(options.inputs[2].halo = 1, "input 2 has no element size");
    assert_options_refused(options.outputs[1].halo = 1, "output 1 has a halo");
    assert_options_refused(options.inputs[0].halo = SIZE_MAX, "past the limit");
    assert_options_refused(options.inputs[0].layers = SIZE_MAX, "past the limit");
    assert_options_refused(options.scratch_bytes = SIZE_MAX, "scratch");
    assert_options_refused(options.schedule = 99, "no schedule");
    assert_options_refused(options.depth = 33, "depth of up to 32");
    assert_options_refused(options.device_count = 1, "list of devices");
    assert_options_refused((options.devices = twice, options.device_count = 2), "listed twice");
    trial_close(&t);
}

#define assert_job_refused(change, words)                                                          \
    do {                                                                                           \
        tailrace_job job = t.job;                                                                  \
        change;                                                                                    \
        assert_fails(tailrace_pipeline_run(pipeline, &job), TAILRACE_ERROR_INVALID_ARGUMENT,       \
                     words);                                                                       \
    } while (0)

TEST(bad_jobs_are_refused_before_anything_moves)
{
    trial t = {.count = 100, .halo = 1};
    trial_open(&t);
    tailrace_pipeline *pipeline = trial_pipeline(&t);
    assert_job_refused(job.struct_size = sizeof(void *), "sizeof(tailrace_job)");
    assert_fails(tailrace_pipeline_compare(pipeline, &t.job, &(tailrace_comparison){0}),
                 TAILRACE_ERROR_INVALID_ARGUMENT, "sizeof(tailrace_comparison)");
    assert_job_refused(job.inputs[1] = NULL, "input 1 is NULL");
    assert_job_refused(job.outputs[2] = &t, "more arrays");
    assert_job_refused(job.count = SIZE_MAX / 2, "address space");
    assert_job_refused(job.outputs[0] = (void *)job.inputs[0], "output 0 overlaps an input with a");
    assert_job_refused(job.outputs[1] = (char *)job.inputs[1] + 8, "differs in address or layout");
    assert_job_refused(job.outputs[1] = job.outputs[0], "output 1 overlaps another output");
    if (current_device().backend == TAILRACE_BACKEND_CUDA) {
        tailrace_buffer *device = new_buffer(TAILRACE_MEMORY_DEVICE, 64);
        assert_job_refused(
            (job.inputs[0] = tailrace_buffer_device_address(device), job.count = 64 * TR_GIB),
            "left in its allocation");
        tailrace_buffer_destroy(device);
    }
    assert_ok(
        tailrace_pipeline_run(pipeline, &(tailrace_job){.struct_size = sizeof(tailrace_job)}));
    assert_int_equal(t.launched_chunks, 0);
    trial_check(&t, 0);
    tailrace_pipeline_destroy(pipeline);
    trial_close(&t);
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_time_loop_reruns_it_on_other_buffers_and_counts),
        cmocka_unit_test(a_reduction_with_a_fixed_chunk_is_cut_alike_under_every_schedule),
        cmocka_unit_test(the_first_chunks_are_timed_and_their_times_resize_the_later_ones),
        cmocka_unit_test(auto_times_another_schedule_on_a_rerun_in_the_same_memory),
        cmocka_unit_test(copies_and_kernels_of_different_chunks_overlap),
        cmocka_unit_test(a_run_starts_after_the_callers_stream),
        cmocka_unit_test(cancelling_leaves_a_prefix_done_and_the_rest_untouched),
        cmocka_unit_test(a_failing_launcher_ends_the_run_after_the_chunks_before_it),
        cmocka_unit_test(a_launcher_cannot_run_its_own_pipeline_and_its_error_is_passed_on),
        cmocka_unit_test(a_budget_too_small_names_the_smallest_that_would_do),
        cmocka_unit_test(comparing_times_each_schedule_that_can_run),
        cmocka_unit_test(bad_options_are_refused),
        cmocka_unit_test(bad_jobs_are_refused_before_anything_moves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

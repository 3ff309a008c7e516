/* Files and pipes as a pipeline's sources and sinks. Each job is checked against the same job on
 * memory, which other tests check against a plain loop. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "pipeline/trial.h"
#include "support/files.h"

#define HEADER 77 /* bytes before an array in its file */

static size_t bytes_of(const trial *t, const tailrace_array_layout *layout)
{
    return t->count * layout->element_bytes * tr_max(layout->layers, 1);
}

/* The first input's bytes, after a header. */
static char *first_input_with_header(const trial *t)
{
    const size_t bytes = bytes_of(t, &t->options.inputs[0]);
    char *data = random_bytes(HEADER + bytes, 1);
    memcpy(data + HEADER, t->job.inputs[0], bytes);
    return data;
}

static void check_files_against_memory(trial t, tailrace_schedule schedule, bool pipes)
{
    trial_open(&t);
    t.options.schedule = schedule;
    t.options.chunk_elements = t.count / 7;
    tailrace_pipeline *pipeline = trial_pipeline(&t);
    trial_run(&t, pipeline);
    char *in = first_input_with_header(&t);
    const size_t in_bytes = HEADER + bytes_of(&t, &t.options.inputs[0]);
    const size_t out_bytes = bytes_of(&t, &t.options.outputs[0]);

    tailrace_job job = t.job;
    drain *far = NULL;
    write_file("in", in, in_bytes);
    job.inputs[0] = job.outputs[0] = NULL;
    job.input_files[0] =
        (tailrace_file_array){pipes ? pipe_of(in, in_bytes) : open_file("in"), HEADER};
    if (pipes)
        far = drain_open(out_bytes, &job.output_files[0].file);
    else
        job.output_files[0].file = create_file("out");
    t.launched_chunks = t.launched_elements = 0;
    assert_ok(tailrace_pipeline_run(pipeline, &job));
    assert_ok(tailrace_file_commit(job.output_files[0].file, false));
    tailrace_file_close(job.input_files[0].file);
    tailrace_file_close(job.output_files[0].file);
    if (pipes)
        assert_drained(far, t.job.outputs[0], out_bytes);
    else
        assert_file_holds("out", t.job.outputs[0], out_bytes);

    free(in);
    tailrace_pipeline_destroy(pipeline);
    trial_close(&t);
}

TEST(files_and_pipes_give_what_memory_gives_under_every_schedule)
{
    warm_up_ring();
    for (tailrace_schedule schedule = 0; schedule < TAILRACE_SCHEDULE_MANAGED; schedule++) {
        check_files_against_memory((trial){.count = 100003}, schedule, true);
        check_files_against_memory((trial){.count = 100003, .halo = 2}, schedule, false);
        check_files_against_memory(
            (trial){.count = 501, .words = 3, .layers = 40, .halo = 5, .periodic = true}, schedule,
            false);
    }
}

TEST(a_file_is_updated_in_place)
{
    trial t = {.count = 50001, .in_place = true};
    trial_open(&t);
    t.options.chunk_elements = 7000;
    tailrace_pipeline *pipeline = trial_pipeline(&t);
    trial_run(&t, pipeline);
    const size_t bytes = bytes_of(&t, &t.options.inputs[0]);
    write_file("both", t.before[FIELD], bytes);
    const int fd = open("both", O_RDWR | O_CLOEXEC);
    tailrace_job job = t.job;
    job.inputs[0] = job.outputs[0] = NULL;
    assert_ok(tailrace_file_wrap(fd, "both", &job.input_files[0].file));
    close(fd);
    job.output_files[0] = job.input_files[0];
    t.launched_chunks = t.launched_elements = 0;
    assert_ok(tailrace_pipeline_run(pipeline, &job));
    assert_file_holds("both", t.job.outputs[0], bytes);

    job.output_files[0].offset = 4;
    assert_fails(tailrace_pipeline_run(pipeline, &job), TAILRACE_ERROR_INVALID_ARGUMENT,
                 "overlaps");
    tailrace_file_close(job.input_files[0].file);
    tailrace_pipeline_destroy(pipeline);
    trial_close(&t);
}

TEST(a_files_fault_reaches_the_caller)
{
    trial t = {.count = 50001, .halo = 1};
    trial_open(&t);
    t.options.chunk_elements = 7000;
    tailrace_pipeline *pipeline = trial_pipeline(&t);
    write_file("short", "data", 4);
    tailrace_file *files[] = {open_file("short"), pipe_of("data", 4), create_file("/dev/full")};

    tailrace_job job = t.job;
    job.input_files[0].file = files[0];
    assert_fails(tailrace_pipeline_run(pipeline, &job), TAILRACE_ERROR_INVALID_ARGUMENT, "both");
    job.inputs[0] = NULL;
    assert_fails(tailrace_pipeline_run(pipeline, &job), TAILRACE_ERROR_BAD_FILE, "has 4 bytes");
    job.input_files[0].file = files[1];
    assert_fails(tailrace_pipeline_run(pipeline, &job), TAILRACE_ERROR_UNSUPPORTED, "no halo");
    assert_int_equal(t.launched_chunks, 0);

    job = t.job;
    job.outputs[0] = NULL;
    job.output_files[0].file = files[2];
    assert_fails(tailrace_pipeline_run(pipeline, &job), TAILRACE_ERROR_IO, "at byte 0");
    assert_int_equal(tailrace_last_errno(), ENOSPC);

    for (size_t i = 0; i < TR_COUNT_OF(files); i++)
        tailrace_file_close(files[i]);
    tailrace_pipeline_destroy(pipeline);
    trial_close(&t);
}

static int fail_the_third_chunk(trial *t, const tailrace_chunk *chunk)
{
    (void)t;
    return chunk->index == 2;
}

static bool cancel(size_t done, size_t count, void *user)
{
    (void)done;
    (void)count;
    (void)user;
    return false;
}

static void write_output_over_old_file(trial *t)
{
    write_file("out", "old", 3);
    t->job.outputs[0] = NULL;
    t->job.output_files[0].file = create_file("out");
}

static void assert_cannot_be_committed(const trial *t)
{
    assert_int_not_equal(tailrace_file_commit(t->job.output_files[0].file, false), TAILRACE_OK);
    tailrace_file_close(t->job.output_files[0].file);
    assert_file_holds("out", "old", 3);
}

TEST(the_output_of_a_failed_or_cancelled_job_cannot_be_committed)
{
    for (int cancels = 0; cancels < 2; cancels++) {
        trial t = {.count = 2000, .hook = cancels ? NULL : fail_the_third_chunk};
        trial_open(&t);
        t.options.chunk_elements = 100;
        t.job.progress = cancels ? cancel : NULL;
        write_output_over_old_file(&t);
        tailrace_pipeline *pipeline = trial_pipeline(&t);
        assert_fails(tailrace_pipeline_run(pipeline, &t.job),
                     cancels ? TAILRACE_ERROR_CANCELLED : TAILRACE_ERROR_CALLBACK, "");
        assert_cannot_be_committed(&t);
        tailrace_pipeline_destroy(pipeline);
        trial_close(&t);
    }
}

TEST(a_job_that_was_refused_for_its_budget_may_be_tried_again)
{
    trial t = {.count = 2000};
    trial_open(&t);
    write_output_over_old_file(&t);
    const size_t budgets[] = {1, TR_MIB};
    for (size_t i = 0; i < TR_COUNT_OF(budgets); i++) {
        t.options.device_memory = budgets[i];
        tailrace_pipeline *pipeline = trial_pipeline(&t);
        assert_fails(tailrace_pipeline_run(pipeline, &t.job),
                     i == 0 ? TAILRACE_ERROR_OUT_OF_MEMORY : TAILRACE_OK, "");
        tailrace_pipeline_destroy(pipeline);
    }
    assert_ok(tailrace_file_commit(t.job.output_files[0].file, false));
    tailrace_file_close(t.job.output_files[0].file);
    trial_close(&t);
}

static int cut_the_input(trial *t, const tailrace_chunk *chunk)
{
    (void)t;
    return chunk->index == 1 ? truncate("shrinks", 1000) : 0;
}

/* With `shared`, the output follows the input in one file, so writing it restores the size. */
static void check_shrinking_input(tailrace_schedule schedule, bool shared)
{
    trial t = {.count = 2000, .hook = cut_the_input};
    trial_open(&t);
    t.options.schedule = schedule;
    t.options.chunk_elements = 100;
    const size_t bytes = bytes_of(&t, &t.options.inputs[0]);
    write_file("shrinks", t.job.inputs[0], bytes);
    const int fd = open("shrinks", O_RDWR | O_CLOEXEC);
    t.job.inputs[0] = t.job.outputs[0] = NULL;
    assert_ok(tailrace_file_wrap(fd, "shrinks", &t.job.input_files[0].file));
    close(fd);
    if (shared)
        t.job.output_files[0] = (tailrace_file_array){t.job.input_files[0].file, bytes};
    else
        write_output_over_old_file(&t);

    tailrace_pipeline *pipeline = trial_pipeline(&t);
    assert_fails(tailrace_pipeline_run(pipeline, &t.job), TAILRACE_ERROR_BAD_FILE, "shrinks: ");
    if (!shared)
        assert_cannot_be_committed(&t);
    tailrace_file_close(t.job.input_files[0].file);
    tailrace_pipeline_destroy(pipeline);
    trial_close(&t);
}

TEST(an_input_that_shrinks_in_mid_run_is_an_error_that_names_it)
{
    for (tailrace_schedule schedule = 0; schedule < TAILRACE_SCHEDULE_MANAGED; schedule++)
        check_shrinking_input(schedule, false);
    check_shrinking_input(TAILRACE_SCHEDULE_SEQUENTIAL, true);
}

int main(void)
{
    use_a_team();
    enter_scratch_folder();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_and_pipes_give_what_memory_gives_under_every_schedule),
        cmocka_unit_test(a_file_is_updated_in_place),
        cmocka_unit_test(a_files_fault_reaches_the_caller),
        cmocka_unit_test(the_output_of_a_failed_or_cancelled_job_cannot_be_committed),
        cmocka_unit_test(a_job_that_was_refused_for_its_budget_may_be_tried_again),
        cmocka_unit_test(an_input_that_shrinks_in_mid_run_is_an_error_that_names_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* A pipe can keep a run waiting for ever. A failure or a cancellation must end that wait. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "sim/sim.h"
#include "support/cuda_support.h"
#include "support/files.h"

/* A chunk of the large size does not fit in a pipe. */
#define SMALL ((size_t)100)
#define LARGE (2 * TR_MIB)
#define CHUNKS 6

/* A run that hangs is killed after this long. */
#define DEADLINE_SECONDS 100

/* A job that copies bytes from its input to its output. */
typedef struct copy_job {
    tailrace_job job;
    tailrace_pipeline *pipeline;
    size_t failing_chunk; /* counted from 1 */
    size_t launches;
    size_t cancel_at;      /* the bytes done, for `cancel_while_idle` */
    atomic_size_t repeats; /* calls of `progress` with nothing new */
    size_t done;
    pthread_t thread;
    int far_end; /* of its pipe */
    char *in;
    char *out;
} copy_job;

static int launch_copy(const tailrace_chunk *chunk, void *user)
{
    copy_job *c = user;
    if (++c->launches == c->failing_chunk)
        return 719;
    return (int)tailrace_memcpy_async(chunk->outputs[0], chunk->inputs[0], chunk->count,
                                      chunk->stream);
}

static void open_job(copy_job *c, tailrace_schedule schedule, size_t chunk)
{
    const tailrace_pipeline_options options = {
        .struct_size = sizeof options,
        .launch = launch_copy,
        .inputs = {{.element_bytes = 1}},
        .outputs = {{.element_bytes = 1}},
        .schedule = schedule,
        .chunk_elements = chunk,
    };
    assert_ok(tailrace_pipeline_create(&options, &c->pipeline));
    c->in = random_bytes(CHUNKS * chunk, 1);
    c->out = random_bytes(CHUNKS * chunk, 2);
    c->job = (tailrace_job){sizeof c->job, CHUNKS * chunk, {c->in}, {c->out}, .user = c};
    c->thread = pthread_self();
    alarm(DEADLINE_SECONDS);
}

static void close_job(copy_job *c)
{
    alarm(0);
    close(c->far_end);
    tailrace_file_close(c->job.input_files[0].file);
    tailrace_file_close(c->job.output_files[0].file);
    tailrace_pipeline_destroy(c->pipeline);
    free(c->in);
    free(c->out);
}

/* `near_end` is 0 to read, and 1 to write. */
static tailrace_file *open_pipe(copy_job *c, int near_end)
{
    int ends[2];
    tailrace_file *file = NULL;
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    assert_ok(tailrace_file_wrap(ends[near_end], "pipe", &file));
    close(ends[near_end]);
    c->far_end = ends[!near_end];
    return file;
}

/* The pipe gives the first bytes of the input, and then stays open and idle. */
static void read_from_pipe(copy_job *c, size_t bytes)
{
    c->job.inputs[0] = NULL;
    c->job.input_files[0].file = open_pipe(c, 0);
    assert_int_equal(write(c->far_end, c->in, bytes), bytes);
}

static void write_to(copy_job *c, tailrace_file *file)
{
    c->job.outputs[0] = NULL;
    c->job.output_files[0].file = file;
}

static tailrace_status run(copy_job *c)
{
    return tailrace_pipeline_run(c->pipeline, &c->job);
}

static bool count_repeats(size_t done, size_t count, void *user)
{
    (void)count;
    copy_job *c = user;
    assert_true(pthread_equal(pthread_self(), c->thread));
    if (c->job.outputs[0])
        assert_same(c->out, c->in, done);
    c->repeats += done == c->done;
    c->done = done;
    return true;
}

static bool cancel_while_idle(size_t done, size_t count, void *user)
{
    const copy_job *c = user;
    const bool idle = done == c->done;
    count_repeats(done, count, user);
    return !idle || done != c->cancel_at;
}

TEST(a_failing_launcher_ends_the_wait_for_an_idle_input)
{
    for (tailrace_schedule schedule = 0; schedule < TAILRACE_SCHEDULE_MANAGED; schedule++) {
        copy_job c = {.failing_chunk = 2};
        open_job(&c, schedule, SMALL);
        read_from_pipe(&c, 2 * SMALL);
        assert_fails(run(&c), TAILRACE_ERROR_CALLBACK, "returned 719");
        assert_same(c.out, c.in, SMALL);
        close_job(&c);
    }
}

TEST(a_failing_output_ends_the_wait_for_an_idle_input)
{
    for (tailrace_schedule schedule = 0; schedule < TAILRACE_SCHEDULE_MANAGED; schedule++) {
        copy_job c = {0};
        open_job(&c, schedule, SMALL);
        read_from_pipe(&c, SMALL);
        write_to(&c, create_file("/dev/full"));
        assert_fails(run(&c), TAILRACE_ERROR_IO, "/dev/full");
        close_job(&c);
    }
}

TEST(progress_is_asked_while_the_input_idles_and_counts_only_what_has_arrived)
{
    for (tailrace_schedule schedule = 0; schedule < TAILRACE_SCHEDULE_MANAGED; schedule++) {
        copy_job c = {.cancel_at = 2 * SMALL};
        open_job(&c, schedule, SMALL);
        read_from_pipe(&c, 2 * SMALL + 1);
        c.job.progress = cancel_while_idle;
        assert_fails(run(&c), TAILRACE_ERROR_CANCELLED, "progress callback");
        assert_int_equal(c.launches, 2);
        close_job(&c);
    }
}

TEST(an_output_that_nobody_reads_holds_up_no_failure_or_cancellation)
{
    for (size_t failing_chunk = 0; failing_chunk <= 2; failing_chunk += 2) {
        copy_job c = {.failing_chunk = failing_chunk};
        open_job(&c, failing_chunk ? TAILRACE_SCHEDULE_PER_ENGINE : TAILRACE_SCHEDULE_SEQUENTIAL,
                 LARGE);
        write_to(&c, open_pipe(&c, 1));
        c.job.progress = failing_chunk ? NULL : cancel_while_idle;
        assert_fails(run(&c), failing_chunk ? TAILRACE_ERROR_CALLBACK : TAILRACE_ERROR_CANCELLED,
                     failing_chunk ? "returned 719" : "progress callback");
        close_job(&c);
    }
}

static void ignore_signal(int number)
{
    (void)number;
}

static void *interrupt_and_then_feed(void *argument)
{
    copy_job *c = argument;
    while (c->repeats < 3) {
        pthread_kill(c->thread, SIGUSR1);
        sleep_ms(1);
    }
    assert_int_equal(write(c->far_end, c->in, c->job.count), c->job.count);
    return NULL;
}

TEST(a_handled_signal_fails_nothing)
{
    assert_int_equal(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore_signal}, NULL), 0);
    for (tailrace_schedule schedule = 0; schedule < TAILRACE_SCHEDULE_MANAGED; schedule++) {
        copy_job c = {0};
        pthread_t feeder;
        open_job(&c, schedule, SMALL);
        read_from_pipe(&c, 0);
        c.job.progress = count_repeats;
        assert_int_equal(pthread_create(&feeder, NULL, interrupt_and_then_feed, &c), 0);
        assert_ok(run(&c));
        pthread_join(feeder, NULL);
        assert_same(c.out, c.in, c.job.count);
        close_job(&c);
    }
}

static bool fault_while_idle(size_t done, size_t count, void *user)
{
    if (!cancel_while_idle(done, count, user))
        sim_find()->raise_sticky_error(TR_CU_ILLEGAL_ADDRESS);
    return true;
}

/* The fault lasts for the rest of the process, so this test comes last. */
TEST(a_fault_of_the_gpu_ends_the_wait_for_an_idle_input)
{
    if (!sim_find())
        skip();
    copy_job c = {.cancel_at = SMALL};
    open_job(&c, TAILRACE_SCHEDULE_AUTO, SMALL);
    read_from_pipe(&c, SMALL);
    c.job.progress = fault_while_idle;
    assert_fails(run(&c), TAILRACE_ERROR_DRIVER, "ILLEGAL_ADDRESS");
    close_job(&c);
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failing_launcher_ends_the_wait_for_an_idle_input),
        cmocka_unit_test(a_failing_output_ends_the_wait_for_an_idle_input),
        cmocka_unit_test(progress_is_asked_while_the_input_idles_and_counts_only_what_has_arrived),
        cmocka_unit_test(an_output_that_nobody_reads_holds_up_no_failure_or_cancellation),
        cmocka_unit_test(a_handled_signal_fails_nothing),
        cmocka_unit_test(a_fault_of_the_gpu_ends_the_wait_for_an_idle_input),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

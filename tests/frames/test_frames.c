/* The order of frames in a ring, and how its callers wait. */
#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/thread.h"
#include "frames/frame_rig.h"

#define STREAM_FRAMES 60

static void *send_stream(void *argument)
{
    const rig *test = argument;
    for (uint64_t tag = 0; tag < STREAM_FRAMES; tag++)
        send_frame(test, tag);
    assert_ok(tailrace_frames_close(test->ring));
    return NULL;
}

static pthread_t start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, run, argument), 0);
    return thread;
}

/* As a slow encoder does, the consumer holds its first frame while the ring goes round and round,
 * and dawdles over others. Returns how many it got. */
static uint64_t consume_slowly(const rig *test, bool may_skip)
{
    const tailrace_frame *held = receive_frame(test);
    const uint64_t held_tag = held->number;
    uint64_t last = held_tag;
    uint64_t count = 1;
    const tailrace_frame *output;
    tailrace_status status;
    while ((status = tailrace_frames_receive(test->ring, PATIENCE_MS, &output)) == TAILRACE_OK) {
        assert_true(may_skip ? output->number > last : output->number == last + 1);
        last = output->number;
        sleep_ms(count++ % 16 == 1 ? 3 : 0);
        check_frame(output, last);
        check_frame(held, held_tag);
        assert_ok(tailrace_frames_release(test->ring, output));
    }
    assert_fails(status, TAILRACE_ERROR_CLOSED, "closed");
    assert_int_equal(last, STREAM_FRAMES - 1);
    return count;
}

TEST(every_frame_arrives_once_and_a_held_one_never_changes)
{
    for (size_t depth = 2; depth <= 6; depth += 2) {
        rig test = {0};
        rig_start(&test, (tailrace_frames_options){.depth = depth, .zero_copy = depth == 6});
        const pthread_t producer = start_thread(send_stream, &test);
        assert_int_equal(consume_slowly(&test, false), STREAM_FRAMES);
        pthread_join(producer, NULL);
        assert_int_equal(stats_of(&test).dropped, 0);
        tailrace_frames_destroy(test.ring);
    }
}

TEST(drops_are_counted_and_never_touch_a_held_frame)
{
    for (size_t depth = 2; depth <= 6; depth += 2) {
        rig test = {0};
        rig_start(&test, (tailrace_frames_options){.depth = depth, .drop_oldest = true});
        const pthread_t producer = start_thread(send_stream, &test);
        const uint64_t received = consume_slowly(&test, true);
        pthread_join(producer, NULL);
        const tailrace_frames_stats stats = stats_of(&test);
        assert_int_equal(stats.submitted, STREAM_FRAMES);
        assert_int_equal(stats.received, received);
        assert_int_equal(stats.dropped, STREAM_FRAMES - received);
        tailrace_frames_destroy(test.ring);
    }
}

TEST(a_full_ring_blocks_until_a_release)
{
    rig test = {0};
    tailrace_frame *input;
    rig_start(&test, (tailrace_frames_options){.depth = 1});
    send_frame(&test, 7);
    const tailrace_frame *output = receive_frame(&test);
    const uint64_t start = tr_now_ns();
    assert_fails(tailrace_frames_acquire(test.ring, 5, &input), TAILRACE_ERROR_TIMEOUT, "in use");
    assert_true(tr_now_ns() - start >= 5000000);
    check_frame(output, 7);
    assert_ok(tailrace_frames_release(test.ring, output));
    assert_ok(tailrace_frames_acquire(test.ring, 0, &input));
    tailrace_frames_destroy(test.ring);
}

TEST(behind_a_slow_consumer_the_oldest_result_is_dropped)
{
    rig test = {0};
    rig_start(&test, (tailrace_frames_options){.depth = 2, .drop_oldest = true});
    for (uint64_t tag = 0; tag < 5; tag++) {
        send_frame(&test, tag);
        /* With one frame on the GPU at a time, a launch shows that the one before is ready. */
        await_count(&test.launches, tag + 1);
    }
    expect_frame(&test, 3);
    expect_frame(&test, 4);
    assert_int_equal(stats_of(&test).dropped, 3);
    tailrace_frames_destroy(test.ring);
}

TEST(behind_a_slow_gpu_the_oldest_input_is_dropped_and_the_producer_never_waits)
{
    rig test = {.paused = true};
    rig_start(&test, (tailrace_frames_options){.depth = 4, .drop_oldest = true});
    for (uint64_t tag = 0; tag < 10; tag++) {
        tailrace_frame *input = NULL;
        assert_ok(tailrace_frames_acquire(test.ring, 0, &input));
        fill_frame(input, tag);
        assert_ok(tailrace_frames_submit(test.ring, input));
    }
    test.paused = false;
    const uint64_t survivors[] = {0, 1, 8, 9};
    for (size_t i = 0; i < TR_COUNT_OF(survivors); i++)
        expect_frame(&test, survivors[i]);
    assert_int_equal(test.launches, 4);
    assert_int_equal(stats_of(&test).dropped, 6);
    tailrace_frames_destroy(test.ring);
}

TEST(frames_go_in_the_order_of_submission_and_come_back_in_any)
{
    rig test = {0};
    rig_start(&test, (tailrace_frames_options){.depth = 3});
    tailrace_frame *inputs[3];
    for (uint64_t i = 0; i < 3; i++)
        fill_frame(inputs[i] = acquire_frame(&test), i);
    assert_ok(tailrace_frames_submit(test.ring, inputs[2]));
    assert_ok(tailrace_frames_release(test.ring, inputs[1]));
    assert_ok(tailrace_frames_submit(test.ring, inputs[0]));
    const tailrace_frame *first = receive_frame(&test);
    expect_frame(&test, 0);
    send_frame(&test, 5);
    expect_frame(&test, 5);
    check_frame(first, 2);
    assert_int_equal(first->number, 0);
    tailrace_frames_destroy(test.ring);
}

typedef struct crowd {
    rig test;
    atomic_size_t next_tag;
    atomic_uint arrivals[STREAM_FRAMES];
} crowd;

static void *send_and_receive(void *argument)
{
    crowd *all = argument;
    for (size_t tag; (tag = all->next_tag++) < STREAM_FRAMES;) {
        send_frame(&all->test, tag);
        const tailrace_frame *output = receive_frame(&all->test);
        check_frame(output, output->tag);
        all->arrivals[output->tag]++;
        assert_ok(tailrace_frames_release(all->test.ring, output));
    }
    return NULL;
}

TEST(many_threads_share_a_ring)
{
    crowd all = {0};
    pthread_t threads[4];
    rig_start(&all.test, (tailrace_frames_options){.depth = 3});
    for (size_t i = 0; i < TR_COUNT_OF(threads); i++)
        threads[i] = start_thread(send_and_receive, &all);
    for (size_t i = 0; i < TR_COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    for (size_t tag = 0; tag < STREAM_FRAMES; tag++)
        assert_int_equal(all.arrivals[tag], 1);
    tailrace_frames_destroy(all.test.ring);
}

TEST(the_descriptor_is_readable_just_when_receiving_would_not_block)
{
    rig test = {.paused = true};
    const tailrace_frame *output;
    rig_start(&test, (tailrace_frames_options){0});
    send_frame(&test, 1);
    assert_false(is_readable(&test, 2));
    assert_fails(tailrace_frames_receive(test.ring, 0, &output), TAILRACE_ERROR_TIMEOUT, "ready");
    assert_fails(tailrace_frames_receive(test.ring, 2, &output), TAILRACE_ERROR_TIMEOUT, "2 ms");
    test.paused = false;
    assert_true(is_readable(&test, PATIENCE_MS));
    assert_true(is_readable(&test, 0));
    assert_ok(tailrace_frames_receive(test.ring, 0, &output));
    assert_false(is_readable(&test, 0));

    const tailrace_frames_stats stats = stats_of(&test);
    assert_true(stats.latency_p50 >= 0.004 && stats.latency_p50 == stats.latency_max);
    assert_ok(tailrace_frames_close(test.ring));
    assert_true(is_readable(&test, 0));
    assert_fails(tailrace_frames_receive(test.ring, 0, &output), TAILRACE_ERROR_CLOSED, "");
    tailrace_frames_destroy(test.ring);
}

static void *acquire_until_closed(void *ring)
{
    tailrace_frame *input;
    assert_fails(tailrace_frames_acquire(ring, -1, &input), TAILRACE_ERROR_CLOSED, "");
    return NULL;
}

static void *receive_until_closed(void *ring)
{
    const tailrace_frame *output;
    assert_fails(tailrace_frames_receive(ring, -1, &output), TAILRACE_ERROR_CLOSED, "");
    return NULL;
}

typedef struct activity {
    size_t threads;
    unsigned long sleeps;
    unsigned long ticks; /* of CPU time */
} activity;

static const char *read_task_file(const char *task, const char *name)
{
    static char text[8192];
    char path[300];
    snprintf(path, sizeof path, "/proc/self/task/%s/%s", task, name);
    FILE *file = fopen(path, "r");
    text[file ? fread(text, 1, sizeof text - 1, file) : 0] = '\0';
    if (file)
        fclose(file);
    return text;
}

static void add_activity(const char *task, activity *sum)
{
    static const char sleeps[] = "\nvoluntary_ctxt_switches:";
    const char *field = read_task_file(task, "stat");
    if (!strstr(field, "(waiter)") && !strstr(field, "(tailrace-start)") &&
        !strstr(field, "(tailrace-finish)"))
        return;
    sum->threads++;
    for (int number = 2; number <= 15; number++) {
        field = strchr(field, ' ') + 1;
        sum->ticks += number >= 14 ? strtoul(field, NULL, 10) : 0; /* utime and stime */
    }
    const char *line = strstr(read_task_file(task, "status"), sleeps);
    sum->sleeps += line ? strtoul(line + strlen(sleeps), NULL, 10) : 0;
}

/* Only the waiters and the ring's threads count, and only what they do of their own accord. The
 * driver's threads and preemption depend on what else the machine runs. */
static activity activity_so_far(void)
{
    activity sum = {0};
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks)
        abort();
    for (const struct dirent *task; (task = readdir(tasks));) {
        if (task->d_name[0] != '.')
            add_activity(task->d_name, &sum);
    }
    closedir(tasks);
    return sum;
}

static void ignore_signal(int number)
{
    (void)number;
}

TEST(waiters_sleep_through_signals_until_the_ring_is_closed)
{
    rig test = {0};
    for (int waited = 0; activity_so_far().threads > 0 && waited < PATIENCE_MS; waited++)
        sleep_ms(1); /* the threads of earlier rings are still leaving */
    rig_start(&test, (tailrace_frames_options){.depth = 1});
    send_frame(&test, 0);
    expect_frame(&test, 0);
    tailrace_frame *input = acquire_frame(&test);
    const pthread_t waiters[] = {start_thread(acquire_until_closed, test.ring),
                                 start_thread(receive_until_closed, test.ring)};
    for (size_t i = 0; i < TR_COUNT_OF(waiters); i++)
        assert_int_equal(pthread_setname_np(waiters[i], "waiter"), 0);
    const activity before = activity_so_far();
    sleep_ms(200);
    assert_int_equal(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore_signal}, NULL), 0);
    for (size_t i = 0; i < TR_COUNT_OF(waiters); i++)
        assert_int_equal(pthread_kill(waiters[i], SIGUSR1), 0);
    sleep_ms(20);
    const activity after = activity_so_far();

    assert_ok(tailrace_frames_close(test.ring));
    for (size_t i = 0; i < TR_COUNT_OF(waiters); i++)
        pthread_join(waiters[i], NULL);
    assert_fails(tailrace_frames_submit(test.ring, input), TAILRACE_ERROR_CLOSED, "");
    assert_ok(tailrace_frames_release(test.ring, input));
    tailrace_frames_destroy(test.ring);
    assert_int_equal(after.threads, 4);
    assert_in_range(after.ticks - before.ticks, 0, sysconf(_SC_CLK_TCK) / 10);
    assert_in_range(after.sleeps - before.sleeps, 0, 50);
}

TEST(a_launcher_that_fails_ends_the_stream_after_the_frames_before_it)
{
    rig test = {.paused = true, .failing_frame = 2};
    tailrace_frame *input;
    const tailrace_frame *output;
    rig_start(&test, (tailrace_frames_options){.depth = 4});
    for (uint64_t tag = 0; tag < 4; tag++)
        send_frame(&test, tag);
    test.paused = false;
    const char *cause = "frame 2: the launcher returned 42";
    assert_fails(tailrace_frames_acquire(test.ring, -1, &input), TAILRACE_ERROR_CALLBACK, cause);
    expect_frame(&test, 0);
    expect_frame(&test, 1);
    assert_fails(tailrace_frames_receive(test.ring, -1, &output), TAILRACE_ERROR_CALLBACK, cause);
    assert_true(is_readable(&test, 0));
    assert_int_equal(test.launches, 3);
    tailrace_frames_destroy(test.ring);
}

TEST(a_forked_child_is_refused_at_once)
{
    rig test = {0};
    rig_start(&test, (tailrace_frames_options){0});
    send_frame(&test, 3);
    const pid_t child = fork();
    if (child == 0) {
        const tailrace_frame *output;
        const tailrace_status status = tailrace_frames_receive(test.ring, -1, &output);
        tailrace_frames_destroy(test.ring);
        _exit((int)status);
    }
    assert_int_equal(wait_for_child(child), TAILRACE_ERROR_FORKED);
    expect_frame(&test, 3);
    tailrace_frames_destroy(test.ring);
}

static void refuse_options(tailrace_frames_options options, const char *words)
{
    tailrace_frames *ring = NULL;
    assert_fails(tailrace_frames_create(&options, &ring), TAILRACE_ERROR_INVALID_ARGUMENT, words);
    assert_null(ring);
}

TEST(bad_options_are_refused)
{
    rig test = {0};
    const tailrace_frames_options good = rig_options(&test, (tailrace_frames_options){0});
    tailrace_frames_options bad = good;
    bad.depth = 1025;
    refuse_options(bad, "limit of 1024");
    refuse_options((tailrace_frames_options){.struct_size = sizeof bad}, "needs a launcher");
    refuse_options((tailrace_frames_options){.struct_size = sizeof bad, .launch = good.launch},
                   "a plane");
    bad = good;
    bad.input[0].pitch = RIG_WIDTH - 1;
    refuse_options(bad, "input plane 0 has a pitch below its width");
    bad = good;
    bad.output[3] = (tailrace_plane){.width = (size_t)1 << 32, .rows = ((size_t)1 << 32) + 1};
    refuse_options(bad, "output plane 3 is more than any memory holds");
    bad = good;
    bad.input[1].address = &test;
    refuse_options(bad, "has an address");
}

TEST(a_frame_that_is_not_the_callers_is_refused)
{
    const tailrace_status refused = TAILRACE_ERROR_INVALID_ARGUMENT;
    rig test = {0};
    rig_start(&test, (tailrace_frames_options){0});
    tailrace_frame *input = acquire_frame(&test);
    fill_frame(input, 1);
    tailrace_frame copy = *input;
    assert_fails(tailrace_frames_submit(test.ring, &copy), refused, "not acquired");
    input->planes[0].address = &copy;
    assert_fails(tailrace_frames_submit(test.ring, input), refused,
                 "plane 0 of the frame was moved");
    *input = copy;
    input->planes[1].rows++;
    assert_fails(tailrace_frames_submit(test.ring, input), refused, "width and rows");
    *input = copy;
    assert_ok(tailrace_frames_submit(test.ring, input));
    assert_fails(tailrace_frames_submit(test.ring, input), refused, "gone back");
    assert_fails(tailrace_frames_release(test.ring, input), refused, "gone back");

    const tailrace_frame *output = receive_frame(&test);
    assert_fails(tailrace_frames_submit(test.ring, (tailrace_frame *)output), refused, "acquired");
    check_frame(output, 1);
    assert_ok(tailrace_frames_release(test.ring, output));
    assert_fails(tailrace_frames_release(test.ring, output), refused, "gone back");
    tailrace_frames_destroy(test.ring);
}

int main(void)
{
    use_a_team(); /* so that the ring polls; test_frame_memory.c leaves that to the machine */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_frame_arrives_once_and_a_held_one_never_changes),
        cmocka_unit_test(drops_are_counted_and_never_touch_a_held_frame),
        cmocka_unit_test(a_full_ring_blocks_until_a_release),
        cmocka_unit_test(behind_a_slow_consumer_the_oldest_result_is_dropped),
        cmocka_unit_test(
            behind_a_slow_gpu_the_oldest_input_is_dropped_and_the_producer_never_waits),
        cmocka_unit_test(frames_go_in_the_order_of_submission_and_come_back_in_any),
        cmocka_unit_test(many_threads_share_a_ring),
        cmocka_unit_test(the_descriptor_is_readable_just_when_receiving_would_not_block),
        cmocka_unit_test(waiters_sleep_through_signals_until_the_ring_is_closed),
        cmocka_unit_test(a_launcher_that_fails_ends_the_stream_after_the_frames_before_it),
        cmocka_unit_test(a_forked_child_is_refused_at_once),
        cmocka_unit_test(bad_options_are_refused),
        cmocka_unit_test(a_frame_that_is_not_the_callers_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

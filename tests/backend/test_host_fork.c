#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/kernels.h"

#define BYTES (4 * TR_MIB)

static void check_work_runs(tailrace_stream *stream)
{
    char *words = random_bytes(BYTES, 1);
    char *expected = random_bytes(BYTES, 1);
    char *copied = malloc(BYTES);
    enqueue_step(words, BYTES / 4, 5, stream);
    apply_step(expected, BYTES / 4, 5);
    assert_ok(tailrace_memcpy_async(copied, words, BYTES, stream));
    assert_same(copied, expected, BYTES);
    free(words);
    free(expected);
    free(copied);
}

PROCESS_TEST(the_host_back_end_works_in_a_forked_child)
{
    if (!runs_natively())
        skip_in_child();
    setenv("TAILRACE_THREADS", "3", 1);
    tailrace_stream *idle = new_stream(true);
    tailrace_stream *busy = new_stream(true);
    gate *held = gate_create();
    check_work_runs(idle);
    gate_shut(held, busy);

    pid_t child = fork();
    if (child == 0) {
        check_work_runs(idle);
        assert_int_equal(count_threads("tailrace-team"), 2);
        assert_fails(tailrace_stream_wait(busy), TAILRACE_ERROR_FORKED, "unfinished");
        check_work_runs(busy);
        _exit(0);
    }
    assert_int_equal(wait_for_child(child), 0);
    gate_open(held);
    check_work_runs(busy);
    gate_destroy(held);
}

static void check_child_can_work(void)
{
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        tailrace_buffer *buffer = NULL;
        const tailrace_buffer_options options = {sizeof options, 4, .kind = TAILRACE_MEMORY_DEVICE};
        uint32_t word = 4;
        assert_ok(tailrace_buffer_create_async(&options, NULL, &buffer));
        assert_ok(tailrace_memcpy(address_in(buffer), &word, sizeof word));
        enqueue_step(address_in(buffer), 1, 1, NULL);
        assert_ok(tailrace_memcpy(&word, address_in(buffer), sizeof word));
        assert_int_equal(word, 13);
        _exit(0);
    }
    assert_int_equal(wait_for_child(child), 0);
}

static void *hold_default_stream(void *held)
{
    gate_shut(held, NULL);
    assert_ok(tailrace_buffer_destroy_async(new_buffer(TAILRACE_MEMORY_DEVICE, 4), NULL));
    return NULL;
}

PROCESS_TEST(another_threads_work_in_the_default_stream_does_not_fail_the_child)
{
    if (!runs_natively())
        skip_in_child();
    gate *held = gate_create();
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, hold_default_stream, held), 0);
    pthread_join(other, NULL);
    check_child_can_work();

    gate_shut(held, NULL);
    pid_t child = fork();
    if (child == 0) {
        assert_fails(tailrace_stream_wait(NULL), TAILRACE_ERROR_FORKED, "unfinished");
        _exit(0);
    }
    assert_int_equal(wait_for_child(child), 0);
    gate_open(held);
    gate_destroy(held);
}

static void *copy_until_told(void *stop)
{
    char *from = random_bytes(BYTES, 1);
    char *to = malloc(BYTES);
    for (size_t round = 0; !atomic_load((atomic_bool *)stop); round++) {
        tailrace_copy *copy = NULL;
        assert_ok(tailrace_copy_start(to, from, round % 16 ? 64 : BYTES, NULL, &copy));
        assert_ok(tailrace_copy_precede(copy, NULL));
        tailrace_copy_destroy(copy);
    }
    free(from);
    free(to);
    return NULL;
}

PROCESS_TEST(no_child_fails_that_is_forked_beside_copies)
{
    if (!runs_natively())
        skip_in_child();
    setenv("TAILRACE_THREADS", "2", 1);
    check_work_runs(NULL);
    atomic_bool stop = false;
    pthread_t copier;
    tailrace_event *event = NULL;
    assert_ok(tailrace_event_create(NULL, &event));
    assert_int_equal(pthread_create(&copier, NULL, copy_until_told, &stop), 0);
    for (int round = 0; round < 100; round++) {
        if (round % 2) /* a mark is no work, so none is lost with it */
            assert_ok(tailrace_event_record(event, NULL));
        check_child_can_work();
    }
    atomic_store(&stop, true);
    pthread_join(copier, NULL);
    tailrace_event_destroy(event);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_host_back_end_works_in_a_forked_child),
        cmocka_unit_test(another_threads_work_in_the_default_stream_does_not_fail_the_child),
        cmocka_unit_test(no_child_fails_that_is_forked_beside_copies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

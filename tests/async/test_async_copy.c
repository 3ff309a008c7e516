/* Copies that go on while the caller does something else. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/kernels.h"

#define BYTES (TR_MIB / 2 + 12)
#define WORDS (BYTES / sizeof(uint32_t))

static const tailrace_memory_kind host_kinds[] = {TAILRACE_MEMORY_PAGEABLE, TAILRACE_MEMORY_PINNED};

static tailrace_copy *start(void *dst, const void *src, size_t bytes, void *stream)
{
    tailrace_copy *copy = NULL;
    assert_ok(tailrace_copy_start(dst, src, bytes, stream, &copy));
    return copy;
}

static bool is_done(tailrace_copy *copy)
{
    bool done = false;
    assert_ok(tailrace_copy_query(copy, &done));
    return done;
}

static void check_order(tailrace_memory_kind kind, tailrace_stream *stream)
{
    tailrace_buffer *host_buffer = new_buffer(kind, BYTES);
    tailrace_buffer *device_buffer = new_buffer(TAILRACE_MEMORY_DEVICE, BYTES);
    char *host = tailrace_buffer_host_address(host_buffer);
    char *device = tailrace_buffer_device_address(device_buffer);
    char *expected = random_bytes(BYTES, kind);
    memcpy(host, expected, BYTES);
    gate *held = gate_create();

    /* The upload must overwrite the first step, and the second step must see it. */
    gate_shut(held, stream);
    enqueue_step(device, WORDS, 1, stream);
    tailrace_copy *up = start(device, host, BYTES, stream);
    sleep_ms(5);
    assert_false(is_done(up));
    gate_open_soon(held);
    assert_ok(tailrace_copy_precede(up, stream));
    enqueue_step(device, WORDS, 2, stream);

    tailrace_copy *down = start(host, device, BYTES, stream);
    while (!is_done(down))
        sleep_ms(1);
    apply_step(expected, WORDS, 2);
    assert_same(host, expected, BYTES);
    assert_true(is_done(up));
    assert_ok(tailrace_copy_wait(down));

    tailrace_copy_destroy(down);
    tailrace_copy_destroy(up);
    gate_destroy(held);
    free(expected);
    tailrace_buffer_destroy(device_buffer);
    tailrace_buffer_destroy(host_buffer);
}

PROCESS_TEST(it_returns_at_once_and_keeps_its_place_between_the_streams_work)
{
    warm_up_ring();
    tailrace_stream *streams[] = {NULL, new_stream(true), NULL};
    assert_ok(tailrace_stream_wrap((void *)2, &streams[2])); /* cudaStreamPerThread */
    for (size_t i = 0; i < TR_COUNT_OF(streams); i++) {
        for (size_t kind = 0; kind < TR_COUNT_OF(host_kinds); kind++)
            check_order(host_kinds[kind], streams[i]);
        tailrace_stream_destroy(streams[i]);
    }
}

PROCESS_TEST(a_held_stream_holds_up_no_other_copy_and_many_copies_share_a_thread)
{
    enum {
        COPIES = 300,
        PART = 4096
    };
    char *sent = random_bytes(COPIES * PART, 1);
    char *received = random_bytes(COPIES * PART, 2);
    tailrace_buffer *buffer = new_buffer(TAILRACE_MEMORY_DEVICE, COPIES * PART);
    char *device = tailrace_buffer_device_address(buffer);
    tailrace_stream *shut = new_stream(true);
    tailrace_stream *open = new_stream(true);
    gate *held = gate_create();

    gate_shut(held, shut);
    tailrace_copy *copies[COPIES] = {start(device, sent, PART, shut)};
    for (size_t i = 1; i < COPIES; i++)
        copies[i] = start(device + i * PART, sent + i * PART, PART, open);
    for (size_t i = 1; i < COPIES; i++)
        tailrace_copy_destroy(copies[i]);
    assert_false(is_done(copies[0]));
    assert_int_equal(count_threads("tailrace-copy"), 2);
    gate_open(held);
    tailrace_copy_destroy(copies[0]);

    tailrace_copy_destroy(start(received, device, COPIES * PART, NULL));
    assert_same(received, sent, COPIES * PART);
    gate_destroy(held);
    tailrace_buffer_destroy(buffer);
    free(received);
    free(sent);
}

PROCESS_TEST(bad_copies_are_refused_or_fail_through_the_handle)
{
    static char host[64];
    tailrace_copy *copy = NULL;
    assert_fails(tailrace_copy_start(NULL, host, 1, NULL, &copy), TAILRACE_ERROR_INVALID_ARGUMENT,
                 "NULL");
    copy = start(NULL, NULL, 0, NULL);
    assert_ok(tailrace_copy_wait(copy));
    tailrace_copy_destroy(copy);

    bool done;
    copy = start(host + 1, host, 2, NULL);
    assert_fails(tailrace_copy_wait(copy), TAILRACE_ERROR_INVALID_ARGUMENT, "overlap");
    assert_fails(tailrace_copy_query(copy, &done), TAILRACE_ERROR_INVALID_ARGUMENT, "overlap");
    assert_fails(tailrace_copy_precede(copy, NULL), TAILRACE_ERROR_INVALID_ARGUMENT, "overlap");
    tailrace_copy_destroy(copy);
    if (current_device().backend == TAILRACE_BACKEND_HOST)
        return;

    tailrace_buffer *small = new_buffer(TAILRACE_MEMORY_DEVICE, 64);
    assert_fails(
        tailrace_copy_start(tailrace_buffer_device_address(small), host, TR_GIB, NULL, &copy),
        TAILRACE_ERROR_INVALID_ARGUMENT, "allocation");
    tailrace_buffer_destroy(small);
}

PROCESS_TEST(a_refusal_does_not_wait_for_the_stream)
{
    if (current_device().backend == TAILRACE_BACKEND_HOST)
        skip_in_child();
    tailrace_buffer *buffer = new_buffer(TAILRACE_MEMORY_DEVICE, 64);
    char *device = tailrace_buffer_device_address(buffer);
    tailrace_stream *stream = new_stream(true);
    gate *held = gate_create();
    gate_shut(held, stream);
    tailrace_copy *copy = NULL;
    assert_fails(tailrace_copy_start(device + 1, device, 2, stream, &copy),
                 TAILRACE_ERROR_INVALID_ARGUMENT, "overlap");
    gate_open(held);
    gate_destroy(held);
    tailrace_stream_destroy(stream);
    tailrace_buffer_destroy(buffer);
}

PROCESS_TEST(a_forked_child_gets_an_error_and_the_parent_its_bytes)
{
    if (!runs_natively())
        skip_in_child();
    static const char sent[] = "bytes";
    char received[sizeof sent] = "";
    gate *held = gate_create();
    gate_shut(held, NULL);
    tailrace_copy *copy = start(received, sent, sizeof sent, NULL);
    const pid_t child = fork();
    if (child == 0)
        _exit(tailrace_copy_wait(copy) != TAILRACE_ERROR_FORKED);
    assert_int_equal(wait_for_child(child), 0);
    gate_open(held);
    assert_ok(tailrace_copy_wait(copy));
    assert_string_equal(received, sent);
    tailrace_copy_destroy(copy);
    gate_destroy(held);
}

static atomic_bool stop_asking;

static void *keep_asking(void *copy)
{
    for (bool done; !stop_asking;)
        tailrace_copy_query(copy, &done);
    return NULL;
}

/* An empty copy needs no I/O thread, but a query takes the lock of those threads. */
PROCESS_TEST(a_child_forked_while_a_thread_asks_does_not_hang)
{
    if (!runs_natively())
        skip_in_child();
    tailrace_copy *copy = start(NULL, NULL, 0, NULL);
    assert_ok(tailrace_copy_wait(copy));
    pthread_t asker;
    assert_int_equal(pthread_create(&asker, NULL, keep_asking, copy), 0);
    for (int i = 0; i < 40; i++) {
        const pid_t child = fork();
        if (child == 0) {
            alarm(10);
            const tailrace_status status = tailrace_copy_wait(copy);
            _exit(status != TAILRACE_OK && status != TAILRACE_ERROR_FORKED);
        }
        assert_int_equal(wait_for_child(child), 0);
    }
    stop_asking = true;
    pthread_join(asker, NULL);
    tailrace_copy_destroy(copy);
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_returns_at_once_and_keeps_its_place_between_the_streams_work),
        cmocka_unit_test(a_held_stream_holds_up_no_other_copy_and_many_copies_share_a_thread),
        cmocka_unit_test(bad_copies_are_refused_or_fail_through_the_handle),
        cmocka_unit_test(a_refusal_does_not_wait_for_the_stream),
        cmocka_unit_test(a_forked_child_gets_an_error_and_the_parent_its_bytes),
        cmocka_unit_test(a_child_forked_while_a_thread_asks_does_not_hang),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

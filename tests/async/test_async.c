/* Any work that blocks, as a background job. */
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/files.h"
#include "support/kernels.h"

#define BYTES (3 * TR_MIB + 12)
#define WORDS (BYTES / sizeof(uint32_t))

static tailrace_async *start(tailrace_async_work *work, void *user, void *stream, const void *queue)
{
    const tailrace_async_options options = {sizeof options, work, user, stream, queue};
    tailrace_async *job = NULL;
    assert_ok(tailrace_async_start(&options, &job));
    return job;
}

static void finish(tailrace_async *job)
{
    assert_ok(tailrace_async_wait(job, -1));
    tailrace_async_destroy(job);
}

static bool polls_as_ended(tailrace_async *job, int timeout_ms)
{
    struct pollfd wanted = {.events = POLLIN};
    assert_ok(tailrace_async_descriptor(job, &wanted.fd));
    return poll(&wanted, 1, timeout_ms) == 1;
}

static tailrace_status save(const tailrace_batch_options *options, void *address)
{
    const tailrace_tensor tensor = {
        sizeof tensor, "", TAILRACE_DTYPE_UINT8, .dimensions = 1, .shape = &(size_t){BYTES},
        .bytes = BYTES};
    return tailrace_npy_save("a.npy", &tensor, address, options);
}

static tailrace_status load(const tailrace_batch_options *options, void *address)
{
    tailrace_tensors *tensors;
    tailrace_status status = tailrace_tensors_open("a.npy", &tensors);
    if (status != TAILRACE_OK)
        return status;
    status = tailrace_tensors_read(tensors, NULL, &address, 1, options);
    tailrace_tensors_close(tensors);
    return status;
}

static tailrace_status copy(const tailrace_batch_options *options, void *range)
{
    return tailrace_memcpy_batch(range, 1, options);
}

static tailrace_status read_range(const tailrace_batch_options *options, void *range)
{
    return tailrace_file_read_batch(range, 1, options);
}

static tailrace_status count_call(const tailrace_batch_options *options, void *calls)
{
    (void)options;
    ++*(atomic_int *)calls;
    return TAILRACE_OK;
}

PROCESS_TEST(a_save_and_a_load_keep_their_places_among_a_streams_kernels)
{
    enter_scratch_folder();
    tailrace_buffer *buffers[] = {new_buffer(TAILRACE_MEMORY_DEVICE, BYTES),
                                  new_buffer(TAILRACE_MEMORY_DEVICE, BYTES)};
    char *saved = tailrace_buffer_device_address(buffers[0]);
    char *loaded = tailrace_buffer_device_address(buffers[1]);
    char *expected = random_bytes(BYTES, 1);
    char *received = random_bytes(BYTES, 2);
    assert_ok(tailrace_memcpy(saved, expected, BYTES));
    assert_ok(tailrace_device_wait());
    tailrace_stream *stream = new_stream(true);
    enqueue_step(loaded, WORDS, 0, stream); /* loading a kernel may wait for the device */
    gate *held = gate_create();

    gate_shut(held, stream);
    enqueue_step(saved, WORDS, 1, stream);
    tailrace_async *saving = start(save, saved, stream, &held);
    tailrace_async *loading = start(load, loaded, NULL, &held);
    assert_fails(tailrace_async_wait(saving, 5), TAILRACE_ERROR_TIMEOUT, "5 ms");
    assert_false(polls_as_ended(loading, 5));
    gate_open_soon(held);
    assert_ok(tailrace_async_precede(loading, stream));
    enqueue_step(loaded, WORDS, 2, stream);
    finish(start(copy, &(tailrace_copy_range){received, loaded, BYTES}, stream, NULL));

    apply_step(expected, WORDS, 1);
    apply_step(expected, WORDS, 2);
    assert_same(received, expected, BYTES);
    assert_true(polls_as_ended(loading, 30000));
    assert_true(polls_as_ended(saving, 30000));
    assert_ok(tailrace_async_wait(saving, 0));
    finish(loading);
    finish(saving);
    gate_destroy(held);
    tailrace_stream_destroy(stream);
    tailrace_buffer_destroy(buffers[0]);
    tailrace_buffer_destroy(buffers[1]);
    free(received);
    free(expected);
}

static tailrace_status enqueue_gate(const tailrace_batch_options *options, void *held)
{
    tailrace_stream *stream;
    const tailrace_status status = tailrace_stream_wrap(options->stream, &stream);
    if (status == TAILRACE_OK) {
        gate_shut(held, stream);
        tailrace_stream_destroy(stream);
    }
    return status;
}

PROCESS_TEST(a_job_ends_only_behind_what_its_work_enqueued)
{
    tailrace_stream *later = new_stream(true);
    gate *held = gate_create();
    tailrace_async *job = start(enqueue_gate, held, NULL, NULL);
    assert_ok(tailrace_async_precede(job, later));
    assert_false(polls_as_ended(job, 20));
    bool done = true;
    assert_ok(tailrace_async_query(job, &done));
    assert_false(done);
    assert_ok(tailrace_stream_query(later, &done));
    assert_false(done);
    gate_open(held);
    assert_true(polls_as_ended(job, 30000));
    assert_ok(tailrace_async_query(job, &done));
    assert_true(done);
    finish(job);
    gate_destroy(held);
    tailrace_stream_destroy(later);
}

PROCESS_TEST(a_job_begins_only_once_the_one_before_it_in_its_queue_has_ended)
{
    gate *held = gate_create();
    atomic_int calls[2] = {0};
    tailrace_async *first = start(enqueue_gate, held, NULL, held);
    tailrace_async *cancelled = start(count_call, &calls[0], NULL, held);
    tailrace_async *last = start(count_call, &calls[1], NULL, held);
    assert_false(polls_as_ended(cancelled, 200));
    const int calls_too_soon = calls[0] + calls[1];
    assert_ok(tailrace_async_cancel(cancelled));
    const bool ended = polls_as_ended(cancelled, 5000);
    gate_open(held);
    assert_int_equal(calls_too_soon, 0);
    assert_true(ended);
    finish(first);
    finish(last);
    tailrace_async_destroy(cancelled);
    assert_int_equal(calls[0], 0);
    assert_int_equal(calls[1], 1);
    gate_destroy(held);
}

PROCESS_TEST(cancelled_work_never_begins_and_the_rest_of_its_queue_does)
{
    tailrace_stream *stream = new_stream(true);
    gate *held = gate_create();
    gate_shut(held, stream);
    atomic_int calls[5] = {0};
    tailrace_async *jobs[5];
    for (size_t i = 0; i < 4; i++)
        jobs[i] = start(count_call, &calls[i], stream, held);

    /* The last in the queue, one in its middle, and the one that waits for the stream. */
    const size_t cancelled[] = {3, 1, 0};
    for (size_t i = 0; i < TR_COUNT_OF(cancelled); i++) {
        tailrace_async *job = jobs[cancelled[i]];
        assert_ok(tailrace_async_cancel(job));
        assert_true(polls_as_ended(job, 30000));
        assert_fails(tailrace_async_wait(job, 0), TAILRACE_ERROR_CANCELLED, "before it began");
        tailrace_async_destroy(job);
    }
    jobs[4] = start(count_call, &calls[4], stream, held);
    gate_open(held);
    finish(jobs[2]);
    finish(jobs[4]);
    for (size_t i = 0; i < 5; i++)
        assert_int_equal(calls[i], i == 2 || i == 4);
    gate_destroy(held);
    tailrace_stream_destroy(stream);
}

PROCESS_TEST(a_read_of_an_idle_pipe_holds_up_no_other_job_and_can_be_cancelled)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], "a", 1), 1);
    char bytes[2];
    tailrace_file_range range = {.address = bytes, .bytes = sizeof bytes};
    assert_ok(tailrace_file_wrap(ends[0], "the pipe", &range.file));
    tailrace_async *job = start(read_range, &range, NULL, NULL);
    while (poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 0) > 0)
        sleep_ms(1);

    atomic_int calls = 0;
    finish(start(count_call, &calls, NULL, NULL));
    assert_int_equal(calls, 1);
    assert_ok(tailrace_async_cancel(job));
    assert_fails(tailrace_async_wait(job, -1), TAILRACE_ERROR_CANCELLED, "cancelled");
    tailrace_async_destroy(job);
    tailrace_file_close(range.file);
}

PROCESS_TEST(a_failure_comes_through_every_call_with_its_message)
{
    enter_scratch_folder();
    tailrace_async *job = start(load, NULL, NULL, NULL);
    bool done;
    assert_fails(tailrace_async_wait(job, 30000), TAILRACE_ERROR_IO, "a.npy");
    assert_fails(tailrace_async_query(job, &done), TAILRACE_ERROR_IO, "a.npy");
    assert_fails(tailrace_async_precede(job, NULL), TAILRACE_ERROR_IO, "a.npy");
    assert_true(polls_as_ended(job, 30000));
    tailrace_async_destroy(job);

    const tailrace_async_options no_work = {.struct_size = sizeof no_work};
    assert_fails(tailrace_async_start(&no_work, &job), TAILRACE_ERROR_INVALID_ARGUMENT, "work");
}

PROCESS_TEST(jobs_one_after_another_share_a_thread)
{
    atomic_int calls = 0;
    for (int i = 0; i < 300; i++)
        finish(start(count_call, &calls, NULL, NULL));
    assert_int_equal(calls, 300);
    assert_int_equal(count_threads("tailrace-copy"), 1);
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_save_and_a_load_keep_their_places_among_a_streams_kernels),
        cmocka_unit_test(a_job_ends_only_behind_what_its_work_enqueued),
        cmocka_unit_test(a_job_begins_only_once_the_one_before_it_in_its_queue_has_ended),
        cmocka_unit_test(cancelled_work_never_begins_and_the_rest_of_its_queue_does),
        cmocka_unit_test(a_read_of_an_idle_pipe_holds_up_no_other_job_and_can_be_cancelled),
        cmocka_unit_test(a_failure_comes_through_every_call_with_its_message),
        cmocka_unit_test(jobs_one_after_another_share_a_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

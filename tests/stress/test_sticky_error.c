/* A kernel's fault ends every kind of wait at once, with the driver's name for it. */
#include <pthread.h>
#include <stdlib.h>

#include "pipeline/trial.h"
#include "support/cuda_support.h"
#include "support/files.h"
#include "support/kernels.h"

#define BYTES (2 * TR_MIB)

typedef struct waiter {
    tailrace_status (*wait)(struct waiter *);
    pthread_t thread;
    tailrace_stream *stream;
    tailrace_event *event;
    tailrace_buffer *automatic;
    tailrace_file *file;
    char *host, *device;
    trial trial;
    tailrace_pipeline *pipeline;
} waiter;

static tailrace_status for_stream(waiter *w)
{
    return tailrace_stream_wait(w->stream);
}

static tailrace_status for_event(waiter *w)
{
    const tailrace_status status = tailrace_event_record(w->event, w->stream);
    return status == TAILRACE_OK ? tailrace_event_wait(w->event) : status;
}

static tailrace_status for_device(waiter *w)
{
    (void)w;
    return tailrace_device_wait();
}

static tailrace_status for_copy(waiter *w)
{
    return tailrace_memcpy_async(w->host, w->device, BYTES, w->stream);
}

static tailrace_status for_started_copy(waiter *w)
{
    tailrace_copy *copy = NULL;
    tailrace_status status = tailrace_copy_start(w->device, w->host, BYTES, w->stream, &copy);
    if (status == TAILRACE_OK)
        status = tailrace_copy_wait(copy);
    tailrace_copy_destroy(copy);
    return status;
}

static tailrace_status for_batch(waiter *w)
{
    const tailrace_batch_options options = {.struct_size = sizeof options, .stream = w->stream};
    return tailrace_memcpy_batch(&(tailrace_copy_range){w->device, w->host, BYTES}, 1, &options);
}

static tailrace_status for_file(waiter *w)
{
    const tailrace_status status = tailrace_file_write(w->file, 0, w->device, BYTES, w->stream);
    return status == TAILRACE_OK ? tailrace_file_read(w->file, 0, w->device, BYTES, w->stream)
                                 : status;
}

static tailrace_status for_buffer(waiter *w)
{
    void *address;
    tailrace_status status =
        tailrace_buffer_acquire_gpu(w->automatic, TAILRACE_ACCESS_UPDATE, w->stream, &address);
    if (status == TAILRACE_OK)
        status = tailrace_buffer_release(w->automatic);
    if (status == TAILRACE_OK)
        status = tailrace_buffer_acquire_cpu(w->automatic, TAILRACE_ACCESS_UPDATE, &address);
    return status == TAILRACE_OK ? tailrace_buffer_release(w->automatic) : status;
}

static tailrace_status for_pipeline(waiter *w)
{
    return tailrace_pipeline_run(w->pipeline, &w->trial.job);
}

static void *wait_until_failure(void *argument)
{
    waiter *w = argument;
    tailrace_status status = TAILRACE_OK;
    while (status == TAILRACE_OK) {
        status = try_step(w->device, BYTES / 64, 1, w->stream);
        if (status == TAILRACE_OK)
            status = w->wait(w);
    }
    /* A launcher passes its own failure on. */
    assert_fails(status, status == TAILRACE_ERROR_CALLBACK ? status : TAILRACE_ERROR_DRIVER,
                 "CUDA_ERROR_ILLEGAL_ADDRESS");
    return NULL;
}

static void equip(waiter *w)
{
    w->stream = new_stream(true);
    assert_ok(tailrace_event_create(NULL, &w->event));
    w->automatic = new_buffer(TAILRACE_MEMORY_AUTO, BYTES);
    assert_ok(tailrace_file_create_scratch(".", &w->file));
    w->host = random_bytes(BYTES, 1);
    w->device = device_alloc(BYTES);
    enqueue_step(w->device, 1, 1, w->stream);
    w->trial.count = 100000;
    trial_open(&w->trial);
    w->trial.options.chunk_elements = 10000;
    w->pipeline = trial_pipeline(&w->trial);
}

PROCESS_TEST(every_waiter_wakes)
{
    static waiter waiters[] = {
        {.wait = for_stream}, {.wait = for_event},        {.wait = for_device},
        {.wait = for_copy},   {.wait = for_started_copy}, {.wait = for_batch},
        {.wait = for_file},   {.wait = for_buffer},       {.wait = for_pipeline}};
    start_cuda();
    warm_up_ring();
    for (size_t i = 0; i < TR_COUNT_OF(waiters); i++)
        equip(&waiters[i]);
    for (size_t i = 0; i < TR_COUNT_OF(waiters); i++)
        assert_int_equal(pthread_create(&waiters[i].thread, NULL, wait_until_failure, &waiters[i]),
                         0);
    sleep_ms(200);
    sim_find()->raise_sticky_error(TR_CU_ILLEGAL_ADDRESS);
    for (size_t i = 0; i < TR_COUNT_OF(waiters); i++)
        pthread_join(waiters[i].thread, NULL);
}

int main(void)
{
    use_a_team();
    enter_scratch_folder();
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_waiter_wakes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

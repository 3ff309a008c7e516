/* The preload in the life of a process: capture, threads, contexts, the library, fork and exit. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/ring.h"
#include "preload_support.h"
#include "support/cuda_support.h"

#define BYTES (512 * TR_KIB)
#define THREADS 4

static void round_trip(size_t bytes, void *stream, uint64_t seed)
{
    char *device = device_alloc(bytes);
    char *sent = random_bytes(bytes, seed);
    char *received = malloc(bytes);
    assert_cu(cuMemcpyHtoDAsync_v2(address_of(device), sent, bytes, stream));
    assert_cu(cuMemcpyDtoHAsync_v2(received, address_of(device), bytes, stream));
    assert_same(received, sent, bytes);
    free(sent);
    free(received);
}

static void *start_where_copies_are_staged(void)
{
    void *context = start_cuda();
    if (!device_stages())
        skip_in_child();
    return context;
}

static void *new_driver_stream(void)
{
    void *stream;
    assert_cu(cuStreamCreate(&stream, TR_CU_STREAM_NON_BLOCKING));
    return stream;
}

PROCESS_TEST(nothing_starts_before_a_large_copy)
{
    start_cuda();
    round_trip(TR_KIB, NULL, 1);
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_SMALL), 2 * TR_KIB);
    assert_int_equal(count_threads("tailrace"), 0);
    if (sim_find())
        assert_int_equal(sim_find()->counters().pinned_bytes, 0);
}

PROCESS_TEST(a_captured_copy_reads_its_source_at_each_replay)
{
    start_where_copies_are_staged();
    set_up_ring();
    char *device = device_alloc(BYTES);
    char *host = random_bytes(BYTES, 1);
    void *stream = new_driver_stream();
    void *graph;
    void *replay;
    assert_cu(cuStreamBeginCapture_v2(stream, TR_CU_CAPTURE_MODE_GLOBAL));
    assert_cu(cuMemcpyHtoDAsync_v2(address_of(device), host, BYTES, stream));
    assert_cu(cuStreamEndCapture(stream, &graph));
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_CAPTURE), BYTES);

    assert_cu(cuGraphInstantiateWithFlags(&replay, graph, 0));
    random_fill(host, BYTES, 2);
    assert_cu(cuGraphLaunch(replay, stream));
    check_device_holds(device, host, BYTES);
    free(host);
}

typedef struct upload {
    void *context;
    void *stream;
    char *device;
    char *host;
} upload;

static void *upload_enough_for_a_ring(void *argument)
{
    const upload *job = argument;
    assert_cu(cuCtxSetCurrent(job->context));
    assert_cu(cuMemcpyHtoDAsync_v2(address_of(job->device), job->host, TR_RING_PAYBACK_BYTES,
                                   job->stream));
    return NULL;
}

PROCESS_TEST(first_use_leaves_another_threads_capture_valid)
{
    upload job = {.context = start_where_copies_are_staged()};
    job.stream = new_driver_stream();
    job.device = device_alloc(TR_RING_PAYBACK_BYTES);
    job.host = calloc(1, TR_RING_PAYBACK_BYTES);
    void *stream = new_driver_stream();
    pthread_t thread;
    void *graph;
    assert_cu(cuStreamBeginCapture_v2(stream, TR_CU_CAPTURE_MODE_GLOBAL));
    assert_int_equal(pthread_create(&thread, NULL, upload_enough_for_a_ring, &job), 0);
    pthread_join(thread, NULL);
    assert_cu(cuStreamEndCapture(stream, &graph));
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_STAGED), TR_RING_PAYBACK_BYTES);
    free(job.host);
}

PROCESS_TEST(a_thread_with_a_small_stack_makes_the_first_copy)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    if (!runs_natively() || pthread_attr_setstacksize(&small, 32 * TR_KIB) != 0)
        skip_in_child();
    upload job = {.context = start_cuda()};
    job.device = device_alloc(TR_RING_PAYBACK_BYTES);
    job.host = random_bytes(TR_RING_PAYBACK_BYTES, 1);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, &small, upload_enough_for_a_ring, &job), 0);
    pthread_join(thread, NULL);
    check_device_holds(job.device, job.host, TR_RING_PAYBACK_BYTES);
    free(job.host);
}

static void *copy_in_context(void *context)
{
    static atomic_uint seed;
    assert_cu(cuCtxSetCurrent(context));
    for (int round = 0; round < 3; round++)
        round_trip(BYTES, TR_CU_STREAM_PER_THREAD, atomic_fetch_add(&seed, 1));
    void *current;
    assert_cu(cuCtxGetCurrent(&current));
    assert_ptr_equal(current, context);
    return NULL;
}

PROCESS_TEST(threads_copy_at_once_in_several_contexts)
{
    void *contexts[2] = {start_where_copies_are_staged()};
    set_up_ring();
    int devices;
    assert_cu(cuDeviceGetCount(&devices));
    assert_cu(cuCtxCreate_v2(&contexts[1], 0, devices - 1));
    set_up_ring();

    uint64_t before = bytes_by_route(TAILRACE_ROUTE_STAGED);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, copy_in_context, contexts[i % 2]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_STAGED) - before, THREADS * 3 * 2 * BYTES);
}

static void upload_with_shared_library(size_t bytes)
{
    char *host = calloc(1, bytes);
    void *copy = dlsym(dlopen(SHARED_LIBRARY_PATH, RTLD_NOW), "tailrace_memcpy");
    assert_int_equal(CALL(copy, (void *, void *, size_t), (device_alloc(bytes), host, bytes)),
                     TAILRACE_OK);
    free(host);
}

static void upload_with_driver(size_t bytes)
{
    char *host = calloc(1, bytes);
    assert_cu(cuMemcpyHtoD_v2(address_of(device_alloc(bytes)), host, bytes));
    free(host);
}

/* If the library's own calls were hooked, its copies would be counted twice. */
static void check_one_engine(void (*first)(size_t), void (*second)(size_t))
{
    start_cuda();
    first(TR_RING_PAYBACK_BYTES);
    size_t workers = count_threads("tailrace-team");
    second(BYTES);
    first(TR_KIB);
    second(TR_KIB);
    if (!device_stages())
        skip_in_child();

    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_STAGED), TR_RING_PAYBACK_BYTES + BYTES);
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_SMALL), 2 * TR_KIB);
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_NOT_PAGEABLE), 0);
    assert_true(workers > 0);
    assert_int_equal(count_threads("tailrace-team"), workers);
    if (sim_find())
        assert_int_equal(sim_find()->counters().registrations, 1);
}

PROCESS_TEST(one_engine_when_the_library_starts_it)
{
    check_one_engine(upload_with_shared_library, upload_with_driver);
}

PROCESS_TEST(one_engine_when_the_preload_starts_it)
{
    check_one_engine(upload_with_driver, upload_with_shared_library);
}

static atomic_uint rounds;
static upload endless;

static void *upload_for_ever(void *unused)
{
    assert_cu(cuCtxSetCurrent(endless.context));
    while (cuMemcpyHtoD_v2(address_of(endless.device), endless.host, BYTES) == TR_CU_SUCCESS)
        atomic_fetch_add(&rounds, 1);
    return unused;
}

static void start_endless_uploads(void)
{
    endless.context = start_where_copies_are_staged();
    set_up_ring();
    endless.device = device_alloc(BYTES);
    endless.host = random_bytes(BYTES, 1);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, upload_for_ever, NULL), 0);
    pthread_detach(thread);
    while (atomic_load(&rounds) < 3)
        sleep_ms(1);
}

PROCESS_TEST(exit_in_mid_copy)
{
    start_endless_uploads();
}

PROCESS_TEST(a_child_forked_in_mid_copy_gets_the_drivers_error)
{
    start_endless_uploads();
    void *drivers = unhooked("cuMemcpyHtoD_v2");
    for (int forks = 0; forks < 5; forks++, sleep_ms(2)) {
        pid_t child = fork();
        if (child == 0) {
            tr_cu_result ours = cuMemcpyHtoD_v2(address_of(endless.device), endless.host, BYTES);
            _exit(ours == TR_CU_SUCCESS || ours != CALL(drivers, (void *, void *, size_t),
                                                        (endless.device, endless.host, BYTES)));
        }
        assert_int_equal(wait_for_child(child), EXIT_SUCCESS);
    }
    round_trip(BYTES, NULL, 2);
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_starts_before_a_large_copy),
        cmocka_unit_test(a_captured_copy_reads_its_source_at_each_replay),
        cmocka_unit_test(first_use_leaves_another_threads_capture_valid),
        cmocka_unit_test(a_thread_with_a_small_stack_makes_the_first_copy),
        cmocka_unit_test(threads_copy_at_once_in_several_contexts),
        cmocka_unit_test(one_engine_when_the_library_starts_it),
        cmocka_unit_test(one_engine_when_the_preload_starts_it),
        cmocka_unit_test(exit_in_mid_copy),
        cmocka_unit_test(a_child_forked_in_mid_copy_gets_the_drivers_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The life of the process: loading, fork, exit and unloading. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/ring.h"
#include "support/cuda_support.h"

#define BYTES (8 * TR_MIB)

typedef tailrace_status memcpy_function(void *, const void *, size_t);

static void find(void *library, const char *name, void *function)
{
    assert_non_null(library);
    void *address = dlsym(library, name);
    assert_non_null(address);
    memcpy(function, (const void *)&address, sizeof address);
}

static void *load(const char *path, const char *name, memcpy_function **function)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    find(library, name, (void *)function);
    return library;
}

static void upload_with(memcpy_function *copy, size_t bytes)
{
    char *device = device_alloc(bytes);
    char *host = random_bytes(bytes, bytes);
    assert_int_equal(copy(device, host, bytes), TAILRACE_OK);
    check_device_holds(device, host, bytes);
    device_free(device);
    free(host);
}

PROCESS_TEST(loading_starts_nothing)
{
    size_t threads = count_threads("");
    memcpy_function *copy;
    load(SHARED_LIBRARY_PATH, "tailrace_memcpy", &copy);
    assert_int_equal(count_threads(""), threads);
    int devices;
    assert_int_equal(cuDeviceGetCount(&devices), TR_CU_NOT_INITIALIZED);
}

PROCESS_TEST(copies_of_the_library_share_one_engine_and_outlive_dlclose)
{
    start_cuda();
    if (!device_stages())
        skip_in_child();
    memcpy_function *in_plugin;
    memcpy_function *in_shared;
    void *plugin = load(PLUGIN_PATH, "plugin_memcpy", &in_plugin);
    void *shared = load(SHARED_LIBRARY_PATH, "tailrace_memcpy", &in_shared);

    upload_with(in_plugin, TR_RING_PAYBACK_BYTES);
    size_t workers = count_threads("tailrace-team");
    assert_true(workers > 0);
    upload_with(in_shared, BYTES);

    /* An object of one copy is good in another. */
    tailrace_stream *stream = new_stream(true);
    tailrace_status (*wait_in_shared)(tailrace_stream *);
    find(shared, "tailrace_stream_wait", (void *)&wait_in_shared);
    assert_ok(wait_in_shared(stream));
    tailrace_stream_destroy(stream);

    assert_int_equal(dlclose(plugin), 0); /* the workers run its code */
    assert_int_equal(dlclose(shared), 0);
    upload_with(tailrace_memcpy, BYTES);

    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_STAGED), TR_RING_PAYBACK_BYTES + 2 * BYTES);
    assert_int_equal(count_threads("tailrace-team"), workers);
    if (sim_find())
        assert_int_equal(sim_find()->counters().registrations, 1);
}

PROCESS_TEST(copies_that_share_have_one_set_of_options)
{
    void *shared = dlopen(SHARED_LIBRARY_PATH, RTLD_NOW | RTLD_LOCAL);
    __typeof__(&tailrace_option_set) set_in_shared;
    find(shared, "tailrace_option_set", (void *)&set_in_shared);
    assert_ok(set_in_shared("device_max", "1M"));
    assert_buffer_fails(TAILRACE_MEMORY_DEVICE, 64 * TR_MIB, TAILRACE_ERROR_OUT_OF_MEMORY, "");

    /* This copy has started, but the other can still set options, as under the preload. */
    assert_fails(tailrace_option_set("pinned_max", "1M"), TAILRACE_ERROR_UNSUPPORTED, "fixed");
    assert_ok(set_in_shared("pinned_max", "1M"));
    assert_buffer_fails(TAILRACE_MEMORY_PINNED, 64 * TR_MIB, TAILRACE_ERROR_OUT_OF_MEMORY, "");
}

static atomic_bool stop;
static atomic_uint rounds;

static void *copy_until_stopped(void *device)
{
    while (!atomic_load(&stop))
        check_round_trip(device, BYTES, NULL, atomic_fetch_add(&rounds, 1));
    return NULL;
}

PROCESS_TEST(a_child_forked_in_mid_copy_gets_an_error_and_the_parent_its_bytes)
{
    start_cuda();
    warm_up_ring();
    char *device = device_alloc(BYTES);
    pthread_t copier;
    assert_int_equal(pthread_create(&copier, NULL, copy_until_stopped, device), 0);
    for (int forks = 0; forks < 10 || atomic_load(&rounds) < 5; forks++, sleep_ms(5)) {
        pid_t child = fork();
        if (child == 0) {
            char byte = 0;
            _exit((int)tailrace_memcpy(device, &byte, 1));
        }
        assert_int_equal(wait_for_child(child), TAILRACE_ERROR_FORKED);
    }
    atomic_store(&stop, true);
    pthread_join(copier, NULL);
}

PROCESS_TEST(a_child_of_a_program_that_started_cuda_itself_gets_the_error_too)
{
    unsetenv("TAILRACE_BACKEND");
    start_cuda();
    char *device = device_alloc(1);
    pid_t child = fork();
    if (child == 0)
        _exit((int)tailrace_memcpy(device, "", 1));
    assert_int_equal(wait_for_child(child), TAILRACE_ERROR_FORKED);
}

static char *live_host;
static tailrace_buffer *live_buffer;
static tailrace_stream *live_stream;

static void *copy_for_ever(void *device)
{
    while (tailrace_memcpy(device, live_host, BYTES) == TAILRACE_OK)
        atomic_fetch_add(&rounds, 1);
    return NULL;
}

/* Registered before CUDA's own handler, and so run after it. */
static void clean_up_too_late(void)
{
    tailrace_buffer_destroy(live_buffer);
    tailrace_stream_destroy(live_stream);
}

PROCESS_TEST(exit_in_mid_copy_with_live_objects)
{
    atexit(clean_up_too_late);
    start_cuda();
    warm_up_ring();
    live_host = random_bytes(BYTES, 1);
    live_buffer = new_buffer(TAILRACE_MEMORY_PINNED, TR_MIB);
    live_stream = new_stream(false);
    pthread_t copier;
    assert_int_equal(pthread_create(&copier, NULL, copy_for_ever, device_alloc(BYTES)), 0);
    pthread_detach(copier);
    while (atomic_load(&rounds) < 3)
        sleep_ms(1);
}

static void leave_happily(int signal_number)
{
    (void)signal_number;
    _exit(EXIT_SUCCESS);
}

PROCESS_TEST(a_bad_host_pointer_faults_into_the_programs_handler)
{
    start_cuda();
    if (!device_stages())
        skip_in_child();
    warm_up_ring();
    char *host = mmap(NULL, BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(host + BYTES / 2, BYTES / 2, PROT_NONE), 0);
    char *device = device_alloc(BYTES);
    signal(SIGSEGV, leave_happily);
    tailrace_memcpy(device, host, BYTES);
    fail_msg("the copy returned");
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loading_starts_nothing),
        cmocka_unit_test(copies_of_the_library_share_one_engine_and_outlive_dlclose),
        cmocka_unit_test(copies_that_share_have_one_set_of_options),
        cmocka_unit_test(a_child_forked_in_mid_copy_gets_an_error_and_the_parent_its_bytes),
        cmocka_unit_test(a_child_of_a_program_that_started_cuda_itself_gets_the_error_too),
        cmocka_unit_test(exit_in_mid_copy_with_live_objects),
        cmocka_unit_test(a_bad_host_pointer_faults_into_the_programs_handler),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

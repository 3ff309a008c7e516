/* What takes a process of its own: the variables, the report, and the ways to die. Each test forks
 * before this process has called the driver. */
#include "fixture.h"

#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* In a child, where cmocka's assertions do not work: the exit status is the failed line. */
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition))                                                                          \
            _exit(__LINE__);                                                                       \
    } while (0)

typedef struct ending {
    int status;
    char errors[4096]; /* the start of its standard error */
} ending;

static ending run_child(void (*scenario)(void))
{
    ending result = {0};
    FILE *errors = tmpfile();
    assert_non_null(errors);
    (void)fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        (void)signal(SIGSEGV, SIG_DFL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        dup2(fileno(errors), STDERR_FILENO);
        scenario();
        exit(0);
    }
    assert_int_equal(waitpid(child, &result.status, 0), child);
    assert_true(pread(fileno(errors), result.errors, sizeof result.errors - 1, 0) >= 0);
    (void)fclose(errors);
    return result;
}

static void assert_succeeded(const ending *end)
{
    if (end->status != 0)
        fail_msg("exit status %d, signal %d: %s", WEXITSTATUS(end->status), WTERMSIG(end->status),
                 end->errors);
}

static void assert_killed(const ending *end, int signal_number, const char *message)
{
    assert_true(WIFSIGNALED(end->status));
    assert_int_equal(WTERMSIG(end->status), signal_number);
    assert_non_null(strstr(end->errors, message));
}

static void start(void)
{
    void *context;
    REQUIRE(cuInit(0) == 0 && cuDevicePrimaryCtxRetain(&context, 0) == 0);
    REQUIRE(cuCtxSetCurrent(context) == 0);
}

static void touch_device_memory(void)
{
    tr_cu_address memory;
    start();
    REQUIRE(cuMemAlloc_v2(&memory, BYTES) == 0);
    *(volatile char *)pointer_to(memory) = 1;
}

static void touching_device_memory_kills(void **state)
{
    (void)state;
    ending end = run_child(touch_device_memory);
    assert_killed(&end, SIGSEGV, "");
}

static void use_a_stream_after_a_reset(void)
{
    void *stream;
    start();
    REQUIRE(cuStreamCreate(&stream, 0) == 0 && cuDevicePrimaryCtxReset(0) == 0);
    REQUIRE(cuCtxSynchronize() == TR_CU_CONTEXT_IS_DESTROYED);
    start();
    (void)cuStreamQuery(stream);
}

static void use_a_stream_after_the_next_is_made(void)
{
    void *stream, *next;
    start();
    REQUIRE(cuStreamCreate(&stream, 0) == 0 && cuStreamDestroy_v2(stream) == 0);
    REQUIRE(cuStreamCreate(&next, 0) == 0 && cuStreamQuery(next) == 0);
    (void)cuStreamQuery(stream);
}

/* More of them than one object has lives, and they must not pile up. */
static void use_an_event_after_many_others(void)
{
    void *event, *next;
    start();
    REQUIRE(cuEventCreate(&event, 0) == 0 && cuEventDestroy_v2(event) == 0);
    const void *heap_end = sbrk(0);
    for (int i = 0; i < 70000; i++)
        REQUIRE(cuEventCreate(&next, 0) == 0 && next != event && cuEventDestroy_v2(next) == 0);
    REQUIRE(cuEventCreate(&next, 0) == 0 && (char *)sbrk(0) - (const char *)heap_end < 1 << 20);
    (void)cuEventQuery(event);
}

static void a_stale_handle_aborts(void **state)
{
    (void)state;
    void (*const mistakes[])(void) = {use_a_stream_after_a_reset,
                                      use_a_stream_after_the_next_is_made,
                                      use_an_event_after_many_others};
    for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++) {
        ending end = run_child(mistakes[i]);
        assert_killed(&end, SIGABRT, "is used after it or its context was destroyed");
    }
}

static void hide_the_devices(void)
{
    int devices;
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    REQUIRE(cuInit(0) == TR_CU_NO_DEVICE && cuDeviceGetCount(&devices) == TR_CU_NOT_INITIALIZED);
}

static void set_flag(void *data)
{
    **(bool **)data = true;
}

static void obey_the_variables(void)
{
    setenv("SIMCUDA_FAIL", "cuMemAlloc:2:999,cuEventCreate:1+:2", 1);
    setenv("SIMCUDA_DEVICE_MEMORY", "64M", 1);
    setenv("SIMCUDA_LARGEST_PIN", "4k", 1);
    setenv("CUDA_LAUNCH_BLOCKING", "1", 1);
    start();
    tr_cu_address memory;
    size_t total;
    void *handle;
    REQUIRE(cuMemAlloc_v2(&memory, 1) == TR_CU_SUCCESS);
    REQUIRE(cuMemAlloc_v2(&memory, 1) == TR_CU_UNKNOWN);
    REQUIRE(cuMemAlloc_v2(&memory, 1) == TR_CU_SUCCESS);
    REQUIRE(cuEventCreate(&handle, 0) == TR_CU_OUT_OF_MEMORY);
    REQUIRE(cuEventCreate(&handle, 0) == TR_CU_OUT_OF_MEMORY);
    REQUIRE(cuDeviceTotalMem_v2(&total, 0) == 0 && total == 64 << 20);
    REQUIRE(cuMemHostAlloc(&handle, 4097, 0) == TR_CU_OUT_OF_MEMORY);
    bool ran = false, *flag = &ran;
    REQUIRE(simLaunchTwin(NULL, set_flag, &flag, sizeof flag) == 0 && ran);
}

static void misspell_an_entry(void)
{
    setenv("SIMCUDA_FAIL", "cuMemAloc:1:2", 1);
    start();
}

static void the_variables_are_obeyed(void **state)
{
    (void)state;
    ending end = run_child(hide_the_devices);
    assert_succeeded(&end);
    end = run_child(obey_the_variables);
    assert_succeeded(&end);
    end = run_child(misspell_an_entry);
    assert_killed(&end, SIGABRT, "no entry named \"cuMemAloc\"");
}

static void block_for_ever(void *started)
{
    sem_post(started);
    for (;;)
        pause();
}

static void call_late(void)
{
    REQUIRE(cuCtxSynchronize() == TR_CU_DEINITIALIZED);
}

static void exit_with_work_pending(void)
{
    static sem_t started;
    tr_cu_address memory;
    setenv("SIMCUDA_REPORT", "/dev/stderr", 1);
    REQUIRE(sem_init(&started, 0, 0) == 0 && atexit(call_late) == 0);
    start();
    REQUIRE(cuMemAlloc_v2(&memory, 12345) == 0);
    REQUIRE(cuLaunchHostFunc(NULL, block_for_ever, &started) == 0);
    REQUIRE(cuMemsetD8Async(memory, 0, 12345, NULL) == 0 && sem_wait(&started) == 0);
}

static void exit_is_clean_and_reports_leaks(void **state)
{
    (void)state;
    ending end = run_child(exit_with_work_pending);
    assert_succeeded(&end);
    assert_non_null(strstr(end.errors, "\"allocations\": 1,"));
    assert_non_null(strstr(end.errors, "\"cuMemAlloc_v2\": 1"));
    assert_non_null(strstr(end.errors, "{\"kind\": \"device\", \"bytes\": 12345}]}"));
}

int bites_test_process(void)
{
    const struct CMUnitTest process[] = {
        cmocka_unit_test(touching_device_memory_kills),
        cmocka_unit_test(a_stale_handle_aborts),
        cmocka_unit_test(the_variables_are_obeyed),
        cmocka_unit_test(exit_is_clean_and_reports_leaks),
    };
    return cmocka_run_group_tests(process, NULL, NULL);
}

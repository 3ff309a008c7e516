#include "support/support.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/host.h"
#include "engine/plan.h"
#include "engine/ring.h"
#include "sim/sim.h"

#define EXIT_SKIPPED 77
#define CHILD_SECONDS 120

int wait_for_child(int pid)
{
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void run_in_child(void (*body)(void))
{
    fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        /* Left alone, cmocka would catch the child's failure and go on to the next test in it. */
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        signal(SIGSEGV, SIG_DFL);
        signal(SIGBUS, SIG_DFL);
        alarm(CHILD_SECONDS);
        body();
        exit(EXIT_SUCCESS);
    }
    int status = wait_for_child(child);
    if (status == EXIT_SKIPPED)
        skip();
    assert_int_equal(status, EXIT_SUCCESS);
}

_Noreturn void skip_in_child(void)
{
    _exit(EXIT_SKIPPED);
}

bool runs_natively(void)
{
#ifdef TESTS_RUN_NATIVELY
    return true;
#else
    return false;
#endif
}

void check_status(tailrace_status got, tailrace_status wanted, const char *words, const char *file,
                  int line)
{
    if (got != wanted || !strstr(tailrace_last_error(), words)) {
        fprintf(stderr, "%s:%d: wanted %s \"%s\", got %s \"%s\"\n", file, line,
                tailrace_status_name(wanted), words, tailrace_status_name(got),
                tailrace_last_error());
        _fail(file, line);
    }
}

void check_same(const void *a, const void *b, size_t bytes, const char *file, int line)
{
    if (memcmp(a, b, bytes) == 0)
        return;
    size_t at = 0;
    while (((const char *)a)[at] == ((const char *)b)[at])
        at++;
    fprintf(stderr, "%s:%d: byte %zu of %zu is the first to differ\n", file, line, at, bytes);
    _fail(file, line);
}

uint64_t random_next(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state ^ (*state >> 29);
}

/* Not instrumented: under TSan it would be most of a test's time. */
__attribute__((no_sanitize("thread"))) void random_fill(void *memory, size_t bytes, uint64_t seed)
{
    char *at = memory;
    uint64_t value = random_next(&seed);
    for (; bytes >= sizeof value; at += sizeof value, bytes -= sizeof value) {
        __builtin_memcpy(at, &value, sizeof value);
        value = (value ^ (value >> 31)) * 0x9e3779b97f4a7c15U + 1;
    }
    memcpy(at, &value, bytes);
}

char *random_bytes(size_t bytes, uint64_t seed)
{
    char *memory = malloc(bytes);
    if (!memory)
        abort();
    random_fill(memory, bytes, seed);
    return memory;
}

tailrace_buffer *new_buffer(tailrace_memory_kind kind, size_t bytes)
{
    tailrace_buffer_options options = {.struct_size = sizeof options, .bytes = bytes, .kind = kind};
    tailrace_buffer *buffer = NULL;
    assert_ok(tailrace_buffer_create(&options, &buffer));
    return buffer;
}

char *address_in(const tailrace_buffer *buffer)
{
    char *host = tailrace_buffer_host_address(buffer);
    return host ? host : tailrace_buffer_device_address(buffer);
}

tailrace_buffer_info describe(const tailrace_buffer *buffer)
{
    tailrace_buffer_info info = {.struct_size = sizeof info};
    assert_ok(tailrace_buffer_describe(buffer, &info));
    return info;
}

tailrace_pool_stats pool_stats(tailrace_pool pool)
{
    tailrace_pool_stats stats = {.struct_size = sizeof stats};
    assert_ok(tailrace_pool_describe(pool, &stats));
    return stats;
}

void assert_buffer_fails(tailrace_memory_kind kind, size_t bytes, tailrace_status status,
                         const char *words)
{
    tailrace_buffer_options options = {.struct_size = sizeof options, .bytes = bytes, .kind = kind};
    tailrace_buffer *buffer = NULL;
    assert_fails(tailrace_buffer_create(&options, &buffer), status, words);
}

bool may_use_managed(void)
{
    return current_device().backend == TAILRACE_BACKEND_HOST || sim_find() ||
           getenv("TEST_MANAGED_MEMORY");
}

tailrace_stream *new_stream(bool non_blocking)
{
    tailrace_stream_options options = {.struct_size = sizeof options, .non_blocking = non_blocking};
    tailrace_stream *stream = NULL;
    assert_ok(tailrace_stream_create(&options, &stream));
    return stream;
}

tailrace_device_info current_device(void)
{
    int device = 0;
    tailrace_device_info info = {.struct_size = sizeof info};
    assert_ok(tailrace_device_current(&device));
    assert_ok(tailrace_device_describe(device, &info));
    return info;
}

uint64_t bytes_by_route(tailrace_route route)
{
    tailrace_route_stats stats = {.struct_size = sizeof stats};
    assert_ok(tailrace_route_describe(route, &stats));
    return stats.bytes;
}

void use_a_team(void)
{
    if (sysconf(_SC_NPROCESSORS_ONLN) < 4)
        setenv("TAILRACE_THREADS", "4", 0);
}

bool device_stages(void)
{
    tailrace_device_info info = current_device();
    tr_copy_request upload = {.dst = TR_SPACE_DEVICE, .src = TR_SPACE_PAGEABLE, .bytes = TR_GIB};
    return tr_plan_copy(&info, tr_host_get()->threads, &upload).route == TAILRACE_ROUTE_STAGED;
}

static uint64_t bytes_through_ring(void)
{
    return bytes_by_route(TAILRACE_ROUTE_STAGED) + bytes_by_route(TAILRACE_ROUTE_PACKED);
}

void warm_up_ring(void)
{
    if (!device_stages())
        return;
    char *host = calloc(1, TR_RING_PAYBACK_BYTES);
    tailrace_buffer *device = new_buffer(TAILRACE_MEMORY_DEVICE, TR_RING_PAYBACK_BYTES);
    uint64_t before = bytes_through_ring();
    assert_ok(tailrace_memcpy(tailrace_buffer_device_address(device), host, TR_RING_PAYBACK_BYTES));
    assert_int_equal(bytes_through_ring() - before, TR_RING_PAYBACK_BYTES);
    tailrace_buffer_destroy(device);
    free(host);
}

size_t count_threads(const char *name)
{
    size_t count = 0;
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks)
        abort();
    for (const struct dirent *task; (task = readdir(tasks));) {
        char path[300];
        char found[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
        FILE *file = task->d_name[0] == '.' ? NULL : fopen(path, "r");
        if (file) {
            count += fgets(found, sizeof found, file) && strncmp(found, name, strlen(name)) == 0;
            fclose(file);
        }
    }
    closedir(tasks);
    return count;
}

void sleep_ms(unsigned milliseconds)
{
    nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000L}, NULL);
}

/* The lock, the checks that open every entry, and the life of the process: start, fork, exit. */
#include "work.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    NANOSECONDS = 1000000000
};

tr_sim_process tr_sim;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* In a forked child the lock may be held for ever by a thread that is gone, so it goes unused. */
static bool forked;
static _Thread_local tr_sim_thread this_thread __attribute__((tls_model("initial-exec")));

bool tr_sim_lock(void)
{
    if (forked)
        return false;
    pthread_mutex_lock(&lock);
    if (!tr_sim.profile)
        tr_sim_read_environment();
    return true;
}

void tr_sim_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void tr_sim_unlock_at_end(const bool *locked)
{
    if (*locked)
        tr_sim_unlock();
}

void tr_sim_sleep(pthread_cond_t *condition, uint64_t deadline)
{
    struct timespec until = {(time_t)(deadline / NANOSECONDS), (long)(deadline % NANOSECONDS)};
    if (deadline == UINT64_MAX)
        pthread_cond_wait(condition, &lock);
    else
        pthread_cond_timedwait(condition, &lock, &until);
}

uint64_t tr_sim_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NANOSECONDS + (uint64_t)now.tv_nsec;
}

tr_sim_thread *tr_sim_this_thread(void)
{
    static uint64_t threads;
    if (!this_thread.id)
        this_thread.id = ++threads;
    return &this_thread;
}

bool tr_sim_is_forked_child(void)
{
    return forked;
}

void tr_sim_abort(const char *format, ...)
{
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "simulated driver: %s\n", message);
    abort();
}

void *tr_sim_allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        tr_sim_abort("out of memory");
    return memory;
}

static bool includes(unsigned needs, unsigned need)
{
    return (needs & need) == need;
}

static tr_sim_entry *entry_of(const char *symbol)
{
    for (tr_sim_entry *entry = tr_sim_entries; entry->symbol; entry++)
        if (strcmp(entry->symbol, symbol) == 0)
            return entry;
    tr_sim_abort("%s is in no list of entries", symbol);
}

tr_cu_result tr_sim_admit(const char *symbol, unsigned needs, tr_sim_entry **cache)
{
    if (forked)
        return needs == SIM_ANY_TIME ? TR_CU_SUCCESS : TR_CU_NOT_INITIALIZED;
    if (!*cache)
        *cache = entry_of(symbol);
    (*cache)->calls++;
    tr_sim.counters.calls++;
    SIM_TRY(tr_sim_injected_failure(*cache));

    if (includes(needs, SIM_STARTED)) {
        if (tr_sim.exiting)
            return TR_CU_DEINITIALIZED;
        if (tr_sim.devices == 0)
            return TR_CU_NOT_INITIALIZED;
        if (this_thread.is_runner)
            return TR_CU_NOT_PERMITTED;
    }
    if (includes(needs, SIM_IN_CONTEXT))
        SIM_TRY(tr_sim_context_check(tr_sim_current_handle()));
    if (includes(needs, SIM_HEALTHY))
        SIM_TRY(tr_sim.sticky_error);
    return includes(needs, SIM_UNSAFE) ? tr_sim_capture_check_thread() : TR_CU_SUCCESS;
}

static void note_fork(void)
{
    forked = true;
}

/* As with a real driver, exit handlers that were registered before cuInit find it gone. */
static void shut_down(void)
{
    SIM_LOCKED;
    if (!forked)
        tr_sim_scheduler_stop();
}

/* The list ends at the first item that names no device. The devices are alike, so only their
 * number matters. */
static int count_visible_devices(void)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    if (!list)
        return tr_sim.profile->devices;
    int count = 0;
    while (count < tr_sim.profile->devices) {
        char *end;
        long ordinal = strtol(list, &end, 10);
        if (end == list || ordinal < 0 || ordinal >= tr_sim.profile->devices)
            break;
        count++;
        list = *end == ',' ? end + 1 : end;
    }
    return count;
}

tr_cu_result cuInit(unsigned flags)
{
    SIM_ENTER(SIM_ANY_TIME);
    if (forked)
        return TR_CU_NOT_INITIALIZED;
    if (tr_sim.exiting)
        return TR_CU_DEINITIALIZED;
    if (flags != 0)
        return TR_CU_INVALID_VALUE;
    if (tr_sim.devices > 0)
        return TR_CU_SUCCESS;

    tr_sim.devices = count_visible_devices();
    if (tr_sim.devices == 0)
        return TR_CU_NO_DEVICE;
    const char *blocking = getenv("CUDA_LAUNCH_BLOCKING");
    tr_sim.launch_blocking = blocking && strcmp(blocking, "1") == 0;
    tr_sim_scheduler_start();
    if (pthread_atfork(NULL, NULL, note_fork) != 0 || atexit(shut_down) != 0)
        tr_sim_abort("cannot register the handlers for fork and exit");
    return TR_CU_SUCCESS;
}

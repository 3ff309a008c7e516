#include "base/thread.h"

#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/host.h"
#include "base/process.h"
#include "base/util.h"

#define TURNS_BEFORE_YIELD 64

bool tr_thread_start(const char *name, void *(*run)(void *), void *argument)
{
    /* A fault must still reach the program's handler, as it would on the caller's thread. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t blocked;
    sigset_t callers;
    sigfillset(&blocked);
    for (size_t i = 0; i < TR_COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);

    tr_process_stay_loaded();
    pthread_t thread;
    pthread_sigmask(SIG_SETMASK, &blocked, &callers);
    bool started = pthread_create(&thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    if (started) {
        pthread_setname_np(thread, name);
        pthread_setaffinity_np(thread, sizeof(cpu_set_t), &tr_host_get()->affinity);
        pthread_detach(thread);
    }
    return started;
}

uint64_t tr_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

double tr_seconds_since(uint64_t start_ns)
{
    return (double)(tr_now_ns() - start_ns) * 1e-9;
}

uint64_t tr_deadline_after(int timeout_ms)
{
    return timeout_ms < 0 ? UINT64_MAX : tr_now_ns() + (uint64_t)timeout_ms * 1000000;
}

void tr_spin(unsigned *turns)
{
    if (*turns >= TURNS_BEFORE_YIELD) {
        sched_yield();
        return;
    }
    ++*turns;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); /* `yield` takes no time on most cores */
#endif
}

void tr_cond_init(pthread_cond_t *condition)
{
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &monotonic);
    pthread_condattr_destroy(&monotonic);
}

void tr_cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline_ns)
{
    const struct timespec deadline = {(time_t)(deadline_ns / 1000000000),
                                      (long)(deadline_ns % 1000000000)};
    if (deadline_ns == UINT64_MAX)
        pthread_cond_wait(condition, lock);
    else
        pthread_cond_timedwait(condition, lock, &deadline);
}

void tr_futex_wait(atomic_uint *word, unsigned value)
{
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL, NULL, 0);
}

void tr_futex_wake(atomic_uint *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

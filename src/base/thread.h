/* Threads that stay out of the program's way, and how they wait. */
#ifndef TR_BASE_THREAD_H
#define TR_BASE_THREAD_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Starts a detached thread that takes none of the program's signals. It may use all of the
 * process's CPUs, even if the caller is bound to one. `name` has up to 15 characters. */
bool tr_thread_start(const char *name, void *(*run)(void *), void *argument);

/* Monotonic time. */
uint64_t tr_now_ns(void);
double tr_seconds_since(uint64_t start_ns);

/* When a wait that starts now ends. A negative timeout gives UINT64_MAX. */
uint64_t tr_deadline_after(int timeout_ms);

/* One turn of a polling loop. `turns` counts from 0 since the last progress: after the first few,
 * the core is offered to whoever else needs it, which may be the thread that is waited for. */
void tr_spin(unsigned *turns);

/* A condition whose deadlines are in the time of tr_now_ns. UINT64_MAX never comes. */
void tr_cond_init(pthread_cond_t *condition);
void tr_cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline_ns);

/* Sleeps while `*word` is `value`; may return early. */
void tr_futex_wait(atomic_uint *word, unsigned value);
void tr_futex_wake(atomic_uint *word);

#endif

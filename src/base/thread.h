/* Threads that stay out of the program's way, and how they wait. */
#ifndef TR_BASE_THREAD_H
#define TR_BASE_THREAD_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Starts a detached thread that takes none of the program's signals. It may use all of the
 * process's CPUs, even if the caller is bound to one. `name` has up to 15 characters. */
bool tr_thread_start(const char *name, void *(*run)(void *), void *argument);

/* Monotonic time. */
uint64_t tr_now_ns(void);
double tr_seconds_since(uint64_t start_ns);

/* One turn of a polling loop. `turns` counts from 0 since the last progress: after the first few,
 * the core is offered to whoever else needs it, which may be the thread that is waited for. */
void tr_spin(unsigned *turns);

/* Sleeps while `*word` is `value`; may return early. */
void tr_futex_wait(atomic_uint *word, unsigned value);
void tr_futex_wake(atomic_uint *word);

#endif

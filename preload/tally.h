/* What became of the copies of a tree of processes. All of them add to one shared page as they go,
 * so nothing is lost when one is killed, calls _exit or turns into another program. */
#ifndef TR_PRELOAD_TALLY_H
#define TR_PRELOAD_TALLY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Holds the page's path. It is no option: only `tailrace run` sets it. */
#define TR_TALLY_VARIABLE "_TAILRACE_TALLY"

/* A copy's outcome is its tailrace_route, or one of these if the engine gave it none.
 *
 * The command and the preload may be of different builds. So a number never changes its meaning,
 * and the page has room for numbers that are still to come. Any other change needs a new magic
 * number. */
enum {
    TR_OUTCOME_ARRAY = 64,
    TR_OUTCOME_IN_DOUBT = 65,
    TR_OUTCOME_SWITCHED_OFF = 66,
    TR_OUTCOME_FAILED = 67,
    TR_OUTCOME_BATCHED = 68,
    TR_OUTCOMES = 128,
};

typedef struct tr_tally {
    uint64_t magic;
    _Atomic uint64_t processes; /* that made a copy */
    struct {
        _Atomic uint64_t copies;
        _Atomic uint64_t bytes;
        _Atomic uint64_t sped_up; /* 0 or 1, for a reader that does not know this outcome */
    } outcomes[TR_OUTCOMES];
} tr_tally;

typedef struct tr_tally_path {
    char text[48];
} tr_tally_path;

/* A new tally, which others can join for as long as this process lives. NULL, with errno set, on
 * failure. */
tr_tally *tr_tally_create(tr_tally_path *path);

/* Counts this process in. NULL if there is no tally of this layout at `path`. */
tr_tally *tr_tally_join(const char *path);

static inline void tr_tally_add(tr_tally *tally, unsigned outcome, bool sped_up, size_t copies,
                                size_t bytes)
{
    if (sped_up)
        atomic_store_explicit(&tally->outcomes[outcome].sped_up, 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&tally->outcomes[outcome].copies, copies, memory_order_relaxed);
    atomic_fetch_add_explicit(&tally->outcomes[outcome].bytes, bytes, memory_order_relaxed);
}

#endif

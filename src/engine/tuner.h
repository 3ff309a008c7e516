/* Which stores and which staging area suit a copy differs by host and by size, so real copies try a
 * plan's variants, and the fastest is kept. Nothing outlives the process.
 *
 * A trial is a run of copies by one variant, since each leaves the caches in a state that affects
 * the next copy. Every variant gets a trial at first. After that the slower ones get one ever more
 * rarely, so the choice still follows a host whose load changes. */
#ifndef TR_ENGINE_TUNER_H
#define TR_ENGINE_TUNER_H

#include <stdatomic.h>

#include "engine/plan.h"

#define TR_TUNER_TRIAL_BYTES (64 * TR_MIB)

/* What a tuner chooses among. */
typedef enum tr_tuned {
    TR_TUNE_DOWNLOAD, /* the variants of a plan */
    TR_TUNE_UPLOAD,
    TR_TUNE_PACKING, /* whether to pack an upload that would shrink */
    TR_TUNED_CHOICES,
} tr_tuned;

/* For one device, choice and power of two in size. All zero at first. */
typedef struct tr_tuner {
    atomic_size_t current; /* the variant that copies are to take */
    atomic_bool learning;  /* a lock that nobody waits for, over the rest */
    double rates[TR_PLAN_MAX_VARIANTS];
    size_t trial_bytes;
    double trial_seconds;
    size_t leader;
    size_t last_rival;
    size_t patience; /* the leader's trials between two of its rivals' */
    size_t waited;
} tr_tuner;

/* NULL for a copy that is too small to time. */
tr_tuner *tr_tuner_find(int device, tr_tuned choice, size_t bytes);

/* A copy by `variant`, of `variants`, has ended. */
void tr_tuner_learn(tr_tuner *tuner, size_t variant, size_t variants, size_t bytes, double seconds);

/* Plans a copy as the timings so far advise. */
tr_copy_plan tr_plan_tuned(const tr_scope *scope, tr_copy_request request);

#endif

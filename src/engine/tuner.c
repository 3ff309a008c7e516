#include "engine/tuner.h"

#include "base/copy_loop.h"
#include "base/host.h"
#include "base/options.h"
#include "base/process.h"

#define SIZE_CLASSES 8 /* from TR_PLAN_MIN_VARIED on; the last has no upper end */

/* A rival is at most a third slower, so at the longest its trials cost under 1%. */
#define FIRST_PATIENCE 2
#define MAX_PATIENCE 32

typedef struct device_tuners {
    tr_tuner by_choice[TR_TUNED_CHOICES][SIZE_CLASSES];
} device_tuners;

tr_tuner *tr_tuner_find(int device, tr_tuned choice, size_t bytes)
{
    static device_tuners own[TR_MAX_DEVICES];
    if (bytes < TR_PLAN_MIN_VARIED)
        return NULL;
    device_tuners *all = tr_process_share(TR_SHARED_TUNERS, own);
    size_t size_class = 0;
    while (size_class < SIZE_CLASSES - 1 && bytes >= 2 * TR_PLAN_MIN_VARIED << size_class)
        size_class++;
    return &all[device].by_choice[choice][size_class];
}

static size_t choose_next(tr_tuner *tuner, size_t variants)
{
    if (variants < 2)
        return 0;
    size_t leader = 0;
    for (size_t variant = 0; variant < variants; variant++) {
        if (tuner->rates[variant] == 0)
            return variant;
        if (tuner->rates[variant] > tuner->rates[leader])
            leader = variant;
    }
    /* A new leader may owe its place to one disturbed trial, so it is soon challenged. */
    if (leader != tuner->leader || tuner->patience == 0) {
        tuner->last_rival = (tuner->leader + variants - 1) % variants;
        tuner->leader = leader;
        tuner->patience = FIRST_PATIENCE;
        tuner->waited = 0;
    }
    if (tuner->waited++ < tuner->patience)
        return leader;

    tuner->waited = 0;
    tuner->patience = tr_min(2 * tuner->patience, MAX_PATIENCE);
    do
        tuner->last_rival = (tuner->last_rival + 1) % variants;
    while (tuner->last_rival == leader);
    return tuner->last_rival;
}

/* A disturbance only ever slows a copy, so a higher rate counts at once, and a lower one
 * only in part. */
static double updated(double rate, double seen)
{
    return seen > rate ? seen : rate + (seen - rate) / 4;
}

void tr_tuner_learn(tr_tuner *tuner, size_t variant, size_t variants, size_t bytes, double seconds)
{
    if (atomic_exchange(&tuner->learning, true))
        return;
    if (variant == atomic_load(&tuner->current)) {
        tuner->trial_bytes += bytes;
        tuner->trial_seconds += seconds;
    }
    if (tuner->trial_bytes >= TR_TUNER_TRIAL_BYTES) {
        tuner->rates[variant] =
            updated(tuner->rates[variant], (double)tuner->trial_bytes / tuner->trial_seconds);
        tuner->trial_bytes = 0;
        tuner->trial_seconds = 0;
        atomic_store(&tuner->current, choose_next(tuner, variants));
    }
    atomic_store(&tuner->learning, false);
}

tr_copy_plan tr_plan_tuned(const tr_scope *scope, tr_copy_request request)
{
    const tr_tuner *tuner = tr_tuner_find(
        scope->device, tr_space_is_host(request.src) ? TR_TUNE_UPLOAD : TR_TUNE_DOWNLOAD,
        request.bytes);
    if (tuner) {
        request.variant = atomic_load(&tuner->current);
        request.can_demote = tr_cache_can_demote();
    }
    return tr_plan_copy(tr_scope_device(scope), tr_host_get()->threads, &request);
}

/* A rule knows one kind of fault, and what its fix would change. It does not judge whether the fix
 * pays: the replay does. */
#ifndef TR_TOOL_DOCTOR_ANALYSIS_RULE_H
#define TR_TOOL_DOCTOR_ANALYSIS_RULE_H

#include <math.h>

#include "tool/doctor/analysis/model.h"
#include "tool/doctor/analysis/replay.h"

/* What happens this often, with work in between, is taken to be in a loop. */
#define TR_MIN_REPEATS 4

/* A copy below this costs more to issue and start than to carry out. */
#define TR_SMALL_COPY (128 * TR_KIB)

/* What an estimate rests on, if the trace does not show it. */
typedef struct tr_assumption {
    char text[120];
} tr_assumption;

typedef struct tr_repair {
    tr_model *model;         /* a copy, to change */
    const tr_replay *replay; /* of the model as it came; only for a rule that is a last resort */
    uint16_t bit;
    size_t marked;
    tr_assumption assumption;
    bool is_one_fix; /* for the whole program, and not one at each line */
    bool out_of_memory;
} tr_repair;

typedef struct tr_rule {
    const char *id; /* in JSON */
    const char *cause;
    const char *fix;
    const char *python_fix; /* or NULL, if it is the same */
    void (*apply)(tr_repair *repair);
    /* Most other faults have this rule's symptom too, so it is tried after their fixes. */
    bool is_last_resort;
} tr_rule;

/* Makes the step part of the evidence. */
static inline void tr_repair_mark(tr_repair *repair, tr_step *step)
{
    step->faults |= repair->bit;
    repair->marked++;
}

static inline uint64_t tr_step_bytes(const tr_model *model, const tr_step *step)
{
    return tr_kind_is_transfer(step->work_kind) ? tr_model_event(model, step->work)->size : 0;
}

/* A copy between the host and a device that has a call of its own, unlike a graph's. */
static inline bool tr_step_is_plain_transfer(const tr_step *step)
{
    return tr_kind_is_transfer(step->work_kind) && step->call_kind != TR_CALL_LAUNCH_GRAPH;
}

/* The call returns as soon as its work is issued. */
static inline void tr_step_unblock(tr_step *step)
{
    step->wait = TR_WAIT_NONE;
    step->before = fminf(step->before, TR_ISSUE_COST);
    step->after = 0;
}

/* The call is not made, and its work is not done. */
static inline void tr_step_remove(tr_step *step)
{
    step->before = step->after = step->lag = step->length = step->load = 0;
    step->wait = TR_WAIT_NONE;
    step->stream = step->needs = TR_NONE;
    step->call_kind = step->work_kind = TR_KIND_OTHER;
    step->pageable = step->queued_behind = false;
}

/* rules_copies.c */
extern const tr_rule tr_rule_shared_memory, tr_rule_pageable, tr_rule_small_copies;
/* rules_waits.c */
extern const tr_rule tr_rule_launch_blocking, tr_rule_allocation, tr_rule_pinning,
    tr_rule_cache_config, tr_rule_device_wait, tr_rule_blocking_copy, tr_rule_blocking_memset;
/* rules_streams.c */
extern const tr_rule tr_rule_default_stream, tr_rule_issue_order, tr_rule_no_overlap;

#endif

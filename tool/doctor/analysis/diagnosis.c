/* Takes the fix that saves the most, and then looks again at what is left. So the gains add up. */
#include "tool/doctor/analysis/diagnosis.h"

#include "tool/doctor/analysis/cover.h"

/* A smaller gain is within the difference between two runs of one program. */
#define MIN_GAIN_SHARE 0.05
#define MIN_GAIN TR_MILLISECOND
/* Of the smallest gain: a Python line with less is not listed apart. */
#define MIN_LINE_SHARE 0.2
/* A GPU that idles this long is not what the program is waiting for. */
#define LONG_PAUSE (100 * TR_MILLISECOND)

/* Between equal gains, the earlier one wins. */
static const tr_rule *const rules[] = {
    &tr_rule_launch_blocking, &tr_rule_shared_memory,  &tr_rule_pageable,
    &tr_rule_small_copies,    &tr_rule_allocation,     &tr_rule_pinning,
    &tr_rule_cache_config,    &tr_rule_device_wait,    &tr_rule_blocking_copy,
    &tr_rule_blocking_memset, &tr_rule_default_stream, &tr_rule_issue_order,
    &tr_rule_no_overlap,
};
#define RULE_COUNT TR_COUNT_OF(rules)
_Static_assert(RULE_COUNT <= 16, "each rule has a bit in a step's faults");

typedef struct search {
    tr_diagnosis *diagnosis;
    tr_model trial;
    bool trial_is_fresh; /* the same as the diagnosis's model */
    tr_replay replay;
    double end; /* of the model, with the findings so far fixed */
    double min_gain;
    unsigned taken;                /* a bit for each rule */
    tr_repair repairs[RULE_COUNT]; /* the latest of each rule */
    bool out_of_memory;
} search;

/* Rules to apply together, a bit for each, and what that saves. */
typedef struct choice {
    unsigned rules;
    double gain;
} choice;

/* Leaves the result in the trial. The gain is negative if a rule found nothing to change. */
static choice try_rules(search *state, unsigned chosen)
{
    const tr_model *model = &state->diagnosis->model;
    if (!state->trial_is_fresh)
        memcpy(state->trial.steps, model->steps, model->count * sizeof(tr_step));
    state->trial_is_fresh = true;
    for (size_t i = 0; i < RULE_COUNT; i++) {
        if (!(chosen >> i & 1))
            continue;
        if (rules[i]->is_last_resort)
            tr_replay_run(&state->replay, &state->trial);
        tr_repair repair = {
            .model = &state->trial, .replay = &state->replay, .bit = (uint16_t)(1U << i)};
        rules[i]->apply(&repair);
        state->out_of_memory |= repair.out_of_memory;
        if (repair.marked == 0)
            return (choice){chosen, -1};
        state->trial_is_fresh = false;
        state->repairs[i] = repair;
    }
    return (choice){chosen, state->end - tr_replay_run(&state->replay, &state->trial)};
}

static choice better(choice first, choice second)
{
    return second.gain > first.gain ? second : first;
}

/* Two waits in one loop hide each other: neither fix pays until the other is made. */
static choice choose_pair(search *state, unsigned candidates)
{
    choice best = {0};
    for (unsigned first = 1; first <= candidates; first <<= 1) {
        for (unsigned second = first << 1; (candidates & first) && second <= candidates;
             second <<= 1) {
            if (candidates & second)
                best = better(best, try_rules(state, first | second));
        }
    }
    return best;
}

static choice choose(search *state, bool last_resort)
{
    choice best = {0};
    unsigned candidates = 0;
    for (size_t i = 0; i < RULE_COUNT; i++) {
        if (state->taken >> i & 1 || rules[i]->is_last_resort != last_resort)
            continue;
        const choice single = try_rules(state, 1U << i);
        if (!state->trial_is_fresh)
            candidates |= single.rules;
        best = better(best, single);
    }
    return best.gain >= state->min_gain ? best : choose_pair(state, candidates);
}

static bool add_findings(search *state, choice chosen, size_t rule)
{
    const unsigned others = chosen.rules & ~(1U << rule);
    const tr_repair *repair = &state->repairs[rule];
    const tr_change change = {
        .before = &state->diagnosis->model,
        .after = &state->trial,
        .replay = &state->replay,
        .partner_bit = (uint16_t)others,
        .is_one_fix = repair->is_one_fix,
        .min_line_seconds = MIN_LINE_SHARE * state->min_gain * 1e-9,
    };
    const tr_finding whole = {
        .rule = rules[rule],
        .partner = others ? rules[__builtin_ctz(others)] : NULL,
        .steps = {.bit = repair->bit, .is_all_but = true},
        .gain_seconds = chosen.gain * 1e-9 / (others ? 2 : 1),
        .assumption = repair->assumption,
    };
    return tr_findings_add(&state->diagnosis->findings, &change, whole);
}

static void take(search *state, choice chosen)
{
    try_rules(state, chosen.rules);
    for (size_t i = 0; i < RULE_COUNT; i++) {
        if (chosen.rules >> i & 1)
            state->out_of_memory |= !add_findings(state, chosen, i);
    }
    memcpy(state->diagnosis->model.steps, state->trial.steps, state->trial.count * sizeof(tr_step));
    state->trial_is_fresh = true;
    state->end -= chosen.gain;
    state->taken |= chosen.rules;
}

static int compare_gains(const void *left, const void *right)
{
    const tr_finding *a = left, *b = right;
    if (a->gain_seconds != b->gain_seconds)
        return a->gain_seconds > b->gain_seconds ? -1 : 1;
    if (a->steps.bit != b->steps.bit)
        return a->steps.bit - b->steps.bit;
    return (a->steps.lines[0] > b->steps.lines[0]) - (a->steps.lines[0] < b->steps.lines[0]);
}

static bool find_faults(tr_diagnosis *diagnosis)
{
    search state = {
        .diagnosis = diagnosis,
        .trial = diagnosis->model,
        .min_gain = fmax(MIN_GAIN, MIN_GAIN_SHARE * diagnosis->seconds * 1e9),
    };
    state.trial.steps = calloc(diagnosis->model.count + 1, sizeof(tr_step));
    state.out_of_memory = !tr_replay_create(&diagnosis->model, &state.replay) || !state.trial.steps;
    if (!state.out_of_memory)
        state.end = tr_replay_run(&state.replay, &diagnosis->model);
    for (int last_resort = 0; last_resort <= 1; last_resort++) {
        while (!state.out_of_memory) {
            const choice best = choose(&state, last_resort);
            if (best.gain < state.min_gain)
                break;
            take(&state, best);
        }
    }
    tr_replay_free(&state.replay);
    free(state.trial.steps);
    if (diagnosis->findings.count > 0)
        qsort(diagnosis->findings.items, diagnosis->findings.count, sizeof(tr_finding),
              compare_gains);
    for (size_t i = 0; i < diagnosis->findings.count; i++)
        diagnosis->lost_seconds += diagnosis->findings.items[i].gain_seconds;
    diagnosis->is_healthy = diagnosis->findings.count == 0;
    return !state.out_of_memory;
}

/* The time from the first work to the last. Of a long pause, only what `blamed` covers counts. */
static void measure_time(const tr_trace *trace, const tr_cover *blamed, tr_diagnosis *diagnosis)
{
    double busy_until = NAN, total = 0, paused = 0;
    for (size_t i = 0; i < trace->events.count; i++) {
        const tr_event *event = &trace->events.items[i];
        if (!tr_kind_is_work(event->kind))
            continue;
        if (isnan(busy_until))
            busy_until = event->start;
        if (event->start - busy_until > LONG_PAUSE) {
            const double counted = tr_cover_within(blamed, busy_until, event->start);
            total += counted;
            paused += event->start - busy_until - counted;
            busy_until = event->start;
        }
        total += fmax(event->end - busy_until, 0);
        busy_until = fmax(busy_until, event->end);
    }
    diagnosis->seconds = total * 1e-9;
    diagnosis->pause_seconds = paused * 1e-9;
}

/* A pause that a fault causes is part of the time that its gain is a share of. */
static bool count_blamed_pauses(tr_diagnosis *diagnosis)
{
    const tr_model *model = &diagnosis->model;
    tr_cover blamed = {0};
    bool has_memory = true;
    for (size_t i = 0; has_memory && i < model->count; i++) {
        const tr_step *step = &model->steps[i];
        const tr_event *call = tr_model_event(model, step->call);
        const double started = step->work == TR_NONE ? 0 : tr_model_event(model, step->work)->start;
        has_memory = !step->faults || tr_cover_add(&blamed, call->start, fmax(call->end, started));
    }
    tr_cover_seal(&blamed);
    measure_time(model->trace, &blamed, diagnosis);
    tr_cover_free(&blamed);
    return has_memory;
}

static void count_work(const tr_trace *trace, tr_diagnosis *diagnosis)
{
    for (size_t i = 0; i < trace->events.count; i++) {
        const tr_event *event = &trace->events.items[i];
        if (!tr_kind_is_work(event->kind))
            continue;
        if (event->kind == TR_WORK_KERNEL)
            diagnosis->kernels++;
        else if (event->kind == TR_WORK_MEMSET)
            diagnosis->memsets++;
        else
            diagnosis->copies++;
    }
    measure_time(trace, &(tr_cover){0}, diagnosis);
}

bool tr_diagnose(tr_trace *trace, tr_diagnosis *diagnosis)
{
    *diagnosis = (tr_diagnosis){.trace = trace};
    count_work(trace, diagnosis);
    if (!tr_model_build(trace, &diagnosis->model))
        return false;
    const size_t work = diagnosis->kernels + diagnosis->copies + diagnosis->memsets;
    if (diagnosis->model.work_count < work - work / 10)
        tr_trace_warn(
            trace, "%zu of %zu pieces of GPU work lack the call that issued them, and are left out",
            work - diagnosis->model.work_count, work);
    return diagnosis->model.work_count == 0 ||
           (find_faults(diagnosis) && count_blamed_pauses(diagnosis));
}

void tr_diagnosis_free(tr_diagnosis *diagnosis)
{
    tr_model_free(&diagnosis->model);
    free(diagnosis->findings.items);
}

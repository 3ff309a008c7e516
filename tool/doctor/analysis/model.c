/* Pairs calls with their work, and links each to the call that the host made before it. */
#include "tool/doctor/analysis/model.h"

#include <math.h>

/* A thread that pauses this long while another one calls is taken to be waiting for that one, as
 * PyTorch's main thread does during the backward pass. */
#define HANDOVER_GAP (100 * TR_MICROSECOND)
#define HANDOVER_SEARCH 8

/* For each correlation, a linked list of its work events. */
typedef struct work_lists {
    uint32_t *first; /* by correlation */
    uint32_t *next;  /* by event */
} work_lists;

static uint32_t *make_numbers(size_t count)
{
    uint32_t *numbers = malloc((count + 1) * sizeof *numbers);
    return numbers ? memset(numbers, 0xff, (count + 1) * sizeof *numbers) : NULL;
}

static void list_work(const tr_trace *trace, work_lists lists)
{
    for (size_t i = trace->events.count; i-- > 0;) {
        const tr_event *event = &trace->events.items[i];
        if (tr_kind_is_work(event->kind) && event->correlation != TR_NONE) {
            lists.next[i] = lists.first[event->correlation];
            lists.first[event->correlation] = (uint32_t)i;
        }
    }
}

static void find_start_and_end(tr_model *model)
{
    model->start = INFINITY;
    for (size_t i = 0; i < model->trace->events.count; i++) {
        const tr_event *event = &model->trace->events.items[i];
        if (tr_kind_is_work(event->kind)) {
            model->start = fmin(model->start, event->start);
            model->end = fmax(model->end, event->end);
        }
    }
}

static double return_of(const tr_model *model, uint32_t step)
{
    return tr_model_event(model, model->steps[step].call)->end;
}

static uint32_t choose_followed(const tr_model *model, const tr_event *call, uint32_t own_last)
{
    if (own_last != TR_NONE && call->start - return_of(model, own_last) < HANDOVER_GAP)
        return own_last;
    for (size_t back = 1; back <= tr_min(model->count, HANDOVER_SEARCH); back++) {
        const uint32_t other = (uint32_t)(model->count - back);
        if (return_of(model, other) <= call->start &&
            (own_last == TR_NONE || return_of(model, other) > return_of(model, own_last)))
            return other;
    }
    return own_last;
}

static void add_step(tr_model *model, uint32_t call_event, uint32_t work_event, uint32_t *last_step)
{
    const tr_event *call = tr_model_event(model, call_event);
    const uint32_t follows = choose_followed(model, call, *last_step);
    const double resumed =
        follows == TR_NONE ? model->start : tr_model_call(model, model->steps[follows].call).end;
    tr_step step = {
        .gap = (float)fmax(tr_model_call(model, call_event).start - resumed, 0),
        .call = call_event,
        .work = work_event,
        .follows = follows,
        .needs = TR_NONE,
        .thread = call->track,
        .stream = tr_trace_operands(model->trace, call).stream,
        .line = tr_trace_operands(model->trace, call).line,
        .call_kind = call->kind,
    };
    if (work_event != TR_NONE) {
        const tr_event *work = tr_model_event(model, work_event);
        step.stream = work->track;
        step.work_kind = work->kind;
        step.pageable = work->pageable;
        if (model->work_count++ == 0)
            model->first_work = model->count;
        model->last_work = model->count;
    }
    /* A call that names no stream concerns the device that the thread used last. */
    if (step.stream != TR_NONE)
        step.device = (uint8_t)model->trace->tracks.items[step.stream].device;
    else if (*last_step != TR_NONE)
        step.device = model->steps[*last_step].device;
    *last_step = (uint32_t)model->count;
    model->steps[model->count++] = step;
}

static void add_steps(tr_model *model, work_lists lists, uint32_t *last_steps)
{
    for (uint32_t i = 0; i < model->trace->events.count; i++) {
        const tr_event *call = tr_model_event(model, i);
        if (!tr_kind_is_call(call->kind))
            continue;
        uint32_t work = TR_NONE;
        if (call->correlation != TR_NONE) {
            work = lists.first[call->correlation];
            lists.first[call->correlation] = TR_NONE;
        }
        do
            add_step(model, i, work, &last_steps[call->track]);
        while (work != TR_NONE && (work = lists.next[work]) != TR_NONE);
    }
}

bool tr_model_build(const tr_trace *trace, tr_model *model)
{
    /* Each event makes at most one step. The pages beyond the last are never touched. */
    *model = (tr_model){.trace = trace, .steps = calloc(trace->events.count + 1, sizeof(tr_step))};
    const work_lists lists = {make_numbers(trace->operands.count),
                              make_numbers(trace->events.count)};
    uint32_t *last_steps = make_numbers(trace->tracks.count);
    const bool has_memory = model->steps && lists.first && lists.next && last_steps;
    if (has_memory) {
        find_start_and_end(model);
        list_work(trace, lists);
        add_steps(model, lists, last_steps);
    }
    free(lists.first);
    free(lists.next);
    free(last_steps);
    if (has_memory && tr_model_explain(model))
        return true;
    tr_model_free(model);
    return false;
}

void tr_model_free(tr_model *model)
{
    free(model->steps);
    *model = (tr_model){0};
}

/* Splits each recorded time into waiting, which a replay works out anew, and cost, which it keeps.
 * Where a trace does not say what was waited for, it is the work that ended just before. */
#include "tool/doctor/analysis/cover.h"
#include "tool/doctor/analysis/model.h"
#include "tool/doctor/analysis/order.h"

/* Two times this close may be in either order: the host's and the GPU's clocks differ. */
#define CLOCK_SLACK (10 * TR_MICROSECOND)
/* Work starts within this of what lets it start. */
#define START_SLACK (25 * TR_MICROSECOND)
/* What tracing adds to starting a piece of work. */
#define TRACING_LAG (1.3 * TR_MICROSECOND)
/* Tracing about doubles the time to issue work, on fast hosts and slow ones. A call that takes
 * longer than twice the limit is doing something else, such as staging. */
#define TRACING_SHARE 0.5
#define MAX_TRACING_COST (2 * TR_ISSUE_COST)
/* With this much work ahead of it, a slow launch was waiting for room in the queue. */
#define FULL_QUEUE (2 * TR_MILLISECOND)
#define ENDING_SEARCH 8

typedef struct ending {
    double time;
    uint32_t step;
} ending;

typedef struct explainer {
    tr_model *model;
    tr_order order;
    tr_cover busy[TR_MAX_DEVICES][TR_ENGINE_COUNT];
    ending *endings;   /* of all work, by time */
    double *done;      /* by step */
    uint32_t *records; /* by CUDA event: the step of its latest record, plus 1 */
    bool launches_block;
    bool has_unseen_order; /* a stream has waited for an event, and the trace says no more */
} explainer;

static int compare_endings(const void *left, const void *right)
{
    const ending *a = left, *b = right;
    return (a->time > b->time) - (a->time < b->time);
}

/* The step before `limit` whose work was the last to end by `time`; or TR_NONE. */
static uint32_t last_to_end(const explainer *state, double time, uint32_t limit)
{
    size_t low = 0, high = state->model->work_count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (state->endings[middle].time <= time)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t back = 1; back <= tr_min(low, ENDING_SEARCH); back++) {
        if (state->endings[low - back].step < limit)
            return state->endings[low - back].step;
    }
    return TR_NONE;
}

/* PyTorch's traces do not hold the environment, but show it: no launch returns before its kernel.
 */
static bool launches_seem_to_block(const tr_model *model)
{
    size_t telling = 0, blocked = 0;
    for (size_t i = 0; i < model->count; i++) {
        const tr_step *step = &model->steps[i];
        if (step->call_kind != TR_CALL_LAUNCH || step->work == TR_NONE)
            continue;
        const tr_event *kernel = tr_model_event(model, step->work);
        if (kernel->end - kernel->start > 3 * CLOCK_SLACK) {
            telling++;
            blocked += tr_model_event(model, step->call)->end >= kernel->end;
        }
    }
    return telling >= 8 && blocked >= telling - telling / 20;
}

static bool survey_work(explainer *state)
{
    const tr_model *model = state->model;
    size_t count = 0;
    for (uint32_t i = 0; i < model->count; i++) {
        const tr_step *step = &model->steps[i];
        if (step->work == TR_NONE)
            continue;
        const tr_event *work = tr_model_event(model, step->work);
        state->endings[count++] = (ending){work->end, i};
        if (!tr_cover_add(&state->busy[step->device][tr_model_engine(model, step)], work->start,
                          work->end))
            return false;
    }
    qsort(state->endings, count, sizeof(ending), compare_endings);
    for (size_t i = 0; i < TR_MAX_DEVICES * TR_ENGINE_COUNT; i++)
        tr_cover_seal(&state->busy[i / TR_ENGINE_COUNT][i % TR_ENGINE_COUNT]);
    return true;
}

/* Work that shared its engine in the trace loads it only for the time that it added. */
static void measure_loads(explainer *state)
{
    tr_model *model = state->model;
    double free_at[TR_MAX_DEVICES][TR_ENGINE_COUNT] = {{0}};
    for (size_t i = 0; i < model->work_count; i++) {
        tr_step *step = &model->steps[state->endings[i].step];
        const tr_event *work = tr_model_event(model, step->work);
        double *engine = &free_at[step->device][tr_model_engine(model, step)];
        double load = work->end - fmax(work->start, *engine);
        const double multiprocessors = (double)model->trace->gpus[step->device].multiprocessors;
        if (work->kind == TR_WORK_KERNEL && work->size > 0 && (double)work->size < multiprocessors)
            load *= (double)work->size / multiprocessors;
        step->length = (float)(work->end - work->start);
        step->load = work->kind == TR_WORK_MEMSET ? 0 : (float)load;
        *engine = work->end;
    }
}

static bool blocks_on_work(const explainer *state, const tr_step *step, double ready)
{
    const tr_event *call = tr_model_event(state->model, step->call);
    const tr_event *work = tr_model_event(state->model, step->work);
    if (step->call_kind == TR_CALL_LAUNCH)
        return state->launches_block && call->end + CLOCK_SLACK >= work->end;
    if (step->call_kind == TR_CALL_MEMSET)
        return call->end >= work->end && work->end - call->start > START_SLACK;
    if (!tr_kind_is_transfer(work->kind))
        return false;
    if (step->call_kind == TR_CALL_COPY)
        return call->end + CLOCK_SLACK >= ready;
    /* A small upload is staged and left to run; a download always fills its destination. */
    return step->call_kind == TR_CALL_COPY_ASYNC && step->pageable && call->end > work->start &&
           (work->kind == TR_WORK_DOWNLOAD || call->end - work->start > START_SLACK);
}

/* Accounts for the time from when the work could have started until it did. */
static void explain_start(explainer *state, uint32_t index, double ready)
{
    const tr_model *model = state->model;
    tr_step *step = &model->steps[index];
    const double start = tr_model_event(model, step->work)->start;
    const tr_cover *busy = &state->busy[step->device][tr_model_engine(model, step)];
    double lag = start > ready ? start - ready - tr_cover_within(busy, ready, start) : 0;

    const uint32_t cause =
        lag > START_SLACK ? last_to_end(state, start + TRACING_LAG, index) : TR_NONE;
    if (cause != TR_NONE && start - state->done[cause] < START_SLACK) {
        const tr_step *ahead = &model->steps[cause];
        step->needs = cause;
        step->queued_behind =
            !state->has_unseen_order && step->call_kind == TR_CALL_COPY_ASYNC &&
            tr_kind_is_transfer(step->work_kind) && tr_kind_is_transfer(ahead->work_kind) &&
            ahead->device == step->device && tr_model_event(model, ahead->work)->start > ready;
        lag = start - state->done[cause];
    }
    step->lag = (float)fmax(lag - TRACING_LAG, 0);
}

static void explain_work(explainer *state, uint32_t index, bool owns_call)
{
    tr_step *step = &state->model->steps[index];
    const tr_event call = tr_model_call(state->model, step->call);
    const tr_event *work = tr_model_event(state->model, step->work);
    const double ready = tr_order_ready(&state->order, state->model, step);
    const bool blocks = owns_call && blocks_on_work(state, step, ready);

    double issued = fmax(fmin(call.end, work->start), call.start);
    if (blocks && ready > call.start + TR_ISSUE_COST)
        issued = call.start + TR_ISSUE_COST;
    explain_start(state, index, fmax(ready, issued));
    state->done[index] = work->end;
    if (!owns_call)
        return;

    double before = issued - call.start;
    if (!blocks && !step->pageable && step->call_kind != TR_CALL_LAUNCH_GRAPH &&
        ready - call.end > FULL_QUEUE)
        before = fmin(before, 2 * TR_ISSUE_COST);
    step->before = (float)(before - fmin(TRACING_SHARE * before, MAX_TRACING_COST));
    step->after = (float)(call.end - (blocks ? work->end : issued));
    step->wait = blocks ? TR_WAIT_OWN_WORK : TR_WAIT_NONE;
}

/* Sets what a call without work waited for, and returns when that was over. */
static double explain_wait(explainer *state, uint32_t index)
{
    tr_step *step = &state->model->steps[index];
    const tr_event call = tr_model_call(state->model, step->call);
    const double latest = call.end + CLOCK_SLACK;
    const double device_done = state->order.devices[step->device].all;

    switch (step->call_kind) {
    case TR_CALL_ALLOCATE:
    case TR_CALL_PIN:
    case TR_CALL_CONFIGURE_CACHE:
        /* These wait on some GPUs only, so it has to show. */
        if (device_done < call.start + START_SLACK || device_done > latest ||
            call.end - device_done > 4 * START_SLACK)
            return 0;
        step->wait = TR_WAIT_DEVICE;
        return device_done;
    case TR_CALL_FREE:
    case TR_CALL_UNPIN:
    case TR_CALL_WAIT_DEVICE:
        step->wait = TR_WAIT_DEVICE;
        if (device_done <= latest)
            return device_done;
        step->wait = TR_WAIT_NONE;
        if (step->call_kind != TR_CALL_WAIT_DEVICE)
            return 0;
        break;
    case TR_CALL_WAIT_STREAM:
        step->wait = TR_WAIT_STREAM;
        if (step->stream != TR_NONE && tr_order_ready(&state->order, state->model, step) <= latest)
            return tr_order_ready(&state->order, state->model, step);
        break;
    case TR_CALL_WAIT_EVENT:
        step->wait = TR_WAIT_STEP;
        if (step->needs != TR_NONE && state->done[step->needs] <= latest)
            return state->done[step->needs];
        break;
    default:
        return 0;
    }
    step->needs = last_to_end(state, call.end, index);
    step->wait = step->needs == TR_NONE ? TR_WAIT_NONE : TR_WAIT_STEP;
    return step->needs == TR_NONE ? 0 : state->done[step->needs];
}

static void explain_call(explainer *state, uint32_t index, bool owns_call)
{
    tr_step *step = &state->model->steps[index];
    const tr_event call = tr_model_call(state->model, step->call);
    const uint32_t event = tr_trace_operands(state->model->trace, &call).event;
    if (event != TR_NONE && step->call_kind == TR_CALL_RECORD_EVENT && step->stream != TR_NONE)
        state->records[event] = index + 1;
    else if (event != TR_NONE && state->records[event] > 0)
        step->needs = state->records[event] - 1;
    if (step->call_kind == TR_CALL_STREAM_AWAITS_EVENT)
        state->has_unseen_order |= step->needs == TR_NONE || step->stream == TR_NONE;

    if (tr_order_includes(step))
        state->done[index] = fmax(tr_order_ready(&state->order, state->model, step),
                                  step->needs == TR_NONE ? 0 : state->done[step->needs]);
    if (owns_call)
        step->after = (float)fmax(call.end - fmax(call.start, explain_wait(state, index)), 0);
}

static void explain_steps(explainer *state)
{
    const tr_model *model = state->model;
    for (uint32_t i = 0; i < model->count; i++) {
        const tr_step *step = &model->steps[i];
        /* A driver call inside the runtime's, or a graph's second kernel, takes no more time. */
        const bool owns_call = step->follows == TR_NONE ||
                               tr_model_event(model, model->steps[step->follows].call)->end <
                                   tr_model_event(model, step->call)->end;
        (step->work == TR_NONE ? explain_call : explain_work)(state, i, owns_call);
        if (tr_order_includes(step))
            tr_order_enter(&state->order, model, step, state->done[i]);
    }
}

bool tr_model_explain(tr_model *model)
{
    explainer state = {
        .model = model,
        .order.streams = calloc(model->trace->tracks.count + 1, sizeof(double)),
        .endings = calloc(model->work_count + 1, sizeof(ending)),
        .done = calloc(model->count + 1, sizeof(double)),
        .records = calloc(model->trace->cuda_event_count + 1, sizeof(uint32_t)),
        .launches_block = model->trace->launches_block || launches_seem_to_block(model),
    };
    const bool has_memory =
        state.order.streams && state.endings && state.done && state.records && survey_work(&state);
    if (has_memory) {
        measure_loads(&state);
        explain_steps(&state);
    }
    for (size_t i = 0; i < TR_MAX_DEVICES * TR_ENGINE_COUNT; i++)
        tr_cover_free(&state.busy[i / TR_ENGINE_COUNT][i % TR_ENGINE_COUNT]);
    free(state.order.streams);
    free(state.endings);
    free(state.done);
    free(state.records);
    return has_memory;
}

/* Work that runs in turn, and could run side by side. */
#include "tool/doctor/analysis/cover.h"
#include "tool/doctor/analysis/rule.h"

#define DUPLEX_SPEEDUP 1.45   /* of both directions at once, over one after the other */
#define MIN_COMPUTE_SHARE 0.1 /* of the copies' time: with less, the program is about copying */
#define CHUNKS 16             /* into which a single round would be cut */

static bool is_default_stream_work(const tr_model *model, const tr_step *step)
{
    return step->work_kind != TR_KIND_OTHER && tr_model_order(model, step) == TR_STREAM_LEGACY;
}

/* Whether threads use the default stream while others are inside calls on it, as independent
 * workers do, and as threads that take turns do not. */
static bool threads_compete(const tr_model *model)
{
    const tr_event *longest = NULL;
    size_t calls = 0, clashes = 0;
    for (const tr_step *step = model->steps; step < model->steps + model->count; step++) {
        if (tr_model_order(model, step) != TR_STREAM_LEGACY)
            continue;
        const tr_event *call = tr_model_event(model, step->call);
        calls++;
        clashes += longest && longest->track != call->track && longest->end > call->start;
        if (!longest || call->end > longest->end)
            longest = call;
    }
    return clashes >= TR_MIN_REPEATS && clashes >= calls / 4;
}

/* Each thread gets its own default stream, for which the thread's track is used. */
static void give_threads_streams(tr_repair *repair)
{
    const tr_model *model = repair->model;
    repair->is_one_fix = true;
    for (tr_step *step = model->steps; step < model->steps + model->count; step++) {
        if (is_default_stream_work(model, step))
            tr_repair_mark(repair, step);
        if (tr_model_order(model, step) == TR_STREAM_LEGACY)
            step->stream = step->thread;
    }
}

/* Work that was issued with no stream moves to the stream that its thread used last. */
static void join_neighbours(tr_repair *repair)
{
    const tr_model *model = repair->model;
    const tr_step **latest = calloc(model->trace->tracks.count, sizeof(const tr_step *));
    repair->out_of_memory = !latest;
    for (tr_step *step = model->steps; latest && step < model->steps + model->count; step++) {
        const tr_step *neighbour = latest[step->thread];
        const bool has_stream_argument =
            step->call_kind != TR_CALL_COPY && step->call_kind != TR_CALL_MEMSET;
        if (tr_model_order(model, step) == TR_STREAM_BLOCKING && step->work != TR_NONE) {
            latest[step->thread] = step;
        } else if (tr_model_order(model, step) == TR_STREAM_LEGACY && has_stream_argument &&
                   neighbour && neighbour->device == step->device) {
            step->stream = neighbour->stream;
            tr_repair_mark(repair, step);
        }
    }
    free(latest);
}

static void leave_default_stream(tr_repair *repair)
{
    (threads_compete(repair->model) ? give_threads_streams : join_neighbours)(repair);
}

const tr_rule tr_rule_default_stream = {
    .id = "default-stream",
    .cause = "Work in the legacy default stream waits for the other streams, and they for it",
    .fix = "Give these calls a stream, such as one from tailrace_stream_create, or compile with "
           "--default-stream per-thread.",
    .python_fix =
        "Give this work a stream, or each thread one of its own, such as a torch.cuda.Stream.",
    .apply = leave_default_stream,
};

static void reorder(tr_repair *repair)
{
    const tr_model *model = repair->model;
    for (tr_step *step = model->steps; step < model->steps + model->count; step++) {
        if (step->queued_behind) {
            step->needs = TR_NONE;
            tr_repair_mark(repair, step);
        }
    }
}

const tr_rule tr_rule_issue_order = {
    .id = "issue-order",
    .cause = "Copies that are ready leave their engine idle, queued behind one that is not",
    .fix = "Issue these copies before the one that waits for a kernel. Streams share queues when "
           "they outnumber CUDA_DEVICE_MAX_CONNECTIONS, so raising that helps too.",
    .apply = reorder,
};

/* Uploads, then kernels, then downloads, of one device. */
typedef struct cycle {
    size_t first, end;             /* steps */
    double alone[TR_ENGINE_COUNT]; /* for how long each engine worked while the others idled */
} cycle;

typedef struct overlapper {
    tr_repair *repair;
    uint8_t device;
    tr_cover others[TR_ENGINE_COUNT]; /* for each engine, when another one is busy */
} overlapper;

static bool takes_part(const overlapper *state, const tr_step *step)
{
    if (step->work_kind == TR_KIND_OTHER || step->device != state->device)
        return false;
    return !tr_kind_is_transfer(step->work_kind) ||
           tr_step_bytes(state->repair->model, step) >= TR_SMALL_COPY;
}

static double time_alone(const overlapper *state, size_t index)
{
    const tr_step *step = &state->repair->model->steps[index];
    const double end = state->repair->replay->done[index];
    const tr_cover *others = &state->others[tr_engine_of(step->work_kind)];
    return fmin(step->length - tr_cover_within(others, end - step->length, end), step->length);
}

static cycle next_round(const overlapper *state, size_t first)
{
    static const int stages[] = {
        [TR_ENGINE_UPLOAD] = 0, [TR_ENGINE_COMPUTE] = 1, [TR_ENGINE_DOWNLOAD] = 2};
    const tr_model *model = state->repair->model;
    cycle next = {.first = first};
    int stage = 0;
    for (next.end = first; next.end < model->count; next.end++) {
        const tr_step *step = &model->steps[next.end];
        if (!takes_part(state, step))
            continue;
        const tr_engine engine = tr_engine_of(step->work_kind);
        if (stages[engine] < stage)
            break;
        stage = stages[engine];
        next.alone[engine] += time_alone(state, next.end);
    }
    return next;
}

/* In a pipeline a round takes as long as its slowest engine. The difference is taken off the
 * copies' time. */
static void overlap_round(overlapper *state, cycle one)
{
    const tr_model *model = state->repair->model;
    const double up = one.alone[TR_ENGINE_UPLOAD], down = one.alone[TR_ENGINE_DOWNLOAD];
    const double compute = one.alone[TR_ENGINE_COMPUTE], copies = up + down;
    if (copies <= 0 || compute < MIN_COMPUTE_SHARE * copies)
        return;
    const bool is_duplex = model->trace->gpus[state->device].copy_engines != 1;
    const double link = is_duplex ? fmax(fmax(up, down), copies / DUPLEX_SPEEDUP) : copies;
    const double hidden = (compute + copies - fmax(compute, link)) / copies * (1 - 1.0 / CHUNKS);

    for (size_t i = one.first; i < one.end; i++) {
        tr_step *step = &model->steps[i];
        if (!takes_part(state, step) || !tr_kind_is_transfer(step->work_kind))
            continue;
        const double alone = time_alone(state, i);
        if (alone < step->length / 2)
            continue;
        step->length -= (float)(hidden * alone);
        step->load = fminf(step->load, step->length);
        tr_repair_mark(state->repair, step);
    }
}

static bool survey_engines(overlapper *state)
{
    const tr_model *model = state->repair->model;
    for (size_t i = 0; i < model->count; i++) {
        const tr_step *step = &model->steps[i];
        const double end = state->repair->replay->done[i];
        for (size_t engine = 0; engine < TR_ENGINE_COUNT && takes_part(state, step); engine++) {
            if (engine != tr_engine_of(step->work_kind) &&
                !tr_cover_add(&state->others[engine], end - step->length, end))
                return false;
        }
    }
    for (size_t engine = 0; engine < TR_ENGINE_COUNT; engine++)
        tr_cover_seal(&state->others[engine]);
    return true;
}

static void overlap_device(tr_repair *repair, uint8_t device)
{
    overlapper state = {.repair = repair, .device = device};
    repair->out_of_memory |= !survey_engines(&state);
    for (size_t first = 0; first < repair->model->count && !repair->out_of_memory;) {
        const cycle one = next_round(&state, first);
        overlap_round(&state, one);
        first = one.end;
    }
    for (size_t engine = 0; engine < TR_ENGINE_COUNT; engine++)
        tr_cover_free(&state.others[engine]);
}

static void overlap(tr_repair *repair)
{
    const tr_model *model = repair->model;
    bool copies[TR_MAX_DEVICES] = {false};
    for (const tr_step *step = model->steps; step < model->steps + model->count; step++)
        copies[step->device] |= tr_step_bytes(model, step) >= TR_SMALL_COPY;
    for (uint8_t device = 0; device < TR_MAX_DEVICES; device++) {
        if (copies[device])
            overlap_device(repair, device);
    }
    repair->assumption =
        (tr_assumption){"The data is taken to come in parts that do not depend on each other."};
}

const tr_rule tr_rule_no_overlap = {
    .id = "no-overlap",
    .cause = "Copies and kernels take turns, and could run at the same time",
    .fix = "Copy the next part on another stream, from pinned memory, while this one is computed. "
           "tailrace_pipeline_run does that around your kernel.",
    .python_fix = "Copy the next part while this one is computed. tailrace.torch.DataLoader and "
                  "tailrace.prefetch do that for a loop's batches, and tailrace.map for a function "
                  "over a large array.",
    .apply = overlap,
    .is_last_resort = true,
};

/* Copies that are slower than they need be, or not needed at all. Rates are in bytes a nanosecond,
 * which is GB/s. */
#include <stdio.h>

#include "tool/doctor/analysis/rule.h"

#define LINK_EFFICIENCY 0.85 /* what packet headers leave of a link's ceiling */
#define STAGING_RATE 10.0    /* of one core's memcpy */
#define RATE_SAMPLE (4 * TR_MIB)
/* A longer pause between two copies is the program's own work, and not the loop around them. */
#define LOOP_GAP (40 * TR_MICROSECOND)

typedef struct pinned_rate {
    double rate;
    const char *source;
} pinned_rate;

typedef struct pinned_rates {
    pinned_rate devices[TR_MAX_DEVICES];
} pinned_rates;

/* If the link is unknown, it is taken to be the 16 lanes that are usual for the GPU's generation.
 */
static pinned_rate guess_pinned_rate(const tr_gpu *gpu)
{
    if (gpu->link_bytes_per_second > 0)
        return (pinned_rate){LINK_EFFICIENCY * 1e-9 * (double)gpu->link_bytes_per_second,
                             "going by the link"};
    const double rate = gpu->compute_major >= 9 ? 52 : gpu->compute_major == 8 ? 25 : 12;
    return (pinned_rate){rate, "as is usual for such a GPU"};
}

static pinned_rates find_pinned_rates(const tr_model *model)
{
    double bytes[TR_MAX_DEVICES] = {0}, time[TR_MAX_DEVICES] = {0};
    for (size_t i = 0; i < model->count; i++) {
        const tr_step *step = &model->steps[i];
        if (tr_step_bytes(model, step) < RATE_SAMPLE)
            continue;
        const tr_event *copy = tr_model_event(model, step->work);
        if (strstr(tr_index_key(&model->trace->texts, copy->name), "Pinned")) {
            bytes[step->device] += (double)copy->size;
            time[step->device] += copy->end - copy->start;
        }
    }
    pinned_rates rates;
    for (size_t i = 0; i < TR_MAX_DEVICES; i++)
        rates.devices[i] = time[i] > 0
                               ? (pinned_rate){bytes[i] / time[i], "as others in this trace do"}
                               : guess_pinned_rate(&model->trace->gpus[i]);
    return rates;
}

static void share_memory(tr_repair *repair)
{
    const tr_model *model = repair->model;
    for (tr_step *step = model->steps; step < model->steps + model->count; step++) {
        if (!tr_step_is_plain_transfer(step) || !model->trace->gpus[step->device].integrated)
            continue;
        /* The host must still wait for the results that it reads. */
        const bool must_wait = step->work_kind == TR_WORK_DOWNLOAD && step->wait != TR_WAIT_NONE;
        const uint32_t stream = step->stream;
        tr_step_remove(step);
        if (must_wait) {
            step->wait = TR_WAIT_STREAM;
            step->stream = stream;
        }
        tr_repair_mark(repair, step);
    }
    repair->assumption = (tr_assumption){"Kernels are taken to run as fast on mapped memory."};
}

const tr_rule tr_rule_shared_memory = {
    .id = "shared-memory",
    .cause = "Copies between host and device, on a GPU that shares the host's memory",
    .fix =
        "Let kernels use the host's buffer in place: make it with tailrace_buffer_create, of the "
        "kind TAILRACE_MEMORY_MAPPED. Keep device memory for data that kernels read many times.",
    .python_fix = "Let kernels use the host's array in place: make it with tailrace.empty(shape, "
                  "dtype, kind='mapped'), which NumPy and the GPU's frameworks both take without a "
                  "copy. Keep device memory for data that kernels read many times.",
    .apply = share_memory,
};

static void pin(tr_repair *repair)
{
    const tr_model *model = repair->model;
    const pinned_rates rates = find_pinned_rates(model);
    const pinned_rate *used = NULL;
    for (tr_step *step = model->steps; step < model->steps + model->count; step++) {
        const uint64_t bytes = tr_step_bytes(model, step);
        /* Pinning does nothing for a few bytes: if their call is slow, it waits for kernels. */
        if (!step->pageable || !tr_step_is_plain_transfer(step) || bytes < TR_SMALL_COPY)
            continue;
        used = &rates.devices[step->device];
        step->load = step->length = fminf(step->length, (float)((double)bytes / used->rate));
        step->lag = fminf(step->lag, TR_ISSUE_COST);
        step->pageable = false;
        tr_step_unblock(step);
        if (step->call_kind == TR_CALL_COPY) {
            step->wait = TR_WAIT_OWN_WORK;
            step->after = TR_ISSUE_COST;
        }
        tr_repair_mark(repair, step);
    }
    if (used)
        snprintf(repair->assumption.text, sizeof repair->assumption.text,
                 "Pinned, they would run at %.0f GB/s, %s.", used->rate, used->source);
}

const tr_rule tr_rule_pageable = {
    .id = "pageable",
    .cause = "Copies of pageable memory, which are slow and block the host even when async",
    .fix =
        "Call tailrace_memcpy in place of cudaMemcpy, or start the unchanged program with "
        "`tailrace run`: either gains most of the speed. For copies that must not block, make the "
        "host's buffers once with tailrace_buffer_create, of the kind TAILRACE_MEMORY_PINNED.",
    .python_fix =
        "Upload with tailrace.to_device (framework='torch' gives a tensor) and download with "
        "tailrace.to_host, or start the unchanged program with `tailrace run`. For a loop's "
        "batches, tailrace.torch.DataLoader and tailrace.prefetch also copy while the step runs.",
    .apply = pin,
};

static bool is_small_copy(const tr_model *model, const tr_step *step)
{
    const uint64_t bytes = tr_step_bytes(model, step);
    return tr_step_is_plain_transfer(step) && bytes > 0 && bytes < TR_SMALL_COPY;
}

/* Small copies one way, of one thread and GPU, with nothing between them but waits for them. */
typedef struct run {
    size_t first, last; /* steps */
    size_t copies;
    double bytes;
} run;

static run find_run(const tr_model *model, size_t first)
{
    const tr_step *head = &model->steps[first];
    run found = {.first = first};
    for (size_t i = first; i < model->count; i++) {
        const tr_step *step = &model->steps[i];
        if (step->thread != head->thread || (i > first && step->gap > LOOP_GAP))
            break;
        if (is_small_copy(model, step) && step->work_kind == head->work_kind &&
            step->device == head->device) {
            found.last = i;
            found.copies++;
            found.bytes += (double)tr_step_bytes(model, step);
        } else if (step->call_kind != TR_CALL_WAIT_STREAM &&
                   step->call_kind != TR_CALL_RECORD_EVENT) {
            break;
        }
    }
    return found;
}

static void merge(tr_repair *repair, run copies, double pinned)
{
    tr_step *steps = repair->model->steps;
    for (size_t i = copies.first; i <= copies.last; i++) {
        if (tr_kind_is_transfer(steps[i].work_kind))
            tr_repair_mark(repair, &steps[i]);
        if (i > copies.first)
            steps[i].gap = 0;
        if (i < copies.last)
            tr_step_remove(&steps[i]);
    }
    tr_step *whole = &steps[copies.last];
    whole->length += (float)(copies.bytes / (whole->pageable ? STAGING_RATE : pinned));
    whole->load = whole->length;
}

static void merge_small_copies(tr_repair *repair)
{
    const tr_model *model = repair->model;
    const pinned_rates rates = find_pinned_rates(model);
    for (size_t i = 0; i < model->count; i++) {
        if (!is_small_copy(model, &model->steps[i]))
            continue;
        const run copies = find_run(model, i);
        if (copies.copies >= TR_MIN_REPEATS)
            merge(repair, copies, rates.devices[model->steps[i].device].rate);
        i = copies.last;
    }
}

const tr_rule tr_rule_small_copies = {
    .id = "small-copies",
    .cause = "Many small copies in a row, each paying for a call of its own",
    .fix = "Put the pieces side by side and copy them at once, with tailrace_memcpy, or with "
           "tailrace_memcpy_2d for rows. If they must stay apart, pin them and give them to "
           "tailrace_memcpy_batch, which gains less.",
    .python_fix =
        "Join the pieces, as torch.stack does, and move them once. If they must stay apart, "
        "tailrace.to_device uploads a whole list or dict in one call, which gains less.",
    .apply = merge_small_copies,
};

/* Calls that make the host wait, or streams wait for each other, without saying so. */
#include "tool/doctor/analysis/rule.h"

#define HOST_READ_RATE 100.0 /* bytes a nanosecond: more than any thread manages */
/* A wait that follows a copy this soon is part of it, as in PyTorch's Tensor.to. */
#define SAME_CALL_GAP (50 * TR_MICROSECOND)
#define NEIGHBOUR_SEARCH 16

typedef bool step_test(const tr_model *model, size_t index);

/* Whether such steps keep coming between pieces of work, unlike those of set-up and clean-up. */
static bool is_in_loop(const tr_model *model, step_test *matches)
{
    size_t rounds = 0;
    bool worked = false;
    for (size_t i = model->first_work; i <= model->last_work && rounds < TR_MIN_REPEATS; i++) {
        if (matches(model, i)) {
            rounds += worked;
            worked = false;
        } else if (model->steps[i].work_kind != TR_KIND_OTHER) {
            worked = true;
        }
    }
    return rounds >= TR_MIN_REPEATS;
}

static void unblock_launches(tr_repair *repair)
{
    const tr_model *model = repair->model;
    repair->is_one_fix = true;
    for (tr_step *step = model->steps; step < model->steps + model->count; step++) {
        if (step->call_kind == TR_CALL_LAUNCH && step->wait == TR_WAIT_OWN_WORK) {
            step->wait = TR_WAIT_NONE;
            step->after = 0;
            tr_repair_mark(repair, step);
        }
    }
}

const tr_rule tr_rule_launch_blocking = {
    .id = "launch-blocking",
    .cause = "Every launch waits for its kernel, as CUDA_LAUNCH_BLOCKING makes it",
    .fix = "Unset CUDA_LAUNCH_BLOCKING. It is for debugging.",
    .apply = unblock_launches,
};

/* What is acquired before anything has been released is needed in any case, as when a caching
 * allocator warms up. Such an allocator asks again wherever it next runs short, so the line that
 * freed its memory is to blame. */
static void hoist(tr_repair *repair, step_test *releases, tr_kind acquisition)
{
    const tr_model *model = repair->model;
    if (!is_in_loop(model, releases))
        return;
    size_t released = 0;
    uint32_t releasing_line = TR_NONE;
    for (size_t i = model->first_work; i < model->last_work; i++) {
        tr_step *step = &model->steps[i];
        if (releases(model, i)) {
            released++;
            releasing_line = step->line;
        } else if (step->call_kind == acquisition && released > 0) {
            released--;
            if (acquisition == TR_CALL_ALLOCATE && releasing_line != TR_NONE)
                step->line = releasing_line;
        } else {
            continue;
        }
        tr_step_remove(step);
        tr_repair_mark(repair, step);
    }
}

static bool frees(const tr_model *model, size_t index)
{
    return model->steps[index].call_kind == TR_CALL_FREE;
}

static void hoist_allocations(tr_repair *repair)
{
    hoist(repair, frees, TR_CALL_ALLOCATE);
}

const tr_rule tr_rule_allocation = {
    .id = "allocation",
    .cause = "Device memory is allocated and freed in the loop, and each free waits for the GPU",
    .fix = "Allocate once, before the loop. Or take the memory from a pool that needs no wait, "
           "with tailrace_buffer_create_async and tailrace_buffer_destroy_async.",
    .python_fix = "In PyTorch, leave out torch.cuda.empty_cache(). Otherwise allocate once, before "
                  "the loop, or from a pool, with tailrace.empty(shape, dtype, kind='device').",
    .apply = hoist_allocations,
};

static bool unpins(const tr_model *model, size_t index)
{
    return model->steps[index].call_kind == TR_CALL_UNPIN;
}

static void hoist_pinning(tr_repair *repair)
{
    hoist(repair, unpins, TR_CALL_PIN);
}

const tr_rule tr_rule_pinning = {
    .id = "pinning",
    .cause = "Host memory is pinned and released in the loop",
    .fix = "Pin the buffers once, before the loop. Or take them from a pool, with "
           "tailrace_buffer_create and the kind TAILRACE_MEMORY_PINNED. tailrace_memcpy is fast "
           "without pinning.",
    .python_fix =
        "Pin the arrays once, before the loop. Or take them from a pool, with "
        "tailrace.empty(shape, dtype, kind='pinned'). tailrace.to_device is fast without pinning.",
    .apply = hoist_pinning,
};

static bool configures(const tr_model *model, size_t index)
{
    return model->steps[index].call_kind == TR_CALL_CONFIGURE_CACHE;
}

static void hoist_configuration(tr_repair *repair)
{
    hoist(repair, configures, TR_CALL_CONFIGURE_CACHE);
}

const tr_rule tr_rule_cache_config = {
    .id = "cache-config",
    .cause = "The cache configuration changes in the loop, which waits for the GPU",
    .fix = "Set it once, before the loop.",
    .apply = hoist_configuration,
};

static bool waits_for_device(const tr_model *model, size_t index)
{
    return model->steps[index].call_kind == TR_CALL_WAIT_DEVICE;
}

/* Whether the host stays away from CUDA for long enough, after a wait, to use the copy's buffer. */
static bool host_may_use(const tr_model *model, uint32_t copy, size_t wait)
{
    if (copy == TR_NONE)
        return false;
    const uint64_t bytes = tr_step_bytes(model, &model->steps[copy]);
    return bytes < TR_SMALL_COPY || (double)bytes < HOST_READ_RATE * model->steps[wait + 1].gap;
}

/* The host needs to wait only for a download that it reads, or an upload whose buffer it refills.
 */
static void narrow_device_waits(tr_repair *repair)
{
    const tr_model *model = repair->model;
    if (!is_in_loop(model, waits_for_device))
        return;
    uint32_t upload = TR_NONE, download = TR_NONE;
    for (size_t i = model->first_work; i < model->last_work; i++) {
        tr_step *step = &model->steps[i];
        if (step->work_kind == TR_WORK_UPLOAD && step->wait == TR_WAIT_NONE && !step->pageable)
            upload = (uint32_t)i;
        if (step->work_kind == TR_WORK_DOWNLOAD && step->wait == TR_WAIT_NONE)
            download = (uint32_t)i;
        if (!waits_for_device(model, i))
            continue;
        const uint32_t needed = host_may_use(model, download, i) ? download
                                : host_may_use(model, upload, i) ? upload
                                                                 : TR_NONE;
        if (needed == TR_NONE) {
            tr_step_remove(step);
        } else {
            step->wait = TR_WAIT_STEP;
            step->needs = needed;
        }
        tr_repair_mark(repair, step);
        upload = download = TR_NONE;
    }
}

const tr_rule tr_rule_device_wait = {
    .id = "device-wait",
    .cause = "The loop waits for the whole device, though the host needs little or nothing of it",
    .fix = "Drop the wait. Where the host does read a result, wait just before that, and only for "
           "its stream or event, as tailrace_stream_wait and tailrace_event_wait do.",
    .python_fix =
        "Drop the wait. Where the host does read a result, fetch it with tailrace.to_host or "
        ".cpu(), which wait by themselves for the stream that makes it.",
    .apply = narrow_device_waits,
};

/* The stream of the thread's next work, which is what an upload or a memset prepares for. */
static uint32_t consumer_stream(const tr_model *model, size_t index)
{
    const tr_step *step = &model->steps[index];
    if (tr_model_order(model, step) != TR_STREAM_LEGACY)
        return step->stream;
    for (size_t i = index + 1; i < tr_min(model->count, index + NEIGHBOUR_SEARCH); i++) {
        const tr_step *next = &model->steps[i];
        if (next->thread == step->thread && next->device == step->device &&
            next->work_kind != TR_KIND_OTHER && next->call_kind != TR_CALL_COPY &&
            next->call_kind != TR_CALL_MEMSET)
            return next->stream;
    }
    return step->stream;
}

static void make_async(tr_repair *repair, size_t index)
{
    tr_step *step = &repair->model->steps[index];
    step->stream = consumer_stream(repair->model, index);
    tr_step_unblock(step);
    tr_repair_mark(repair, step);
}

/* Whether a download that nothing has waited for is just ahead of the step in its stream. */
static bool follows_open_download(const tr_model *model, size_t index)
{
    const tr_step *step = &model->steps[index];
    for (size_t back = 1; back <= tr_min(index, NEIGHBOUR_SEARCH); back++) {
        const tr_step *earlier = step - back;
        if (earlier->thread != step->thread)
            continue;
        if (earlier->wait != TR_WAIT_NONE)
            return false;
        if (earlier->work_kind == TR_WORK_DOWNLOAD && earlier->stream == step->stream)
            return true;
    }
    return false;
}

/* Whether the next call waits for this upload, and not for other work. */
static bool is_waited_for_at_once(const tr_model *model, size_t index)
{
    const tr_step *next = &model->steps[index + 1];
    return index + 1 < model->count && next->call_kind == TR_CALL_WAIT_STREAM &&
           next->follows == index && next->gap < SAME_CALL_GAP &&
           (next->stream == TR_NONE || next->stream == model->steps[index].stream) &&
           !follows_open_download(model, index);
}

/* Downloads do not count: the host may need them, and their time is that of earlier kernels. */
static bool copies_blocking(const tr_model *model, size_t index)
{
    const tr_step *step = &model->steps[index];
    if (step->work_kind == TR_WORK_DEVICE_COPY)
        return step->call_kind == TR_CALL_COPY;
    const bool can_be_async = !step->pageable || tr_step_bytes(model, step) < TR_SMALL_COPY;
    return step->work_kind == TR_WORK_UPLOAD && can_be_async &&
           (step->call_kind == TR_CALL_COPY ||
            (step->call_kind == TR_CALL_COPY_ASYNC && is_waited_for_at_once(model, index)));
}

static void unblock_copies(tr_repair *repair)
{
    const tr_model *model = repair->model;
    if (!is_in_loop(model, copies_blocking))
        return;
    for (size_t i = model->first_work; i < model->last_work; i++) {
        if (!copies_blocking(model, i))
            continue;
        make_async(repair, i);
        if (model->steps[i].call_kind == TR_CALL_COPY_ASYNC) {
            tr_step_remove(&model->steps[i + 1]);
            tr_repair_mark(repair, &model->steps[i + 1]);
        }
    }
}

const tr_rule tr_rule_blocking_copy = {
    .id = "blocking-copy",
    .cause = "Blocking copies in the loop wait for all the work before them",
    .fix = "Call tailrace_memcpy_async, from pinned memory and on the stream that needs the data. "
           "Leave the source alone until the copy is done.",
    .python_fix = "Let tailrace.torch.DataLoader or tailrace.prefetch move the loop's batches, "
                  "which does not wait for its kernels. Or pass non_blocking=True, and leave the "
                  "source alone until the copy is done.",
    .apply = unblock_copies,
};

static bool sets_blocking(const tr_model *model, size_t index)
{
    const tr_step *step = &model->steps[index];
    return step->call_kind == TR_CALL_MEMSET && step->work != TR_NONE;
}

static void unblock_memsets(tr_repair *repair)
{
    const tr_model *model = repair->model;
    if (!is_in_loop(model, sets_blocking))
        return;
    for (size_t i = model->first_work; i < model->last_work; i++) {
        if (sets_blocking(model, i))
            make_async(repair, i);
    }
}

const tr_rule tr_rule_blocking_memset = {
    .id = "blocking-memset",
    .cause = "cudaMemset in the loop runs in the default stream, and holds up the other streams",
    .fix = "Call tailrace_memset_3d_async or cudaMemsetAsync, on the stream that needs the memory.",
    .python_fix = "Fill the memory with an async call, on the stream that needs it.",
    .apply = unblock_memsets,
};

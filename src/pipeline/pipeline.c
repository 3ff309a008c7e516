/* tailrace_pipeline: checks what it is given, plans a run and finds the memory for it. */
#include "pipeline/pipeline.h"

#include <stdlib.h>

#include <tailrace/pool.h>

#include "backend/stream.h"
#include "base/log.h"
#include "base/options.h"
#include "base/size.h"
#include "base/sized.h"
#include "base/thread.h"
#include "file/file.h"

/* A chunk in each of the three stages, and one that is ready for the first. */
#define DEFAULT_DEPTH 4

/* The limit for an element with its halo, and for scratch. Sums of these cannot overflow. */
#define MAX_PART_BYTES ((size_t)1 << 48)

/* The first run of a schedule allocates and tunes; the best of the others counts. */
#define COMPARED_RUNS 3

static tailrace_status check_layouts(tailrace_array_layout *layouts, const char *role, bool halos)
{
    for (size_t i = 0; i < TAILRACE_MAX_ARRAYS; i++) {
        tailrace_array_layout *layout = &layouts[i];
        const char *fault = NULL;
        if (!layout->element_bytes && !layout->halo && !layout->layers)
            continue;
        layout->layers = tr_max(layout->layers, 1);
        if (!layout->element_bytes)
            fault = "has no element size";
        else if (i > 0 && !layouts[i - 1].element_bytes)
            fault = "follows one that has no element size";
        else if (layout->halo && !halos)
            fault = "has a halo, which only an input can have";
        else if (layout->halo >= MAX_PART_BYTES / layout->element_bytes / layout->layers)
            fault = "is past the limit of 256 TiB for an element with its halo";
        if (fault)
            return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "%s %zu %s", role, i, fault);
    }
    return TAILRACE_OK;
}

static tailrace_status check_options(tailrace_pipeline_options *options)
{
    TR_TRY(check_layouts(options->inputs, "input", true));
    TR_TRY(check_layouts(options->outputs, "output", false));
    const char *fault = NULL;
    if (!options->launch)
        fault = "needs a launcher";
    else if (!options->inputs[0].element_bytes && !options->outputs[0].element_bytes)
        fault = "needs an input or an output";
    else if (!tr_order_of(options->schedule))
        fault = "was given a number that is no schedule";
    else if (tr_max(options->scratch_bytes, options->scratch_element_bytes) > MAX_PART_BYTES)
        fault = "has up to 256 TiB of scratch";
    else if (options->depth > TR_MAX_DEPTH)
        fault = "has a depth of up to " TR_STRINGIFY(TR_MAX_DEPTH);
    else if (options->device_count > TR_MAX_DEVICES)
        fault = "has up to " TR_STRINGIFY(TR_MAX_DEVICES) " devices";
    else if (!options->devices != !options->device_count)
        fault = "takes a list of devices only with its length";
    if (fault)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "a pipeline %s", fault);
    if (!options->depth)
        options->depth = DEFAULT_DEPTH;
    return TAILRACE_OK;
}

static void keep_what_both_can_do(tailrace_device_info *common, const tailrace_device_info *device)
{
    if (device->copy_engines < common->copy_engines)
        common->copy_engines = device->copy_engines;
    common->integrated &= device->integrated;
    common->maps_host_memory &= device->maps_host_memory;
    common->concurrent_managed &= device->concurrent_managed;
    common->pageable_access &= device->pageable_access;
    common->host_page_tables &= device->host_page_tables;
}

/* Adds the current device if `device` is NULL. */
static tailrace_status add_gpu(tailrace_pipeline *pipeline, const int *device)
{
    for (size_t i = 0; device && i < pipeline->gpu_count; i++) {
        if (pipeline->gpus[i].context.device == *device)
            return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "device %d is listed twice", *device);
    }
    tr_scope scope;
    TR_TRY(device ? tr_enter_device(*device, &scope) : tr_enter(NULL, &scope));
    if (pipeline->gpu_count == 0)
        pipeline->device = scope.backend->devices[scope.device];
    keep_what_both_can_do(&pipeline->device, &scope.backend->devices[scope.device]);
    tr_pipeline_gpu *gpu = &pipeline->gpus[pipeline->gpu_count++];
    return tr_leave(&scope, tr_pipeline_gpu_open(&scope, pipeline->options.depth, gpu));
}

tailrace_status tailrace_pipeline_create(const tailrace_pipeline_options *options,
                                         tailrace_pipeline **pipeline)
{
    TR_REQUIRE(options);
    TR_REQUIRE(pipeline);
    tailrace_pipeline_options settings;
    TR_TRY(TR_SIZED_READ(tailrace_pipeline_options, options, &settings));
    TR_TRY(check_options(&settings));

    const size_t gpu_count = tr_max(settings.device_count, 1);
    tailrace_pipeline *made = calloc(1, sizeof *made + gpu_count * sizeof(tr_pipeline_gpu));
    if (!made)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a pipeline");
    made->options = settings;
    made->report.reason = "nothing has run";
    for (size_t i = 0; i < gpu_count; i++) {
        tailrace_status status = add_gpu(made, settings.devices ? &settings.devices[i] : NULL);
        if (status != TAILRACE_OK) {
            const tr_error_text cause = tr_error_save();
            tailrace_pipeline_destroy(made);
            return tr_fail_as(status, &cause);
        }
    }
    *pipeline = made;
    return TAILRACE_OK;
}

void tailrace_pipeline_destroy(tailrace_pipeline *pipeline)
{
    for (size_t i = 0; pipeline && i < pipeline->gpu_count; i++)
        tr_pipeline_gpu_close(&pipeline->gpus[i]);
    free(pipeline);
}

/* The budget is the option `device_memory`, or a device pool's budget if that is less. */
static tailrace_status find_budget(const tailrace_pipeline *pipeline, size_t *budget)
{
    *budget = pipeline->options.device_memory ? pipeline->options.device_memory : SIZE_MAX;
    for (const tr_pipeline_gpu *gpu = pipeline->gpus; gpu < pipeline->gpus + pipeline->gpu_count;
         gpu++) {
        tr_scope scope;
        tailrace_pool_stats pool = {.struct_size = sizeof pool};
        TR_TRY(tr_enter_context(&gpu->context, &scope));
        TR_TRY(tr_leave(&scope, tailrace_pool_describe(TAILRACE_POOL_DEVICE, &pool)));
        *budget = tr_min(*budget, pool.budget_bytes);
    }
    return TAILRACE_OK;
}

static void lay_out_slots(tr_run *run)
{
    const tailrace_pipeline_options *options = &run->pipeline->options;
    run->slot_bytes = tr_arrays_lay_out(&run->arrays, run->slots.capacity);
    run->scratch_bytes =
        tr_round_up(options->scratch_bytes + run->slots.capacity * options->scratch_element_bytes,
                    TR_SLOT_ALIGNMENT);
}

static tailrace_status plan_slots(tr_run *run, size_t budget)
{
    const tailrace_pipeline_options *options = &run->pipeline->options;
    TR_TRY(tr_plan_slots(&run->work, tr_min(options->chunk_elements, run->job->count),
                         options->depth, budget, &run->slots));
    lay_out_slots(run);
    return TAILRACE_OK;
}

static size_t memory_of(const tr_run *run)
{
    return run->slots.depth * (run->slot_bytes + run->scratch_bytes);
}

static tailrace_status reserve(const tr_run *run, size_t budget)
{
    const size_t mapped = run->slots_are_mapped ? run->slots.depth * run->slot_bytes : 0;
    const bool strict = run->pipeline->options.device_memory > 0;
    for (size_t i = 0; i < run->pipeline->gpu_count; i++)
        TR_TRY(tr_pipeline_gpu_reserve(&run->pipeline->gpus[i], memory_of(run) - mapped, mapped,
                                       budget, strict));
    return TAILRACE_OK;
}

/* Others may hold part of what the budget allows. The run then uses smaller chunks, and later
 * runs keep to them, so that they need not allocate. */
static tailrace_status find_memory(tr_run *run, size_t budget)
{
    size_t *found = &run->pipeline->memory_found[run->slots_are_mapped];
    if (!*found || plan_slots(run, *found) != TAILRACE_OK)
        TR_TRY(plan_slots(run, budget));
    for (size_t less = 0;;) {
        tailrace_status status = reserve(run, budget);
        if (status == TAILRACE_OK && less > 0)
            *found = less;
        if (status != TAILRACE_ERROR_OUT_OF_MEMORY)
            return status;
        const tr_error_text cause = tr_error_save();
        less = memory_of(run) / 2;
        if (less == 0 || plan_slots(run, less) != TAILRACE_OK)
            return tr_fail_as(status, &cause);
    }
}

static tailrace_status route(tr_run *run, tailrace_schedule schedule, size_t budget)
{
    const tailrace_pipeline *pipeline = run->pipeline;
    const tailrace_pipeline_options *options = &pipeline->options;
    tr_workload *work = &run->work;
    TR_TRY(tr_arrays_route(&run->arrays, &pipeline->device, schedule, budget, work));
    work->count = tr_divide_up(run->job->count, pipeline->gpu_count);
    work->widest_bytes = tr_max(work->widest_bytes, options->scratch_element_bytes);
    work->footprint.element_bytes += options->scratch_element_bytes;
    if (options->scratch_bytes || options->scratch_element_bytes)
        work->footprint.fixed_bytes += options->scratch_bytes + TR_SLOT_ALIGNMENT;
    return TAILRACE_OK;
}

/* For a job that is run again, switches to another schedule if that is faster or has yet to be
 * timed. It fits in the memory that the usual schedule has, so that a rerun allocates nothing. */
static tailrace_status consider_alternative(tr_run *run, size_t budget, tr_schedule_choice *choice)
{
    tailrace_pipeline *pipeline = run->pipeline;
    tr_job_history *history = &pipeline->history;
    if (!tr_costs_the_same(&history->work, &run->work) || history->work.count != run->work.count) {
        *history = (tr_job_history){.work = run->work};
        return TAILRACE_OK;
    }
    const tailrace_schedule alternative =
        tr_choose_alternative(&run->work, tr_run_tuning(run)->costs,
                              tr_arrays_residence(&run->arrays), pipeline->options.touches_once);
    run->is_compared = alternative != TAILRACE_SCHEDULE_AUTO;
    const char *reason = run->is_compared ? tr_reason_for_alternative(&history->times) : NULL;
    if (!reason)
        return TAILRACE_OK;

    *choice = (tr_schedule_choice){alternative, reason};
    TR_TRY(route(run, alternative, budget));
    if (alternative == TAILRACE_SCHEDULE_SEQUENTIAL)
        run->slots =
            (tr_slot_plan){1, tr_min(run->slots.depth * run->slots.capacity, run->work.count)};
    lay_out_slots(run);
    return TAILRACE_OK;
}

static tailrace_status plan(tr_run *run, tailrace_schedule asked)
{
    tailrace_pipeline *pipeline = run->pipeline;
    const tailrace_pipeline_options *options = &pipeline->options;
    tr_scope scope;
    TR_TRY(tr_enter_context(&pipeline->gpus[0].context, &scope));
    TR_TRY(tr_leave(&scope, tr_arrays_open(&scope, &pipeline->device, pipeline->gpu_count, options,
                                           run->job, &run->arrays)));

    tr_schedule_choice choice = {asked, "it was asked for"};
    const tr_residence arrays = tr_arrays_residence(&run->arrays);
    if (asked == TAILRACE_SCHEDULE_AUTO)
        choice = tr_choose_schedule(&pipeline->device, arrays);
    run->slots_are_mapped = choice.schedule == TAILRACE_SCHEDULE_ZERO_COPY && !arrays.on_device;

    size_t budget;
    TR_TRY(find_budget(pipeline, &budget));
    TR_TRY(route(run, choice.schedule, budget));
    TR_TRY(find_memory(run, budget));
    if (asked == TAILRACE_SCHEDULE_AUTO && !options->chunk_elements)
        TR_TRY(consider_alternative(run, budget, &choice));

    pipeline->report.schedule = choice.schedule;
    pipeline->report.reason = choice.reason;
    pipeline->report.memory_bytes = memory_of(run);
    return TAILRACE_OK;
}

static tailrace_status await_turn(void *stream)
{
    tr_scope scope;
    TR_TRY(tr_stream_enter(stream, &scope, &stream));
    tailrace_status status = tr_refuse_capture(&scope, stream, "a pipeline");
    if (status == TAILRACE_OK)
        status = scope.backend->stream_await_turn(stream);
    return tr_leave(&scope, status);
}

/* The job was refused before it began, and the program may correct that and try again. */
static bool is_refusal(tailrace_status status)
{
    return status == TAILRACE_ERROR_INVALID_ARGUMENT || status == TAILRACE_ERROR_UNSUPPORTED ||
           status == TAILRACE_ERROR_OUT_OF_MEMORY;
}

static tailrace_status mark_outputs_if_failed(const tailrace_job *job, tailrace_status status)
{
    for (size_t i = 0; i < TAILRACE_MAX_ARRAYS && status != TAILRACE_OK; i++) {
        if (job->output_files[i].file)
            tr_file_mark_failed(job->output_files[i].file);
    }
    return status;
}

static tailrace_status run_job(tailrace_pipeline *pipeline, const tailrace_job *job,
                               tailrace_schedule schedule)
{
    if (pipeline->running)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the pipeline is running already");
    tailrace_pipeline_report *report = &pipeline->report;
    *report = (tailrace_pipeline_report){.reason = "nothing has run"};
    if (job->count == 0)
        return TAILRACE_OK;

    tailrace_status status = await_turn(job->stream);
    const uint64_t start = tr_now_ns();
    tr_run run = {.pipeline = pipeline, .job = job};
    if (status == TAILRACE_OK)
        status = plan(&run, schedule);
    if (status != TAILRACE_OK)
        return is_refusal(status) ? status : mark_outputs_if_failed(job, status);
    pipeline->running = true;
    status = mark_outputs_if_failed(job, tr_run_chunks(&run));
    pipeline->running = false;
    report->seconds = tr_seconds_since(start);
    if (status == TAILRACE_OK && run.is_compared)
        tr_run_times_add(&pipeline->history.times,
                         report->schedule != pipeline->history.work.schedule, report->seconds);

    if (tr_options_get()->log >= TR_LOG_DEBUG)
        tr_log(TR_LOG_DEBUG, "%zu elements in %zu chunks of about %zu, in %s: %s, as %s",
               report->elements_done, report->chunks, report->chunk_elements,
               tr_format_size(report->memory_bytes).text, tailrace_schedule_name(report->schedule),
               report->reason);
    return status;
}

tailrace_status tailrace_pipeline_run(tailrace_pipeline *pipeline, const tailrace_job *job)
{
    TR_REQUIRE(pipeline);
    TR_REQUIRE(job);
    tailrace_job ours;
    TR_TRY(TR_SIZED_READ(tailrace_job, job, &ours));
    return run_job(pipeline, &ours, pipeline->options.schedule);
}

tailrace_status tailrace_pipeline_describe(const tailrace_pipeline *pipeline,
                                           tailrace_pipeline_report *report)
{
    TR_REQUIRE(pipeline);
    TR_REQUIRE(report);
    return TR_SIZED_WRITE(tailrace_pipeline_report, &pipeline->report, report);
}

static tailrace_status time_schedule(tailrace_pipeline *pipeline, const tailrace_job *job,
                                     tailrace_schedule schedule, tailrace_comparison *table)
{
    const tailrace_pipeline_report *report = &pipeline->report;
    TR_TRY(run_job(pipeline, job, schedule));
    for (size_t i = 1; i < COMPARED_RUNS; i++) {
        TR_TRY(run_job(pipeline, job, schedule));
        if (i == 1 || report->seconds < table->seconds[schedule]) {
            table->seconds[schedule] = report->seconds;
            table->chunk_elements[schedule] = report->chunk_elements;
        }
    }
    if (!table->fastest || table->seconds[schedule] < table->seconds[table->fastest])
        table->fastest = schedule;
    return TAILRACE_OK;
}

tailrace_status tailrace_pipeline_compare(tailrace_pipeline *pipeline, const tailrace_job *job,
                                          tailrace_comparison *comparison)
{
    TR_REQUIRE(pipeline);
    TR_REQUIRE(job);
    TR_REQUIRE(comparison);
    TR_TRY(TR_SIZED_CHECK(tailrace_comparison, comparison));
    tailrace_job ours;
    TR_TRY(TR_SIZED_READ(tailrace_job, job, &ours));
    if (ours.count == 0)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "an empty job cannot be timed");

    tailrace_comparison table = {0};
    for (tailrace_schedule schedule = 1; tr_order_of(schedule); schedule++) {
        tailrace_status status = time_schedule(pipeline, &ours, schedule, &table);
        if (status != TAILRACE_ERROR_UNSUPPORTED && status != TAILRACE_ERROR_OUT_OF_MEMORY)
            TR_TRY(status);
    }
    if (!table.fastest) /* the plainest schedule tells why */
        TR_TRY(time_schedule(pipeline, &ours, TAILRACE_SCHEDULE_SEQUENTIAL, &table));
    return TR_SIZED_WRITE(tailrace_comparison, &table, comparison);
}

void tr_pipeline_observe(tailrace_pipeline *pipeline, tr_chunk_observer *observer, void *context)
{
    pipeline->observer = observer;
    pipeline->observer_context = context;
}

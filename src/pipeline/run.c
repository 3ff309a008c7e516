/* Issuing a run's chunks. Every schedule is this one loop, with another order and other streams.
 *
 * Each step follows one other: a load the store that last used its slot, a kernel its load, and a
 * store its kernel. A step is issued only once that one is wholly enqueued, so that no stream ever
 * waits for something that a thread has yet to do. Steps that need the CPU go to an I/O thread, one
 * for each direction, which leaves this thread free to launch kernels meanwhile. Steps on a
 * pipe always go there, so that this thread can end the run while the pipe is idle.
 */
#include "pipeline/pipeline.h"

#include "backend/stream.h"

static const tr_order *order_of(const tr_run *run)
{
    return tr_order_of(run->work.schedule);
}

/* GPUs take chunks in turn. */
static tr_pipeline_gpu *gpu_of(const tr_run *run, size_t chunk)
{
    return &run->pipeline->gpus[chunk % run->pipeline->gpu_count];
}

static size_t slots_in_all(const tr_run *run)
{
    return run->slots.depth * run->pipeline->gpu_count;
}

static tr_chunk_record *record_of(const tr_run *run, size_t chunk)
{
    const size_t turn = chunk / run->pipeline->gpu_count;
    return &gpu_of(run, chunk)->records[turn % (run->slots.depth * TR_RECORDS_PER_SLOT)];
}

static tailrace_status launch(const tr_chunk_record *record)
{
    const tailrace_chunk *chunk = &record->chunk;
    const tr_run *run = record->run;
    tr_error_set("%s", "");
    const int code = run->pipeline->options.launch(chunk, run->job->user);
    if (code == 0)
        return TAILRACE_OK;
    const char *cause = tailrace_last_error();
    return TR_FAIL(TAILRACE_ERROR_CALLBACK, "the launcher returned %d for elements %zu to %zu%s%s",
                   code, chunk->first, chunk->first + chunk->count - 1, *cause ? ": " : "", cause);
}

static tailrace_status perform(const tr_step *step)
{
    const tr_chunk_record *record = step->record;
    if (record->timed)
        TR_TRY(tailrace_event_record(step->began, step->stream));
    if (step->stage == TR_COMPUTE)
        TR_TRY(launch(record));
    else
        TR_TRY(tr_arrays_move(&record->run->arrays, step->stage, record->slot, &record->chunk,
                              step->stream));
    if (record->timed)
        TR_TRY(tailrace_event_record(step->ended, step->stream));
    return tailrace_event_record(step->done, step->stream);
}

static tailrace_status perform_on_io_thread(void *argument)
{
    tr_step *step = argument;
    tailrace_status status =
        step->after ? tr_event_await(step->after->done, TR_IO_POLL_NS) : TAILRACE_OK;
    if (status == TAILRACE_OK)
        status = perform(step);
    atomic_store(&step->performed, true);
    const tr_pipe_watch *watch = step->record->run->arrays.watch;
    if (watch)
        tr_pipe_watch_wake(watch);
    return status;
}

static tailrace_status perform_here(const tr_pipeline_gpu *gpu, const tr_step *step)
{
    if (step->after && step->after->stream != step->stream)
        TR_TRY(tailrace_stream_wait_event(step->stream, step->after->done));
    tr_scope scope;
    TR_TRY(tr_enter_context(&gpu->context, &scope));
    return tr_leave(&scope, perform(step));
}

/* Whether another chunk could make progress while this thread is blocked on this one. */
static bool can_overlap(const tr_run *run, const tr_chunk_record *record)
{
    return slots_in_all(run) > 1 && record->chunk.count < run->job->count;
}

/* Issues the stage's next chunk. The step that it follows must be wholly enqueued. */
static tailrace_status issue(tr_run *run, tr_stage_kind stage)
{
    const tr_pipeline_gpu *gpu = gpu_of(run, run->issued[stage]);
    tr_step *step = &record_of(run, run->issued[stage])->steps[stage];
    atomic_store(&step->performed, false);
    step->request = (tr_io_request){perform_on_io_thread, step, .context = gpu->context};
    if (run->arrays.has_pipe[stage] ||
        (run->arrays.needs_cpu[stage] && can_overlap(run, step->record)))
        TR_TRY(tr_io_request_send(&step->request,
                                  stage == TR_LOAD ? gpu->upload_stream : gpu->download_stream));
    else
        TR_TRY(perform_here(gpu, step));
    run->issued[stage]++;
    return TAILRACE_OK;
}

static tailrace_status store_all_launched(tr_run *run)
{
    while (run->issued[TR_STORE] < run->issued[TR_COMPUTE])
        TR_TRY(issue(run, TR_STORE));
    return TAILRACE_OK;
}

static char *device_memory_at(const tr_pipeline_gpu *gpu, size_t offset)
{
    return (char *)tailrace_buffer_device_address(gpu->device.buffer) + offset;
}

static tr_slot slot_at(const tr_run *run, const tr_pipeline_gpu *gpu, size_t slot)
{
    const size_t offset = slot * run->slot_bytes;
    if (run->slot_bytes == 0)
        return (tr_slot){0};
    if (run->slots_are_mapped)
        return (tr_slot){(char *)tailrace_buffer_host_address(gpu->mapped.buffer) + offset,
                         (char *)tailrace_buffer_device_address(gpu->mapped.buffer) + offset};
    char *address = device_memory_at(gpu, run->slots.depth * run->scratch_bytes + offset);
    return (tr_slot){address, address};
}

static bool wants_samples(const tr_run *run)
{
    const tailrace_pipeline *pipeline = run->pipeline;
    const size_t under_way = run->issued[TR_LOAD] - run->retired;
    return !pipeline->options.chunk_elements && run->slots.depth > 1 &&
           tr_run_tuning(run)->samples + under_way < TR_TUNING_SAMPLES;
}

/* Makes a chunk of the next elements, and gives it a record and a slot. */
static tailrace_status cut_chunk(tr_run *run)
{
    const size_t index = run->issued[TR_LOAD];
    const size_t slot = index / run->pipeline->gpu_count % run->slots.depth;
    const tr_pipeline_gpu *gpu = gpu_of(run, index);
    tailrace_stream *stream = gpu->slot_streams[slot];

    tr_chunk_record *record = record_of(run, index);
    record->run = run;
    record->timed = run->pipeline->observer || wants_samples(run);
    record->slot = slot_at(run, gpu, slot);
    record->chunk = (tailrace_chunk){
        .index = index,
        .first = run->next_element,
        .count = tr_min(run->pipeline->report.chunk_elements, run->job->count - run->next_element),
        .scratch = run->scratch_bytes ? device_memory_at(gpu, slot * run->scratch_bytes) : NULL,
        .device = gpu->context.device,
        .stream = stream,
        .cuda_stream = tailrace_stream_handle(stream),
    };
    tr_arrays_point(&run->arrays, record->slot, &record->chunk);
    run->next_element += record->chunk.count;

    tr_step *steps = record->steps;
    steps[TR_LOAD].stream = order_of(run)->engine_streams ? gpu->upload_stream : stream;
    steps[TR_COMPUTE].stream = stream;
    steps[TR_STORE].stream = order_of(run)->engine_streams ? gpu->download_stream : stream;
    steps[TR_LOAD].after = index < slots_in_all(run)
                               ? NULL
                               : &record_of(run, index - slots_in_all(run))->steps[TR_STORE];
    steps[TR_COMPUTE].after = &steps[TR_LOAD];
    steps[TR_STORE].after = &steps[TR_COMPUTE];

    /* A GPU's first chunk is timed if any is. */
    if (record->timed && index < run->pipeline->gpu_count)
        return tailrace_event_record(gpu->origin, steps[TR_LOAD].stream);
    return TAILRACE_OK;
}

static void choose_chunk(const tr_run *run)
{
    tailrace_pipeline *pipeline = run->pipeline;
    const tr_tuning *tuning = tr_run_tuning(run);
    /* The very first chunk also pays for loading the kernel. */
    const tr_costs costs = tuning->samples > 1 ? tuning->costs : tr_guess_costs(&run->work);
    pipeline->report.chunk_elements = pipeline->options.chunk_elements
                                          ? run->slots.capacity
                                          : tr_choose_chunk(&run->work, costs, run->slots);
}

/* Each stage keeps its best time: the others include waits for an engine, or for a first use. */
static void learn(const tr_run *run, const tr_chunk_times *times, size_t elements)
{
    tr_tuning *tuning = tr_run_tuning(run);
    if (tuning->samples == TR_TUNING_SAMPLES)
        return;
    for (size_t stage = 0; stage < TR_STAGES; stage++) {
        const double seconds = (times->ended[stage] - times->began[stage]) / (double)elements;
        if (tuning->samples == 0 || seconds < tuning->costs.seconds[stage])
            tuning->costs.seconds[stage] = seconds;
    }
    tuning->samples++;
    choose_chunk(run);
}

static tailrace_status take_times(const tr_run *run, const tr_chunk_record *record)
{
    tailrace_event *origin = gpu_of(run, record->chunk.index)->origin;
    tr_chunk_times times;
    for (size_t stage = 0; stage < TR_STAGES; stage++) {
        TR_TRY(tailrace_event_elapsed(origin, record->steps[stage].began, &times.began[stage]));
        TR_TRY(tailrace_event_elapsed(origin, record->steps[stage].ended, &times.ended[stage]));
    }
    learn(run, &times, record->chunk.count);
    if (run->pipeline->observer)
        run->pipeline->observer(run->pipeline->observer_context, record->chunk.index, &times);
    return TAILRACE_OK;
}

static void give_up_on_pipes(const tr_run *run)
{
    if (run->arrays.watch)
        atomic_store(&run->arrays.watch->ending, true);
}

static void stop(tr_run *run, tailrace_status why)
{
    run->stop = why;
    run->stop_message = tr_error_save();
    give_up_on_pipes(run);
}

static void report_progress(tr_run *run)
{
    const tailrace_job *job = run->job;
    const size_t done = run->pipeline->report.elements_done;
    if (job->progress && !run->stop && !job->progress(done, job->count, job->user))
        stop(run, TR_FAIL(TAILRACE_ERROR_CANCELLED, "the progress callback cancelled the run"));
}

/* Counts the oldest chunk as done once it is, which frees its record. Its store is enqueued. */
static tailrace_status retire(tr_run *run)
{
    const tr_chunk_record *record = record_of(run, run->retired);
    TR_TRY(tailrace_event_wait(record->steps[TR_STORE].done));
    if (record->timed)
        TR_TRY(take_times(run, record));

    tailrace_pipeline_report *report = &run->pipeline->report;
    report->chunks = ++run->retired;
    report->elements_done += record->chunk.count;
    report_progress(run);
    return TAILRACE_OK;
}

/* Gives the step's failure, if it has had one, without waiting. */
static tailrace_status query(const tr_step *step, bool *done)
{
    *done = false;
    if (!tr_io_request_has_ended(&step->request))
        return TAILRACE_OK;
    TR_TRY(tr_io_request_wait(&step->request));
    return tailrace_event_query(step->done, done);
}

/* What a run does while a pipe keeps it waiting: it finishes the chunks that it can, looks for a
 * failure in the other stages, and lets the program cancel. */
static tailrace_status attend_while_idle(tr_run *run)
{
    TR_TRY(store_all_launched(run));
    bool done = true;
    while (done && run->retired < run->issued[TR_STORE]) {
        TR_TRY(query(&record_of(run, run->retired)->steps[TR_STORE], &done));
        if (done)
            TR_TRY(retire(run));
    }
    for (size_t chunk = run->retired; chunk < run->issued[TR_LOAD] && !run->stop; chunk++)
        TR_TRY(query(&record_of(run, chunk)->steps[TR_LOAD], &done));
    if (run->issued[TR_COMPUTE] > 0)
        TR_TRY(query(&record_of(run, run->issued[TR_COMPUTE] - 1)->steps[TR_COMPUTE], &done));
    report_progress(run);
    return TAILRACE_OK;
}

/* Waits until the step is wholly enqueued. Meanwhile chunks may retire, and the run may stop. */
static tailrace_status await_enqueued(tr_run *run, const tr_step *step)
{
    const tr_pipe_watch *watch = run->arrays.watch;
    while (watch && !atomic_load(&step->performed) && !tr_io_request_has_ended(&step->request)) {
        if (!tr_pipe_watch_sleep(watch))
            TR_TRY(attend_while_idle(run));
    }
    return tr_io_request_wait(&step->request);
}

static tailrace_status await_oldest(tr_run *run)
{
    const size_t oldest = run->retired;
    TR_TRY(await_enqueued(run, &record_of(run, oldest)->steps[TR_STORE]));
    return run->retired == oldest ? retire(run) : TAILRACE_OK;
}

/* Issues the next load or kernel, unless the run stops before its turn has come. */
static tailrace_status issue_in_turn(tr_run *run, tr_stage_kind stage)
{
    const tr_step *after = record_of(run, run->issued[stage])->steps[stage].after;
    const tailrace_status status = after ? await_enqueued(run, after) : TAILRACE_OK;
    if (run->stop)
        return TAILRACE_OK;
    return status == TAILRACE_OK ? issue(run, stage) : status;
}

static tailrace_status load_until(tr_run *run, size_t end)
{
    while (run->issued[TR_LOAD] < end && run->next_element < run->job->count && !run->stop) {
        if (run->issued[TR_LOAD] - run->retired == slots_in_all(run) * TR_RECORDS_PER_SLOT) {
            TR_TRY(await_oldest(run));
        } else {
            TR_TRY(cut_chunk(run));
            TR_TRY(issue_in_turn(run, TR_LOAD));
        }
    }
    return TAILRACE_OK;
}

static tailrace_status compute_until(tr_run *run, size_t end)
{
    while (run->issued[TR_COMPUTE] < tr_min(end, run->issued[TR_LOAD]) && !run->stop) {
        tailrace_status status = issue_in_turn(run, TR_COMPUTE);
        if (status == TAILRACE_ERROR_CALLBACK)
            stop(run, status);
        else
            TR_TRY(status);
    }
    return TAILRACE_OK;
}

/* Once a callback has ended the run, no kernel is launched; but chunks that were launched are
 * finished, so that the complete elements are the first ones. */
static tailrace_status issue_all(tr_run *run)
{
    const size_t gpus = run->pipeline->gpu_count;
    const size_t wave = order_of(run)->in_waves ? slots_in_all(run) : gpus;
    const size_t lead = order_of(run)->loads_ahead && run->slots.depth > 1 ? gpus : 0;
    do {
        const size_t end = run->issued[TR_COMPUTE] + wave;
        TR_TRY(load_until(run, end + lead));
        TR_TRY(compute_until(run, end));
        TR_TRY(store_all_launched(run));
    } while (!run->stop && (run->next_element < run->job->count ||
                            run->issued[TR_COMPUTE] < run->issued[TR_LOAD]));

    while (run->retired < run->issued[TR_STORE])
        TR_TRY(await_oldest(run));
    return run->stop ? tr_fail_as(run->stop, &run->stop_message) : TAILRACE_OK;
}

static tailrace_status run_and_settle(tr_run *run)
{
    tailrace_pipeline *pipeline = run->pipeline;
    tr_pipeline_gpu *const end = pipeline->gpus + pipeline->gpu_count;
    if (!tr_costs_the_same(&tr_run_tuning(run)->work, &run->work))
        *tr_run_tuning(run) = (tr_tuning){.work = run->work};
    choose_chunk(run);

    tailrace_status status = issue_all(run);
    if (status == TAILRACE_OK)
        return status;
    /* A pipe that was given up reports a cancellation, which is not the cause. */
    if (run->stop && status == TAILRACE_ERROR_CANCELLED)
        status = tr_fail_as(run->stop, &run->stop_message);
    const tr_error_text cause = tr_error_save();
    give_up_on_pipes(run);
    for (tr_pipeline_gpu *gpu = pipeline->gpus; gpu < end; gpu++)
        tr_pipeline_gpu_settle(gpu);
    return tr_fail_as(status, &cause);
}

tailrace_status tr_run_chunks(tr_run *run)
{
    if (!run->arrays.has_pipe[TR_LOAD] && !run->arrays.has_pipe[TR_STORE])
        return run_and_settle(run);
    tr_pipe_watch watch;
    TR_TRY(tr_pipe_watch_open(&watch));
    run->arrays.watch = &watch;
    const tailrace_status status = run_and_settle(run);
    run->arrays.watch = NULL;
    tr_pipe_watch_close(&watch);
    return status;
}

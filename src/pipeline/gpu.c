#include "pipeline/gpu.h"

#include <stdlib.h>

#include "memory/buffer.h"

static size_t record_count(const tr_pipeline_gpu *gpu)
{
    return gpu->records ? gpu->depth * TR_RECORDS_PER_SLOT : 0;
}

static tailrace_status open_record(tr_chunk_record *record)
{
    const tailrace_event_options untimed = {.struct_size = sizeof untimed, .untimed = true};
    for (tr_stage_kind stage = 0; stage < TR_STAGES; stage++) {
        tr_step *step = &record->steps[stage];
        step->record = record;
        step->stage = stage;
        TR_TRY(tailrace_event_create(&untimed, &step->done));
        TR_TRY(tailrace_event_create(NULL, &step->began));
        TR_TRY(tailrace_event_create(NULL, &step->ended));
    }
    return TAILRACE_OK;
}

tailrace_status tr_pipeline_gpu_open(const tr_scope *scope, size_t depth, tr_pipeline_gpu *gpu)
{
    *gpu = (tr_pipeline_gpu){.depth = depth};
    TR_TRY(scope->backend->context_of(scope, &gpu->context));
    gpu->records = calloc(depth * TR_RECORDS_PER_SLOT, sizeof *gpu->records);
    if (!gpu->records)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a pipeline");

    /* Blocking streams would take turns with whatever else uses the legacy default stream. */
    const tailrace_stream_options apart = {.struct_size = sizeof apart, .non_blocking = true};
    TR_TRY(tailrace_stream_create(&apart, &gpu->upload_stream));
    TR_TRY(tailrace_stream_create(&apart, &gpu->download_stream));
    for (size_t i = 0; i < depth; i++)
        TR_TRY(tailrace_stream_create(&apart, &gpu->slot_streams[i]));
    for (size_t i = 0; i < record_count(gpu); i++)
        TR_TRY(open_record(&gpu->records[i]));
    return tailrace_event_create(NULL, &gpu->origin);
}

static void empty(tr_arena *arena)
{
    tailrace_buffer_destroy(arena->buffer);
    *arena = (tr_arena){0};
}

void tr_pipeline_gpu_close(tr_pipeline_gpu *gpu)
{
    empty(&gpu->device);
    empty(&gpu->mapped);
    tailrace_event_destroy(gpu->origin);
    for (size_t i = 0; i < record_count(gpu); i++) {
        for (size_t stage = 0; stage < TR_STAGES; stage++) {
            const tr_step *step = &gpu->records[i].steps[stage];
            tailrace_event_destroy(step->done);
            tailrace_event_destroy(step->began);
            tailrace_event_destroy(step->ended);
        }
    }
    free(gpu->records);
    for (size_t i = 0; i < gpu->depth; i++)
        tailrace_stream_destroy(gpu->slot_streams[i]);
    tailrace_stream_destroy(gpu->download_stream);
    tailrace_stream_destroy(gpu->upload_stream);
}

static tailrace_status fill(tr_arena *arena, tailrace_memory_kind kind, size_t bytes)
{
    if (bytes == 0)
        return TAILRACE_OK;
    const tailrace_buffer_options options = {
        .struct_size = sizeof options, .bytes = bytes, .kind = kind};
    TR_TRY(tailrace_buffer_create(&options, &arena->buffer));
    arena->bytes = bytes;
    return TAILRACE_OK;
}

tailrace_status tr_pipeline_gpu_reserve(tr_pipeline_gpu *gpu, size_t device_bytes,
                                        size_t mapped_bytes, size_t budget, bool strict)
{
    if (gpu->device.bytes >= device_bytes && gpu->mapped.bytes >= mapped_bytes &&
        gpu->device.bytes + gpu->mapped.bytes <= budget)
        return TAILRACE_OK;

    if (strict) {
        tr_buffer_discard(gpu->device.buffer);
        gpu->device.buffer = NULL;
    }
    empty(&gpu->device);
    empty(&gpu->mapped);
    tr_scope scope;
    TR_TRY(tr_enter_context(&gpu->context, &scope));
    tailrace_status status = fill(&gpu->device, TAILRACE_MEMORY_DEVICE, device_bytes);
    if (status == TAILRACE_OK)
        status = fill(&gpu->mapped, TAILRACE_MEMORY_MAPPED, mapped_bytes);
    return tr_leave(&scope, status);
}

void tr_pipeline_gpu_settle(tr_pipeline_gpu *gpu)
{
    for (size_t i = 0; i < record_count(gpu); i++) {
        for (size_t stage = 0; stage < TR_STAGES; stage++)
            tr_io_request_wait(&gpu->records[i].steps[stage].request);
    }
    tailrace_stream_wait(gpu->upload_stream);
    for (size_t i = 0; i < gpu->depth; i++)
        tailrace_stream_wait(gpu->slot_streams[i]);
    tailrace_stream_wait(gpu->download_stream);
}

#include "pipeline/gpu.h"

#include <stdlib.h>

#include "memory/buffer.h"

static size_t ticket_count(const tr_lane *lane)
{
    return lane->tickets ? lane->depth * TR_TICKETS_PER_SLOT : 0;
}

static tailrace_status open_ticket(tr_ticket *ticket)
{
    const tailrace_event_options untimed = {.struct_size = sizeof untimed, .untimed = true};
    for (tr_stage_kind stage = 0; stage < TR_STAGES; stage++) {
        tr_step *step = &ticket->steps[stage];
        step->ticket = ticket;
        step->stage = stage;
        TR_TRY(tailrace_event_create(&untimed, &step->done));
        TR_TRY(tailrace_event_create(NULL, &step->began));
        TR_TRY(tailrace_event_create(NULL, &step->ended));
    }
    return TAILRACE_OK;
}

tailrace_status tr_lane_open(const tr_scope *scope, size_t depth, tr_lane *lane)
{
    *lane = (tr_lane){.depth = depth};
    TR_TRY(scope->backend->context_of(scope, &lane->context));
    lane->tickets = calloc(depth * TR_TICKETS_PER_SLOT, sizeof *lane->tickets);
    if (!lane->tickets)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a pipeline");

    /* Blocking streams would take turns with whatever else uses the legacy default stream. */
    const tailrace_stream_options apart = {.struct_size = sizeof apart, .non_blocking = true};
    TR_TRY(tailrace_stream_create(&apart, &lane->upload_stream));
    TR_TRY(tailrace_stream_create(&apart, &lane->download_stream));
    for (size_t i = 0; i < depth; i++)
        TR_TRY(tailrace_stream_create(&apart, &lane->slot_streams[i]));
    for (size_t i = 0; i < ticket_count(lane); i++)
        TR_TRY(open_ticket(&lane->tickets[i]));
    return tailrace_event_create(NULL, &lane->origin);
}

static void empty(tr_arena *arena)
{
    tailrace_buffer_destroy(arena->buffer);
    *arena = (tr_arena){0};
}

void tr_lane_close(tr_lane *lane)
{
    empty(&lane->device);
    empty(&lane->mapped);
    tailrace_event_destroy(lane->origin);
    for (size_t i = 0; i < ticket_count(lane); i++) {
        for (size_t stage = 0; stage < TR_STAGES; stage++) {
            const tr_step *step = &lane->tickets[i].steps[stage];
            tailrace_event_destroy(step->done);
            tailrace_event_destroy(step->began);
            tailrace_event_destroy(step->ended);
        }
    }
    free(lane->tickets);
    for (size_t i = 0; i < lane->depth; i++)
        tailrace_stream_destroy(lane->slot_streams[i]);
    tailrace_stream_destroy(lane->download_stream);
    tailrace_stream_destroy(lane->upload_stream);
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

tailrace_status tr_lane_reserve(tr_lane *lane, size_t device_bytes, size_t mapped_bytes,
                                size_t budget, bool strict)
{
    if (lane->device.bytes >= device_bytes && lane->mapped.bytes >= mapped_bytes &&
        lane->device.bytes + lane->mapped.bytes <= budget)
        return TAILRACE_OK;

    if (strict) {
        tr_buffer_discard(lane->device.buffer);
        lane->device.buffer = NULL;
    }
    empty(&lane->device);
    empty(&lane->mapped);
    tr_scope scope;
    TR_TRY(tr_enter_context(&lane->context, &scope));
    tailrace_status status = fill(&lane->device, TAILRACE_MEMORY_DEVICE, device_bytes);
    if (status == TAILRACE_OK)
        status = fill(&lane->mapped, TAILRACE_MEMORY_MAPPED, mapped_bytes);
    return tr_leave(&scope, status);
}

void tr_lane_settle(tr_lane *lane)
{
    for (size_t i = 0; i < ticket_count(lane); i++) {
        for (size_t stage = 0; stage < TR_STAGES; stage++)
            tr_io_request_wait(&lane->tickets[i].steps[stage].errand);
    }
    tailrace_stream_wait(lane->upload_stream);
    for (size_t i = 0; i < lane->depth; i++)
        tailrace_stream_wait(lane->slot_streams[i]);
    tailrace_stream_wait(lane->download_stream);
}

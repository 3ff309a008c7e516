/* Events. */
#include "work.h"

typedef struct recording {
    tr_sim_event *event;
    const tr_sim_work *marker;
} recording;

tr_cu_result cuEventCreate(void **handle, unsigned flags)
{
    SIM_ENTER(SIM_IN_CONTEXT);
    if (!handle || flags > (TR_CU_EVENT_BLOCKING_SYNC | TR_CU_EVENT_DISABLE_TIMING))
        return TR_CU_INVALID_VALUE;
    tr_sim_event *event = tr_sim_object_create(SIM_EVENT, sizeof *event, tr_sim_current_context(),
                                               &tr_sim.counters.events);
    event->flags = flags;
    *handle = tr_sim_object_handle(&event->object);
    return TR_CU_SUCCESS;
}

static tr_cu_result resolve(void *handle, tr_sim_event **event)
{
    if (!handle)
        return TR_CU_INVALID_HANDLE;
    *event = tr_sim_object_check(handle, SIM_EVENT);
    return TR_CU_SUCCESS;
}

/* For the host, which cannot look at an event inside a capture. */
static tr_cu_result resolve_uncaptured(void *handle, tr_sim_event **event)
{
    SIM_TRY(resolve(handle, event));
    return (*event)->capture ? tr_sim_capture_break((*event)->capture, TR_CU_CAPTURED_EVENT)
                             : TR_CU_SUCCESS;
}

tr_cu_result cuEventDestroy_v2(void *handle)
{
    SIM_ENTER(SIM_HEALTHY);
    tr_sim_event *event;
    SIM_TRY(resolve(handle, &event));
    tr_sim_object_recycle(&event->object);
    return TR_CU_SUCCESS;
}

static void note_time(void *data)
{
    const recording *reached = data;
    if (reached->marker->serial >= reached->event->mark.serial)
        reached->event->reached_at = tr_sim_now();
}

static tr_cu_result record(void *event_handle, void *stream_handle)
{
    tr_sim_event *event;
    tr_sim_stream *stream;
    SIM_TRY(resolve(event_handle, &event));
    SIM_TRY(tr_sim_stream_use(stream_handle, &stream));
    if (event->object.context != stream->object.context)
        return TR_CU_INVALID_HANDLE;

    event->capture = stream->capture;
    event->mark = (tr_sim_mark){stream, stream->capture ? stream->captured : 0};
    if (!stream->capture) {
        tr_sim_work *marker = tr_sim_work_create(SIM_MARKER, note_time, NULL, sizeof(recording));
        *(recording *)marker->data = (recording){event, marker};
        event->mark = tr_sim_enqueue(stream, marker);
    }
    return TR_CU_SUCCESS;
}

static tr_cu_result wait_in_stream(void *stream_handle, void *event_handle, unsigned flags)
{
    tr_sim_event *event;
    tr_sim_stream *stream;
    SIM_TRY(flags == 0 ? resolve(event_handle, &event) : TR_CU_INVALID_VALUE);
    SIM_TRY(tr_sim_stream_use(stream_handle, &stream));
    if (event->capture || stream->capture)
        return tr_sim_capture_wait(stream, event);
    tr_sim_enqueue_marker(stream, event->mark);
    return TR_CU_SUCCESS;
}

tr_cu_result cuEventQuery(void *handle)
{
    SIM_ENTER(SIM_HEALTHY | SIM_UNSAFE);
    tr_sim_event *event;
    SIM_TRY(resolve_uncaptured(handle, &event));
    return tr_sim_poll(event->mark);
}

tr_cu_result cuEventSynchronize(void *handle)
{
    SIM_ENTER(SIM_HEALTHY | SIM_UNSAFE);
    tr_sim_event *event;
    SIM_TRY(resolve_uncaptured(handle, &event));
    return tr_sim_wait(event->mark);
}

tr_cu_result cuEventElapsedTime(float *milliseconds, void *start_handle, void *end_handle)
{
    SIM_ENTER(SIM_HEALTHY);
    tr_sim_event *start, *end;
    SIM_TRY(milliseconds ? resolve_uncaptured(start_handle, &start) : TR_CU_INVALID_VALUE);
    SIM_TRY(resolve_uncaptured(end_handle, &end));
    if (!start->mark.stream || !end->mark.stream || start->object.context != end->object.context ||
        ((start->flags | end->flags) & TR_CU_EVENT_DISABLE_TIMING))
        return TR_CU_INVALID_HANDLE;
    SIM_TRY(tr_sim_poll(start->mark));
    SIM_TRY(tr_sim_poll(end->mark));
    *milliseconds = (float)((double)(int64_t)(end->reached_at - start->reached_at) / 1e6);
    return TR_CU_SUCCESS;
}

/* clang-format off */
SIM_ENTRY_PAIR(cuEventRecord, _ptsz, SIM_HEALTHY, (void *event, void *stream),
               record(event, SIM_OR_DEFAULT(stream)))
SIM_ENTRY_PAIR(cuStreamWaitEvent, _ptsz, SIM_HEALTHY, (void *stream, void *event, unsigned flags),
               wait_in_stream(SIM_OR_DEFAULT(stream), event, flags))
/* clang-format on */

/* Streams: the default ones, making and destroying others, and waiting for them. */
#include "region.h"

enum {
    LEAST_PRIORITY = 0,
    GREATEST_PRIORITY = -5
};

static tr_sim_stream *create_stream(tr_sim_context *context, uint64_t *counter)
{
    tr_sim_stream *stream = tr_sim_object_create(
        SIM_STREAM, sizeof *stream, context->primary ? context->primary : context, counter);
    if (context->primary) { /* no stream of a green context waits for another */
        stream->green = context;
        stream->flags = TR_CU_STREAM_NON_BLOCKING;
    }
    return stream;
}

tr_sim_stream *tr_sim_legacy_stream(tr_sim_context *context)
{
    if (!context->default_streams)
        context->default_streams = create_stream(context, NULL);
    return context->default_streams;
}

bool tr_sim_stream_is_legacy(const tr_sim_stream *stream)
{
    return stream == stream->object.context->default_streams;
}

static tr_sim_stream *per_thread_stream(tr_sim_context *context)
{
    tr_sim_stream **link = &tr_sim_legacy_stream(context)->next_default;
    while (*link && (*link)->thread != tr_sim_this_thread()->id)
        link = &(*link)->next_default;
    if (!*link) {
        *link = create_stream(context, NULL);
        (*link)->thread = tr_sim_this_thread()->id;
    }
    return *link;
}

tr_cu_result tr_sim_stream_resolve(void *handle, tr_sim_stream **stream)
{
    if (handle != TR_CU_STREAM_LEGACY && handle != TR_CU_STREAM_PER_THREAD) {
        *stream = tr_sim_object_check(handle, SIM_STREAM);
        return (*stream)->green ? tr_sim_context_check((*stream)->green) : TR_CU_SUCCESS;
    }
    tr_sim_context *context = tr_sim_current_handle();
    SIM_TRY(tr_sim_context_check(context));
    if (context->primary && handle == TR_CU_STREAM_PER_THREAD)
        return TR_CU_INVALID_HANDLE;
    *stream =
        handle == TR_CU_STREAM_LEGACY ? tr_sim_legacy_stream(context) : per_thread_stream(context);
    return TR_CU_SUCCESS;
}

tr_cu_result tr_sim_stream_use(void *handle, tr_sim_stream **stream)
{
    SIM_TRY(tr_sim_stream_resolve(handle, stream));
    return tr_sim_capture_check_stream(*stream);
}

static tr_cu_result create(void **handle, tr_sim_context *context, unsigned flags, int priority)
{
    if (!handle || flags > TR_CU_STREAM_NON_BLOCKING)
        return TR_CU_INVALID_VALUE;
    tr_sim_stream *stream = create_stream(context, &tr_sim.counters.streams);
    stream->flags |= flags;
    stream->priority = priority > LEAST_PRIORITY      ? LEAST_PRIORITY
                       : priority < GREATEST_PRIORITY ? GREATEST_PRIORITY
                                                      : priority;
    *handle = tr_sim_object_handle(&stream->object);
    return TR_CU_SUCCESS;
}

tr_cu_result cuStreamCreate(void **handle, unsigned flags)
{
    SIM_ENTER(SIM_IN_CONTEXT);
    return create(handle, tr_sim_current_handle(), flags, LEAST_PRIORITY);
}

tr_cu_result cuStreamCreateWithPriority(void **handle, unsigned flags, int priority)
{
    SIM_ENTER(SIM_IN_CONTEXT);
    return create(handle, tr_sim_current_handle(), flags, priority);
}

tr_cu_result cuGreenCtxStreamCreate(void **handle, void *green, unsigned flags, int priority)
{
    SIM_ENTER(SIM_HEALTHY);
    SIM_TRY(flags == TR_CU_STREAM_NON_BLOCKING ? tr_sim_context_check(green) : TR_CU_INVALID_VALUE);
    return create(handle, green, flags, priority);
}

tr_cu_result cuStreamGetGreenCtx(void *handle, void **green)
{
    SIM_ENTER(SIM_STARTED);
    tr_sim_stream *stream;
    SIM_TRY(green ? tr_sim_stream_resolve(handle ? handle : TR_CU_STREAM_LEGACY, &stream)
                  : TR_CU_INVALID_VALUE);
    *green = stream->green;
    return TR_CU_SUCCESS;
}

tr_cu_result cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    SIM_ENTER(SIM_IN_CONTEXT);
    if (least)
        *least = LEAST_PRIORITY;
    if (greatest)
        *greatest = GREATEST_PRIORITY;
    return TR_CU_SUCCESS;
}

static void detach(void *data)
{
    tr_sim_regions_detach_stream(*(tr_sim_stream **)data);
}

tr_cu_result cuStreamDestroy_v2(void *handle)
{
    SIM_ENTER(SIM_HEALTHY);
    if (!handle || handle == TR_CU_STREAM_LEGACY || handle == TR_CU_STREAM_PER_THREAD)
        return TR_CU_INVALID_HANDLE;
    tr_sim_stream *stream;
    SIM_TRY(tr_sim_stream_resolve(handle, &stream));
    tr_sim_object_recycle(&stream->object);
    tr_sim_capture_forget_dead_streams();
    if (stream->head)
        tr_sim_enqueue(
            stream, tr_sim_work_create(SIM_MARKER, detach, (const void *)&stream, sizeof(void *)));
    else
        tr_sim_regions_detach_stream(stream);
    return TR_CU_SUCCESS;
}

static tr_cu_result describe(void *handle, void **context, int *priority, unsigned *flags)
{
    tr_sim_stream *stream;
    SIM_TRY(context || priority || flags ? tr_sim_stream_resolve(handle, &stream)
                                         : TR_CU_INVALID_VALUE);
    if (context)
        *context = stream->green ? stream->green : stream->object.context;
    if (priority)
        *priority = stream->priority;
    if (flags)
        *flags = stream->flags;
    return TR_CU_SUCCESS;
}

/* For the legacy stream, this includes the blocking streams that it would wait for. */
static tr_sim_mark end_of(tr_sim_stream *stream)
{
    if (tr_sim_stream_is_legacy(stream))
        return tr_sim_enqueue_marker(stream, (tr_sim_mark){0});
    return stream->tail ? (tr_sim_mark){stream, stream->tail->serial} : (tr_sim_mark){0};
}

static tr_cu_result finish(void *handle, bool wait)
{
    tr_sim_stream *stream;
    SIM_TRY(tr_sim_stream_use(handle, &stream));
    if (stream->capture)
        return tr_sim_capture_break(stream->capture, TR_CU_STREAM_CAPTURE_UNSUPPORTED);
    /* A loop of polls must not pile up markers. */
    if (!wait && stream->tail)
        return tr_sim_poll((tr_sim_mark){stream, stream->tail->serial});
    return wait ? tr_sim_wait(end_of(stream)) : tr_sim_poll(end_of(stream));
}

/* clang-format off */
SIM_ENTRY_PAIR(cuStreamGetCtx, _ptsz, SIM_STARTED, (void *stream, void **context),
               describe(SIM_OR_DEFAULT(stream), context, NULL, NULL))
SIM_ENTRY_PAIR(cuStreamGetPriority, _ptsz, SIM_HEALTHY, (void *stream, int *priority),
               describe(SIM_OR_DEFAULT(stream), NULL, priority, NULL))
SIM_ENTRY_PAIR(cuStreamGetFlags, _ptsz, SIM_HEALTHY, (void *stream, unsigned *flags),
               describe(SIM_OR_DEFAULT(stream), NULL, NULL, flags))
SIM_ENTRY_PAIR(cuStreamQuery, _ptsz, SIM_HEALTHY | SIM_UNSAFE, (void *stream),
               finish(SIM_OR_DEFAULT(stream), false))
SIM_ENTRY_PAIR(cuStreamSynchronize, _ptsz, SIM_HEALTHY | SIM_UNSAFE, (void *stream),
               finish(SIM_OR_DEFAULT(stream), true))
/* clang-format on */

/* Stream capture, and just enough of graphs to replay what was captured. A graph is its work in
 * the order of the calls, which honours every dependency. */
#include "work.h"

#include <stdlib.h>

struct tr_sim_graph {
    tr_sim_object object;
    tr_sim_work *first, *last;
    size_t nodes;

    const tr_sim_stream *origin; /* NULL once the capture has ended */
    uint64_t thread;
    int mode;
    bool invalid;
};

static tr_sim_stream *capturing_streams;

tr_cu_result tr_sim_capture_break(tr_sim_graph *capture, tr_cu_result code)
{
    capture->invalid = true;
    return code;
}

tr_cu_result tr_sim_capture_check_thread(void)
{
    const tr_sim_thread *thread = tr_sim_this_thread();
    tr_cu_result result = TR_CU_SUCCESS;
    if (thread->capture_mode == TR_CU_CAPTURE_MODE_RELAXED)
        return result;
    for (tr_sim_stream *stream = capturing_streams; stream; stream = stream->next_capturing) {
        tr_sim_graph *capture = stream->capture;
        bool barred = capture->thread == thread->id
                          ? capture->mode != TR_CU_CAPTURE_MODE_RELAXED
                          : capture->mode == TR_CU_CAPTURE_MODE_GLOBAL &&
                                thread->capture_mode == TR_CU_CAPTURE_MODE_GLOBAL;
        if (barred)
            result = tr_sim_capture_break(capture, TR_CU_STREAM_CAPTURE_UNSUPPORTED);
    }
    return result;
}

static bool is_blocking_in(const tr_sim_stream *stream, const tr_sim_context *context)
{
    return stream->object.context == context && !(stream->flags & TR_CU_STREAM_NON_BLOCKING);
}

tr_cu_result tr_sim_capture_check_context(const tr_sim_context *context)
{
    tr_cu_result result = TR_CU_SUCCESS;
    for (tr_sim_stream *stream = capturing_streams; stream; stream = stream->next_capturing)
        if (stream->object.context == context)
            result = tr_sim_capture_break(stream->capture, TR_CU_STREAM_CAPTURE_UNSUPPORTED);
    return result;
}

tr_cu_result tr_sim_capture_check_stream(const tr_sim_stream *used)
{
    if (used->capture && used->capture->invalid)
        return TR_CU_STREAM_CAPTURE_INVALIDATED;
    tr_cu_result result = TR_CU_SUCCESS;
    for (tr_sim_stream *stream = capturing_streams; stream; stream = stream->next_capturing)
        if (tr_sim_stream_is_legacy(used) && is_blocking_in(stream, used->object.context))
            result = tr_sim_capture_break(stream->capture, TR_CU_STREAM_CAPTURE_IMPLICIT);
    return result;
}

static void append(tr_sim_graph *graph, tr_sim_work *work)
{
    *(graph->last ? &graph->last->next : &graph->first) = work;
    graph->last = work;
    graph->nodes++;
}

static tr_sim_work *duplicate(const tr_sim_work *work)
{
    tr_sim_work *copy = tr_sim_work_create(work->kind, work->run, work->data, work->bytes);
    copy->read = work->read;
    copy->written = work->written;
    copy->uses_managed = work->uses_managed;
    return copy;
}

static void destroy(tr_sim_graph *graph)
{
    while (graph->first) {
        tr_sim_work *work = graph->first;
        graph->first = work->next;
        free(work);
    }
    tr_sim_object_destroy(&graph->object);
}

void tr_sim_capture_add(tr_sim_stream *stream, tr_sim_work *work)
{
    append(stream->capture, work);
    stream->captured++;
    stream->unjoined = true;
}

static void join(tr_sim_stream *stream, tr_sim_graph *capture)
{
    stream->capture = capture;
    stream->unjoined = false;
    stream->next_capturing = capturing_streams;
    capturing_streams = stream;
}

/* Takes all of its streams out of the capture. Returns whether they had rejoined its origin. */
static bool disband(tr_sim_graph *capture)
{
    bool joined = true;
    for (tr_sim_stream **link = &capturing_streams; *link;) {
        tr_sim_stream *stream = *link;
        if (stream->capture == capture) {
            joined = joined && (stream == capture->origin || !stream->unjoined);
            stream->capture = NULL;
            *link = stream->next_capturing;
        } else {
            link = &stream->next_capturing;
        }
    }
    capture->origin = NULL;
    return joined;
}

void tr_sim_capture_forget_dead_streams(void)
{
    for (tr_sim_stream *stream = capturing_streams; stream;) {
        tr_sim_graph *capture = stream->capture;
        stream = stream->next_capturing;
        if (!capture->origin->object.alive) {
            (void)disband(capture);
            destroy(capture);
            stream = capturing_streams;
        }
    }
}

tr_cu_result tr_sim_capture_wait(tr_sim_stream *stream, const tr_sim_event *event)
{
    tr_sim_stream *source = event->mark.stream;
    if (!source)
        return TR_CU_SUCCESS;
    if (!event->capture)
        return tr_sim_capture_break(stream->capture, TR_CU_STREAM_CAPTURE_ISOLATION);
    if (!event->capture->origin)
        return TR_CU_INVALID_VALUE;
    if (tr_sim_stream_is_legacy(stream))
        return tr_sim_capture_break(event->capture, TR_CU_STREAM_CAPTURE_IMPLICIT);
    if (stream->capture && stream->capture != event->capture)
        return tr_sim_capture_break(stream->capture, TR_CU_STREAM_CAPTURE_MERGE);

    if (!stream->capture)
        join(stream, event->capture);
    /* From now on it is the waiting stream that must rejoin the origin. */
    if (source != stream && source != event->capture->origin && source->unjoined &&
        source->captured == event->mark.serial) {
        source->unjoined = false;
        stream->unjoined = true;
        stream->captured++;
    }
    return TR_CU_SUCCESS;
}

static bool is_mode(int mode)
{
    return mode >= TR_CU_CAPTURE_MODE_GLOBAL && mode <= TR_CU_CAPTURE_MODE_RELAXED;
}

tr_cu_result cuThreadExchangeStreamCaptureMode(int *mode)
{
    SIM_ENTER(SIM_STARTED);
    if (!mode || !is_mode(*mode))
        return TR_CU_INVALID_VALUE;
    int before = tr_sim_this_thread()->capture_mode;
    tr_sim_this_thread()->capture_mode = *mode;
    *mode = before;
    return TR_CU_SUCCESS;
}

static tr_cu_result begin(void *handle, int mode)
{
    tr_sim_stream *stream;
    SIM_TRY(is_mode(mode) ? tr_sim_stream_resolve(handle, &stream) : TR_CU_INVALID_VALUE);
    if (tr_sim_stream_is_legacy(stream))
        return TR_CU_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture)
        return TR_CU_ILLEGAL_STATE;
    tr_sim_graph *capture = tr_sim_object_create(SIM_GRAPH, sizeof *capture, NULL, NULL);
    capture->origin = stream;
    capture->thread = tr_sim_this_thread()->id;
    capture->mode = mode;
    join(stream, capture);
    return TR_CU_SUCCESS;
}

static tr_cu_result end(void *handle, void **graph)
{
    tr_sim_stream *stream;
    SIM_TRY(graph ? tr_sim_stream_resolve(handle, &stream) : TR_CU_INVALID_VALUE);
    *graph = NULL;
    tr_sim_graph *capture = stream->capture;
    if (!capture)
        return TR_CU_ILLEGAL_STATE;
    if (capture->origin != stream)
        return tr_sim_capture_break(capture, TR_CU_STREAM_CAPTURE_UNMATCHED);
    if (capture->mode != TR_CU_CAPTURE_MODE_RELAXED && capture->thread != tr_sim_this_thread()->id)
        return tr_sim_capture_break(capture, TR_CU_STREAM_CAPTURE_WRONG_THREAD);

    if (disband(capture) && !capture->invalid) {
        *graph = capture;
        return TR_CU_SUCCESS;
    }
    destroy(capture);
    return capture->invalid ? TR_CU_STREAM_CAPTURE_INVALIDATED : TR_CU_STREAM_CAPTURE_UNJOINED;
}

static tr_cu_result report(void *handle, int *status)
{
    tr_sim_stream *asked;
    SIM_TRY(status ? tr_sim_stream_resolve(handle, &asked) : TR_CU_INVALID_VALUE);
    for (tr_sim_stream *stream = capturing_streams; stream; stream = stream->next_capturing)
        if (tr_sim_stream_is_legacy(asked) && is_blocking_in(stream, asked->object.context))
            return TR_CU_STREAM_CAPTURE_IMPLICIT;
    *status = !asked->capture           ? TR_CU_CAPTURE_NONE
              : asked->capture->invalid ? TR_CU_CAPTURE_INVALIDATED
                                        : TR_CU_CAPTURE_ACTIVE;
    return TR_CU_SUCCESS;
}

static tr_cu_result instantiate(void **handle, void *graph_handle)
{
    if (!handle || !graph_handle)
        return TR_CU_INVALID_VALUE;
    const tr_sim_graph *graph = tr_sim_object_check(graph_handle, SIM_GRAPH);
    tr_sim_graph *executable =
        tr_sim_object_create(SIM_EXECUTABLE, sizeof *executable, tr_sim_current_context(), NULL);
    for (const tr_sim_work *work = graph->first; work; work = work->next)
        append(executable, duplicate(work));
    *handle = executable;
    return TR_CU_SUCCESS;
}

tr_cu_result cuGraphInstantiate(void **handle, void *graph, void **bad_node, char *log, size_t size)
{
    SIM_ENTER(SIM_IN_CONTEXT);
    if (bad_node)
        *bad_node = NULL;
    if (log && size > 0)
        *log = '\0';
    return instantiate(handle, graph);
}

tr_cu_result cuGraphInstantiateWithFlags(void **handle, void *graph, uint64_t flags)
{
    SIM_ENTER(SIM_IN_CONTEXT);
    return flags == 0 ? instantiate(handle, graph) : TR_CU_NOT_SUPPORTED;
}

tr_cu_result cuGraphGetNodes(void *handle, void **nodes, size_t *count)
{
    SIM_ENTER(SIM_STARTED);
    if (!handle || !count)
        return TR_CU_INVALID_VALUE;
    const tr_sim_graph *graph = tr_sim_object_check(handle, SIM_GRAPH);
    tr_sim_work *work = graph->first;
    for (size_t i = 0; nodes && i < *count; i++) {
        nodes[i] = work;
        work = work ? work->next : NULL;
    }
    if (!nodes || *count > graph->nodes)
        *count = graph->nodes;
    return TR_CU_SUCCESS;
}

static tr_cu_result launch(void *handle, void *stream_handle)
{
    tr_sim_stream *stream;
    SIM_TRY(handle ? tr_sim_stream_use(stream_handle, &stream) : TR_CU_INVALID_VALUE);
    const tr_sim_graph *executable = tr_sim_object_check(handle, SIM_EXECUTABLE);
    for (const tr_sim_work *work = executable->first; work; work = work->next)
        tr_sim_enqueue(stream, duplicate(work));
    return TR_CU_SUCCESS;
}

static tr_cu_result destroy_handle(void *handle, tr_sim_object_kind kind)
{
    if (!handle)
        return TR_CU_INVALID_VALUE;
    destroy(tr_sim_object_check(handle, kind));
    return TR_CU_SUCCESS;
}

tr_cu_result cuGraphDestroy(void *handle)
{
    SIM_ENTER(SIM_STARTED);
    return destroy_handle(handle, SIM_GRAPH);
}

tr_cu_result cuGraphExecDestroy(void *handle)
{
    SIM_ENTER(SIM_STARTED);
    return destroy_handle(handle, SIM_EXECUTABLE);
}

/* clang-format off */
SIM_ENTRY_PAIR(cuStreamBeginCapture_v2, _ptsz, SIM_HEALTHY, (void *stream, int mode),
               begin(SIM_OR_DEFAULT(stream), mode))
SIM_ENTRY_PAIR(cuStreamEndCapture, _ptsz, SIM_HEALTHY, (void *stream, void **graph),
               end(SIM_OR_DEFAULT(stream), graph))
SIM_ENTRY_PAIR(cuStreamIsCapturing, _ptsz, SIM_HEALTHY, (void *stream, int *status),
               report(SIM_OR_DEFAULT(stream), status))
SIM_ENTRY_PAIR(cuGraphLaunch, _ptsz, SIM_IN_CONTEXT, (void *executable, void *stream),
               launch(executable, SIM_OR_DEFAULT(stream)))
/* clang-format on */

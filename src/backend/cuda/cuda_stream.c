#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/driver.h"
#include "base/error.h"

static tailrace_status done_from(tr_cu_result result, const char *call, bool *done)
{
    if (result != TR_CU_SUCCESS && result != TR_CU_NOT_READY)
        return tr_cuda_failure(result, call);
    *done = result == TR_CU_SUCCESS;
    return TAILRACE_OK;
}

static tailrace_status create_in_current_context(const tailrace_stream_options *options,
                                                 void **stream)
{
    unsigned flags = options->non_blocking ? TR_CU_STREAM_NON_BLOCKING : 0;
    return TR_CUDA(cuStreamCreateWithPriority, (stream, flags, options->priority));
}

/* A green context's streams end with it, and ours are kept in objects that live longer. */
static tailrace_status stream_create(const tailrace_stream_options *options, void **stream)
{
    if (!tr_cuda_in_green_context())
        return create_in_current_context(options, stream);
    int device;
    void *primary;
    TR_TRY(TR_CUDA(cuCtxGetDevice, (&device)));
    TR_TRY(tr_cuda_primary_context(device, &primary));
    TR_TRY(TR_CUDA(cuCtxPushCurrent_v2, (primary)));
    const tailrace_status status = create_in_current_context(options, stream);
    tr_cuda.cuCtxPopCurrent_v2(&primary);
    return status;
}

static void stream_destroy(void *stream)
{
    tr_cuda.cuStreamDestroy_v2(stream);
}

static tailrace_status stream_priority(void *stream, int *priority)
{
    return TR_CUDA(cuStreamGetPriority, (stream, priority));
}

static tailrace_status stream_query(void *stream, bool *done)
{
    return done_from(tr_cuda.cuStreamQuery(stream), "cuStreamQuery", done);
}

static tailrace_status stream_wait(void *stream)
{
    return TR_CUDA(cuStreamSynchronize, (stream));
}

static tailrace_status stream_wait_event(void *stream, void *event)
{
    return TR_CUDA(cuStreamWaitEvent, (stream, event, 0));
}

/* The legacy stream counts as capturing while a blocking stream is. Work for it then goes to the
 * driver, which refuses it with its own error. */
static tailrace_status stream_is_capturing(void *stream, bool *capturing)
{
    int state = TR_CU_CAPTURE_NONE;
    tr_cu_result result = tr_cuda.cuStreamIsCapturing(stream, &state);
    if (result != TR_CU_SUCCESS && result != TR_CU_STREAM_CAPTURE_IMPLICIT)
        return tr_cuda_failure(result, "cuStreamIsCapturing");
    *capturing = result != TR_CU_SUCCESS || state != TR_CU_CAPTURE_NONE;
    return TAILRACE_OK;
}

static tailrace_status event_create(unsigned flags, void **event)
{
    unsigned timing = flags & TR_EVENT_TIMED ? 0 : TR_CU_EVENT_DISABLE_TIMING;
    unsigned waiting = flags & TR_EVENT_SLEEPS ? TR_CU_EVENT_BLOCKING_SYNC : 0;
    return TR_CUDA(cuEventCreate, (event, timing | waiting));
}

static void event_destroy(void *event)
{
    tr_cuda.cuEventDestroy_v2(event);
}

static tailrace_status event_record(void *event, void *stream)
{
    return TR_CUDA(cuEventRecord, (event, stream));
}

static tailrace_status event_query(void *event, bool *done)
{
    return done_from(tr_cuda.cuEventQuery(event), "cuEventQuery", done);
}

static tailrace_status event_wait(void *event)
{
    return TR_CUDA(cuEventSynchronize, (event));
}

static tailrace_status event_elapsed(void *start, void *end, double *seconds)
{
    float milliseconds;
    TR_TRY(TR_CUDA(cuEventElapsedTime, (&milliseconds, start, end)));
    *seconds = (double)milliseconds / 1000;
    return TAILRACE_OK;
}

static tailrace_status stream_await_turn(void *stream)
{
    void *mark;
    TR_TRY(event_create(0, &mark));
    tailrace_status status = event_record(mark, stream);
    if (status == TAILRACE_OK)
        status = event_wait(mark);
    event_destroy(mark);
    return status;
}

void tr_cuda_add_streams(tr_backend *backend)
{
    backend->stream_create = stream_create;
    backend->stream_destroy = stream_destroy;
    backend->stream_priority = stream_priority;
    backend->stream_query = stream_query;
    backend->stream_wait = stream_wait;
    backend->stream_await_turn = stream_await_turn;
    backend->stream_wait_event = stream_wait_event;
    backend->stream_is_capturing = stream_is_capturing;
    backend->event_create = event_create;
    backend->event_destroy = event_destroy;
    backend->event_record = event_record;
    backend->event_query = event_query;
    backend->event_wait = event_wait;
    backend->event_elapsed = event_elapsed;
}

#include "backend/backend.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "backend/cuda/cuda_backend.h"
#include "backend/host/host_backend.h"
#include "base/error.h"
#include "base/log.h"
#include "base/options.h"

/* What the first call found. Every later call gets the same answer. */
static struct {
    const tr_backend *backend;
    tailrace_status status;
    char message[TR_ERROR_MAX];
    char host_reason[TR_ERROR_MAX];
    bool driver_failed;
} chosen;

/* Set before CUDA starts, so that a child knows of it however soon the fork comes. */
static atomic_bool cuda_started;
static atomic_bool forked;

static void note_fork(void)
{
    atomic_store(&forked, atomic_load(&cuda_started));
}

static tailrace_status open_cuda(const tr_backend **backend)
{
    pthread_atfork(NULL, NULL, note_fork);
    atomic_store(&cuda_started, true);
    tailrace_status status = tr_cuda_backend_open(backend, &chosen.driver_failed);
    atomic_store(&cuda_started, status != TAILRACE_ERROR_NO_DEVICE);
    return status;
}

static tailrace_status open_backend(const tr_backend **backend)
{
    size_t wanted = tr_options_get()->backend;
    const char *reason = "it was asked for";
    if (wanted != TAILRACE_BACKEND_HOST) {
        tailrace_status status = open_cuda(backend);
        if (status != TAILRACE_ERROR_NO_DEVICE || wanted == TAILRACE_BACKEND_CUDA)
            return status;
        reason = tailrace_last_error();
    }
    snprintf(chosen.host_reason, sizeof chosen.host_reason, "%s", reason);
    *backend = tr_host_backend_open();
    return TAILRACE_OK;
}

static tailrace_status choose(const tr_backend **backend)
{
    TR_TRY(tr_options_check());
    if (tr_options_check_spelling() != TAILRACE_OK)
        tr_log(TR_LOG_INFO, "%s", tailrace_last_error());
    TR_TRY(open_backend(backend));

    size_t device = tr_options_get()->device;
    TR_TRY(tr_backend_check_device(*backend, (int)device));
    if ((*backend)->id == TAILRACE_BACKEND_HOST)
        tr_log(TR_LOG_INFO, "host back end: %s", chosen.host_reason);
    else
        tr_log(TR_LOG_INFO, "CUDA back end: %s", (*backend)->devices[device].name);
    return TAILRACE_OK;
}

static void choose_once(void)
{
    chosen.status = choose(&chosen.backend);
    snprintf(chosen.message, sizeof chosen.message, "%s", tailrace_last_error());
}

tailrace_status tr_backend_get(const tr_backend **backend)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (atomic_load_explicit(&forked, memory_order_relaxed))
        return TR_FAIL(TAILRACE_ERROR_FORKED, TR_CUDA_FORKED_MESSAGE);
    pthread_once(&once, choose_once);
    const tailrace_status status = chosen.status;
    if (status != TAILRACE_OK)
        return TR_FAIL(status, "%s", chosen.message);
    *backend = chosen.backend;
    return TAILRACE_OK;
}

const char *tr_backend_host_reason(void)
{
    return chosen.host_reason;
}

bool tr_backend_driver_failed(void)
{
    return chosen.driver_failed;
}

tailrace_status tr_backend_check_device(const tr_backend *backend, int device)
{
    if (device >= 0 && device < backend->device_count)
        return TAILRACE_OK;
    if (backend->id == TAILRACE_BACKEND_HOST)
        return TR_FAIL(TAILRACE_ERROR_NO_DEVICE,
                       "there is no device %d: the host back end is running, as %s", device,
                       chosen.host_reason);
    return TR_FAIL(TAILRACE_ERROR_NO_DEVICE, "there is no device %d: CUDA sees %d, numbered from 0",
                   device, backend->device_count);
}

tailrace_status tr_enter(void *stream, tr_scope *scope)
{
    const tr_backend *backend;
    TR_TRY(tr_backend_get(&backend));
    *scope = (tr_scope){.backend = backend};
    return backend->enter(stream, scope);
}

tailrace_status tr_enter_device(int device, tr_scope *scope)
{
    *scope = (tr_scope){0};
    TR_TRY(tr_backend_get(&scope->backend));
    TR_TRY(tr_backend_check_device(scope->backend, device));
    return scope->backend->enter_device(device, scope);
}

tailrace_status tr_enter_context(const tr_context *context, tr_scope *scope)
{
    const tr_backend *backend;
    TR_TRY(tr_backend_get(&backend));
    *scope = (tr_scope){.backend = backend};
    return backend->enter_context(context, scope);
}

tailrace_status tr_leave(tr_scope *scope, tailrace_status status)
{
    scope->backend->leave(scope);
    return status;
}

tailrace_status tr_context_check(const tr_context *context)
{
    tr_scope scope;
    TR_TRY(tr_enter_context(context, &scope));
    return tr_leave(&scope, TAILRACE_OK);
}

tailrace_status tr_scope_require(const tr_scope *scope, const tr_context *context,
                                 const char *object)
{
    if (scope->context != context->handle)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "the %s (device %d) and the stream (device %d) are of different contexts",
                       object, context->device, scope->device);
    return TAILRACE_OK;
}

tailrace_status tr_refuse_capture(const tr_scope *scope, void *stream, const char *what)
{
    bool capturing;
    TR_TRY(scope->backend->stream_is_capturing(stream, &capturing));
    if (capturing)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED,
                       "the stream is being captured into a graph, which cannot hold %s", what);
    return TAILRACE_OK;
}

tailrace_status tr_stream_settle(const tr_backend *backend, void *stream, tailrace_status status)
{
    if (status == TAILRACE_OK)
        return backend->stream_wait(stream);
    const tr_error_text cause = tr_error_save();
    backend->stream_wait(stream);
    return tr_fail_as(status, &cause);
}

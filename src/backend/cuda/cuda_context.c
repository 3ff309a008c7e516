/* Working in the caller's context, and leaving the thread as it was. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/driver.h"
#include "base/error.h"
#include "base/options.h"
#include "base/process.h"

/* Primary contexts that we retain. None is released: the last release would reset it. */
static _Atomic(void *) primaries[TR_MAX_DEVICES];

/* Each context that an object was made in. After a reset, its entry is reused. */
typedef struct known_context {
    struct known_context *next;
    tr_context context;
} known_context;

typedef struct context_list {
    pthread_mutex_t lock;
    known_context *first;
} context_list;

/* After a reset the handle stays, but only another retain brings the context back. */
tailrace_status tr_cuda_primary_context(int device, void **context)
{
    unsigned flags;
    int active = 0;
    *context = atomic_load(&primaries[device]);
    if (*context)
        TR_TRY(TR_CUDA(cuDevicePrimaryCtxGetState, (device, &flags, &active)));
    if (!active) {
        TR_TRY(TR_CUDA(cuDevicePrimaryCtxRetain, (context, device)));
        atomic_store(&primaries[device], *context);
    }
    return TAILRACE_OK;
}

static tailrace_status device_select(int device)
{
    void *context;
    TR_TRY(tr_cuda_primary_context(device, &context));
    return TR_CUDA(cuCtxSetCurrent, (context));
}

/* Tells whether the current context is alive, and is harmless even during a capture. */
static tr_cu_result try_default_stream(void)
{
    int capture_state;
    return tr_cuda.cuStreamIsCapturing(NULL, &capture_state);
}

static bool default_stream_is_green(void)
{
    void *green = NULL;
    return tr_cuda.cuStreamGetGreenCtx &&
           tr_cuda.cuStreamGetGreenCtx(NULL, &green) == TR_CU_SUCCESS && green;
}

bool tr_cuda_in_green_context(void)
{
    return try_default_stream() == TR_CU_SUCCESS && default_stream_is_green();
}

/* After cudaDeviceReset the dead context stays current, and the runtime's next call revives it. So
 * must ours. */
static tailrace_status find_owner(tr_scope *scope)
{
    void *primary;
    const tr_cu_result state = try_default_stream();
    if (state == TR_CU_CONTEXT_IS_DESTROYED)
        return TR_CUDA(cuDevicePrimaryCtxRetain, (&primary, scope->device));
    if (state == TR_CU_SUCCESS && default_stream_is_green())
        return tr_cuda_primary_context(scope->device, &scope->context);
    return TAILRACE_OK;
}

static tailrace_status device_current(int *device)
{
    void *current;
    TR_TRY(TR_CUDA(cuCtxGetCurrent, (&current)));
    if (current)
        return TR_CUDA(cuCtxGetDevice, (device));
    *device = (int)tr_options_get()->device;
    return TAILRACE_OK;
}

static void pop_if_pushed(const tr_scope *scope)
{
    void *popped;
    if (scope->pushed)
        tr_cuda.cuCtxPopCurrent_v2(&popped);
}

static tailrace_status open_scope(void *current, void *wanted, tr_scope *scope)
{
    scope->context = wanted;
    scope->pushed = wanted != current;
    if (scope->pushed)
        TR_TRY(TR_CUDA(cuCtxPushCurrent_v2, (wanted)));

    /* In the default mode even an event query would ruin another thread's capture. */
    scope->capture_mode = TR_CU_CAPTURE_MODE_RELAXED;
    tailrace_status status = TR_CUDA(cuCtxGetDevice, (&scope->device));
    if (status == TAILRACE_OK)
        status = find_owner(scope);
    if (status == TAILRACE_OK)
        status = TR_CUDA(cuThreadExchangeStreamCaptureMode, (&scope->capture_mode));
    if (status != TAILRACE_OK)
        pop_if_pushed(scope);
    return status;
}

static void leave(tr_scope *scope)
{
    tr_cuda.cuThreadExchangeStreamCaptureMode(&scope->capture_mode);
    pop_if_pushed(scope);
}

static tailrace_status enter(void *stream, tr_scope *scope)
{
    void *current;
    TR_TRY(TR_CUDA(cuCtxGetCurrent, (&current)));
    void *wanted = current;
    if (!tr_stream_is_default(stream))
        TR_TRY(TR_CUDA(cuStreamGetCtx, (stream, &wanted)));
    else if (!current)
        TR_TRY(tr_cuda_primary_context((int)tr_options_get()->device, &wanted));
    return open_scope(current, wanted, scope);
}

static tailrace_status enter_device(int device, tr_scope *scope)
{
    void *current;
    int current_device;
    TR_TRY(TR_CUDA(cuCtxGetCurrent, (&current)));
    TR_TRY(device_current(&current_device));
    void *wanted = current;
    if (!current || current_device != device)
        TR_TRY(tr_cuda_primary_context(device, &wanted));
    return open_scope(current, wanted, scope);
}

/* 0 where nothing is allocated. */
static tailrace_status allocation_id(tr_cu_address address, uint64_t *id)
{
    *id = 0;
    tr_cu_result result = tr_cuda.cuPointerGetAttributes(1, (int[]){TR_CU_POINTER_BUFFER_ID},
                                                         (void *[]){id}, address);
    if (result == TR_CU_INVALID_CONTEXT || result == TR_CU_CONTEXT_IS_DESTROYED)
        return TAILRACE_OK;
    return tr_cuda_status(result, "cuPointerGetAttributes");
}

/* The handle of a destroyed context must not reach the driver, but any address may. */
static tailrace_status is_alive(const tr_context *context, bool *alive)
{
    uint64_t id;
    TR_TRY(allocation_id(context->witness, &id));
    *alive = id == context->life;
    return TAILRACE_OK;
}

static tailrace_status enter_context(const tr_context *context, tr_scope *scope)
{
    bool alive;
    TR_TRY(is_alive(context, &alive));
    if (!alive)
        return TR_FAIL(TAILRACE_ERROR_CONTEXT_LOST,
                       "the object's context on device %d has been reset or destroyed",
                       context->device);
    void *current;
    TR_TRY(TR_CUDA(cuCtxGetCurrent, (&current)));
    if (current && current != context->handle && tr_cuda_in_green_context()) {
        TR_TRY(open_scope(current, current, scope));
        if (scope->context == context->handle)
            return TAILRACE_OK;
        leave(scope);
    }
    return open_scope(current, context->handle, scope);
}

static tailrace_status begin_life(const tr_scope *scope, tr_context *context)
{
    tr_context fresh = {.handle = scope->context, .device = scope->device};
    TR_TRY(TR_CUDA(cuMemAlloc_v2, (&fresh.witness, 1)));
    tailrace_status status = allocation_id(fresh.witness, &fresh.life);
    if (status == TAILRACE_OK)
        *context = fresh;
    else
        tr_cuda.cuMemFree_v2(fresh.witness);
    return status;
}

static tailrace_status find_life(context_list *list, const tr_scope *scope, tr_context *context)
{
    known_context *known = list->first;
    while (known && known->context.handle != scope->context)
        known = known->next;
    if (!known) {
        known = malloc(sizeof *known);
        if (!known)
            return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory to note a context");
        *known = (known_context){list->first, {.handle = scope->context}};
        list->first = known;
    }

    bool alive = false;
    if (known->context.witness)
        TR_TRY(is_alive(&known->context, &alive));
    if (!alive)
        TR_TRY(begin_life(scope, &known->context));
    *context = known->context;
    return TAILRACE_OK;
}

static tailrace_status context_of(const tr_scope *scope, tr_context *context)
{
    static context_list own = {.lock = PTHREAD_MUTEX_INITIALIZER};
    context_list *list = tr_process_share(TR_SHARED_CONTEXTS, &own);
    pthread_mutex_lock(&list->lock);
    tailrace_status status = find_life(list, scope, context);
    pthread_mutex_unlock(&list->lock);
    return status;
}

static tailrace_status device_wait(void)
{
    return TR_CUDA(cuCtxSynchronize, ());
}

static tailrace_status peer_reachable(int device, int peer, bool *reachable)
{
    int answer;
    TR_TRY(TR_CUDA(cuDeviceCanAccessPeer, (&answer, device, peer)));
    *reachable = answer != 0;
    return TAILRACE_OK;
}

static tailrace_status peer_enable(int peer)
{
    void *context;
    TR_TRY(tr_cuda_primary_context(peer, &context));
    tr_cu_result result = tr_cuda.cuCtxEnablePeerAccess(context, 0);
    return result == TR_CU_PEER_ACCESS_ALREADY_ENABLED
               ? TAILRACE_OK
               : tr_cuda_status(result, "cuCtxEnablePeerAccess");
}

void tr_cuda_add_contexts(tr_backend *backend)
{
    backend->device_current = device_current;
    backend->device_select = device_select;
    backend->enter = enter;
    backend->enter_context = enter_context;
    backend->enter_device = enter_device;
    backend->leave = leave;
    backend->context_of = context_of;
    backend->device_wait = device_wait;
    backend->peer_reachable = peer_reachable;
    backend->peer_enable = peer_enable;
}

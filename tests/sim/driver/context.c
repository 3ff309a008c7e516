/* Contexts, and the objects that die with them. */
#include "region.h"

static tr_sim_context primaries[SIM_MAX_DEVICES];
static tr_sim_context *created;

tr_sim_context *tr_sim_current_handle(void)
{
    const tr_sim_thread *thread = tr_sim_this_thread();
    return thread->context_depth > 0 ? thread->contexts[thread->context_depth - 1] : NULL;
}

tr_sim_context *tr_sim_current_context(void)
{
    tr_sim_context *current = tr_sim_current_handle();
    return current && current->primary ? current->primary : current;
}

static bool is_primary(const tr_sim_context *context)
{
    for (int device = 0; device < SIM_MAX_DEVICES; device++)
        if (context == &primaries[device])
            return true;
    return false;
}

tr_cu_result tr_sim_context_check(const tr_sim_context *context)
{
    bool known = is_primary(context);
    for (const tr_sim_context *other = created; other && !known; other = other->next)
        known = other == context;
    if (!known)
        return TR_CU_INVALID_CONTEXT;
    return context->alive ? TR_CU_SUCCESS : TR_CU_CONTEXT_IS_DESTROYED;
}

static void activate(tr_sim_context *context, int device)
{
    static uint64_t last_id;
    context->device = device;
    context->alive = true;
    context->id = ++last_id;
}

static bool is_busy(const tr_sim_context *context)
{
    for (const tr_sim_stream *stream = tr_sim_busy_streams; stream; stream = stream->next_busy)
        if (stream->object.context == context)
            return true;
    return false;
}

static void tear_down(tr_sim_context *context)
{
    /* Dead first, so that other threads cannot keep it busy for ever. */
    context->alive = false;
    while (is_busy(context) && !tr_sim.exiting)
        (void)tr_sim_wait_for_device(context);
    for (tr_sim_object *object = tr_sim_objects; object; object = object->next)
        if (object->alive && object->context == context)
            tr_sim_object_destroy(object);
    context->default_streams = NULL;
    context->peers = 0;
    tr_sim_capture_forget_dead_streams();
    tr_sim_regions_remove_context(context);
}

static tr_sim_context *retain_primary(int device)
{
    if (!primaries[device].alive)
        activate(&primaries[device], device);
    primaries[device].retains++;
    return &primaries[device];
}

tr_cu_result cuDevicePrimaryCtxRetain(void **context, int device)
{
    SIM_ENTER(SIM_STARTED);
    SIM_TRY(context ? tr_sim_device_check(device) : TR_CU_INVALID_VALUE);
    *context = retain_primary(device);
    return TR_CU_SUCCESS;
}

static tr_cu_result release_primary(int device)
{
    SIM_TRY(tr_sim_device_check(device));
    if (primaries[device].retains == 0)
        return TR_CU_INVALID_CONTEXT;
    if (--primaries[device].retains == 0)
        tear_down(&primaries[device]);
    return TR_CU_SUCCESS;
}

tr_cu_result cuDevicePrimaryCtxRelease(int device)
{
    SIM_ENTER(SIM_STARTED);
    return release_primary(device);
}

tr_cu_result cuDevicePrimaryCtxRelease_v2(int device)
{
    SIM_ENTER(SIM_STARTED);
    return release_primary(device);
}

static tr_cu_result reset_primary(int device)
{
    SIM_TRY(tr_sim_device_check(device));
    tear_down(&primaries[device]);
    return TR_CU_SUCCESS;
}

tr_cu_result cuDevicePrimaryCtxReset(int device)
{
    SIM_ENTER(SIM_STARTED);
    return reset_primary(device);
}

tr_cu_result cuDevicePrimaryCtxReset_v2(int device)
{
    SIM_ENTER(SIM_STARTED);
    return reset_primary(device);
}

tr_cu_result cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active)
{
    SIM_ENTER(SIM_STARTED);
    SIM_TRY(flags && active ? tr_sim_device_check(device) : TR_CU_INVALID_VALUE);
    *flags = 0;
    *active = primaries[device].alive;
    return TR_CU_SUCCESS;
}

static void push(tr_sim_context *context)
{
    tr_sim_thread *thread = tr_sim_this_thread();
    if (thread->context_depth == SIM_MAX_CONTEXT_DEPTH)
        tr_sim_abort("%d contexts are pushed: is a pop missing?", SIM_MAX_CONTEXT_DEPTH);
    thread->contexts[thread->context_depth++] = context;
}

static void pop(void)
{
    tr_sim_thread *thread = tr_sim_this_thread();
    if (thread->context_depth > 0)
        thread->context_depth--;
}

/* A primary context may be current while it is reset. */
static tr_cu_result check_for_stack(const tr_sim_context *context)
{
    if (is_primary(context))
        return TR_CU_SUCCESS;
    tr_cu_result result = tr_sim_context_check(context);
    if (result == TR_CU_CONTEXT_IS_DESTROYED && context->primary)
        tr_sim_abort("a green context is made current after it was destroyed");
    return result;
}

static tr_sim_context *create_context(int device)
{
    tr_sim_context *context = tr_sim_allocate(sizeof *context);
    context->next = created;
    created = context;
    activate(context, device);
    return context;
}

tr_cu_result cuCtxCreate_v2(void **handle, unsigned flags, int device)
{
    SIM_ENTER(SIM_HEALTHY);
    (void)flags;
    SIM_TRY(handle ? tr_sim_device_check(device) : TR_CU_INVALID_VALUE);
    tr_sim_context *context = create_context(device);
    push(context);
    *handle = context;
    return TR_CU_SUCCESS;
}

tr_cu_result cuCtxDestroy_v2(void *context)
{
    SIM_ENTER(SIM_STARTED);
    SIM_TRY(is_primary(context) ? TR_CU_INVALID_CONTEXT : tr_sim_context_check(context));
    tear_down(context);
    if (tr_sim_current_context() == context)
        pop();
    return TR_CU_SUCCESS;
}

tr_cu_result cuCtxGetCurrent(void **context)
{
    SIM_ENTER(SIM_STARTED);
    if (!context)
        return TR_CU_INVALID_VALUE;
    *context = tr_sim_current_handle();
    return TR_CU_SUCCESS;
}

tr_cu_result cuCtxSetCurrent(void *context)
{
    SIM_ENTER(SIM_STARTED);
    if (context)
        SIM_TRY(check_for_stack(context));
    pop();
    if (context)
        push(context);
    return TR_CU_SUCCESS;
}

tr_cu_result cuCtxPushCurrent_v2(void *context)
{
    SIM_ENTER(SIM_STARTED);
    SIM_TRY(context ? check_for_stack(context) : TR_CU_INVALID_VALUE);
    push(context);
    return TR_CU_SUCCESS;
}

tr_cu_result cuCtxPopCurrent_v2(void **context)
{
    SIM_ENTER(SIM_STARTED);
    if (!tr_sim_current_context())
        return TR_CU_INVALID_CONTEXT;
    if (context)
        *context = tr_sim_current_handle();
    pop();
    return TR_CU_SUCCESS;
}

tr_cu_result cuCtxGetDevice(int *device)
{
    SIM_ENTER(SIM_STARTED);
    SIM_TRY(device ? TR_CU_SUCCESS : TR_CU_INVALID_VALUE);
    /* It answers for a context that has been reset, too. */
    SIM_TRY(tr_sim_current_context() ? TR_CU_SUCCESS : TR_CU_INVALID_CONTEXT);
    *device = tr_sim_current_context()->device;
    return TR_CU_SUCCESS;
}

tr_cu_result cuCtxGetId(void *handle, unsigned long long *id)
{
    SIM_ENTER(SIM_STARTED);
    const tr_sim_context *context = handle ? handle : tr_sim_current_handle();
    SIM_TRY(id ? tr_sim_context_check(context) : TR_CU_INVALID_VALUE);
    *id = context->id;
    return TR_CU_SUCCESS;
}

static tr_cu_result wait_for_green(const tr_sim_context *green)
{
    for (tr_sim_stream *stream = tr_sim_busy_streams; stream;) {
        if (stream->green != green) {
            stream = stream->next_busy;
            continue;
        }
        SIM_TRY(tr_sim_wait((tr_sim_mark){stream, stream->tail->serial}));
        stream = tr_sim_busy_streams; /* the list has changed */
    }
    return TR_CU_SUCCESS;
}

tr_cu_result cuCtxSynchronize(void)
{
    SIM_ENTER(SIM_IN_CONTEXT);
    SIM_TRY(tr_sim_capture_check_context(tr_sim_current_context()));
    if (tr_sim_current_handle()->primary)
        return wait_for_green(tr_sim_current_handle());
    return tr_sim_wait_for_device(tr_sim_current_context());
}

tr_cu_result cuCtxEnablePeerAccess(void *handle, unsigned flags)
{
    SIM_ENTER(SIM_IN_CONTEXT);
    tr_sim_context *context = tr_sim_current_context();
    const tr_sim_context *peer = handle;
    SIM_TRY(flags == 0 ? tr_sim_context_check(peer) : TR_CU_INVALID_VALUE);
    if (peer == context)
        return TR_CU_INVALID_CONTEXT;
    if (!tr_sim.peer_access || peer->device == context->device)
        return TR_CU_PEER_ACCESS_UNSUPPORTED;
    if (context->peers & (1U << peer->device))
        return TR_CU_PEER_ACCESS_ALREADY_ENABLED;
    context->peers |= 1U << peer->device;
    return TR_CU_SUCCESS;
}

tr_cu_result cuCtxDisablePeerAccess(void *handle)
{
    SIM_ENTER(SIM_IN_CONTEXT);
    tr_sim_context *context = tr_sim_current_context();
    const tr_sim_context *peer = handle;
    SIM_TRY(tr_sim_context_check(peer));
    if (!(context->peers & (1U << peer->device)))
        return TR_CU_PEER_ACCESS_NOT_ENABLED;
    context->peers &= ~(1U << peer->device);
    return TR_CU_SUCCESS;
}

/* Green contexts. No multiprocessor is simulated, so a resource says nothing but its type. */

tr_cu_result cuDeviceGetDevResource(int device, tr_cu_resource *resource, int type)
{
    SIM_ENTER(SIM_STARTED);
    SIM_TRY(resource ? tr_sim_device_check(device) : TR_CU_INVALID_VALUE);
    *resource = (tr_cu_resource){.type = type};
    return TR_CU_SUCCESS;
}

tr_cu_result cuDevResourceGenerateDesc(void **description, tr_cu_resource *resources,
                                       unsigned count)
{
    SIM_ENTER(SIM_STARTED);
    if (!description || !resources || count == 0)
        return TR_CU_INVALID_VALUE;
    *description = resources;
    return TR_CU_SUCCESS;
}

tr_cu_result cuGreenCtxCreate(void **handle, void *description, int device, unsigned flags)
{
    SIM_ENTER(SIM_HEALTHY);
    SIM_TRY(handle && description && flags == TR_CU_GREEN_DEFAULT_STREAM
                ? tr_sim_device_check(device)
                : TR_CU_INVALID_VALUE);
    tr_sim_context *green = create_context(device);
    green->primary = retain_primary(device);
    *handle = green;
    return TR_CU_SUCCESS;
}

tr_cu_result cuCtxFromGreenCtx(void **context, void *green)
{
    SIM_ENTER(SIM_STARTED);
    SIM_TRY(context ? tr_sim_context_check(green) : TR_CU_INVALID_VALUE);
    *context = green;
    return TR_CU_SUCCESS;
}

/* It does not wait, and it stays current where it was. Queued work still runs. */
tr_cu_result cuGreenCtxDestroy(void *handle)
{
    SIM_ENTER(SIM_STARTED);
    SIM_TRY(tr_sim_context_check(handle));
    tr_sim_context *green = handle;
    green->alive = false;
    for (tr_sim_object *object = tr_sim_objects; object; object = object->next) {
        if (object->alive && object->counter && object->kind == SIM_STREAM &&
            ((tr_sim_stream *)object)->green == green) {
            --*object->counter;
            object->counter = NULL;
        }
    }
    return release_primary(green->device);
}

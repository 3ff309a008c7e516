/* Memory that lives as long as a capsule, and is reused only once its users' streams are done. */
#include "native.h"

#include "base/error.h"
#include "base/size.h"
#include "memory/buffer.h"
#include "memory/kind.h"

#define BUFFER "tailrace.buffer"

typedef struct allocation {
    struct allocation *next; /* among those put off */
    tailrace_buffer *buffer;
    tailrace_buffer_info info;
    PyObject *streams; /* a dict: its keys may have work on the memory */
    bool pooled;
    tr_py_pages pages;
} allocation;

/* Allocations that could not be freed yet, because one of their streams was being captured. The
 * GIL guards the list. */
static allocation *put_off;

/* A stream of its own gathers the others, so that none of them is made to wait for another. */
static tailrace_status gather_streams(const allocation *a, tailrace_stream **gathered)
{
    const tailrace_stream_options apart = {.struct_size = sizeof apart, .non_blocking = true};
    PyObject *key;
    for (Py_ssize_t at = 0; PyDict_Next(a->streams, &at, &key, NULL);) {
        void *stream = PyLong_AsVoidPtr(key);
        if (stream && !*gathered)
            TR_TRY(tailrace_stream_create(&apart, gathered));
        if (stream)
            TR_TRY(tr_py_follow(*gathered, a->info.device, stream));
    }
    return *gathered ? tr_py_follow(*gathered, a->info.device, NULL) : TAILRACE_OK;
}

static tailrace_status destroy_after(const allocation *a, tailrace_stream *stream)
{
    if (a->pooled)
        return tailrace_buffer_destroy_async(a->buffer, stream);
    TR_TRY(tailrace_stream_wait(stream));
    tr_buffer_discard(a->buffer);
    return TAILRACE_OK;
}

static tailrace_status destroy_in_turn(const allocation *a)
{
    tr_scope scope;
    tailrace_stream *gathered = NULL;
    TR_TRY(tr_enter_context(&a->buffer->home->context, &scope));
    tailrace_status status = tr_py_refuse_capture(NULL);
    if (status == TAILRACE_OK)
        status = gather_streams(a, &gathered);
    if (status == TAILRACE_OK) {
        PyThreadState *thread = PyEval_SaveThread();
        status = destroy_after(a, gathered);
        PyEval_RestoreThread(thread);
    }
    tailrace_stream_destroy(gathered);
    return tr_leave(&scope, status);
}

static void forget(allocation *a)
{
    Py_DECREF(a->streams);
    PyMem_Free(a);
}

/* This may run before another call's error has been read, so it keeps that error. */
static void release_in_turn(allocation *a)
{
    const tr_error_text message = tr_error_save();
    const bool reached_by_gpu = tailrace_buffer_device_address(a->buffer) != NULL;
    const tailrace_status status = reached_by_gpu ? destroy_in_turn(a) : TAILRACE_OK;
    if (!reached_by_gpu || status == TAILRACE_ERROR_CONTEXT_LOST)
        tailrace_buffer_destroy(a->buffer);
    if (status == TAILRACE_OK || status == TAILRACE_ERROR_CONTEXT_LOST) {
        forget(a);
    } else {
        a->next = put_off;
        put_off = a;
    }
    tr_error_restore(&message);
}

/* Memory that no stream has work on needs no fence, which would cost more than all the rest. */
static void release(allocation *a)
{
    if (a->pooled && PyDict_Size(a->streams) == 0) {
        tailrace_buffer_destroy(a->buffer);
        forget(a);
    } else {
        release_in_turn(a);
    }
}

static void release_those_put_off(void)
{
    allocation *next = put_off;
    put_off = NULL;
    for (allocation *a = next; a; a = next) {
        next = a->next;
        release(a);
    }
}

static void destroy_capsule(PyObject *capsule)
{
    allocation *a = PyCapsule_GetPointer(capsule, BUFFER);
    tr_py_pages_forget(&a->pages);
    release(a);
}

/* An array of the kind "auto" must work everywhere, also in a forked child. */
static bool child_gets_automatic_kind(const tr_scope *scope, const tailrace_buffer_options *options)
{
    const tailrace_device_info *device = tr_scope_device(scope);
    return device->registers_memory &&
           tr_kind_choose(device, options->usage).kind != TAILRACE_MEMORY_MANAGED &&
           tr_py_child_has_room(options->bytes * options->rows);
}

/* Only pages that the library has mapped itself are sure to be readable at any time. */
static void watch_pages(const tr_scope *scope, allocation *a, bool automatic)
{
    const tr_block *block = a->buffer->home;
    const size_t bytes = a->info.bytes;
    if (scope->backend->id == TAILRACE_BACKEND_HOST || !block->host || bytes == 0 ||
        block->origin == TR_ORIGIN_PAGES)
        return;
    tr_py_pages_watch(&a->pages, block->host, bytes,
                      block->origin == TR_ORIGIN_OUR_PIN &&
                          (automatic || tr_py_child_has_room(bytes)));
}

static tailrace_status create(const tr_scope *scope, const char *kind,
                              tailrace_buffer_options *options, allocation *a)
{
    options->kind = tr_py_kind_named(kind);
    if (options->kind == TAILRACE_MEMORY_AUTO && !child_gets_automatic_kind(scope, options))
        options->kind = TAILRACE_MEMORY_PAGEABLE;
    TR_TRY(tailrace_buffer_create(options, &a->buffer));
    a->info.struct_size = sizeof a->info;
    return tailrace_buffer_describe(a->buffer, &a->info);
}

TR_PY_FUNCTION(allocate)
{
    tailrace_buffer_options options = {.struct_size = sizeof options};
    int device;
    int pooled;
    const char *kind;
    PyObject *streams;
    if (!PyArg_ParseTuple(args, "isO&O&O!p", &device, &kind, tr_py_to_size, &options.bytes,
                          tr_py_to_size, &options.rows, &PyDict_Type, &streams, &pooled))
        return NULL;
    release_those_put_off();
    allocation *a = tr_py_new(1, sizeof *a);
    tr_py_call call;
    PyObject *owner = NULL;
    if (a && TR_PY_RUN(&call, device, create(&call.scope, kind, &options, a)))
        owner = PyCapsule_New(a, BUFFER, destroy_capsule);
    if (!owner) {
        tailrace_buffer_destroy(a ? a->buffer : NULL);
        PyMem_Free(a);
        return NULL;
    }
    a->streams = Py_NewRef(streams);
    a->pooled = pooled;
    watch_pages(&call.scope, a, options.kind == TAILRACE_MEMORY_AUTO);
    return Py_BuildValue("NsNNn", owner, tailrace_memory_kind_name(a->info.kind),
                         PyLong_FromVoidPtr(tailrace_buffer_host_address(a->buffer)),
                         PyLong_FromVoidPtr(tailrace_buffer_device_address(a->buffer)),
                         (Py_ssize_t)a->info.pitch);
}

static tailrace_status trim_both(void)
{
    TR_TRY(tailrace_pool_trim(TAILRACE_POOL_DEVICE, 0));
    return tailrace_pool_trim(TAILRACE_POOL_PINNED, 0);
}

TR_PY_FUNCTION(trim)
{
    int device;
    tr_py_call call;
    release_those_put_off();
    if (!PyArg_ParseTuple(args, "i", &device) || !TR_PY_RUN(&call, device, trim_both()))
        return NULL;
    Py_RETURN_NONE;
}

TR_PY_FUNCTION(pool_describe)
{
    int device;
    int pinned;
    tr_py_call call;
    tailrace_pool_stats stats = {.struct_size = sizeof stats};
    if (!PyArg_ParseTuple(args, "ip", &device, &pinned) ||
        !TR_PY_RUN(
            &call, device,
            tailrace_pool_describe(pinned ? TAILRACE_POOL_PINNED : TAILRACE_POOL_DEVICE, &stats)))
        return NULL;
    return Py_BuildValue("NNN", PyLong_FromSize_t(stats.used_bytes),
                         PyLong_FromSize_t(stats.kept_bytes),
                         PyLong_FromSize_t(stats.budget_bytes));
}

TR_PY_FUNCTION(parse_size)
{
    const char *text;
    size_t bytes;
    if (!PyArg_ParseTuple(args, "s", &text))
        return NULL;
    if (!tr_parse_size(text, &bytes))
        return tr_py_raise(TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                                   "\"%s\" is no size, as 512M or 2GiB are", text));
    return PyLong_FromSize_t(bytes);
}

PyMethodDef tr_py_buffer_methods[] = {TR_PY_METHOD(parse_size),
                                      TR_PY_METHOD(allocate),
                                      TR_PY_METHOD(pool_describe),
                                      TR_PY_METHOD(trim),
                                      {0}};

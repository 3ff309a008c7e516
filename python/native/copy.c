/* Any number of arrays, copied as one job: at once, or in the background. */
#include "native.h"

#include <stdatomic.h>

#include "async/async.h"
#include "backend/stream.h"
#include "base/error.h"
#include "base/thread.h"
#include "batch.h"
#include "copy/rows_fault.h"

#define BACKGROUND_COPY "tailrace.copy"

/* A wait looks for Ctrl-C this often. */
#define WAIT_STEP_MS 50

typedef struct background_copy {
    tailrace_async *job;
    PyObject *keep;        /* the arrays, until the job is seen to have ended */
    atomic_bool succeeded; /* known without CUDA, which a forked child cannot ask */
    size_t count;
    tr_py_batch batches[];
} background_copy;

/* A failed copy is waited for too: its arrays may be freed next. */
static tailrace_status run(const tr_py_batch *copies, const tailrace_batch_options *options,
                           bool wait)
{
    const tailrace_status status = tr_py_batch_run(copies, options);
    if (status == TAILRACE_OK)
        return wait ? tailrace_stream_wait(options->stream) : TAILRACE_OK;
    const tr_error_text cause = tr_error_save();
    tailrace_stream_wait(options->stream);
    return tr_fail_as(status, &cause);
}

static tailrace_status run_now(tr_py_call *call, const tr_py_batch *copies, void *stream, bool wait)
{
    const tailrace_batch_options options = tr_py_batch_options(call, stream);
    TR_TRY(tr_refuse_capture(&call->scope, stream, "a call from Python"));
    TR_TRY(run(copies, &options, wait));
    return wait ? tr_rows_take_fault() : TAILRACE_OK;
}

TR_PY_FUNCTION(copy)
{
    int device;
    int wait;
    int cast;
    void *stream;
    PyObject *pairs;
    if (!PyArg_ParseTuple(args, "iO&O!pp", &device, tr_py_to_address, &stream, &PyList_Type, &pairs,
                          &wait, &cast))
        return NULL;
    tr_py_batch copies;
    tr_py_call call;
    const bool ok = tr_py_batch_read(pairs, cast, &copies) &&
                    TR_PY_RUN(&call, device, run_now(&call, &copies, stream, wait));
    tr_py_batch_free(&copies);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static tailrace_status run_in_background(const tailrace_batch_options *options, void *user)
{
    background_copy *copy = user;
    for (size_t i = 0; i < copy->count; i++)
        TR_TRY(run(&copy->batches[i], options, true));
    atomic_store(&copy->succeeded, true);
    return TAILRACE_OK;
}

static tailrace_status start(background_copy *copy, void *stream, bool down)
{
    tailrace_async_options options = {.work = run_in_background, .user = copy};
    tr_scope scope;
    TR_TRY(tr_stream_enter(stream, &scope, &options.stream));
    return tr_leave(&scope,
                    tr_async_start(&scope, &options, down ? TR_SIDE_DOWN : TR_SIDE_UP, &copy->job));
}

/* A copy is still under way here only if an interrupted wait has given up on it. */
static void free_copy(background_copy *copy)
{
    if (copy->job && copy->keep)
        tailrace_async_cancel(copy->job);
    tailrace_async_destroy(copy->job);
    Py_XDECREF(copy->keep);
    for (size_t i = 0; i < copy->count; i++)
        tr_py_batch_free(&copy->batches[i]);
    PyMem_Free(copy);
}

static void destroy_capsule(PyObject *capsule)
{
    free_copy(PyCapsule_GetPointer(capsule, BACKGROUND_COPY));
}

TR_PY_FUNCTION(copy_start)
{
    int device;
    int down;
    int cast;
    void *stream;
    PyObject *batches;
    PyObject *keep;
    if (!PyArg_ParseTuple(args, "iO&O!ppO", &device, tr_py_to_address, &stream, &PyList_Type,
                          &batches, &down, &cast, &keep))
        return NULL;
    const Py_ssize_t count = PyList_Size(batches);
    background_copy *copy = tr_py_new(1, sizeof *copy + (size_t)count * sizeof(tr_py_batch));
    if (!copy)
        return NULL;
    copy->keep = Py_NewRef(keep);
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < count; i++)
        ok = tr_py_batch_read(PyList_GetItem(batches, i), cast, &copy->batches[copy->count++]);
    tr_py_call call;
    ok = ok && TR_PY_RUN(&call, device, start(copy, stream, down));
    PyObject *capsule = ok ? PyCapsule_New(copy, BACKGROUND_COPY, destroy_capsule) : NULL;
    if (!capsule)
        free_copy(copy);
    return capsule;
}

static int to_copy(PyObject *capsule, void *copy)
{
    *(background_copy **)copy = PyCapsule_GetPointer(capsule, BACKGROUND_COPY);
    return !PyErr_Occurred();
}

TR_PY_FUNCTION(copy_has_ended)
{
    background_copy *copy;
    if (!PyArg_ParseTuple(args, "O&", to_copy, &copy))
        return NULL;
    bool done = atomic_load(&copy->succeeded);
    if (!done && tailrace_async_query(copy->job, &done) == TAILRACE_OK && !done)
        Py_RETURN_FALSE;
    Py_CLEAR(copy->keep);
    Py_RETURN_TRUE;
}

static tailrace_status await(tr_py_call *call, background_copy *copy, double seconds, bool *ended)
{
    const uint64_t start = tr_now_ns();
    for (*ended = atomic_load(&copy->succeeded); !*ended;) {
        const double left_ms = 1000 * (seconds - tr_seconds_since(start));
        const int step_ms = left_ms > WAIT_STEP_MS ? WAIT_STEP_MS
                            : left_ms > 0          ? (int)left_ms + 1
                                                   : 0;
        const tailrace_status status = tailrace_async_wait(copy->job, step_ms);
        *ended = status != TAILRACE_ERROR_TIMEOUT;
        if (*ended)
            return status;
        if (step_ms == 0)
            break;
        if (!tr_py_progress(0, 0, call))
            return TR_FAIL(TAILRACE_ERROR_CANCELLED, "the wait was interrupted");
    }
    return TAILRACE_OK;
}

TR_PY_FUNCTION(copy_wait)
{
    background_copy *copy;
    double seconds;
    bool ended = false;
    tr_py_call call;
    if (!PyArg_ParseTuple(args, "O&d", to_copy, &copy, &seconds) ||
        !TR_PY_RUN(&call, TR_PY_ANY_DEVICE, await(&call, copy, seconds, &ended)))
        return NULL;
    return PyBool_FromLong(ended);
}

PyMethodDef tr_py_copy_methods[] = {TR_PY_METHOD(copy),
                                    TR_PY_METHOD(copy_start),
                                    TR_PY_METHOD(copy_has_ended),
                                    TR_PY_METHOD(copy_wait),
                                    {0}};

/* Devices and streams. */
#include "native.h"

#include "backend/device.h"
#include "backend/stream.h"
#include "base/error.h"
#include "memory/kind.h"

#define STREAM "tailrace.stream"

/* The first call starts CUDA, which takes a second. */
TR_PY_FUNCTION(has_gpu)
{
    tr_py_call call;
    tailrace_device_info info = {0};
    if (!TR_PY_RUN(&call, TR_PY_ANY_DEVICE, tr_device_describe_current(NULL, &info)))
        return NULL;
    return PyBool_FromLong(info.backend == TAILRACE_BACKEND_CUDA);
}

TR_PY_FUNCTION(driver_failure)
{
    return Py_BuildValue("z", tr_backend_driver_failed() ? tr_backend_host_reason() : NULL);
}

TR_PY_FUNCTION(device_select)
{
    int device;
    tr_py_call call;
    if (!PyArg_ParseTuple(args, "i", &device) ||
        !TR_PY_RUN(&call, TR_PY_ANY_DEVICE, tailrace_device_select(device)))
        return NULL;
    Py_RETURN_NONE;
}

tailrace_status tr_py_find_device(void *stream, int *device)
{
    if (tr_stream_is_default(stream))
        return tailrace_device_current(device);
    tr_scope scope;
    TR_TRY(tr_stream_enter(stream, &scope, &stream));
    *device = scope.device;
    return tr_leave(&scope, TAILRACE_OK);
}

TR_PY_FUNCTION(stream_device)
{
    void *stream;
    int device;
    if (!PyArg_ParseTuple(args, "O&", tr_py_to_address, &stream))
        return NULL;
    const tailrace_status status = tr_py_find_device(stream, &device);
    return status == TAILRACE_OK ? PyLong_FromLong(device) : tr_py_raise(status);
}

TR_PY_FUNCTION(locate)
{
    void *address;
    if (!PyArg_ParseTuple(args, "O&", tr_py_to_address, &address))
        return NULL;
    tr_scope scope;
    tr_place place = {0};
    tailrace_status status = tr_enter(NULL, &scope);
    if (status == TAILRACE_OK)
        status = tr_leave(&scope, scope.backend->locate(address, &place));
    if (status != TAILRACE_OK)
        return tr_py_raise(status);
    return Py_BuildValue("si", tailrace_memory_kind_name(tr_kind_of_space(place.space)),
                         place.device);
}

static void destroy_stream(PyObject *capsule)
{
    tailrace_stream_destroy(PyCapsule_GetPointer(capsule, STREAM));
}

TR_PY_FUNCTION(stream_create)
{
    const tailrace_stream_options apart = {.struct_size = sizeof apart, .non_blocking = true};
    int device;
    tr_py_call call;
    tailrace_stream *stream;
    if (!PyArg_ParseTuple(args, "i", &device) ||
        !TR_PY_RUN(&call, device, tailrace_stream_create(&apart, &stream)))
        return NULL;
    PyObject *owner = PyCapsule_New(stream, STREAM, destroy_stream);
    if (!owner) {
        tailrace_stream_destroy(stream);
        return NULL;
    }
    return Py_BuildValue("NN", owner, PyLong_FromVoidPtr(tailrace_stream_handle(stream)));
}

tailrace_status tr_py_refuse_capture(void *stream)
{
    tr_scope scope;
    TR_TRY(tr_stream_enter(stream, &scope, &stream));
    return tr_leave(&scope, tr_refuse_capture(&scope, stream, "a call from Python"));
}

PyMethodDef tr_py_device_methods[] = {
    TR_PY_METHOD(device_select),
    TR_PY_METHOD(driver_failure),
    TR_PY_METHOD(has_gpu),
    TR_PY_METHOD(locate),
    TR_PY_METHOD(stream_create),
    TR_PY_METHOD(stream_device),
    {0},
};

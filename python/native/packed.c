/* Packed arrays, and the conversions that are offered. */
#include "view.h"

#include "base/error.h"
#include "engine/converting.h"

#define PACKED "tailrace.packed"

const tailrace_packed *tr_py_view_packed(const tr_py_view *view)
{
    return view->address == 0 && PyCapsule_IsValid(view->storage, PACKED)
               ? PyCapsule_GetPointer(view->storage, PACKED)
               : NULL;
}

/* Freeing pinned memory may wait for the device. */
static void destroy_capsule(PyObject *capsule)
{
    tailrace_packed *packed = PyCapsule_GetPointer(capsule, PACKED);
    const tr_error_text message = tr_error_save();
    PyThreadState *thread = PyEval_SaveThread();
    tailrace_packed_destroy(packed);
    PyEval_RestoreThread(thread);
    tr_error_restore(&message);
}

TR_PY_FUNCTION(pack)
{
    tailrace_pack_options options = {.struct_size = sizeof options};
    PyObject *dtype;
    const char *kind;
    if (!PyArg_ParseTuple(args, "O&O&O!s", tr_py_to_address, &options.src, tr_py_to_size,
                          &options.bytes, &PyTuple_Type, &dtype, &kind))
        return NULL;
    options.dtype = tr_py_dtype_code(dtype);
    options.kind = tr_py_kind_named(kind);
    tr_py_call call;
    tailrace_packed *packed = NULL;
    tailrace_packed_info info = {.struct_size = sizeof info};
    PyObject *owner = NULL;
    if (TR_PY_RUN(&call, TR_PY_ANY_DEVICE, tailrace_pack(&options, &packed)))
        owner = PyCapsule_New(packed, PACKED, destroy_capsule);
    if (!owner) {
        tailrace_packed_destroy(packed);
        return NULL;
    }
    tailrace_packed_describe(packed, &info);
    return Py_BuildValue("NNs", owner, PyLong_FromSize_t(info.stored_bytes),
                         tailrace_memory_kind_name(info.kind));
}

TR_PY_FUNCTION(converts)
{
    PyObject *to;
    PyObject *from;
    if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &to, &PyTuple_Type, &from))
        return NULL;
    const tr_conversion wanted = {tr_py_dtype_code(to), tr_py_dtype_code(from)};
    return PyBool_FromLong(wanted.to != wanted.from && tr_conversion_check(wanted) == TAILRACE_OK);
}

PyMethodDef tr_py_packed_methods[] = {TR_PY_METHOD(converts), TR_PY_METHOD(pack), {0}};

/* Open files, and the rows that `map` writes outside its pipeline. */
#include "native.h"

#define FILE_CAPSULE "tailrace.file"
#define CLOSED "tailrace.closed"

static void destroy_file(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, FILE_CAPSULE))
        tailrace_file_close(PyCapsule_GetPointer(capsule, FILE_CAPSULE));
}

int tr_py_to_file(PyObject *capsule, void *file)
{
    *(tailrace_file **)file =
        capsule == Py_None ? NULL : PyCapsule_GetPointer(capsule, FILE_CAPSULE);
    return !PyErr_Occurred();
}

PyObject *tr_py_from_file(tailrace_file *file, bool owned)
{
    PyObject *capsule = PyCapsule_New(file, FILE_CAPSULE, owned ? destroy_file : NULL);
    if (!capsule && owned)
        tailrace_file_close(file);
    return capsule;
}

TR_PY_FUNCTION(file_write)
{
    int device;
    void *stream;
    tailrace_file_range range;
    if (!PyArg_ParseTuple(args, "iO&O&KO&O&", &device, tr_py_to_address, &stream, tr_py_to_file,
                          &range.file, &range.offset, tr_py_to_address, &range.address,
                          tr_py_to_size, &range.bytes))
        return NULL;
    tr_py_call call;
    const tailrace_batch_options options = tr_py_batch_options(&call, stream);
    if (!TR_PY_RUN(&call, device, tailrace_file_write_batch(&range, 1, &options)))
        return NULL;
    Py_RETURN_NONE;
}

TR_PY_FUNCTION(file_commit)
{
    tailrace_file *file;
    int durable;
    tr_py_call call;
    if (!PyArg_ParseTuple(args, "O&p", tr_py_to_file, &file, &durable) ||
        !TR_PY_RUN(&call, TR_PY_ANY_DEVICE, tailrace_file_commit(file, durable)))
        return NULL;
    Py_RETURN_NONE;
}

/* A traceback may keep the capsule for long, and the file's blocks with it. */
TR_PY_FUNCTION(file_close)
{
    PyObject *capsule;
    if (!PyArg_ParseTuple(args, "O", &capsule))
        return NULL;
    destroy_file(capsule);
    return PyCapsule_SetName(capsule, CLOSED) == 0 ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef tr_py_file_methods[] = {
    TR_PY_METHOD(file_close),
    TR_PY_METHOD(file_commit),
    TR_PY_METHOD(file_write),
    {0},
};

/* The module itself, its exceptions, and conversions that every part needs. */
#include "native.h"

#include <string.h>

static PyObject *exception_for(tailrace_status status)
{
    switch (status) {
    case TAILRACE_ERROR_INVALID_ARGUMENT:
    case TAILRACE_ERROR_UNSUPPORTED:
    case TAILRACE_ERROR_BAD_FILE:
        return PyExc_ValueError;
    case TAILRACE_ERROR_OUT_OF_MEMORY:
        return PyExc_MemoryError;
    case TAILRACE_ERROR_IO:
        return PyExc_OSError;
    default:
        return PyExc_RuntimeError;
    }
}

PyObject *tr_py_raise(tailrace_status status)
{
    if (PyErr_Occurred())
        return NULL;
    const int number = tailrace_last_errno();
    const char *text = tailrace_last_error(); /* which may quote any bytes of a file or a path */
    PyObject *message = PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
    /* Given the number, OSError turns into FileNotFoundError and its like. */
    PyObject *arguments = status == TAILRACE_ERROR_IO && number != 0
                              ? Py_BuildValue("(iN)", number, message)
                              : Py_BuildValue("(N)", message);
    if (arguments)
        PyErr_SetObject(exception_for(status), arguments);
    Py_XDECREF(arguments);
    return NULL;
}

int tr_py_to_size(PyObject *number, void *size)
{
    *(size_t *)size = PyLong_AsSize_t(number);
    return !PyErr_Occurred();
}

int tr_py_to_address(PyObject *number, void *address)
{
    *(void **)address = PyLong_AsVoidPtr(number);
    return !PyErr_Occurred();
}

int tr_py_to_extents(PyObject *tuple, void *extents)
{
    tr_py_extents *all = extents;
    const Py_ssize_t count = PyTuple_Size(tuple);
    if (count > TAILRACE_MAX_DIMENSIONS)
        PyErr_Format(PyExc_ValueError, "%zd dimensions are past the limit of %d", count,
                     TAILRACE_MAX_DIMENSIONS);
    all->count = (size_t)count;
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++)
        all->strides[i] = PyLong_AsSsize_t(PyTuple_GetItem(tuple, i));
    return !PyErr_Occurred();
}

PyObject *tr_py_from_extents(const tr_py_extents *extents)
{
    PyObject *tuple = PyTuple_New((Py_ssize_t)extents->count);
    for (size_t i = 0; tuple && i < extents->count; i++) {
        PyObject *number = PyLong_FromSsize_t(extents->strides[i]);
        if (!number || PyTuple_SetItem(tuple, (Py_ssize_t)i, number) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

void *tr_py_new(Py_ssize_t count, size_t bytes_each)
{
    void *memory = PyMem_Calloc((size_t)count, bytes_each);
    if (!memory)
        PyErr_NoMemory();
    return memory;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tailrace._native", .m_size = -1};
    PyMethodDef *const parts[] = {
        tr_py_buffer_methods, tr_py_copy_methods, tr_py_device_methods,   tr_py_dlpack_methods,
        tr_py_fork_methods,   tr_py_call_methods, tr_py_pipeline_methods, tr_py_tensors_methods};
    PyObject *module = PyModule_Create(&definition);
    for (size_t i = 0; module && i < sizeof parts / sizeof(PyMethodDef *); i++) {
        if (PyModule_AddFunctions(module, parts[i]) != 0)
            Py_CLEAR(module);
    }
    if (module && PyModule_AddStringConstant(module, "version", tailrace_version()) != 0)
        Py_CLEAR(module);
    return module;
}

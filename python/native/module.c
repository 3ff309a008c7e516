/* The module itself, its exceptions, and conversions that every part needs. */
#include "native.h"

#include <string.h>

#include "base/error.h"
#include "view.h"

/* The classes of _errors.py. */
static PyObject *invalid_argument_error;
static PyObject *unsupported_error;
static PyObject *bad_file_error;

static bool import_errors(void)
{
    PyObject *errors = PyImport_ImportModule("tailrace._errors");
    if (!errors)
        return false;
    invalid_argument_error = PyObject_GetAttrString(errors, "InvalidArgumentError");
    unsupported_error = PyObject_GetAttrString(errors, "UnsupportedError");
    bad_file_error = PyObject_GetAttrString(errors, "BadFileError");
    Py_DECREF(errors);
    return invalid_argument_error && unsupported_error && bad_file_error;
}

static PyObject *exception_for(tailrace_status status)
{
    switch (status) {
    case TAILRACE_ERROR_INVALID_ARGUMENT:
        return invalid_argument_error;
    case TAILRACE_ERROR_UNSUPPORTED:
        return unsupported_error;
    case TAILRACE_ERROR_BAD_FILE:
        return bad_file_error;
    case TAILRACE_ERROR_BAD_INDEX:
        return PyExc_IndexError;
    case TAILRACE_ERROR_OUT_OF_MEMORY:
        return PyExc_MemoryError;
    case TAILRACE_ERROR_IO:
        return PyExc_OSError;
    default:
        return PyExc_RuntimeError;
    }
}

/* A message may quote any bytes of a file or a path. */
static PyObject *decode(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

/* Given a number, OSError turns into FileNotFoundError and its like. It prints its filename
 * itself, so the path is taken off the front of the message. */
static PyObject *arguments_for(tailrace_status status, const tr_error_text *error)
{
    if (status != TAILRACE_ERROR_IO || error->number == 0)
        return Py_BuildValue("(N)", decode(error->text));
    if (!error->has_path)
        return Py_BuildValue("(iN)", error->number, decode(error->text));
    const char *text = error->text;
    const size_t length = strlen(error->path);
    if (strncmp(text, error->path, length) == 0 && strncmp(text + length, ": ", 2) == 0)
        text += length + 2;
    return Py_BuildValue("(iNN)", error->number, decode(text),
                         PyUnicode_DecodeFSDefault(error->path));
}

PyObject *tr_py_raise(tailrace_status status)
{
    if (PyErr_Occurred())
        return NULL;
    const tr_error_text error = tr_error_save();
    PyObject *arguments = arguments_for(status, &error);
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

bool tr_py_check_dimensions(Py_ssize_t count)
{
    if (count > TAILRACE_MAX_DIMENSIONS)
        PyErr_Format(invalid_argument_error, "%zd dimensions are past the limit of %d", count,
                     TAILRACE_MAX_DIMENSIONS);
    return count <= TAILRACE_MAX_DIMENSIONS;
}

int tr_py_to_extents(PyObject *tuple, void *extents)
{
    tr_py_extents *all = extents;
    const Py_ssize_t count = PyTuple_Size(tuple);
    if (!tr_py_check_dimensions(count))
        return false;
    all->count = (size_t)count;
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++)
        all->strides[i] = PyLong_AsSsize_t(PyTuple_GetItem(tuple, i));
    return !PyErr_Occurred();
}

PyObject *tr_py_from_numbers(const int64_t *values, size_t count)
{
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(values[i]);
        if (!number || PyTuple_SetItem(tuple, (Py_ssize_t)i, number) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *tr_py_from_extents(const tr_py_extents *extents)
{
    return tr_py_from_numbers(extents->strides, extents->count);
}

tailrace_memory_kind tr_py_kind_named(const char *name)
{
    tailrace_memory_kind kind = TAILRACE_MEMORY_AUTO;
    for (const char *each; (each = tailrace_memory_kind_name(kind)) && strcmp(each, name) != 0;)
        kind++;
    return kind;
}

tailrace_dtype tr_py_dtype_named(const char *name)
{
    const char *each;
    for (tailrace_dtype dtype = 0; (each = tailrace_dtype_name(dtype)); dtype++) {
        if (strcmp(each, name) == 0)
            return dtype;
    }
    return TAILRACE_DTYPE_OTHER;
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
        tr_py_buffer_methods,   tr_py_copy_methods,  tr_py_device_methods,   tr_py_dlpack_methods,
        tr_py_fork_methods,     tr_py_call_methods,  tr_py_pipeline_methods, tr_py_tensors_methods,
        tr_py_file_methods,     tr_py_rows_methods,  tr_py_weights_methods,  tr_py_snapshot_methods,
        tr_py_describe_methods, tr_py_order_methods, tr_py_packed_methods,   tr_py_view_methods};
    PyObject *module = import_errors() ? PyModule_Create(&definition) : NULL;
    for (size_t i = 0; module && i < sizeof parts / sizeof(PyMethodDef *); i++) {
        if (PyModule_AddFunctions(module, parts[i]) != 0)
            Py_CLEAR(module);
    }
    if (module && !tr_py_add_view_type(module))
        Py_CLEAR(module);
    if (module && PyModule_AddStringConstant(module, "version", tailrace_version()) != 0)
        Py_CLEAR(module);
    return module;
}

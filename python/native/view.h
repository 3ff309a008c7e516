/* The fields of _view.py's View, which says where an array's elements are. */
#ifndef TR_PYTHON_VIEW_H
#define TR_PYTHON_VIEW_H

#include "native.h"

typedef struct tr_py_view {
    PyObject ob_base;
    PyObject *owner;
    PyObject *shape;   /* a tuple */
    PyObject *strides; /* a tuple, in bytes */
    PyObject *dtype;   /* a DType */
    PyObject *device;  /* a number, or None */
    PyObject *streams; /* a tuple of handles */
    PyObject *storage;
    unsigned long long address;
    bool writable;
} tr_py_view;

bool tr_py_add_view_type(PyObject *module);

/* NULL, with an exception, unless the object is a View with as many strides as extents. */
const tr_py_view *tr_py_as_view(PyObject *object);

static inline size_t tr_py_view_dimensions(const tr_py_view *view)
{
    return (size_t)PyTuple_Size(view->shape);
}

/* Fills in one extent and one stride for each dimension. False, with an exception, if it cannot. */
bool tr_py_view_read(const tr_py_view *view, size_t *shape, ptrdiff_t *strides);

/* Of a DType. After a failure an exception is set. */
size_t tr_py_dtype_bytes(PyObject *dtype);

/* TAILRACE_DTYPE_OTHER for a DType that the library has no name for. */
tailrace_dtype tr_py_dtype_code(PyObject *dtype);

/* What the view stands for, if it has no address because it is packed. Otherwise NULL. */
const tailrace_packed *tr_py_view_packed(const tr_py_view *view);

#endif

/* The base class of View, and finding the views that overlap. */
#include "view.h"

#include <structmember.h>

/* The fields of a DType. */
enum {
    DTYPE_NAME,
    DTYPE_BYTES,
    DTYPE_LAYOUT
};

static PyObject *view_type;

static int traverse(tr_py_view *view, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE((PyObject *)view));
    Py_VISIT(view->owner);
    Py_VISIT(view->storage);
    return 0;
}

static int clear(tr_py_view *view)
{
    Py_CLEAR(view->owner);
    Py_CLEAR(view->shape);
    Py_CLEAR(view->strides);
    Py_CLEAR(view->dtype);
    Py_CLEAR(view->device);
    Py_CLEAR(view->streams);
    Py_CLEAR(view->storage);
    return 0;
}

static void destroy(tr_py_view *view)
{
    PyTypeObject *type = Py_TYPE((PyObject *)view);
    PyObject_GC_UnTrack(view);
    clear(view);
    PyObject_GC_Del(view);
    Py_DECREF(type);
}

static int initialize(tr_py_view *view, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"owner",    "address", "shape",   "strides", "dtype",
                            "writable", "device",  "streams", "storage", NULL};
    tr_py_view given = {.device = Py_None, .storage = Py_None};
    int writable = true;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OKOOO|pOOO", names, &given.owner,
                                     &given.address, &given.shape, &given.strides, &given.dtype,
                                     &writable, &given.device, &given.streams, &given.storage))
        return -1;
    clear(view);
    view->owner = Py_NewRef(given.owner);
    view->shape = Py_NewRef(given.shape);
    view->strides = Py_NewRef(given.strides);
    view->dtype = Py_NewRef(given.dtype);
    view->device = Py_NewRef(given.device);
    view->streams = given.streams ? Py_NewRef(given.streams) : PyTuple_New(0);
    view->storage = Py_NewRef(given.storage);
    view->address = given.address;
    view->writable = writable;
    return 0;
}

#define MEMBER(name, type)                                                                         \
    {                                                                                              \
#name, type, offsetof(tr_py_view, name), 0, NULL                                           \
    }
#define FUNCTION_SLOT(slot, function)                                                              \
    {                                                                                              \
        slot, __extension__(void *)(function)                                                      \
    }

bool tr_py_add_view_type(PyObject *module)
{
    static PyMemberDef members[] = {MEMBER(owner, T_OBJECT_EX),   MEMBER(address, T_ULONGLONG),
                                    MEMBER(shape, T_OBJECT_EX),   MEMBER(strides, T_OBJECT_EX),
                                    MEMBER(dtype, T_OBJECT_EX),   MEMBER(writable, T_BOOL),
                                    MEMBER(device, T_OBJECT_EX),  MEMBER(streams, T_OBJECT_EX),
                                    MEMBER(storage, T_OBJECT_EX), {0}};
    static PyType_Slot slots[] = {{Py_tp_members, members},
                                  FUNCTION_SLOT(Py_tp_init, initialize),
                                  FUNCTION_SLOT(Py_tp_traverse, traverse),
                                  FUNCTION_SLOT(Py_tp_clear, clear),
                                  FUNCTION_SLOT(Py_tp_dealloc, destroy),
                                  {0}};
    static PyType_Spec spec = {"tailrace._native.View", sizeof(tr_py_view), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
                               slots};
    view_type = PyType_FromSpec(&spec);
    return view_type && PyModule_AddObjectRef(module, "View", view_type) == 0;
}

const tr_py_view *tr_py_as_view(PyObject *object)
{
    const tr_py_view *view = (const tr_py_view *)object;
    if (!object)
        return NULL;
    if (!PyObject_TypeCheck(object, (PyTypeObject *)view_type) || !view->shape ||
        !PyTuple_Check(view->shape) || PyTuple_Size(view->shape) != PyTuple_Size(view->strides)) {
        PyErr_SetString(PyExc_TypeError, "a View with a stride for each extent is needed");
        return NULL;
    }
    return tr_py_check_dimensions(PyTuple_Size(view->shape)) ? view : NULL;
}

bool tr_py_view_read(const tr_py_view *view, size_t *shape, ptrdiff_t *strides)
{
    for (Py_ssize_t i = 0, count = PyTuple_Size(view->shape); i < count; i++) {
        shape[i] = PyLong_AsSize_t(PyTuple_GetItem(view->shape, i));
        strides[i] = PyLong_AsSsize_t(PyTuple_GetItem(view->strides, i));
    }
    return !PyErr_Occurred();
}

size_t tr_py_dtype_bytes(PyObject *dtype)
{
    PyObject *bytes = PyTuple_GetItem(dtype, DTYPE_BYTES);
    return bytes ? PyLong_AsSize_t(bytes) : 0;
}

tailrace_dtype tr_py_dtype_code(PyObject *dtype)
{
    if (PyTuple_GetItem(dtype, DTYPE_LAYOUT) != Py_None)
        return TAILRACE_DTYPE_OTHER;
    PyObject *wanted = PyTuple_GetItem(dtype, DTYPE_NAME);
    const char *name;
    for (tailrace_dtype code = TAILRACE_DTYPE_BOOL; (name = tailrace_dtype_name(code)); code++) {
        if (PyUnicode_CompareWithASCIIString(wanted, name) == 0)
            return code;
    }
    return TAILRACE_DTYPE_OTHER;
}

/* From a view's lowest byte to just past its highest. They are equal if it has no bytes. */
typedef struct reach {
    uintptr_t start;
    uintptr_t end;
    Py_ssize_t number;
} reach;

static bool measure(PyObject *object, reach *found)
{
    size_t shape[TAILRACE_MAX_DIMENSIONS];
    ptrdiff_t strides[TAILRACE_MAX_DIMENSIONS];
    const tr_py_view *view = tr_py_as_view(object);
    if (!view || !tr_py_view_read(view, shape, strides))
        return false;
    const size_t element = tr_py_dtype_bytes(view->dtype);
    bool empty = element == 0 || tr_py_view_packed(view);
    found->start = view->address;
    found->end = view->address + element;
    for (size_t i = 0, count = tr_py_view_dimensions(view); i < count; i++) {
        empty |= shape[i] == 0;
        *(strides[i] < 0 ? &found->start : &found->end) += (shape[i] - 1) * (size_t)strides[i];
    }
    if (empty)
        found->end = found->start;
    return !PyErr_Occurred();
}

static int by_start(const void *first, const void *second)
{
    const reach *a = first;
    const reach *b = second;
    return (a->start > b->start) - (a->start < b->start);
}

static bool add_cluster(PyObject *clusters, const reach *members, size_t count)
{
    PyObject *numbers = PyList_New((Py_ssize_t)count);
    bool ok = numbers != NULL;
    for (size_t i = 0; ok && i < count; i++) {
        PyObject *number = PyLong_FromSsize_t(members[i].number);
        ok = number && PyList_SetItem(numbers, (Py_ssize_t)i, number) == 0;
    }
    ok = ok && PyList_Append(clusters, numbers) == 0;
    Py_XDECREF(numbers);
    return ok;
}

static PyObject *cluster(reach *reaches, size_t count)
{
    qsort(reaches, count, sizeof *reaches, by_start);
    PyObject *clusters = PyList_New(0);
    for (size_t first = 0, next; clusters && first < count; first = next) {
        uintptr_t end = reaches[first].end;
        for (next = first + 1; next < count && reaches[next].start < end; next++)
            end = reaches[next].end > end ? reaches[next].end : end;
        if (next - first > 1 && !add_cluster(clusters, &reaches[first], next - first))
            Py_CLEAR(clusters);
    }
    return clusters;
}

TR_PY_FUNCTION(overlapping)
{
    PyObject *views;
    if (!PyArg_ParseTuple(args, "O!", &PyList_Type, &views))
        return NULL;
    reach *reaches = tr_py_new(PyList_Size(views), sizeof *reaches);
    size_t count = 0;
    bool ok = reaches != NULL;
    for (Py_ssize_t i = 0; ok && i < PyList_Size(views); i++) {
        reaches[count].number = i;
        ok = measure(PyList_GetItem(views, i), &reaches[count]);
        count += reaches[count].start != reaches[count].end;
    }
    PyObject *clusters = ok ? cluster(reaches, count) : NULL;
    PyMem_Free(reaches);
    return clusters;
}

PyMethodDef tr_py_view_methods[] = {TR_PY_METHOD(overlapping), {0}};

/* Making Views of the arrays that have a protocol in C: NumPy's by its array interface, and
 * PyTorch's, new ones too, by DLPack's exchange API. _protocols.py takes the others, and explains
 * refusals. */
#include "view.h"

#include <string.h>

#include "dlpack_abi.h"

/* What `__array_struct__` points to, by version 3 of NumPy's array interface. */
typedef struct array_interface {
    int two;
    int dimensions;
    char kind;
    int element_bytes;
    int flags;
    const int64_t *shape;
    const int64_t *strides;
    void *data;
} array_interface;

#define ARRAY_IS_WRITABLE 0x400

_Static_assert(sizeof(int64_t) == sizeof(Py_intptr_t), "NumPy's extents are as DLPack's");

/* Given by describe_with. */
static PyObject *view_class;
static PyObject *numpy_class;
static PyObject *tensor_classes; /* a dict, with the capsule of each one's exchange API */
static PyObject *dtype_from_numpy;
static PyObject *dtype_from_dlpack;

static struct {
    PyObject *array_struct, *dtype, *is_neg, *is_conj, *untyped_storage, *data_ptr, *nbytes;
} names;

typedef struct numbers {
    PyObject *tuple;
    int count;
    int64_t values[TAILRACE_MAX_DIMENSIONS];
} numbers;

/* The arrays of a list are often alike, so what was made for one is kept for the next. */
typedef struct describer {
    bool fresh; /* the tensors have just been allocated, and need no checks */
    numbers shape;
    numbers strides;
    numbers streams;
    PyObject *dtype;
    PyObject *whole_bytes; /* PyTorch's int8 or uint8 */
    PyObject *storage;
    uintptr_t storage_start;
    size_t storage_bytes;
} describer;

static void replace(PyObject **place, PyObject *owned)
{
    Py_XDECREF(*place);
    *place = owned;
}

static bool set_numbers(numbers *n, const int64_t *values, int count, int64_t scale)
{
    bool same = n->tuple && n->count == count;
    n->count = count;
    for (int i = 0; i < count; i++) {
        int64_t value;
        /* Only the stride of an axis that is never stepped along can be so large. */
        if (__builtin_mul_overflow(values[i], scale, &value))
            value = 0;
        same = same && n->values[i] == value;
        n->values[i] = value;
    }
    if (!same)
        replace(&n->tuple, tr_py_from_numbers(n->values, (size_t)count));
    return n->tuple != NULL;
}

/* A view on the host, with the describer's shape and strides. */
static tr_py_view *new_view(const describer *d, PyObject *owner, uintptr_t address, PyObject *dtype)
{
    tr_py_view *view = (tr_py_view *)PyType_GenericAlloc((PyTypeObject *)view_class, 0);
    if (!view)
        return NULL;
    view->owner = Py_NewRef(owner);
    view->shape = Py_NewRef(d->shape.tuple);
    view->strides = Py_NewRef(d->strides.tuple);
    view->dtype = Py_NewRef(dtype);
    view->device = Py_NewRef(Py_None);
    view->streams = PyTuple_New(0);
    view->storage = Py_NewRef(Py_None);
    view->address = address;
    view->writable = true;
    return view;
}

/* NumPy clears the interface's flags for a dtype that has fields. */
static bool is_writable(PyObject *array, const array_interface *interface)
{
    if (interface->flags & ARRAY_IS_WRITABLE)
        return true;
    PyObject *flags = PyObject_GetAttrString(array, "flags");
    PyObject *answer = flags ? PyObject_GetAttrString(flags, "writeable") : NULL;
    const bool writable = answer == Py_True;
    Py_XDECREF(answer);
    Py_XDECREF(flags);
    PyErr_Clear();
    return writable;
}

static tr_py_view *describe_numpy(describer *d, PyObject *array)
{
    PyObject *layout = PyObject_GetAttr(array, names.dtype);
    PyObject *dtype = layout ? PyObject_CallFunctionObjArgs(dtype_from_numpy, layout, NULL) : NULL;
    PyObject *capsule = dtype ? PyObject_GetAttr(array, names.array_struct) : NULL;
    const array_interface *a = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
    tr_py_view *view = NULL;
    if (a && tr_py_check_dimensions(a->dimensions) &&
        set_numbers(&d->shape, a->shape, a->dimensions, 1) &&
        set_numbers(&d->strides, a->strides, a->dimensions, 1))
        view = new_view(d, array, (uintptr_t)a->data, dtype);
    if (view)
        view->writable = is_writable(array, a);
    Py_XDECREF(capsule);
    Py_XDECREF(dtype);
    Py_XDECREF(layout);
    return view;
}

static bool answers_false(PyObject *object, PyObject *method)
{
    PyObject *answer = PyObject_CallMethodObjArgs(object, method, NULL);
    const bool is_false = answer == Py_False;
    Py_XDECREF(answer);
    return is_false;
}

static bool ask_size(PyObject *object, PyObject *method, size_t *size)
{
    PyObject *answer = PyObject_CallMethodObjArgs(object, method, NULL);
    const bool ok = answer && tr_py_to_size(answer, size);
    Py_XDECREF(answer);
    return ok;
}

static bool find_storage(describer *d, PyObject *tensor)
{
    PyObject *storage = PyObject_CallMethodObjArgs(tensor, names.untyped_storage, NULL);
    const bool known = storage == d->storage;
    replace(&d->storage, storage);
    if (storage && !known &&
        !(ask_size(storage, names.data_ptr, &d->storage_start) &&
          ask_size(storage, names.nbytes, &d->storage_bytes)))
        Py_CLEAR(d->storage);
    return d->storage != NULL;
}

/* DLPack does not tell of a storage that has been shrunk, as sharded training does. */
static bool lies_in_storage(const describer *d, uintptr_t address, size_t element_bytes)
{
    size_t end = address - d->storage_start + element_bytes;
    for (int i = 0; i < d->shape.count; i++) {
        if (d->shape.values[i] == 0)
            return true;
        end += (size_t)(d->shape.values[i] - 1) * (size_t)d->strides.values[i];
    }
    return d->storage_start != 0 && address >= d->storage_start && end <= d->storage_bytes;
}

/* The latest answer is kept between calls, under the GIL. */
static bool find_dtype(describer *d, DLDataType code)
{
    static DLDataType latest_code;
    static PyObject *latest;
    if (!latest || memcmp(&code, &latest_code, sizeof code) != 0) {
        replace(&latest, PyObject_CallFunction(dtype_from_dlpack, "((iii))", code.code, code.bits,
                                               code.lanes));
        latest_code = code;
    }
    replace(&d->dtype, Py_XNewRef(latest));
    return latest != NULL;
}

/* DLPack gives PyTorch's integers of 1 to 7 bits the codes of those of 8. */
static bool has_its_bits(describer *d, PyObject *tensor, DLDataType code)
{
    if (code.bits != 8 || (code.code != kDLInt && code.code != kDLUInt))
        return true;
    PyObject *dtype = PyObject_GetAttr(tensor, names.dtype);
    if (dtype != d->whole_bytes) {
        PyObject *name = dtype ? PyObject_Str(dtype) : NULL;
        const char *wanted = code.code == kDLInt ? "torch.int8" : "torch.uint8";
        const bool has = name && PyUnicode_CompareWithASCIIString(name, wanted) == 0;
        replace(&d->whole_bytes, has ? Py_NewRef(dtype) : NULL);
        Py_XDECREF(name);
    }
    Py_XDECREF(dtype);
    return d->whole_bytes != NULL;
}

static bool find_stream(describer *d, const DLPackExchangeAPI *api, DLDevice device)
{
    const tr_backend *backend;
    void *stream = NULL;
    return device.device_type == kDLCUDA && tr_backend_get(&backend) == TAILRACE_OK &&
           backend->id == TAILRACE_BACKEND_CUDA &&
           api->current_work_stream(device.device_type, device.device_id, &stream) == 0 &&
           set_numbers(&d->streams, &(int64_t){(intptr_t)stream}, 1, 1);
}

static tr_py_view *describe_tensor(describer *d, PyObject *tensor, const DLPackExchangeAPI *api)
{
    DLTensor t;
    if (!api || api->header.version.major != DLPACK_MAJOR_VERSION ||
        !api->dltensor_from_py_object_no_sync ||
        api->dltensor_from_py_object_no_sync(tensor, &t) != 0)
        return NULL;
    /* The shape and strides are the tensor's own, so they are read before any Python runs. */
    const uintptr_t address = (uintptr_t)t.data + t.byte_offset;
    const int element_bytes = t.dtype.bits * t.dtype.lanes / 8;
    const bool on_gpu = t.device.device_type != kDLCPU;
    if (t.ndim > TAILRACE_MAX_DIMENSIONS || (t.ndim > 0 && !t.strides) ||
        !set_numbers(&d->shape, t.shape, t.ndim, 1) ||
        !set_numbers(&d->strides, t.strides, t.ndim, element_bytes) || !find_dtype(d, t.dtype) ||
        (on_gpu && !find_stream(d, api, t.device)))
        return NULL;

    /* Nor does DLPack tell of a sign or a conjugation that has yet to be applied. */
    if (!d->fresh &&
        !(has_its_bits(d, tensor, t.dtype) && answers_false(tensor, names.is_neg) &&
          (t.dtype.code != kDLComplex || answers_false(tensor, names.is_conj)) &&
          find_storage(d, tensor) && lies_in_storage(d, address, (size_t)element_bytes)))
        return NULL;

    tr_py_view *view = new_view(d, tensor, address, d->dtype);
    if (view && !d->fresh)
        replace(&view->storage, Py_NewRef(d->storage));
    if (view && on_gpu) {
        replace(&view->device, PyLong_FromLong(t.device.device_id));
        replace(&view->streams, Py_NewRef(d->streams.tuple));
    }
    return view;
}

/* Gives a View or None. Only an interruption, such as Ctrl-C, is a failure. */
static PyObject *describe_one(describer *d, PyObject *array)
{
    PyObject *class = (PyObject *)Py_TYPE(array);
    PyObject *api;
    tr_py_view *view = NULL;
    if (class == numpy_class)
        view = describe_numpy(d, array);
    else if ((api = PyDict_GetItem(tensor_classes, class)))
        view = describe_tensor(d, array, PyCapsule_GetPointer(api, "dlpack_exchange_api"));
    if (view || (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)))
        return (PyObject *)view;
    PyErr_Clear();
    Py_RETURN_NONE;
}

static void end_describing(const describer *d)
{
    Py_XDECREF(d->shape.tuple);
    Py_XDECREF(d->strides.tuple);
    Py_XDECREF(d->streams.tuple);
    Py_XDECREF(d->dtype);
    Py_XDECREF(d->whole_bytes);
    Py_XDECREF(d->storage);
}

TR_PY_FUNCTION(describe)
{
    PyObject *list;
    int fresh = false;
    if (!PyArg_ParseTuple(args, "O!|p", &PyList_Type, &list, &fresh))
        return NULL;
    /* Describing may run Python, and so another thread that changes the caller's list. */
    PyObject *arrays = PyList_AsTuple(list);
    if (!arrays)
        return NULL;
    describer d = {.fresh = fresh};
    const Py_ssize_t count = PyTuple_Size(arrays);
    PyObject *views = PyList_New(count);
    bool all = true;
    for (Py_ssize_t i = 0; views && i < count; i++) {
        PyObject *view = describe_one(&d, PyTuple_GetItem(arrays, i));
        all &= view != Py_None;
        if (!view || PyList_SetItem(views, i, view) != 0)
            Py_CLEAR(views);
    }
    end_describing(&d);
    Py_DECREF(arrays);
    PyObject *result = views ? PyTuple_Pack(2, views, all ? Py_True : Py_False) : NULL;
    Py_XDECREF(views);
    return result;
}

/* The shape and the dense strides, in elements. PyTorch refuses a shape that overflows them. */
static PyObject *dense_layout(const tr_py_view *like, numbers *steps)
{
    size_t shape[TAILRACE_MAX_DIMENSIONS];
    ptrdiff_t strides[TAILRACE_MAX_DIMENSIONS];
    if (!tr_py_view_read(like, shape, strides))
        return NULL;
    const int dimensions = (int)tr_py_view_dimensions(like);
    size_t step = 1;
    for (int i = dimensions; i-- > 0; step *= shape[i] ? shape[i] : 1)
        strides[i] = (ptrdiff_t)step;
    return set_numbers(steps, strides, dimensions, 1) ? PyTuple_Pack(2, like->shape, steps->tuple)
                                                      : NULL;
}

static PyObject *new_tensor(PyObject *object, PyObject *empty_strided, PyObject *keywords_for,
                            numbers *steps)
{
    const tr_py_view *like = tr_py_as_view(object);
    PyObject *keywords = like ? PyObject_GetItem(keywords_for, like->dtype) : NULL;
    PyObject *layout = keywords ? dense_layout(like, steps) : NULL;
    PyObject *tensor = layout ? PyObject_Call(empty_strided, layout, keywords) : NULL;
    Py_XDECREF(layout);
    Py_XDECREF(keywords);
    return tensor;
}

TR_PY_FUNCTION(tensors_like)
{
    PyObject *views;
    PyObject *empty_strided;
    PyObject *keywords_for;
    if (!PyArg_ParseTuple(args, "O!OO", &PyList_Type, &views, &empty_strided, &keywords_for))
        return NULL;
    describer d = {.fresh = true};
    numbers steps = {0};
    const Py_ssize_t count = PyList_Size(views);
    PyObject *made = PyList_New(count);
    for (Py_ssize_t i = 0; made && made != Py_None && i < count; i++) {
        PyObject *tensor =
            new_tensor(PyList_GetItem(views, i), empty_strided, keywords_for, &steps);
        PyObject *view = tensor ? describe_one(&d, tensor) : NULL;
        Py_XDECREF(tensor);
        if (view && view != Py_None)
            PyList_SetItem(made, i, view);
        else
            replace(&made, view);
    }
    Py_XDECREF(steps.tuple);
    end_describing(&d);
    return made;
}

TR_PY_FUNCTION(describe_with)
{
    if (!PyArg_ParseTuple(args, "OOO!OO", &view_class, &numpy_class, &PyDict_Type, &tensor_classes,
                          &dtype_from_numpy, &dtype_from_dlpack))
        return NULL;
    Py_INCREF(args); /* which keeps them for good */
    names.array_struct = PyUnicode_InternFromString("__array_struct__");
    names.dtype = PyUnicode_InternFromString("dtype");
    names.is_neg = PyUnicode_InternFromString("is_neg");
    names.is_conj = PyUnicode_InternFromString("is_conj");
    names.untyped_storage = PyUnicode_InternFromString("untyped_storage");
    names.data_ptr = PyUnicode_InternFromString("data_ptr");
    names.nbytes = PyUnicode_InternFromString("nbytes");
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

PyMethodDef tr_py_describe_methods[] = {
    TR_PY_METHOD(describe), TR_PY_METHOD(describe_with), TR_PY_METHOD(tensors_like), {0}};

/* Reading and saving .npy and safetensors files. */
#include "native.h"

#include <string.h>

#include "base/error.h"
#include "file/file.h"
#include "formats/npy_tensor.h"
#include "tensors/folder.h"
#include "tensors/header.h"
#include "tensors/tensors.h"

#define TENSORS "tailrace.tensors"
#define CLOSED "tailrace.closed"

static void destroy_tensors(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, TENSORS))
        tailrace_tensors_close(PyCapsule_GetPointer(capsule, TENSORS));
}

static PyObject *describe_tensor(const tr_stored_tensor *stored, size_t swap_unit)
{
    const tailrace_tensor *tensor = &stored->tensor;
    tr_py_extents shape;
    shape.count = tensor->dimensions;
    for (size_t i = 0; i < shape.count; i++)
        shape.sizes[i] = tensor->shape[i];
    return Py_BuildValue("sszNNnKn", tensor->name, tailrace_dtype_name(tensor->dtype),
                         tensor->dtype == TAILRACE_DTYPE_OTHER ? tensor->descr : NULL,
                         tr_py_from_extents(&shape), PyBool_FromLong(tensor->fortran_order),
                         (Py_ssize_t)stored->file, (unsigned long long)stored->offset,
                         (Py_ssize_t)swap_unit);
}

static PyObject *describe_pairs(const tr_pairs *pairs)
{
    PyObject *list = PyList_New((Py_ssize_t)pairs->count);
    for (size_t i = 0; list && i < pairs->count; i++) {
        PyObject *pair = Py_BuildValue("ss", pairs->items[i].key, pairs->items[i].value);
        if (!pair || PyList_SetItem(list, (Py_ssize_t)i, pair) != 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *describe_files(const tailrace_tensors *tensors)
{
    PyObject *list = PyList_New((Py_ssize_t)tensors->files.count);
    for (size_t i = 0; list && i < tensors->files.count; i++) {
        tailrace_file *file = tensors->files.items[i];
        PyObject *entry = Py_BuildValue("Ny", tr_py_from_file(file, false), file->name);
        if (!entry || PyList_SetItem(list, (Py_ssize_t)i, entry) != 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *describe_all(PyObject *owner, const tailrace_tensors *tensors)
{
    const tr_catalog *catalog = &tensors->catalog;
    PyObject *list = PyList_New((Py_ssize_t)catalog->tensors.count);
    for (size_t i = 0; list && i < catalog->tensors.count; i++) {
        const tr_stored_tensor *stored = &catalog->tensors.items[i];
        PyObject *tensor = describe_tensor(stored, tensors->swap_unit);
        if (!tensor || PyList_SetItem(list, (Py_ssize_t)i, tensor) != 0)
            Py_CLEAR(list);
    }
    const bool seekable = tensors->files.count == 0 || tensors->files.items[0]->seekable;
    return Py_BuildValue("ONNNNN", owner, PyBool_FromLong(tensors->format == TAILRACE_FORMAT_NPY),
                         PyBool_FromLong(seekable), describe_files(tensors), list,
                         describe_pairs(&catalog->metadata));
}

TR_PY_FUNCTION(tensors_choose)
{
    const char *path;
    char chosen[PATH_MAX];
    tr_py_call call;
    if (!PyArg_ParseTuple(args, "y", &path) ||
        !TR_PY_RUN(&call, TR_PY_ANY_DEVICE, tr_folder_resolve(&path, chosen)))
        return NULL;
    return PyBytes_FromString(path);
}

static tailrace_status read_header(const char *path, tr_header *header)
{
    tailrace_file *file;
    TR_TRY(tailrace_file_open(path, &file));
    const tailrace_status status = tr_header_read(file, NULL, header);
    tailrace_file_close(file);
    return status;
}

TR_PY_FUNCTION(index_read)
{
    const char *path;
    if (!PyArg_ParseTuple(args, "y", &path))
        return NULL;
    tr_py_call call;
    tr_header header = {0};
    PyObject *result = TR_PY_RUN(&call, TR_PY_ANY_DEVICE, read_header(path, &header))
                           ? describe_pairs(&header.index.weight_map)
                           : NULL;
    tr_header_free(&header);
    return result;
}

TR_PY_FUNCTION(file_wrap)
{
    int descriptor;
    const char *name;
    if (!PyArg_ParseTuple(args, "iy", &descriptor, &name))
        return NULL;
    tailrace_file *file;
    const tailrace_status status = tailrace_file_wrap(descriptor, name, &file);
    return status == TAILRACE_OK ? tr_py_from_file(file, true) : tr_py_raise(status);
}

TR_PY_FUNCTION(npy_measure)
{
    const char *prefix;
    Py_ssize_t length;
    if (!PyArg_ParseTuple(args, "y#", &prefix, &length))
        return NULL;
    size_t bytes;
    const tailrace_status status = tr_npy_measure(prefix, (size_t)length, &bytes);
    return status == TAILRACE_OK ? PyLong_FromSize_t(bytes) : tr_py_raise(status);
}

TR_PY_FUNCTION(npy_describe)
{
    const char *header;
    Py_ssize_t length;
    if (!PyArg_ParseTuple(args, "y#", &header, &length))
        return NULL;
    tr_npy array;
    tr_catalog catalog = {0};
    tailrace_status status = tr_npy_parse(header, (size_t)length, &array);
    if (status == TAILRACE_OK)
        status = tr_npy_add_to_catalog(&array, &catalog);
    PyObject *result =
        status == TAILRACE_OK
            ? Py_BuildValue("Nn", describe_tensor(catalog.tensors.items, tr_npy_swap_unit(&array)),
                            (Py_ssize_t)array.data_bytes)
            : tr_py_raise(status);
    tr_catalog_free(&catalog);
    return result;
}

TR_PY_FUNCTION(tensors_open)
{
    const char *path;
    tr_py_call call;
    tailrace_tensors *tensors;
    if (!PyArg_ParseTuple(args, "y", &path) ||
        !TR_PY_RUN(&call, TR_PY_ANY_DEVICE,
                   tr_tensors_open_watched(path, tr_py_progress, &call, &tensors)))
        return NULL;
    PyObject *owner = PyCapsule_New(tensors, TENSORS, destroy_tensors);
    if (!owner) {
        tailrace_tensors_close(tensors);
        return NULL;
    }
    PyObject *result = describe_all(owner, tensors);
    Py_DECREF(owner);
    return result;
}

TR_PY_FUNCTION(tensors_close)
{
    PyObject *capsule;
    if (!PyArg_ParseTuple(args, "O", &capsule))
        return NULL;
    destroy_tensors(capsule);
    return PyCapsule_SetName(capsule, CLOSED) == 0 ? Py_NewRef(Py_None) : NULL;
}

/* The arrays of one read, and the memory of their shapes and strides. */
typedef struct reading {
    tr_py_call call;
    PyObject *progress;
    size_t reported;
    tr_file_array *arrays;
    size_t **axes;
} reading;

static bool parse_array(PyObject *item, tr_file_array *array, size_t **axes)
{
    unsigned long long offset;
    const char *to = NULL;
    const char *from = NULL;
    tr_py_extents given[3]; /* the shape, and the strides in memory and in the file */
    if (!PyArg_ParseTuple(item, "O&KO&O&|O&ssO&O&O&", tr_py_to_file, &array->file, &offset,
                          tr_py_to_address, &array->dst, tr_py_to_size, &array->element_bytes,
                          tr_py_to_size, &array->swap_unit, &to, &from, tr_py_to_extents, &given[0],
                          tr_py_to_extents, &given[1], tr_py_to_extents, &given[2]))
        return false;
    array->offset = offset;
    if (!from)
        return true;
    const size_t count = given[0].count;
    *axes = tr_py_new(3 * (Py_ssize_t)count, sizeof **axes);
    if (!*axes)
        return false;
    for (size_t i = 0; i < 3; i++)
        memcpy(*axes + i * count, given[i].sizes, count * sizeof **axes);
    array->conversion = (tr_conversion){tr_py_dtype_named(to), tr_py_dtype_named(from)};
    if (array->conversion.to == array->conversion.from && strcmp(to, from) != 0) {
        PyErr_Format(PyExc_TypeError, "there is no conversion from %s to %s", from, to);
        return false;
    }
    array->dimensions = count;
    array->shape = *axes;
    array->dst_strides = (ptrdiff_t *)*axes + count;
    array->src_strides = (ptrdiff_t *)*axes + 2 * count;
    return true;
}

static bool report(size_t done, size_t count, void *user)
{
    reading *all = user;
    if (!tr_py_progress(done, count, &all->call))
        return false;
    if (all->progress == Py_None)
        return true;
    PyEval_RestoreThread(all->call.thread);
    PyObject *result =
        PyObject_CallFunction(all->progress, "n", (Py_ssize_t)(done - all->reported));
    all->reported = done;
    Py_XDECREF(result);
    all->call.thread = PyEval_SaveThread();
    return result != NULL;
}

TR_PY_FUNCTION(arrays_read)
{
    int device;
    PyObject *list;
    reading all = {0};
    tailrace_batch_options options = {sizeof options, .progress = report, .user = &all};
    if (!PyArg_ParseTuple(args, "iO&O!O", &device, tr_py_to_address, &options.stream, &PyList_Type,
                          &list, &all.progress))
        return NULL;
    const Py_ssize_t count = PyList_Size(list);
    all.arrays = tr_py_new(count, sizeof *all.arrays);
    all.axes = tr_py_new(count, sizeof *all.axes);
    bool ok = all.arrays && all.axes;
    for (Py_ssize_t i = 0; ok && i < count; i++)
        ok = parse_array(PyList_GetItem(list, i), &all.arrays[i], &all.axes[i]);
    ok = ok && TR_PY_RUN(&all.call, device,
                         tr_file_read_arrays(all.arrays, (size_t)count, device == TR_PY_ANY_DEVICE,
                                             &options));
    for (Py_ssize_t i = 0; all.axes && i < count; i++)
        PyMem_Free(all.axes[i]);
    PyMem_Free((void *)all.axes);
    PyMem_Free(all.arrays);
    return ok ? Py_NewRef(Py_None) : NULL;
}

/* What is to be saved. Its strings belong to the Python lists that it was parsed from. */
typedef struct contents {
    tailrace_tensor *tensors;
    tr_py_extents *shapes;
    const void **addresses;
    size_t count;
    tailrace_metadata *metadata;
    size_t metadata_count;
} contents;

static bool parse_tensor(PyObject *item, contents *all, size_t index)
{
    tailrace_tensor *tensor = &all->tensors[index];
    const char *dtype;
    int fortran_order;
    if (!PyArg_ParseTuple(item, "sszO&pO&O&", &tensor->name, &dtype, &tensor->descr,
                          tr_py_to_extents, &all->shapes[index], &fortran_order, tr_py_to_size,
                          &tensor->bytes, tr_py_to_address, &all->addresses[index]))
        return false;
    tensor->struct_size = sizeof *tensor;
    tensor->dtype = tr_py_dtype_named(dtype);
    tensor->dimensions = all->shapes[index].count;
    tensor->shape = all->shapes[index].sizes;
    tensor->fortran_order = fortran_order;
    return true;
}

static bool parse_contents(PyObject *tensors, PyObject *metadata, contents *all)
{
    const Py_ssize_t count = PyList_Size(tensors);
    const Py_ssize_t pairs = PyList_Size(metadata);
    *all = (contents){
        tr_py_new(count, sizeof *all->tensors),   tr_py_new(count, sizeof *all->shapes),
        tr_py_new(count, sizeof *all->addresses), (size_t)count,
        tr_py_new(pairs, sizeof *all->metadata),  (size_t)pairs,
    };
    bool ok = all->tensors && all->shapes && all->addresses && all->metadata;
    for (Py_ssize_t i = 0; ok && i < count; i++)
        ok = parse_tensor(PyList_GetItem(tensors, i), all, (size_t)i);
    for (Py_ssize_t i = 0; ok && i < pairs; i++)
        ok = PyArg_ParseTuple(PyList_GetItem(metadata, i), "ss", &all->metadata[i].key,
                              &all->metadata[i].value);
    return ok;
}

static tailrace_status save(const char *path, bool npy, const contents *all,
                            const tailrace_batch_options *options)
{
    if (npy && all->count == 1)
        return tailrace_npy_save(path, all->tensors, all->addresses[0], options);
    return tailrace_safetensors_save(path, all->tensors, all->addresses, all->count, all->metadata,
                                     all->metadata_count, options);
}

TR_PY_FUNCTION(tensors_save)
{
    int device;
    int npy;
    int durable;
    void *stream;
    const char *path;
    PyObject *tensors;
    PyObject *metadata;
    if (!PyArg_ParseTuple(args, "iO&ypO!O!p", &device, tr_py_to_address, &stream, &path, &npy,
                          &PyList_Type, &tensors, &PyList_Type, &metadata, &durable))
        return NULL;
    contents all;
    tr_py_call call;
    tailrace_batch_options options = tr_py_batch_options(&call, stream);
    options.durable = durable;
    const bool ok = parse_contents(tensors, metadata, &all) &&
                    TR_PY_RUN(&call, device, save(path, npy, &all, &options));
    PyMem_Free(all.tensors);
    PyMem_Free(all.shapes);
    PyMem_Free((void *)all.addresses);
    PyMem_Free(all.metadata);
    return ok ? Py_NewRef(Py_None) : NULL;
}

/* The caller closes the file, also after a failure. */
static tailrace_status start_npy(tr_py_call *call, const char *path, const tailrace_tensor *tensor,
                                 bool durable, tailrace_file **file, size_t *header_bytes)
{
    char *header;
    tailrace_status status = tr_npy_write_tensor(tensor, &header, header_bytes);
    if (status != TAILRACE_OK) {
        tr_error_prefix("%s: cannot save the array", path);
        return status;
    }
    status = tr_file_create_watched(path, tr_py_progress, call, file);
    if (status == TAILRACE_OK) {
        (*file)->will_flush |= durable;
        status = tailrace_file_reserve(*file, *header_bytes + tensor->bytes);
    }
    if (status == TAILRACE_OK)
        status = tr_file_write_watched((tailrace_file_range){*file, 0, header, *header_bytes},
                                       &(tr_meter){.progress = tr_py_progress, .user = call});
    free(header);
    return status;
}

TR_PY_FUNCTION(npy_create)
{
    const char *path;
    PyObject *described;
    int durable;
    tailrace_tensor tensor;
    tr_py_extents shape;
    const void *unused;
    contents one = {.tensors = &tensor, .shapes = &shape, .addresses = &unused};
    if (!PyArg_ParseTuple(args, "yOp", &path, &described, &durable) ||
        !parse_tensor(described, &one, 0))
        return NULL;
    tr_py_call call;
    tailrace_file *file = NULL;
    size_t header_bytes;
    if (!TR_PY_RUN(&call, TR_PY_ANY_DEVICE,
                   start_npy(&call, path, &tensor, durable, &file, &header_bytes))) {
        tailrace_file_close(file);
        return NULL;
    }
    return Py_BuildValue("Nn", tr_py_from_file(file, true), (Py_ssize_t)header_bytes);
}

PyMethodDef tr_py_tensors_methods[] = {
    TR_PY_METHOD(arrays_read),
    TR_PY_METHOD(file_wrap),
    TR_PY_METHOD(index_read),
    TR_PY_METHOD(npy_create),
    TR_PY_METHOD(npy_describe),
    TR_PY_METHOD(npy_measure),
    TR_PY_METHOD(tensors_choose),
    TR_PY_METHOD(tensors_close),
    TR_PY_METHOD(tensors_open),
    TR_PY_METHOD(tensors_save),
    {0},
};

/* Reading and saving .npy and safetensors files. */
#include "native.h"

#include <string.h>

#include "base/error.h"
#include "file/file.h"
#include "formats/npy_tensor.h"
#include "tensors/tensors.h"

#define TENSORS "tailrace.tensors"
#define CLOSED "tailrace.closed"

static void destroy_tensors(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, TENSORS))
        tailrace_tensors_close(PyCapsule_GetPointer(capsule, TENSORS));
}

static PyObject *describe_tensor(const tailrace_tensors *tensors, size_t index)
{
    tailrace_tensor tensor = {.struct_size = sizeof tensor};
    const tailrace_status status = tailrace_tensors_get(tensors, index, &tensor);
    if (status != TAILRACE_OK)
        return tr_py_raise(status);
    tr_py_extents shape = {.count = tensor.dimensions};
    for (size_t i = 0; i < shape.count; i++)
        shape.sizes[i] = tensor.shape[i];
    return Py_BuildValue("sszNN", tensor.name, tailrace_dtype_name(tensor.dtype), tensor.descr,
                         tr_py_from_extents(&shape), PyBool_FromLong(tensor.fortran_order));
}

static PyObject *describe_all(PyObject *owner, const tailrace_tensors *tensors)
{
    tailrace_tensors_info info = {.struct_size = sizeof info};
    const tailrace_status status = tailrace_tensors_describe(tensors, &info);
    if (status != TAILRACE_OK)
        return tr_py_raise(status);
    PyObject *list = PyList_New((Py_ssize_t)info.count);
    for (size_t i = 0; list && i < info.count; i++) {
        PyObject *tensor = describe_tensor(tensors, i);
        if (!tensor || PyList_SetItem(list, (Py_ssize_t)i, tensor) != 0)
            Py_CLEAR(list);
    }
    const bool seekable = info.files == 0 || tensors->files.items[0]->seekable;
    return Py_BuildValue("ONNN", owner, PyBool_FromLong(info.format == TAILRACE_FORMAT_NPY),
                         PyBool_FromLong(seekable), list);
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

TR_PY_FUNCTION(npy_locate)
{
    PyObject *capsule;
    if (!PyArg_ParseTuple(args, "O", &capsule))
        return NULL;
    const tailrace_tensors *tensors = PyCapsule_GetPointer(capsule, TENSORS);
    if (!tensors)
        return NULL;
    const tr_stored_tensor *stored;
    const tailrace_status status = tr_tensors_at(tensors, 0, &stored);
    if (status != TAILRACE_OK)
        return tr_py_raise(status);
    return Py_BuildValue("NKN", tr_py_from_file(tensors->files.items[stored->file], false),
                         (unsigned long long)stored->offset,
                         PyBool_FromLong(tensors->swap_unit != 0));
}

TR_PY_FUNCTION(tensors_read)
{
    int device;
    void *stream;
    PyObject *capsule;
    PyObject *list;
    if (!PyArg_ParseTuple(args, "iO&OO!", &device, tr_py_to_address, &stream, &capsule,
                          &PyList_Type, &list))
        return NULL;
    tailrace_tensors *tensors = PyCapsule_GetPointer(capsule, TENSORS);
    const Py_ssize_t count = PyList_Size(list);
    size_t *indices = tr_py_new(count, sizeof *indices);
    void **addresses = tr_py_new(count, sizeof *addresses);
    bool ok = tensors && indices && addresses;
    for (Py_ssize_t i = 0; ok && i < count; i++)
        ok = PyArg_ParseTuple(PyList_GetItem(list, i), "O&O&", tr_py_to_size, &indices[i],
                              tr_py_to_address, &addresses[i]);
    tr_py_call call;
    const tailrace_batch_options options = tr_py_batch_options(&call, stream);
    ok = ok &&
         TR_PY_RUN(&call, device,
                   tailrace_tensors_read(tensors, indices, addresses, (size_t)count, &options));
    PyMem_Free(indices);
    PyMem_Free((void *)addresses);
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

static tailrace_dtype find_dtype(const char *wanted)
{
    const char *name;
    for (tailrace_dtype dtype = 0; (name = tailrace_dtype_name(dtype)); dtype++) {
        if (strcmp(name, wanted) == 0)
            return dtype;
    }
    return TAILRACE_DTYPE_OTHER;
}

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
    tensor->dtype = find_dtype(dtype);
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
    TR_PY_METHOD(npy_create),
    TR_PY_METHOD(npy_locate),
    TR_PY_METHOD(tensors_close),
    TR_PY_METHOD(tensors_open),
    TR_PY_METHOD(tensors_read),
    TR_PY_METHOD(tensors_save),
    {0},
};

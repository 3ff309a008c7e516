/* Snapshots, and the memory that a state is staged in. */
#include "native.h"

#include "memory/buffer.h"
#include "memory/pool.h"
#include "snapshot/arena.h"
#include "snapshot/snapshot.h"

#define SNAPSHOT "tailrace.snapshot"
#define HOST_BLOCK "tailrace.host_block"

/* A wait looks for Ctrl-C this often. */
#define WAIT_STEP_MS 50

/* The strings belong to the Python lists that they were parsed from. */
typedef struct contents {
    const char *path;
    size_t count;
    tr_py_extents (*extents)[2]; /* shapes and strides */
    tr_snapshot_part *parts;     /* of a file with no header; otherwise the rest describes it */
    tailrace_tensor *tensors;
    tailrace_snapshot_source *sources;
    tailrace_metadata *metadata;
    size_t metadata_count;
} contents;

static bool parse_source(PyObject *item, const contents *all, size_t index)
{
    tailrace_tensor *tensor = &all->tensors[index];
    tailrace_snapshot_source *source = &all->sources[index];
    tr_py_extents *extents = all->extents[index];
    const char *dtype;
    int fortran_order;
    int overlapped;
    if (!PyArg_ParseTuple(item, "(sszO&pO&O&)O&p", &tensor->name, &dtype, &tensor->descr,
                          tr_py_to_extents, &extents[0], &fortran_order, tr_py_to_size,
                          &tensor->bytes, tr_py_to_address, &source->address, tr_py_to_extents,
                          &extents[1], &overlapped))
        return false;
    tensor->struct_size = sizeof *tensor;
    tensor->fortran_order = fortran_order;
    tensor->dimensions = extents[0].count;
    tensor->shape = extents[0].sizes;
    tensor->dtype = tr_py_dtype_named(dtype);
    *source = (tailrace_snapshot_source){sizeof *source, source->address,
                                         extents[1].count ? extents[1].strides : NULL, overlapped};
    return true;
}

static bool parse_tensors(PyObject *sources, PyObject *metadata, contents *all)
{
    const Py_ssize_t pairs = PyList_Size(metadata);
    all->tensors = tr_py_new((Py_ssize_t)all->count, sizeof *all->tensors);
    all->sources = tr_py_new((Py_ssize_t)all->count, sizeof *all->sources);
    all->metadata = tr_py_new(pairs, sizeof *all->metadata);
    all->metadata_count = (size_t)pairs;
    bool ok = all->tensors && all->sources && all->metadata;
    for (size_t i = 0; ok && i < all->count; i++)
        ok = parse_source(PyList_GetItem(sources, (Py_ssize_t)i), all, i);
    for (Py_ssize_t i = 0; ok && i < pairs; i++)
        ok = PyArg_ParseTuple(PyList_GetItem(metadata, i), "ss", &all->metadata[i].key,
                              &all->metadata[i].value);
    return ok;
}

static bool parse_parts(PyObject *parts, contents *all)
{
    all->parts = tr_py_new((Py_ssize_t)all->count, sizeof *all->parts);
    bool ok = all->parts;
    for (size_t i = 0; ok && i < all->count; i++) {
        tailrace_nd_range *range = &all->parts[i].range;
        tr_py_extents *extents = all->extents[i];
        ok = PyArg_ParseTuple(PyList_GetItem(parts, (Py_ssize_t)i), "O&O&O&O&", tr_py_to_address,
                              &range->src, tr_py_to_size, &range->element_bytes, tr_py_to_extents,
                              &extents[0], tr_py_to_extents, &extents[1]);
        range->dimensions = extents[0].count;
        range->shape = extents[0].sizes;
        range->src_strides = extents[1].strides;
    }
    return ok;
}

static tailrace_status start(const contents *all, const tailrace_snapshot_options *options,
                             tailrace_snapshot **snapshot)
{
    if (all->parts)
        return tr_snapshot_start(all->path, all->parts, all->count, options, snapshot);
    return tailrace_snapshot_start(all->path, all->tensors, all->sources, all->count, all->metadata,
                                   all->metadata_count, options, snapshot);
}

/* After Ctrl-C the file may still be under way, and other threads go on meanwhile. */
static void destroy_snapshot(PyObject *capsule)
{
    tailrace_snapshot *snapshot = PyCapsule_GetPointer(capsule, SNAPSHOT);
    PyThreadState *thread = PyEval_SaveThread();
    tailrace_snapshot_destroy(snapshot);
    PyEval_RestoreThread(thread);
}

TR_PY_FUNCTION(snapshot_start)
{
    int device;
    int durable;
    PyObject *list;
    PyObject *metadata;
    contents all = {0};
    tr_py_call call;
    tailrace_snapshot_options options = {sizeof options, .progress = tr_py_progress, .user = &call};
    if (!PyArg_ParseTuple(args, "iO&yO!OO&p", &device, tr_py_to_address, &options.stream, &all.path,
                          &PyList_Type, &list, &metadata, tr_py_to_size, &options.host_memory,
                          &durable))
        return NULL;
    options.not_durable = !durable;
    all.count = (size_t)PyList_Size(list);
    all.extents = tr_py_new(PyList_Size(list), sizeof *all.extents);
    tailrace_snapshot *snapshot = NULL;
    const bool ok =
        all.extents &&
        (metadata == Py_None ? parse_parts(list, &all) : parse_tensors(list, metadata, &all)) &&
        TR_PY_RUN(&call, device, start(&all, &options, &snapshot));
    PyMem_Free((void *)all.extents);
    PyMem_Free(all.parts);
    PyMem_Free(all.tensors);
    PyMem_Free(all.sources);
    PyMem_Free(all.metadata);
    PyObject *capsule = ok ? PyCapsule_New(snapshot, SNAPSHOT, destroy_snapshot) : NULL;
    if (!capsule)
        tailrace_snapshot_destroy(snapshot);
    return capsule;
}

static int to_snapshot(PyObject *capsule, void *snapshot)
{
    *(tailrace_snapshot **)snapshot = PyCapsule_GetPointer(capsule, SNAPSHOT);
    return !PyErr_Occurred();
}

static tailrace_status await(tr_py_call *call, tailrace_snapshot *snapshot,
                             tailrace_snapshot_stage stage)
{
    tailrace_status status;
    do
        status = tailrace_snapshot_wait(snapshot, stage, WAIT_STEP_MS);
    while (status == TAILRACE_ERROR_TIMEOUT && tr_py_progress(0, 0, call));
    return status;
}

TR_PY_FUNCTION(snapshot_wait)
{
    tailrace_snapshot *snapshot;
    int written;
    tr_py_call call;
    if (!PyArg_ParseTuple(args, "O&p", to_snapshot, &snapshot, &written) ||
        !TR_PY_RUN(&call, TR_PY_ANY_DEVICE,
                   await(&call, snapshot,
                         written ? TAILRACE_SNAPSHOT_WRITTEN : TAILRACE_SNAPSHOT_CAPTURED)))
        return NULL;
    Py_RETURN_NONE;
}

TR_PY_FUNCTION(snapshot_default_budget)
{
    return PyLong_FromSize_t(tr_arena_default_budget());
}

static void destroy_block(PyObject *capsule)
{
    tr_pool_give(PyCapsule_GetPointer(capsule, HOST_BLOCK));
}

TR_PY_FUNCTION(host_block)
{
    int device;
    size_t bytes;
    tr_py_call call;
    tr_block *block;
    if (!PyArg_ParseTuple(args, "iO&", &device, tr_py_to_size, &bytes) ||
        !TR_PY_RUN(&call, device, tr_buffer_host_block(&call.scope, bytes, &block)))
        return NULL;
    PyObject *capsule = PyCapsule_New(block, HOST_BLOCK, destroy_block);
    if (!capsule) {
        tr_pool_give(block);
        return NULL;
    }
    return Py_BuildValue("NN", capsule, PyLong_FromVoidPtr(block->host));
}

PyMethodDef tr_py_snapshot_methods[] = {
    TR_PY_METHOD(host_block),
    TR_PY_METHOD(snapshot_default_budget),
    TR_PY_METHOD(snapshot_start),
    TR_PY_METHOD(snapshot_wait),
    {0},
};

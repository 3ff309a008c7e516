/* Any number of arrays, copied as one job. */
#include "native.h"

#include "base/error.h"

typedef struct parsed_copies {
    tailrace_nd_range *ranges;
    tr_py_extents (*extents)[3]; /* what each range points to */
    size_t count;
} parsed_copies;

static bool parse_copy(PyObject *item, tailrace_nd_range *range, tr_py_extents extents[3])
{
    if (!PyArg_ParseTuple(item, "O&O&O&O&O&O&", tr_py_to_address, &range->dst, tr_py_to_address,
                          &range->src, tr_py_to_size, &range->element_bytes, tr_py_to_extents,
                          &extents[0], tr_py_to_extents, &extents[1], tr_py_to_extents,
                          &extents[2]))
        return false;
    range->dimensions = extents[0].count;
    range->shape = extents[0].sizes;
    range->dst_strides = extents[1].strides;
    range->src_strides = extents[2].strides;
    return true;
}

/* A failed job is waited for too: its arrays may be freed next. */
static tailrace_status run(tr_py_call *job, const parsed_copies *copies, void *handle, bool wait)
{
    const tailrace_batch_options options = tr_py_batch_options(job, handle);
    tailrace_stream *stream;
    TR_TRY(tr_py_refuse_capture(handle));
    TR_TRY(tailrace_stream_wrap(handle, &stream));
    tailrace_status status = tailrace_memcpy_nd(copies->ranges, copies->count, &options);
    if (status != TAILRACE_OK) {
        const tr_error_text cause = tr_error_save();
        tailrace_stream_wait(stream);
        tr_error_restore(&cause);
    } else if (wait) {
        status = tailrace_stream_wait(stream);
    }
    tailrace_stream_destroy(stream);
    return status;
}

TR_PY_FUNCTION(copy)
{
    int device;
    int wait;
    void *stream;
    PyObject *list;
    if (!PyArg_ParseTuple(args, "iO&O!p", &device, tr_py_to_address, &stream, &PyList_Type, &list,
                          &wait))
        return NULL;
    const Py_ssize_t count = PyList_Size(list);
    const parsed_copies copies = {tr_py_new(count, sizeof *copies.ranges),
                                  tr_py_new(count, sizeof *copies.extents), (size_t)count};
    bool ok = copies.ranges && copies.extents;
    for (Py_ssize_t i = 0; ok && i < count; i++)
        ok = parse_copy(PyList_GetItem(list, i), &copies.ranges[i], copies.extents[i]);
    tr_py_call job;
    ok = ok && TR_PY_RUN(&job, device, run(&job, &copies, stream, wait));
    PyMem_Free(copies.ranges);
    PyMem_Free((void *)copies.extents);
    return ok ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef tr_py_copy_methods[] = {TR_PY_METHOD(copy), {0}};

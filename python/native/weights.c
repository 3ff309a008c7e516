/* Streamed weights. Their capsule keeps alive what they are streamed from. */
#include "native.h"

#include "base/error.h"
#include "weights/weights.h"

#define WEIGHTS "tailrace.weights"

static void destroy_weights(PyObject *capsule)
{
    tailrace_weights *weights = PyCapsule_GetPointer(capsule, WEIGHTS);
    PyThreadState *thread = PyEval_SaveThread();
    tailrace_weights_destroy(weights);
    PyEval_RestoreThread(thread);
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

static int to_weights(PyObject *capsule, void *weights)
{
    *(tailrace_weights **)weights = PyCapsule_GetPointer(capsule, WEIGHTS);
    return !PyErr_Occurred();
}

static bool parse_range(PyObject *item, tailrace_weight_range *range)
{
    const char *dtype;
    if (!PyArg_ParseTuple(item, "O&O&O&Ks", tr_py_to_address, &range->address, tr_py_to_size,
                          &range->bytes, tr_py_to_file, &range->file, &range->offset, &dtype))
        return false;
    range->dtype = tr_py_dtype_named(dtype);
    return true;
}

static bool parse_group(PyObject *list, tailrace_weight_group *group)
{
    const Py_ssize_t count = PyList_Size(list);
    tailrace_weight_range *ranges = count < 0 ? NULL : tr_py_new(count, sizeof *ranges);
    *group = (tailrace_weight_group){ranges, (size_t)count};
    bool ok = ranges != NULL;
    for (Py_ssize_t i = 0; ok && i < count; i++)
        ok = parse_range(PyList_GetItem(list, i), &ranges[i]);
    return ok;
}

TR_PY_FUNCTION(weights_create)
{
    int device;
    int pack;
    PyObject *list;
    PyObject *kept;
    tailrace_weights_options options = {.struct_size = sizeof options};
    if (!PyArg_ParseTuple(args, "iO!O&O&pO", &device, &PyList_Type, &list, tr_py_to_size,
                          &options.device_bytes, tr_py_to_size, &options.pinned_bytes, &pack,
                          &kept))
        return NULL;
    const Py_ssize_t count = PyList_Size(list);
    tailrace_weight_group *groups = tr_py_new(count, sizeof *groups);
    bool ok = groups != NULL;
    for (Py_ssize_t i = 0; ok && i < count; i++)
        ok = parse_group(PyList_GetItem(list, i), &groups[i]);
    options.groups = groups;
    options.count = (size_t)count;
    options.pack = pack;
    tr_py_call call;
    tailrace_weights *weights = NULL;
    ok = ok && TR_PY_RUN(&call, device, tailrace_weights_create(&options, &weights));
    for (Py_ssize_t i = 0; groups && i < count; i++)
        PyMem_Free((void *)groups[i].ranges);
    PyMem_Free(groups);

    PyObject *capsule = ok ? PyCapsule_New(weights, WEIGHTS, destroy_weights) : NULL;
    if (capsule)
        PyCapsule_SetContext(capsule, Py_NewRef(kept));
    else
        tailrace_weights_destroy(weights);
    return capsule;
}

TR_PY_FUNCTION(weights_default_budget)
{
    int device;
    size_t bytes;
    tr_py_call call;
    if (!PyArg_ParseTuple(args, "i", &device) ||
        !TR_PY_RUN(&call, device, tr_weights_default_budget(&call.scope, &bytes)))
        return NULL;
    return PyLong_FromSize_t(bytes);
}

/* A hold is noted in the set `holds` within the call that takes or ends it. Python raises
 * KeyboardInterrupt as a call returns, which would lose a note that was made afterwards. */
typedef struct hold {
    int device;
    void *stream;
    tailrace_weights *weights;
    size_t group;
    Py_ssize_t ranges;
    PyObject *holds, *token;
} hold;

static bool parse_hold(PyObject *args, hold *h)
{
    return PyArg_ParseTuple(args, "iO&O&O&nO!O", &h->device, tr_py_to_address, &h->stream,
                            to_weights, &h->weights, tr_py_to_size, &h->group, &h->ranges,
                            &PySet_Type, &h->holds, &h->token);
}

/* Without a GPU, PyTorch computes on the calling thread, which therefore has to wait. */
static tailrace_status follow_on_host(const tr_py_call *call, void *stream, tailrace_status status)
{
    const bool waits = status == TAILRACE_OK && call->scope.backend->id == TAILRACE_BACKEND_HOST;
    return waits ? tailrace_stream_wait(stream) : status;
}

TR_PY_FUNCTION(weights_acquire)
{
    hold h;
    void **addresses = parse_hold(args, &h) ? (void **)tr_py_new(h.ranges, sizeof(void *)) : NULL;
    tr_py_call call;
    const bool ok = addresses &&
                    TR_PY_RUN(&call, h.device,
                              follow_on_host(&call, h.stream,
                                             tailrace_weights_acquire(h.weights, h.group, h.stream,
                                                                      addresses))) &&
                    PySet_Add(h.holds, h.token) == 0;
    PyObject *list = ok ? PyList_New(h.ranges) : NULL;
    for (Py_ssize_t i = 0; list && i < h.ranges; i++) {
        PyObject *address = PyLong_FromVoidPtr(addresses[i]);
        if (!address || PyList_SetItem(list, i, address) != 0)
            Py_CLEAR(list);
    }
    PyMem_Free((void *)addresses);
    return list;
}

TR_PY_FUNCTION(weights_release)
{
    hold h;
    tr_py_call call;
    if (!parse_hold(args, &h) ||
        !TR_PY_RUN(&call, h.device, tailrace_weights_release(h.weights, h.group, h.stream)) ||
        PySet_Discard(h.holds, h.token) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static tailrace_status read_and_wait(const hold *h, size_t range, void *dst)
{
    TR_TRY(tr_py_refuse_capture(h->stream));
    TR_TRY(tailrace_weights_read(h->weights, h->group, range, dst, h->stream));
    return tailrace_stream_wait(h->stream);
}

TR_PY_FUNCTION(weights_read)
{
    hold h;
    size_t range;
    void *dst;
    tr_py_call call;
    if (!PyArg_ParseTuple(args, "iO&O&O&O&O&", &h.device, tr_py_to_address, &h.stream, to_weights,
                          &h.weights, tr_py_to_size, &h.group, tr_py_to_size, &range,
                          tr_py_to_address, &dst) ||
        !TR_PY_RUN(&call, h.device, read_and_wait(&h, range, dst)))
        return NULL;
    Py_RETURN_NONE;
}

TR_PY_FUNCTION(weights_describe)
{
    tailrace_weights *weights;
    Py_ssize_t groups;
    tr_py_call call;
    tailrace_weights_info info = {.struct_size = sizeof info};
    if (!PyArg_ParseTuple(args, "O&n", to_weights, &weights, &groups) ||
        !TR_PY_RUN(&call, TR_PY_ANY_DEVICE, tailrace_weights_describe(weights, &info)))
        return NULL;
    PyObject *holdings = PyList_New(groups);
    for (Py_ssize_t i = 0; holdings && i < groups; i++) {
        if (PyList_SetItem(holdings, i, PyLong_FromLong(info.holdings[i])) != 0)
            Py_CLEAR(holdings);
    }
    return Py_BuildValue("sNnnnnKKndd", info.plan, holdings, (Py_ssize_t)info.device_bytes,
                         (Py_ssize_t)info.streamed_bytes, (Py_ssize_t)info.pinned_bytes,
                         (Py_ssize_t)info.packed_bytes, (unsigned long long)info.fetches,
                         (unsigned long long)info.misses, (Py_ssize_t)info.timed_bytes,
                         info.copy_seconds, info.wait_seconds);
}

PyMethodDef tr_py_weights_methods[] = {
    TR_PY_METHOD(weights_acquire),
    TR_PY_METHOD(weights_create),
    TR_PY_METHOD(weights_default_budget),
    TR_PY_METHOD(weights_describe),
    TR_PY_METHOD(weights_read),
    TR_PY_METHOD(weights_release),
    {0},
};

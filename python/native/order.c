/* Putting a stream behind the work on arrays, and learning when its own work is done. */
#include "view.h"

#include "backend/stream.h"
#include "base/error.h"
#include "base/list.h"

#define MARK "tailrace.mark"
#define NO_DEVICE (-1)

typedef struct device_stream {
    int device;
    void *handle;
} device_stream;

/* What some views say of themselves. */
typedef struct named {
    int first_device;
    TR_LIST(device_stream) streams; /* each once, in the order of the views */
} named;

static bool is_same(device_stream a, device_stream b)
{
    return a.device == b.device && a.handle == b.handle;
}

static bool note_stream(named *found, device_stream stream)
{
    for (size_t i = 0; i < found->streams.count; i++) {
        if (is_same(found->streams.items[i], stream))
            return true;
    }
    return TR_LIST_ADD(found->streams, stream) || PyErr_NoMemory();
}

static bool note_view(named *found, const tr_py_view *view)
{
    if (!view || view->device == Py_None)
        return view != NULL;
    const int device = (int)PyLong_AsLong(view->device);
    if (found->first_device == NO_DEVICE)
        found->first_device = device;
    for (Py_ssize_t i = 0; !PyErr_Occurred() && i < PyTuple_Size(view->streams); i++)
        note_stream(found,
                    (device_stream){device, PyLong_AsVoidPtr(PyTuple_GetItem(view->streams, i))});
    return !PyErr_Occurred();
}

/* NOLINTNEXTLINE(misc-no-recursion): the deepest is a list of lists of pairs. */
static bool note_all(named *found, PyObject *views)
{
    const bool is_list = PyList_Check(views);
    if (!is_list && !PyTuple_Check(views))
        return note_view(found, tr_py_as_view(views));
    for (Py_ssize_t i = 0; i < Py_SIZE(views); i++) {
        if (!note_all(found, is_list ? PyList_GetItem(views, i) : PyTuple_GetItem(views, i)))
            return false;
    }
    return true;
}

static tailrace_status choose(const named *found, bool stream_is_given, device_stream *chosen)
{
    if (!tr_stream_is_default(chosen->handle))
        return tr_py_find_device(chosen->handle, &chosen->device);
    if (chosen->device == NO_DEVICE)
        chosen->device = found->first_device;
    if (chosen->device == NO_DEVICE)
        return tailrace_device_current(&chosen->device);
    for (size_t i = 0; !stream_is_given && i < found->streams.count; i++) {
        if (found->streams.items[i].device == chosen->device) {
            *chosen = found->streams.items[i];
            break;
        }
    }
    return TAILRACE_OK;
}

static bool follow_all(const named *found, device_stream later)
{
    for (size_t i = 0; i < found->streams.count; i++) {
        const device_stream earlier = found->streams.items[i];
        tr_py_call call;
        if (!is_same(earlier, later) &&
            !TR_PY_RUN(&call, later.device,
                       tr_py_follow(later.handle, earlier.device, earlier.handle)))
            return false;
    }
    return true;
}

TR_PY_FUNCTION(stream_behind)
{
    PyObject *views;
    PyObject *stream;
    PyObject *device;
    if (!PyArg_ParseTuple(args, "OOO", &views, &stream, &device))
        return NULL;
    device_stream chosen = {device == Py_None ? NO_DEVICE : (int)PyLong_AsLong(device),
                            stream == Py_None ? NULL : PyLong_AsVoidPtr(stream)};
    named found = {.first_device = NO_DEVICE};
    bool ok = !PyErr_Occurred() && note_all(&found, views);
    if (ok) {
        const tailrace_status status = choose(&found, stream != Py_None, &chosen);
        ok = status == TAILRACE_OK ? follow_all(&found, chosen) : tr_py_raise(status) != NULL;
    }
    free(found.streams.items);
    return ok ? Py_BuildValue("iN", chosen.device, PyLong_FromVoidPtr(chosen.handle)) : NULL;
}

static tailrace_status mark(void *handle, tailrace_event **event)
{
    TR_TRY(tr_py_refuse_capture(handle));
    const tailrace_event_options untimed = {.struct_size = sizeof untimed, .untimed = true};
    TR_TRY(tailrace_event_create(&untimed, event));
    tailrace_stream *stream;
    TR_TRY(tailrace_stream_wrap(handle, &stream));
    const tailrace_status status = tailrace_event_record(*event, stream);
    tailrace_stream_destroy(stream);
    return status;
}

tailrace_status tr_py_follow(void *later, int earlier_device, void *earlier)
{
    tr_scope scope;
    tailrace_event *event = NULL;
    tailrace_stream *stream = NULL;
    TR_TRY(tr_py_refuse_capture(later));
    TR_TRY(tr_enter_device(earlier_device, &scope));
    tailrace_status status = tr_leave(&scope, mark(earlier, &event));
    if (status == TAILRACE_OK)
        status = tailrace_stream_wrap(later, &stream);
    if (status == TAILRACE_OK)
        status = tailrace_stream_wait_event(stream, event);
    tailrace_stream_destroy(stream);
    tailrace_event_destroy(event);
    return status;
}

TR_PY_FUNCTION(stream_follow)
{
    int device;
    int earlier_device;
    void *later;
    void *earlier;
    tr_py_call call;
    if (!PyArg_ParseTuple(args, "iO&iO&", &device, tr_py_to_address, &later, &earlier_device,
                          tr_py_to_address, &earlier) ||
        !TR_PY_RUN(&call, device, tr_py_follow(later, earlier_device, earlier)))
        return NULL;
    Py_RETURN_NONE;
}

static void destroy_mark(PyObject *capsule)
{
    tailrace_event_destroy(PyCapsule_GetPointer(capsule, MARK));
}

TR_PY_FUNCTION(stream_mark)
{
    int device;
    void *stream;
    tr_py_call call;
    tailrace_event *event = NULL;
    PyObject *owner = NULL;
    if (PyArg_ParseTuple(args, "iO&", &device, tr_py_to_address, &stream) &&
        TR_PY_RUN(&call, device, mark(stream, &event)))
        owner = PyCapsule_New(event, MARK, destroy_mark);
    if (!owner)
        tailrace_event_destroy(event);
    return owner;
}

/* After a failure the stream does no more work, so the mark counts as reached. */
TR_PY_FUNCTION(mark_is_reached)
{
    PyObject *capsule;
    int wait;
    tailrace_event *event = NULL;
    if (PyArg_ParseTuple(args, "Op", &capsule, &wait))
        event = PyCapsule_GetPointer(capsule, MARK);
    if (!event)
        return NULL;
    if (wait) {
        PyThreadState *thread = PyEval_SaveThread();
        tailrace_event_wait(event);
        PyEval_RestoreThread(thread);
    }
    bool reached;
    return PyBool_FromLong(tailrace_event_query(event, &reached) != TAILRACE_OK || reached);
}

PyMethodDef tr_py_order_methods[] = {TR_PY_METHOD(mark_is_reached),
                                     TR_PY_METHOD(stream_behind),
                                     TR_PY_METHOD(stream_follow),
                                     TR_PY_METHOD(stream_mark),
                                     {0}};

/* tailrace._native: the library's calls with Python's types, for the package's own use.
 * _native.pyi says what each takes. Addresses and streams are integers, and objects capsules. */
#ifndef TR_PYTHON_NATIVE_H
#define TR_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>

#include <tailrace/tailrace.h>

#include "backend/backend.h"

/* Each file adds its functions. */
extern PyMethodDef tr_py_buffer_methods[];
extern PyMethodDef tr_py_copy_methods[];
extern PyMethodDef tr_py_describe_methods[];
extern PyMethodDef tr_py_device_methods[];
extern PyMethodDef tr_py_dlpack_methods[];
extern PyMethodDef tr_py_file_methods[];
extern PyMethodDef tr_py_fork_methods[];
extern PyMethodDef tr_py_call_methods[];
extern PyMethodDef tr_py_order_methods[];
extern PyMethodDef tr_py_packed_methods[];
extern PyMethodDef tr_py_view_methods[];
extern PyMethodDef tr_py_pipeline_methods[];
extern PyMethodDef tr_py_snapshot_methods[];
extern PyMethodDef tr_py_weights_methods[];
extern PyMethodDef tr_py_rows_methods[];
extern PyMethodDef tr_py_tensors_methods[];

#define TR_PY_FUNCTION(name)                                                                       \
    static PyObject *name(PyObject *Py_UNUSED(module), PyObject *args __attribute__((unused)))
#define TR_PY_METHOD(name)                                                                         \
    {                                                                                              \
#name, name, METH_VARARGS, NULL                                                            \
    }

/* Raises the exception for the thread's latest failure, unless a callback has raised one. Returns
 * NULL. */
PyObject *tr_py_raise(tailrace_status status);

/* Converters for "O&". */
int tr_py_to_address(PyObject *number, void *address);
int tr_py_to_size(PyObject *number, void *size);

/* A shape or strides. */
typedef struct tr_py_extents {
    size_t count;
    union {
        size_t sizes[TAILRACE_MAX_DIMENSIONS];
        ptrdiff_t strides[TAILRACE_MAX_DIMENSIONS];
    };
} tr_py_extents;

/* False, with an exception, past TAILRACE_MAX_DIMENSIONS. */
bool tr_py_check_dimensions(Py_ssize_t count);

int tr_py_to_extents(PyObject *tuple, void *extents);
PyObject *tr_py_from_extents(const tr_py_extents *extents);
PyObject *tr_py_from_numbers(const int64_t *values, size_t count);

/* A name that no kind has gives a kind that the library refuses. */
tailrace_memory_kind tr_py_kind_named(const char *name);

/* TAILRACE_DTYPE_OTHER for a name that no dtype has. */
tailrace_dtype tr_py_dtype_named(const char *name);

/* Converts a file's capsule to a tailrace_file *, and None to NULL. */
int tr_py_to_file(PyObject *capsule, void *file);

/* A capsule for the file. If it is `owned`, the capsule closes it, and so does a failure here. */
PyObject *tr_py_from_file(tailrace_file *file, bool owned);

/* Allocates zeroed memory, to be freed with PyMem_Free. Raises MemoryError if there is none. */
void *tr_py_new(Py_ssize_t count, size_t bytes_each);

/* The state of one call into the library, during which the GIL is released. */
typedef struct tr_py_call {
    PyThreadState *thread;
    tr_scope scope;
    bool has_scope;
    uint64_t checked_ns; /* when signals were last looked for */
} tr_py_call;

#define TR_PY_ANY_DEVICE (-1)

/* Releases the GIL, and makes the device current. False, with an exception, if it cannot. */
bool tr_py_begin(tr_py_call *call, int device);

/* Restores the device and the GIL. False, with an exception, unless `status` is TAILRACE_OK. */
bool tr_py_end(tr_py_call *call, tailrace_status status);

/* Evaluates `work` on `device` without the GIL. False, with an exception, if it fails. */
#define TR_PY_RUN(call, device, work) (tr_py_begin(call, device) && tr_py_end(call, work))

/* A tailrace_progress whose `user` is a tr_py_call. Ctrl-C and the interpreter's exit stop it. */
bool tr_py_progress(size_t done, size_t count, void *call);

/* Whether another thread is ending the interpreter. A callback must then not take the GIL. */
bool tr_py_must_stop(void);

static inline tailrace_batch_options tr_py_batch_options(tr_py_call *call, void *stream)
{
    return (tailrace_batch_options){.struct_size = sizeof(tailrace_batch_options),
                                    .stream = stream,
                                    .progress = tr_py_progress,
                                    .user = call};
}

/* For a default stream it is the current one. */
tailrace_status tr_py_find_device(void *stream, int *device);

/* Waiting for a stream that is being captured, or tying it to another, would ruin the capture. */
tailrace_status tr_py_refuse_capture(void *stream);

/* Makes `later`, of the current device, wait for the work that `earlier` has so far. */
tailrace_status tr_py_follow(void *later, int earlier_device, void *earlier);

/* An array's pages that a fork would leave out. Zeroed, it is not being watched. */
typedef struct tr_py_pages {
    struct tr_py_pages *previous;
    struct tr_py_pages *next;
    char *start;
    size_t bytes;
    bool inherited; /* a child gets a copy */
    void *copy;     /* during a fork */
} tr_py_pages;

/* Whether this many more bytes fit the limit on what a fork copies for its child. */
bool tr_py_child_has_room(size_t bytes);

/* These need the GIL. Pages that are `inherited` must stay readable until they are forgotten. */
void tr_py_pages_watch(tr_py_pages *pages, void *address, size_t bytes, bool inherited);
void tr_py_pages_forget(tr_py_pages *pages);

#endif

/* DLPack capsules, taken and given. */
#include "native.h"

#include <string.h>

#include "dlpack_abi.h"

#define TAKEN "tailrace.taken"

/* A capsule of any of the names above whose tensor nobody else is going to release. */
static void release_held(PyObject *capsule, const char *name, bool versioned)
{
    if (!PyCapsule_IsValid(capsule, name))
        return;
    PyObject *error[3]; /* releasing may run Python code */
    PyErr_Fetch(&error[0], &error[1], &error[2]);
    tr_dl_versioned *newer = PyCapsule_GetPointer(capsule, name);
    tr_dl_old *older = PyCapsule_GetPointer(capsule, name);
    if (versioned && newer->release)
        newer->release(newer);
    else if (!versioned && older->release)
        older->release(older);
    PyErr_Restore(error[0], error[1], error[2]);
}

static void destroy_taken_old(PyObject *capsule)
{
    release_held(capsule, TAKEN, false);
}

static void destroy_taken_versioned(PyObject *capsule)
{
    release_held(capsule, TAKEN, true);
}

static void destroy_given(PyObject *capsule)
{
    release_held(capsule, TR_DL_OLD, false);
    release_held(capsule, TR_DL_VERSIONED, true);
}

static PyObject *numbers(const int64_t *values, int32_t count)
{
    tr_py_extents extents = {.count = (size_t)count};
    for (int32_t i = 0; i < count; i++)
        extents.strides[i] = values[i];
    return tr_py_from_extents(&extents);
}

static PyObject *describe(PyObject *owner, const tr_dl_tensor *tensor, bool read_only)
{
    if (tensor->dimensions < 0 || tensor->dimensions > TAILRACE_MAX_DIMENSIONS)
        return PyErr_Format(PyExc_ValueError, "%d dimensions are past the limit of %d",
                            tensor->dimensions, TAILRACE_MAX_DIMENSIONS);
    return Py_BuildValue(
        "ON(iii)NNN", owner, PyLong_FromSize_t((uintptr_t)tensor->base + tensor->offset),
        tensor->type_code, tensor->type_bits, tensor->type_lanes,
        numbers(tensor->shape, tensor->dimensions),
        tensor->strides ? numbers(tensor->strides, tensor->dimensions) : Py_NewRef(Py_None),
        PyBool_FromLong(read_only));
}

/* The older form cannot say that it is read-only, so it counts as such, as it does for NumPy. */
TR_PY_FUNCTION(dlpack_take)
{
    PyObject *capsule;
    if (!PyArg_ParseTuple(args, "O", &capsule))
        return NULL;
    const bool versioned = PyCapsule_IsValid(capsule, TR_DL_VERSIONED);
    if (!versioned && !PyCapsule_IsValid(capsule, TR_DL_OLD))
        return PyErr_Format(PyExc_TypeError, "__dlpack__ gave %R, not an unused tensor", capsule);
    void *held = PyCapsule_GetPointer(capsule, versioned ? TR_DL_VERSIONED : TR_DL_OLD);
    const tr_dl_versioned *newer = held;
    if (versioned && newer->major != TR_DL_MAJOR)
        return PyErr_Format(PyExc_BufferError, "DLPack %u is not supported", newer->major);

    PyObject *owner =
        PyCapsule_New(held, TAKEN, versioned ? destroy_taken_versioned : destroy_taken_old);
    if (!owner)
        return NULL;
    PyCapsule_SetName(capsule, versioned ? TR_DL_VERSIONED_TAKEN : TR_DL_OLD_TAKEN);
    PyObject *result = versioned ? describe(owner, &newer->tensor, newer->flags & TR_DL_READ_ONLY)
                                 : describe(owner, &((tr_dl_old *)held)->tensor, true);
    Py_DECREF(owner);
    return result;
}

typedef struct gift {
    union {
        tr_dl_old older;
        tr_dl_versioned newer;
    };
    int64_t shape_and_strides[];
} gift;

/* Once the interpreter is exiting, the memory is left to the process's end. */
static void release_gift(void *given, PyObject *owner)
{
    if (Py_IsInitialized()) {
        const PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(owner);
        PyGILState_Release(state);
    }
    free(given);
}

static void release_old(tr_dl_old *given)
{
    release_gift(given, given->owner);
}

static void release_versioned(tr_dl_versioned *given)
{
    release_gift(given, given->owner);
}

TR_PY_FUNCTION(dlpack_give)
{
    PyObject *owner;
    int versioned;
    tr_dl_tensor tensor = {0};
    tr_py_extents shape;
    tr_py_extents strides;
    if (!PyArg_ParseTuple(args, "OO&(ii)(bbH)O&O&p", &owner, tr_py_to_address, &tensor.base,
                          &tensor.device_type, &tensor.device, &tensor.type_code, &tensor.type_bits,
                          &tensor.type_lanes, tr_py_to_extents, &shape, tr_py_to_extents, &strides,
                          &versioned))
        return NULL;
    const size_t bytes = shape.count * sizeof(int64_t);
    gift *given = malloc(sizeof *given + 2 * bytes);
    if (!given)
        return PyErr_NoMemory();
    tensor.dimensions = (int32_t)shape.count;
    tensor.shape = memcpy(given->shape_and_strides, shape.sizes, bytes);
    tensor.strides = memcpy(given->shape_and_strides + shape.count, strides.strides, bytes);
    if (versioned)
        given->newer =
            (tr_dl_versioned){TR_DL_MAJOR, TR_DL_MINOR, owner, release_versioned, 0, tensor};
    else
        given->older = (tr_dl_old){tensor, owner, release_old};

    PyObject *capsule =
        PyCapsule_New(given, versioned ? TR_DL_VERSIONED : TR_DL_OLD, destroy_given);
    if (capsule)
        Py_INCREF(owner);
    else
        free(given);
    return capsule;
}

PyMethodDef tr_py_dlpack_methods[] = {TR_PY_METHOD(dlpack_give), TR_PY_METHOD(dlpack_take), {0}};

/* DLPack capsules, imported and exported. */
#include "native.h"

#include <string.h>

#include "dlpack_abi.h"

/* The names of capsules. A consumer renames the one that it takes, and must then call `deleter`. */
#define LEGACY "dltensor"
#define LEGACY_USED "used_dltensor"
#define VERSIONED "dltensor_versioned"
#define VERSIONED_USED "used_dltensor_versioned"
#define IMPORTED "tailrace.imported"

/* Calls the deleter of the capsule's tensor, if the capsule still has this name. */
static void release_held(PyObject *capsule, const char *name, bool versioned)
{
    if (!PyCapsule_IsValid(capsule, name))
        return;
    PyObject *error[3]; /* releasing may run Python code */
    PyErr_Fetch(&error[0], &error[1], &error[2]);
    DLManagedTensorVersioned *newer = PyCapsule_GetPointer(capsule, name);
    DLManagedTensor *legacy = PyCapsule_GetPointer(capsule, name);
    if (versioned && newer->deleter)
        newer->deleter(newer);
    else if (!versioned && legacy->deleter)
        legacy->deleter(legacy);
    PyErr_Restore(error[0], error[1], error[2]);
}

static void destroy_imported_legacy(PyObject *capsule)
{
    release_held(capsule, IMPORTED, false);
}

static void destroy_imported_versioned(PyObject *capsule)
{
    release_held(capsule, IMPORTED, true);
}

static void destroy_exported(PyObject *capsule)
{
    release_held(capsule, LEGACY, false);
    release_held(capsule, VERSIONED, true);
}

static PyObject *describe(PyObject *owner, const DLTensor *tensor, bool read_only)
{
    if (tensor->ndim < 0 || tensor->ndim > TAILRACE_MAX_DIMENSIONS)
        return PyErr_Format(PyExc_ValueError, "%d dimensions are past the limit of %d",
                            tensor->ndim, TAILRACE_MAX_DIMENSIONS);
    return Py_BuildValue("ON(ii)(iii)NNN", owner,
                         PyLong_FromSize_t((uintptr_t)tensor->data + tensor->byte_offset),
                         tensor->device.device_type, tensor->device.device_id, tensor->dtype.code,
                         tensor->dtype.bits, tensor->dtype.lanes,
                         tr_py_from_numbers(tensor->shape, (size_t)tensor->ndim),
                         tensor->strides ? tr_py_from_numbers(tensor->strides, (size_t)tensor->ndim)
                                         : Py_NewRef(Py_None),
                         PyBool_FromLong(read_only));
}

/* The legacy form cannot say that it is read-only, so it counts as such, as it does for NumPy. */
TR_PY_FUNCTION(dlpack_import)
{
    PyObject *capsule;
    if (!PyArg_ParseTuple(args, "O", &capsule))
        return NULL;
    const bool versioned = PyCapsule_IsValid(capsule, VERSIONED);
    if (!versioned && !PyCapsule_IsValid(capsule, LEGACY))
        return PyErr_Format(PyExc_TypeError, "%R is not an unused tensor of DLPack", capsule);
    void *held = PyCapsule_GetPointer(capsule, versioned ? VERSIONED : LEGACY);
    const DLManagedTensorVersioned *newer = held;
    if (versioned && newer->version.major != DLPACK_MAJOR_VERSION)
        return PyErr_Format(PyExc_BufferError, "DLPack %u is not supported", newer->version.major);

    PyObject *owner = PyCapsule_New(
        held, IMPORTED, versioned ? destroy_imported_versioned : destroy_imported_legacy);
    if (!owner)
        return NULL;
    PyCapsule_SetName(capsule, versioned ? VERSIONED_USED : LEGACY_USED);
    PyObject *result =
        versioned ? describe(owner, &newer->dl_tensor, newer->flags & DLPACK_FLAG_BITMASK_READ_ONLY)
                  : describe(owner, &((DLManagedTensor *)held)->dl_tensor, true);
    Py_DECREF(owner);
    return result;
}

typedef struct exported_tensor {
    union {
        DLManagedTensor legacy;
        DLManagedTensorVersioned newer;
    };
    int64_t shape_and_strides[];
} exported_tensor;

/* Once the interpreter is exiting, the memory is left to the process's end. */
static void release_export(void *exported, PyObject *owner)
{
    if (Py_IsInitialized()) {
        const PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(owner);
        PyGILState_Release(state);
    }
    free(exported);
}

static void release_legacy(DLManagedTensor *exported)
{
    release_export(exported, exported->manager_ctx);
}

static void release_versioned(DLManagedTensorVersioned *exported)
{
    release_export(exported, exported->manager_ctx);
}

TR_PY_FUNCTION(dlpack_export)
{
    PyObject *owner;
    int versioned;
    int copied;
    DLTensor tensor = {0};
    tr_py_extents shape;
    tr_py_extents strides;
    if (!PyArg_ParseTuple(args, "OO&(ii)(bbH)O&O&pp", &owner, tr_py_to_address, &tensor.data,
                          &tensor.device.device_type, &tensor.device.device_id, &tensor.dtype.code,
                          &tensor.dtype.bits, &tensor.dtype.lanes, tr_py_to_extents, &shape,
                          tr_py_to_extents, &strides, &versioned, &copied))
        return NULL;
    const size_t bytes = shape.count * sizeof(int64_t);
    exported_tensor *exported = malloc(sizeof *exported + 2 * bytes);
    if (!exported)
        return PyErr_NoMemory();
    tensor.ndim = (int32_t)shape.count;
    tensor.shape = memcpy(exported->shape_and_strides, shape.sizes, bytes);
    tensor.strides = memcpy(exported->shape_and_strides + shape.count, strides.strides, bytes);
    if (versioned)
        exported->newer = (DLManagedTensorVersioned){{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
                                                     owner,
                                                     release_versioned,
                                                     copied ? DLPACK_FLAG_BITMASK_IS_COPIED : 0,
                                                     tensor};
    else
        exported->legacy = (DLManagedTensor){tensor, owner, release_legacy};

    PyObject *capsule = PyCapsule_New(exported, versioned ? VERSIONED : LEGACY, destroy_exported);
    if (capsule)
        Py_INCREF(owner);
    else
        free(exported);
    return capsule;
}

PyMethodDef tr_py_dlpack_methods[] = {
    TR_PY_METHOD(dlpack_export), TR_PY_METHOD(dlpack_import), {0}};

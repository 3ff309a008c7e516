/* A pipeline whose launcher is a Python function. */
#include "native.h"

#include "base/error.h"

typedef struct run {
    tr_py_call call; /* first, so that tr_py_progress can be given the run */
    PyObject *launch;
    tr_py_extents inputs; /* their addresses in a chunk */
    tr_py_extents outputs;
} run;

static int launch_chunk(const tailrace_chunk *chunk, void *user)
{
    run *r = user;
    if (tr_py_must_stop())
        return 1;
    for (size_t i = 0; i < TAILRACE_MAX_ARRAYS; i++) {
        r->inputs.sizes[i] = (uintptr_t)chunk->inputs[i];
        r->outputs.sizes[i] = (uintptr_t)chunk->outputs[i];
    }
    PyEval_RestoreThread(r->call.thread);
    PyObject *result = NULL;
    if (!PyErr_Occurred())
        result = PyObject_CallFunction(
            r->launch, "nnNNN", (Py_ssize_t)chunk->first, (Py_ssize_t)chunk->count,
            PyLong_FromVoidPtr(tailrace_stream_handle(chunk->stream)),
            tr_py_from_extents(&r->inputs), tr_py_from_extents(&r->outputs));
    const bool failed = !result;
    Py_XDECREF(result);
    r->call.thread = PyEval_SaveThread();
    return failed;
}

/* With a file, an array's address is its offset there. */
static bool parse_arrays(PyObject *list, tailrace_array_layout *layouts, void **addresses,
                         tailrace_file_array *files, size_t *count)
{
    *count = (size_t)PyList_Size(list);
    if (*count > TAILRACE_MAX_ARRAYS) {
        tr_py_raise(TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "%zu arrays are past the limit of %d",
                            *count, TAILRACE_MAX_ARRAYS));
        return false;
    }
    for (size_t i = 0; i < *count; i++) {
        size_t start;
        if (!PyArg_ParseTuple(PyList_GetItem(list, (Py_ssize_t)i), "O&O&O&", tr_py_to_size,
                              &layouts[i].element_bytes, tr_py_to_size, &start, tr_py_to_file,
                              &files[i].file))
            return false;
        if (files[i].file)
            files[i].offset = start;
        else
            addresses[i] = (void *)start;
    }
    return true;
}

static tailrace_status run_once(const tailrace_pipeline_options *options, const tailrace_job *job)
{
    tailrace_pipeline *pipeline;
    TR_TRY(tailrace_pipeline_create(options, &pipeline));
    const tailrace_status status = tailrace_pipeline_run(pipeline, job);
    const tr_error_text cause = tr_error_save();
    tailrace_pipeline_destroy(pipeline);
    tr_error_restore(&cause);
    return status;
}

TR_PY_FUNCTION(pipeline_run)
{
    run r = {0};
    tailrace_pipeline_options options = {.struct_size = sizeof options, .launch = launch_chunk};
    tailrace_job job = {.struct_size = sizeof job, .user = &r, .progress = tr_py_progress};
    int device;
    PyObject *inputs;
    PyObject *outputs;
    if (!PyArg_ParseTuple(args, "iO&OO&O!O!O&O&", &device, tr_py_to_address, &job.stream, &r.launch,
                          tr_py_to_size, &job.count, &PyList_Type, &inputs, &PyList_Type, &outputs,
                          tr_py_to_size, &options.chunk_elements, tr_py_to_size,
                          &options.device_memory) ||
        !parse_arrays(inputs, options.inputs, (void **)job.inputs, job.input_files,
                      &r.inputs.count) ||
        !parse_arrays(outputs, options.outputs, job.outputs, job.output_files, &r.outputs.count) ||
        !TR_PY_RUN(&r.call, device, run_once(&options, &job)))
        return NULL;
    Py_RETURN_NONE;
}

PyMethodDef tr_py_pipeline_methods[] = {TR_PY_METHOD(pipeline_run), {0}};

/* Copies of rows that are chosen by indices. */
#include "native.h"

TR_PY_FUNCTION(copy_rows)
{
    tailrace_rows_copy copy = {.struct_size = sizeof copy};
    int device;
    int non_blocking;
    void *stream;
    if (!PyArg_ParseTuple(args, "iO&O&O&(O&O&O&O&O&)(O&O&O&O&O&)p", &device, tr_py_to_address,
                          &stream, tr_py_to_size, &copy.width, tr_py_to_size, &copy.count,
                          tr_py_to_address, &copy.dst, tr_py_to_size, &copy.dst_rows, tr_py_to_size,
                          &copy.dst_pitch, tr_py_to_address, &copy.dst_indices, tr_py_to_size,
                          &copy.dst_index_bytes, tr_py_to_address, &copy.src, tr_py_to_size,
                          &copy.src_rows, tr_py_to_size, &copy.src_pitch, tr_py_to_address,
                          &copy.src_indices, tr_py_to_size, &copy.src_index_bytes, &non_blocking))
        return NULL;
    copy.non_blocking = non_blocking;
    tr_py_call call;
    const tailrace_batch_options options = tr_py_batch_options(&call, stream);
    if (!TR_PY_RUN(&call, device, tailrace_memcpy_rows(&copy, &options)))
        return NULL;
    Py_RETURN_NONE;
}

PyMethodDef tr_py_rows_methods[] = {TR_PY_METHOD(copy_rows), {0}};

#include "batch.h"

#include "base/error.h"
#include "view.h"

/* A shape, and the strides of each end. */
#define NUMBERS_PER_DIMENSION 3

static bool views_of(PyObject *pair, const tr_py_view **dst, const tr_py_view **src)
{
    *dst = tr_py_as_view(PyTuple_GetItem(pair, 0));
    *src = *dst ? tr_py_as_view(PyTuple_GetItem(pair, 1)) : NULL;
    if (!*src)
        return false;
    if (tr_py_view_dimensions(*dst) == tr_py_view_dimensions(*src))
        return true;
    PyErr_SetString(PyExc_TypeError, "the views of a pair differ in their dimensions");
    return false;
}

/* Takes room for the range's shape and strides from `*numbers`. */
static bool add_pair(tr_py_batch *batch, const tr_py_view *dst, const tr_py_view *src, bool cast,
                     size_t **numbers)
{
    void *to = (void *)(uintptr_t)dst->address;
    const void *from = (void *)(uintptr_t)src->address;
    const tailrace_packed *packed = tr_py_view_packed(src);
    if (packed) {
        batch->unpackings[batch->unpacking_count++] = (tr_py_unpacking){to, packed};
        return true;
    }
    const size_t dimensions = tr_py_view_dimensions(src);
    size_t *shape = *numbers;
    ptrdiff_t *dst_strides = (ptrdiff_t *)shape + dimensions;
    ptrdiff_t *src_strides = dst_strides + dimensions;
    *numbers += NUMBERS_PER_DIMENSION * dimensions;
    if (!tr_py_view_read(dst, shape, dst_strides) || !tr_py_view_read(src, shape, src_strides))
        return false;
    if (cast && PyObject_RichCompareBool(dst->dtype, src->dtype, Py_NE) == 1)
        batch->conversions[batch->conversion_count++] =
            (tailrace_convert_range){.struct_size = sizeof(tailrace_convert_range),
                                     .dst = to,
                                     .src = from,
                                     .dst_dtype = tr_py_dtype_code(dst->dtype),
                                     .src_dtype = tr_py_dtype_code(src->dtype),
                                     .dimensions = dimensions,
                                     .shape = shape,
                                     .dst_strides = dst_strides,
                                     .src_strides = src_strides};
    else
        batch->copies[batch->copy_count++] = (tailrace_nd_range){
            to, from, tr_py_dtype_bytes(src->dtype), dimensions, shape, dst_strides, src_strides};
    return !PyErr_Occurred();
}

bool tr_py_batch_read(PyObject *pairs, bool cast, tr_py_batch *batch)
{
    *batch = (tr_py_batch){0};
    const Py_ssize_t count = PyList_Size(pairs);
    const tr_py_view *dst;
    const tr_py_view *src;
    size_t dimensions = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!views_of(PyList_GetItem(pairs, i), &dst, &src))
            return false;
        dimensions += tr_py_view_dimensions(src);
    }
    if (count <= 0)
        return count == 0;

    const size_t most = (size_t)count;
    const size_t most_conversions = cast ? most : 0;
    batch->copies = tr_py_new(1, most * (sizeof *batch->copies + sizeof *batch->unpackings) +
                                     most_conversions * sizeof *batch->conversions +
                                     dimensions * NUMBERS_PER_DIMENSION * sizeof(size_t));
    if (!batch->copies)
        return false;
    batch->conversions = (tailrace_convert_range *)(batch->copies + most);
    batch->unpackings = (tr_py_unpacking *)(batch->conversions + most_conversions);
    size_t *numbers = (size_t *)(batch->unpackings + most);
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *pair = PyList_GetItem(pairs, i);
        dst = (const tr_py_view *)PyTuple_GetItem(pair, 0);
        src = (const tr_py_view *)PyTuple_GetItem(pair, 1);
        if (!add_pair(batch, dst, src, cast, &numbers))
            return false;
    }
    return true;
}

void tr_py_batch_free(const tr_py_batch *batch)
{
    PyMem_Free(batch->copies);
}

tailrace_status tr_py_batch_run(const tr_py_batch *batch, const tailrace_batch_options *options)
{
    if (batch->conversion_count > 0)
        TR_TRY(tailrace_memcpy_convert(batch->conversions, batch->conversion_count, options));
    TR_TRY(tailrace_memcpy_nd(batch->copies, batch->copy_count, options));
    for (size_t i = 0; i < batch->unpacking_count; i++) {
        if (options->progress && !options->progress(i, batch->unpacking_count, options->user))
            return TR_FAIL(TAILRACE_ERROR_CANCELLED, "the copy was stopped");
        const tr_py_unpacking *each = &batch->unpackings[i];
        TR_TRY(tailrace_unpack(each->dst, each->src, options->stream));
    }
    return TAILRACE_OK;
}

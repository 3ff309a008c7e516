/* tailrace_tensors_read_parts: each part becomes a strided array of its file. */
#include "base/error.h"
#include "base/sized.h"
#include "copy/nd_layout.h"
#include "engine/converting.h"
#include "file/handle.h"
#include "tensors/tensors.h"

/* What the arrays point to: for each part, its strides in the file and then in memory. */
typedef struct request {
    tr_file_array *arrays;
    ptrdiff_t *strides;
    size_t strides_used;
    bool on_host;
} request;

static void dense_strides(const size_t *shape, const tailrace_tensor *tensor, size_t stride,
                          ptrdiff_t *strides)
{
    for (size_t n = 0; n < tensor->dimensions; n++) {
        const size_t i = tensor->fortran_order ? n : tensor->dimensions - 1 - n;
        strides[i] = (ptrdiff_t)stride;
        stride *= shape[i];
    }
}

static tailrace_status check_axis(size_t axis, size_t extent, size_t start, size_t count,
                                  ptrdiff_t step)
{
    if (step == 0)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "dimension %zu has a step of 0", axis);
    if (count == 0 || (start < extent &&
                       count - 1 <= (step > 0 ? extent - 1 - start : start) / tr_magnitude(step)))
        return TAILRACE_OK;
    return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                   "dimension %zu has %zu indices, too few for %zu from %zu in steps of %td", axis,
                   extent, count, start, step);
}

/* Turns the tensor's strides and offset into those of the slice. */
static tailrace_status slice(const tailrace_tensor_part *part, const tailrace_tensor *tensor,
                             ptrdiff_t *strides, tr_file_array *array)
{
    for (size_t i = 0; i < tensor->dimensions; i++) {
        const size_t start = part->start ? part->start[i] : 0;
        const ptrdiff_t step = part->step ? part->step[i] : 1;
        TR_TRY(check_axis(i, tensor->shape[i], start, array->shape[i], step));
        array->offset += start * (size_t)strides[i];
        strides[i] *= array->shape[i] > 1 ? step : 1;
    }
    return TAILRACE_OK;
}

static size_t element_bytes_of(const tailrace_tensor *tensor)
{
    size_t bytes = tensor->bytes;
    for (size_t i = 0; i < tensor->dimensions && bytes > 0; i++)
        bytes /= tensor->shape[i];
    return bytes;
}

static tailrace_status describe(const tailrace_tensor_part *part, const tailrace_tensor *tensor,
                                ptrdiff_t *strides, tr_file_array *array)
{
    const bool converts = part->dtype != TAILRACE_DTYPE_OTHER && part->dtype != tensor->dtype;
    if (converts) {
        array->conversion = (tr_conversion){part->dtype, tensor->dtype};
        TR_TRY(tr_conversion_check(array->conversion));
    } else if (!part->start && !part->shape && !part->step && !part->dst_strides) {
        return TAILRACE_OK;
    }
    if (tailrace_dtype_bits(tensor->dtype) % 8 != 0)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "%s can only be read whole, with no strides",
                       tailrace_dtype_name(tensor->dtype));

    array->element_bytes = element_bytes_of(tensor);
    array->dimensions = tensor->dimensions;
    array->shape = part->shape ? part->shape : tensor->shape;
    array->src_strides = strides;
    dense_strides(tensor->shape, tensor, array->element_bytes, strides);
    TR_TRY(slice(part, tensor, strides, array));
    ptrdiff_t *dense = strides + tensor->dimensions;
    dense_strides(array->shape, tensor,
                  converts ? tr_dtype_bytes(part->dtype) : array->element_bytes, dense);
    array->dst_strides = part->dst_strides ? part->dst_strides : dense;
    return TAILRACE_OK;
}

static tailrace_status get_part(const tailrace_tensors *tensors, const tailrace_tensor_part *parts,
                                size_t index, tailrace_tensor_part *part,
                                const tr_stored_tensor **stored)
{
    TR_TRY(TR_SIZED_READ(tailrace_tensor_part, (const char *)parts + index * parts->struct_size,
                         part));
    return tr_tensors_at(tensors, part->index, stored);
}

static tailrace_status read_parts(const tailrace_tensors *tensors,
                                  const tailrace_tensor_part *parts, size_t count, request *all,
                                  const tailrace_batch_options *options)
{
    for (size_t i = 0; i < count; i++) {
        tailrace_tensor_part part;
        const tr_stored_tensor *stored;
        TR_TRY(get_part(tensors, parts, i, &part, &stored));
        tr_file_array *array = &all->arrays[i];
        *array = tr_tensors_whole(tensors, stored, part.dst);
        const tailrace_status status =
            describe(&part, &stored->tensor, all->strides + all->strides_used, array);
        if (status != TAILRACE_OK) {
            tr_error_prefix("%s: part %zu, of " TR_NAME, array->file->name, i, stored->tensor.name);
            return status;
        }
        all->strides_used += 2 * stored->tensor.dimensions;
        all->on_host &= part.on_host;
    }
    return tr_file_read_arrays(all->arrays, count, all->on_host, options);
}

tailrace_status tailrace_tensors_read_parts(tailrace_tensors *tensors,
                                            const tailrace_tensor_part *parts, size_t count,
                                            const tailrace_batch_options *options)
{
    TR_REQUIRE(tensors);
    if (count > 0)
        TR_REQUIRE(parts);
    size_t dimensions = 0;
    for (size_t i = 0; i < count; i++) {
        tailrace_tensor_part part;
        const tr_stored_tensor *stored;
        TR_TRY(get_part(tensors, parts, i, &part, &stored));
        dimensions += stored->tensor.dimensions;
    }
    request all = {calloc(count + 1, sizeof *all.arrays),
                   calloc(2 * dimensions + 1, sizeof *all.strides), .on_host = true};
    const tailrace_status status =
        all.arrays && all.strides
            ? read_parts(tensors, parts, count, &all, options)
            : TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a list of %zu parts", count);
    free(all.arrays);
    free(all.strides);
    return status;
}

/* Tensors into memory: the caller's, or a new buffer. */
#include <tailrace/stream.h>

#include "base/error.h"
#include "base/sized.h"
#include "memory/scratch.h"
#include "tensors/tensors.h"

#define ALIGNMENT 256

tailrace_status tr_tensors_read_part(const tailrace_tensors *tensors,
                                     const tr_stored_tensor *stored, size_t offset, void *dst,
                                     size_t bytes)
{
    tr_file_array array = tr_tensors_whole(tensors, stored, dst);
    array.offset += offset;
    array.element_bytes = bytes;
    return tr_file_read_arrays(&array, 1, true, NULL);
}

/* The chosen tensors as arrays with no addresses yet, in memory that the caller frees. */
static tailrace_status list_arrays(const tailrace_tensors *tensors, const size_t *indices,
                                   size_t count, tr_file_array **arrays)
{
    const tr_stored_tensor *stored;
    for (size_t i = 0; i < count; i++)
        TR_TRY(tr_tensors_at(tensors, indices ? indices[i] : i, &stored));
    tr_file_array *made = calloc(count + 1, sizeof *made);
    if (!made)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a list of %zu tensors", count);
    for (size_t i = 0; i < count; i++) {
        stored = &tensors->catalog.tensors.items[indices ? indices[i] : i];
        made[i] = tr_tensors_whole(tensors, stored, NULL);
    }
    *arrays = made;
    return TAILRACE_OK;
}

tailrace_status tailrace_tensors_read(tailrace_tensors *tensors, const size_t *indices,
                                      void *const *addresses, size_t count,
                                      const tailrace_batch_options *options)
{
    TR_REQUIRE(tensors);
    if (count > 0)
        TR_REQUIRE(addresses);
    tailrace_batch_options ours;
    tr_file_array *arrays;
    TR_TRY(TR_SIZED_READ(tailrace_batch_options, options, &ours));
    TR_TRY(list_arrays(tensors, indices, count, &arrays));
    tailrace_status status = TAILRACE_OK;
    for (size_t i = 0; i < count && status == TAILRACE_OK; i++) {
        arrays[i].dst = addresses[i];
        if (!addresses[i] && arrays[i].element_bytes > 0)
            status =
                TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "%s: address %zu is NULL", __func__, i);
    }
    if (status == TAILRACE_OK)
        status = tr_file_read_arrays(arrays, count, false, &ours);
    free(arrays);
    return status;
}

/* One allocation for all: the driver takes longer over each than a small tensor takes to load. It
 * has room past the end, so that an empty tensor's address is inside it too. */
static tailrace_status allocate(tr_file_array *arrays, size_t count, void *stream,
                                tailrace_buffer **buffer)
{
    tailrace_buffer_options wanted = {sizeof wanted, .kind = TAILRACE_MEMORY_DEVICE};
    for (size_t i = 0; i < count; i++) {
        if (__builtin_add_overflow(wanted.bytes, tr_round_up(arrays[i].element_bytes, ALIGNMENT),
                                   &wanted.bytes) ||
            wanted.bytes > PTRDIFF_MAX)
            return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory can hold these tensors");
    }
    wanted.bytes += count == 0 || arrays[count - 1].element_bytes == 0;
    TR_TRY(tailrace_buffer_create_async(&wanted, stream, buffer));
    char *next = tailrace_buffer_device_address(*buffer);
    for (size_t i = 0; i < count; i++) {
        arrays[i].dst = next;
        if (i + 1 < count)
            next += tr_round_up(arrays[i].element_bytes, ALIGNMENT);
    }
    return TAILRACE_OK;
}

tailrace_status tailrace_tensors_load(tailrace_tensors *tensors, const size_t *indices,
                                      size_t count, const tailrace_batch_options *options,
                                      void **addresses, tailrace_buffer **buffer)
{
    TR_REQUIRE(tensors);
    TR_REQUIRE(buffer);
    if (count > 0)
        TR_REQUIRE(addresses);
    tailrace_batch_options ours;
    tr_file_array *arrays;
    TR_TRY(TR_SIZED_READ(tailrace_batch_options, options, &ours));
    TR_TRY(list_arrays(tensors, indices, count, &arrays));
    tailrace_buffer *made = NULL;
    tailrace_status status = allocate(arrays, count, ours.stream, &made);
    if (status == TAILRACE_OK)
        status = tr_file_read_arrays(arrays, count, false, &ours);
    if (status == TAILRACE_OK) {
        for (size_t i = 0; i < count; i++)
            addresses[i] = arrays[i].dst;
        *buffer = made;
    } else if (made) {
        status = tr_scratch_drop(made, ours.stream, status);
    }
    free(arrays);
    return status;
}

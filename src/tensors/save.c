/* Tensors in memory of any kind into a new file. */
#include "tensors/save.h"

#include <tailrace/file.h>

#include "base/error.h"
#include "base/sized.h"
#include "file/file.h"
#include "formats/npy_tensor.h"
#include "formats/safetensors.h"

/* Checks what the writers of headers rely on. The rest they find out themselves. */
static tailrace_status read_tensor(const void *theirs, const void *address, tailrace_tensor *ours)
{
    TR_TRY(TR_SIZED_READ(tailrace_tensor, theirs, ours));
    if (!tailrace_dtype_name(ours->dtype))
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "there is no dtype %d", (int)ours->dtype);
    if (ours->dtype == TAILRACE_DTYPE_OTHER && !ours->descr)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "it has neither a dtype nor a descr");
    if (ours->dimensions > TR_MAX_DIMENSIONS)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "its shape is past the limit of %d dimensions",
                       TR_MAX_DIMENSIONS);
    if (ours->dimensions > 0 && !ours->shape)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "its shape is NULL");
    if (ours->bytes > 0 && !address)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "its address is NULL");
    return TAILRACE_OK;
}

/* The ranges follow the header with no gaps, and have no file or offset yet. */
typedef struct contents {
    char *header;
    size_t header_bytes;
    tailrace_file_range *ranges;
    size_t count;
} contents;

static tailrace_status fill_file(tailrace_file *file, const contents *all,
                                 const tailrace_batch_options *options)
{
    uint64_t bytes = all->header_bytes;
    for (size_t i = 0; i < all->count; i++) {
        all->ranges[i].file = file;
        all->ranges[i].offset = bytes;
        bytes += all->ranges[i].bytes;
    }
    TR_TRY(tailrace_file_reserve(file, bytes));
    file->will_flush |= options->durable;
    tr_meter meter = {options->progress, options->user, .total = bytes - all->header_bytes};
    TR_TRY(tr_file_write_watched((tailrace_file_range){file, 0, all->header, all->header_bytes},
                                 &meter));
    bool written;
    TR_TRY(tr_file_write_adjacent(all->ranges, all->count, options->stream, &meter, &written));
    if (!written)
        TR_TRY(tailrace_file_write_batch(all->ranges, all->count, options));
    return tailrace_file_commit(file, options->durable);
}

static tailrace_status write_file(const char *path, const contents *all,
                                  const tailrace_batch_options *options)
{
    tailrace_file *file = NULL;
    tailrace_batch_options ours;
    tailrace_status status = TR_SIZED_READ(tailrace_batch_options, options, &ours);
    if (status == TAILRACE_OK)
        status = tr_file_create_watched(path, ours.progress, ours.user, &file);
    if (status == TAILRACE_OK)
        status = fill_file(file, all, &ours);
    tailrace_file_close(file);
    return status;
}

tailrace_status tailrace_npy_save(const char *path, const tailrace_tensor *tensor,
                                  const void *address, const tailrace_batch_options *options)
{
    TR_REQUIRE(path);
    TR_REQUIRE(tensor);
    tailrace_tensor ours;
    tailrace_file_range range;
    contents all = {.ranges = &range, .count = 1};
    tailrace_status status = read_tensor(tensor, address, &ours);
    if (status == TAILRACE_OK)
        status = tr_npy_write_tensor(&ours, &all.header, &all.header_bytes);
    if (status != TAILRACE_OK) {
        tr_error_prefix("%s: cannot save the array", path);
        return status;
    }
    range = (tailrace_file_range){.address = (void *)address, .bytes = ours.bytes};
    status = write_file(path, &all, options);
    free(all.header);
    return status;
}

/* The caller's structs may have another size than ours. */
static tailrace_status read_tensors(const tailrace_tensor *theirs, const void *const *addresses,
                                    size_t count, tailrace_tensor *ours)
{
    for (size_t i = 0; i < count; i++) {
        tailrace_status status =
            read_tensor((const char *)theirs + i * theirs->struct_size, addresses[i], &ours[i]);
        if (status == TAILRACE_OK && !ours[i].name)
            status = TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "its name is NULL");
        if (status != TAILRACE_OK) {
            tr_error_prefix("tensor %zu", i);
            return status;
        }
    }
    return TAILRACE_OK;
}

static int compare_offsets(const void *left, const void *right, void *offsets)
{
    const uint64_t a = ((const uint64_t *)offsets)[*(const size_t *)left];
    const uint64_t b = ((const uint64_t *)offsets)[*(const size_t *)right];
    return (a > b) - (a < b);
}

tailrace_status tr_safetensors_lay_out(const tailrace_tensor *tensors, const void *const *addresses,
                                       size_t count, const tailrace_metadata *metadata,
                                       size_t metadata_count, tr_safetensors_layout *layout)
{
    *layout = (tr_safetensors_layout){.tensors = calloc(tr_max(count, 1), sizeof *layout->tensors),
                                      .order = calloc(tr_max(count, 1), sizeof *layout->order)};
    for (size_t i = 0; i < metadata_count; i++) {
        if (!metadata || !metadata[i].key || !metadata[i].value)
            return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                           "metadata %zu, its key or its value is NULL", i);
    }
    uint64_t *offsets = calloc(tr_max(count, 1), sizeof *offsets);
    tailrace_status status =
        offsets && layout->tensors && layout->order
            ? read_tensors(tensors, addresses, count, layout->tensors)
            : TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a list of %zu tensors", count);
    char *header;
    size_t header_bytes;
    if (status == TAILRACE_OK)
        status = tr_safetensors_write(layout->tensors, count, metadata, metadata_count, offsets,
                                      &header, &header_bytes);
    if (status == TAILRACE_OK) {
        layout->header = header;
        layout->header_bytes = header_bytes;
        for (size_t i = 0; i < count; i++)
            layout->order[i] = i;
        qsort_r(layout->order, count, sizeof *layout->order, compare_offsets, offsets);
    }
    free(offsets);
    return status;
}

void tr_safetensors_layout_free(const tr_safetensors_layout *layout)
{
    free(layout->header);
    free(layout->tensors);
    free(layout->order);
}

tailrace_status tailrace_safetensors_save(const char *path, const tailrace_tensor *tensors,
                                          const void *const *addresses, size_t count,
                                          const tailrace_metadata *metadata, size_t metadata_count,
                                          const tailrace_batch_options *options)
{
    TR_REQUIRE(path);
    if (count > 0) {
        TR_REQUIRE(tensors);
        TR_REQUIRE(addresses);
    }
    tr_safetensors_layout layout = {0};
    tailrace_file_range *ranges = calloc(tr_max(count, 1), sizeof *ranges);
    tailrace_status status =
        ranges
            ? tr_safetensors_lay_out(tensors, addresses, count, metadata, metadata_count, &layout)
            : TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a list of %zu tensors", count);
    if (status == TAILRACE_OK) {
        for (size_t i = 0; i < count; i++) {
            ranges[i].address = (void *)addresses[layout.order[i]];
            ranges[i].bytes = layout.tensors[layout.order[i]].bytes;
        }
        status = write_file(path, &(contents){layout.header, layout.header_bytes, ranges, count},
                            options);
    } else {
        tr_error_prefix("%s: cannot save", path);
    }
    tr_safetensors_layout_free(&layout);
    free(ranges);
    return status;
}

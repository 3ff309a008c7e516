/* What an open file says of itself. */
#include "tensors/tensors.h"

#include "base/error.h"
#include "base/sized.h"

void tailrace_tensors_close(tailrace_tensors *tensors)
{
    if (!tensors)
        return;
    for (size_t i = 0; i < tensors->files.count; i++)
        tailrace_file_close(tensors->files.items[i]);
    free(tensors->files.items);
    tr_catalog_free(&tensors->catalog);
    free(tensors);
}

tailrace_status tailrace_tensors_describe(const tailrace_tensors *tensors,
                                          tailrace_tensors_info *info)
{
    TR_REQUIRE(tensors);
    TR_REQUIRE(info);
    const tr_catalog *catalog = &tensors->catalog;
    tailrace_tensors_info ours = {
        .format = tensors->format,
        .count = catalog->tensors.count,
        .files = tensors->files.count,
        .metadata = catalog->metadata.items,
        .metadata_count = catalog->metadata.count,
    };
    for (size_t i = 0; i < ours.count; i++)
        ours.bytes += catalog->tensors.items[i].tensor.bytes;
    for (size_t i = 0; i < ours.files; i++) {
        tailrace_file_info file = {.struct_size = sizeof file};
        TR_TRY(tailrace_file_describe(tensors->files.items[i], &file));
        ours.warm_bytes += file.warm_bytes;
        ours.cold_bytes += file.cold_bytes;
        ours.direct_bytes += file.direct_bytes;
    }
    return TR_SIZED_WRITE(tailrace_tensors_info, &ours, info);
}

tailrace_status tr_tensors_at(const tailrace_tensors *tensors, size_t index,
                              const tr_stored_tensor **stored)
{
    if (index >= tensors->catalog.tensors.count)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "there is no tensor %zu among %zu", index,
                       tensors->catalog.tensors.count);
    *stored = &tensors->catalog.tensors.items[index];
    return TAILRACE_OK;
}

tr_file_array tr_tensors_whole(const tailrace_tensors *tensors, const tr_stored_tensor *stored,
                               void *dst)
{
    return (tr_file_array){tensors->files.items[stored->file], stored->offset, dst,
                           stored->tensor.bytes, .swap_unit = tensors->swap_unit};
}

tailrace_status tailrace_tensors_get(const tailrace_tensors *tensors, size_t index,
                                     tailrace_tensor *tensor)
{
    TR_REQUIRE(tensors);
    TR_REQUIRE(tensor);
    const tr_stored_tensor *stored;
    TR_TRY(tr_tensors_at(tensors, index, &stored));
    return TR_SIZED_WRITE(tailrace_tensor, &stored->tensor, tensor);
}

tailrace_status tailrace_tensors_find(const tailrace_tensors *tensors, const char *name,
                                      size_t *index)
{
    TR_REQUIRE(tensors);
    TR_REQUIRE(name);
    TR_REQUIRE(index);
    const tr_stored_tensor *stored = tr_catalog_find(&tensors->catalog, name);
    if (!stored)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "there is no tensor named " TR_NAME, name);
    *index = (size_t)(stored - tensors->catalog.tensors.items);
    return TAILRACE_OK;
}

/* A snapshot whose file is a safetensors file. */
#include <stdlib.h>

#include "base/error.h"
#include "base/sized.h"
#include "formats/catalog.h"
#include "snapshot/snapshot.h"
#include "tensors/save.h"

typedef struct contents {
    tailrace_snapshot_source *sources;
    const void **addresses;
    tr_snapshot_part *parts; /* the header, and then the tensors in the order of the file */
    tr_safetensors_layout layout;
} contents;

/* The caller's structs may have another size than ours. */
static tailrace_status read_sources(const tailrace_snapshot_source *theirs, size_t count,
                                    const contents *all)
{
    for (size_t i = 0; i < count; i++) {
        const void *source = (const char *)theirs + i * theirs->struct_size;
        TR_TRY(TR_SIZED_READ(tailrace_snapshot_source, source, &all->sources[i]));
        all->addresses[i] = all->sources[i].address;
    }
    return TAILRACE_OK;
}

static tailrace_status make_part(const tailrace_tensor *tensor,
                                 const tailrace_snapshot_source *source, tr_snapshot_part *part)
{
    *part = (tr_snapshot_part){{.src = source->address, .element_bytes = tensor->bytes},
                               source->overlapped};
    if (!source->strides)
        return TAILRACE_OK;
    const size_t bits = tailrace_dtype_bits(tensor->dtype);
    if (bits % 8 != 0)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "tensor " TR_NAME ": %s must be dense",
                       tensor->name, tailrace_dtype_name(tensor->dtype));
    part->range.element_bytes = bits / 8;
    part->range.dimensions = tensor->dimensions;
    part->range.shape = tensor->shape;
    part->range.src_strides = source->strides;
    return TAILRACE_OK;
}

static tailrace_status make_parts(const contents *all, size_t count)
{
    const tr_safetensors_layout *layout = &all->layout;
    all->parts[0].range =
        (tailrace_nd_range){.src = layout->header, .element_bytes = layout->header_bytes};
    for (size_t i = 0; i < count; i++) {
        const size_t index = layout->order[i];
        TR_TRY(make_part(&layout->tensors[index], &all->sources[index], &all->parts[1 + i]));
    }
    return TAILRACE_OK;
}

tailrace_status tailrace_snapshot_start(const char *path, const tailrace_tensor *tensors,
                                        const tailrace_snapshot_source *sources, size_t count,
                                        const tailrace_metadata *metadata, size_t metadata_count,
                                        const tailrace_snapshot_options *options,
                                        tailrace_snapshot **snapshot)
{
    TR_REQUIRE(path);
    TR_REQUIRE(snapshot);
    if (count > 0) {
        TR_REQUIRE(tensors);
        TR_REQUIRE(sources);
    }
    contents all = {.sources = calloc(tr_max(count, 1), sizeof *all.sources),
                    .addresses = (const void **)calloc(tr_max(count, 1), sizeof *all.addresses),
                    .parts = calloc(count + 1, sizeof *all.parts)};
    tailrace_status status =
        all.sources && all.addresses && all.parts
            ? read_sources(sources, count, &all)
            : TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a list of %zu tensors", count);
    if (status == TAILRACE_OK)
        status = tr_safetensors_lay_out(tensors, all.addresses, count, metadata, metadata_count,
                                        &all.layout);
    if (status == TAILRACE_OK)
        status = make_parts(&all, count);
    if (status == TAILRACE_OK)
        status = tr_snapshot_start(path, all.parts, count + 1, options, snapshot);
    else
        tr_error_prefix("%s: cannot save", path);
    tr_safetensors_layout_free(&all.layout);
    free(all.parts);
    free((void *)all.addresses);
    free(all.sources);
    return status;
}

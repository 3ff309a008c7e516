#include "formats/safetensors.h"

#include <endian.h>
#include <inttypes.h>

#include "base/error.h"
#include "formats/dtype.h"
#include "formats/strict_json.h"

uint64_t tr_safetensors_json_bytes(const void *prefix)
{
    uint64_t length;
    memcpy(&length, prefix, sizeof length);
    return le64toh(length);
}

/* What the header says of one tensor. */
typedef struct entry {
    tailrace_tensor tensor;
    size_t shape[TR_MAX_DIMENSIONS];
    size_t offsets[2];
    size_t offset_count;
    unsigned seen; /* a bit for each field */
} entry;

static tailrace_status read_dtype(tr_strict *in, entry *found)
{
    const char *name;
    TR_TRY(tr_strict_string(in, &name));
    found->tensor.dtype = tr_dtype_of_safetensors(name);
    if (found->tensor.dtype == TAILRACE_DTYPE_OTHER)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "unknown dtype " TR_NAME, name);
    found->tensor.descr = tr_dtype_npy_descr(found->tensor.dtype);
    return TAILRACE_OK;
}

static tailrace_status read_extent(tr_strict *in, size_t index, void *context)
{
    entry *found = context;
    if (index == TR_MAX_DIMENSIONS)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "the shape is past the limit of %d dimensions",
                       TR_MAX_DIMENSIONS);
    found->tensor.dimensions = index + 1;
    return tr_strict_count(in, &found->shape[index]);
}

static tailrace_status read_shape(tr_strict *in, entry *found)
{
    return tr_strict_array(in, read_extent, found);
}

static tailrace_status read_offset(tr_strict *in, size_t index, void *context)
{
    entry *found = context;
    found->offset_count = index + 1;
    return tr_strict_count(in, &found->offsets[index > 0]);
}

static tailrace_status read_offsets(tr_strict *in, entry *found)
{
    TR_TRY(tr_strict_array(in, read_offset, found));
    if (found->offset_count != 2 || found->offsets[0] > found->offsets[1])
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "data_offsets is not a start and a later end");
    if (found->offsets[1] > PTRDIFF_MAX)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "the offset %zu lies outside any file",
                       found->offsets[1]);
    found->tensor.bytes = found->offsets[1] - found->offsets[0];
    return TAILRACE_OK;
}

static const struct {
    const char *key;
    tailrace_status (*read)(tr_strict *in, entry *found);
} fields[] = {{"dtype", read_dtype}, {"shape", read_shape}, {"data_offsets", read_offsets}};

static tailrace_status read_field(tr_strict *in, const char *key, void *context)
{
    entry *found = context;
    for (size_t i = 0; i < TR_COUNT_OF(fields); i++) {
        if (strcmp(key, fields[i].key) != 0)
            continue;
        if (found->seen >> i & 1)
            return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "%s is there twice", key);
        found->seen |= 1U << i;
        return fields[i].read(in, found);
    }
    return tr_strict_skip(in);
}

static tailrace_status check_size(const tailrace_tensor *tensor)
{
    const char *dtype = tailrace_dtype_name(tensor->dtype);
    size_t bits;
    TR_TRY(tr_shape_measure(tensor->shape, tensor->dimensions, tailrace_dtype_bits(tensor->dtype),
                            &bits));
    if (bits % 8 != 0)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "its shape of %s ends inside a byte", dtype);
    if (bits / 8 != tensor->bytes)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "its shape of %s takes %zu bytes, but it has %zu",
                       dtype, bits / 8, tensor->bytes);
    return TAILRACE_OK;
}

static tailrace_status read_tensor(tr_strict *in, const char *name, tr_catalog *catalog)
{
    entry found = {.tensor = {.name = name, .shape = found.shape}};
    TR_TRY(tr_strict_object(in, read_field, &found));
    for (size_t i = 0; i < TR_COUNT_OF(fields); i++) {
        if (!(found.seen >> i & 1))
            return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "%s is missing", fields[i].key);
    }
    TR_TRY(check_size(&found.tensor));
    return tr_catalog_add(catalog, &found.tensor, 0, found.offsets[0]);
}

typedef struct header {
    tr_catalog *catalog;
    bool has_metadata;
} header;

static tailrace_status read_metadata(tr_strict *in, header *found)
{
    if (found->has_metadata)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "it is there twice");
    found->has_metadata = true;
    const bool is_null = tr_scan_peek(in->scanner) == 'n';
    return is_null ? tr_strict_skip(in) : tr_pairs_read(in, &found->catalog->metadata);
}

static tailrace_status read_member(tr_strict *in, const char *key, void *context)
{
    header *found = context;
    const bool is_metadata = strcmp(key, TR_SAFETENSORS_METADATA_KEY) == 0;
    const tailrace_status status =
        is_metadata ? read_metadata(in, found) : read_tensor(in, key, found->catalog);
    if (status != TAILRACE_OK)
        tr_error_prefix("%s" TR_NAME, is_metadata ? "" : "tensor ", key);
    return status;
}

/* Empty tensors share their offset with a neighbour, and with each other. */
static int compare_places(const void *a, const void *b)
{
    const tr_stored_tensor *first = a, *second = b;
    if (first->offset != second->offset)
        return first->offset < second->offset ? -1 : 1;
    if (first->tensor.bytes != second->tensor.bytes)
        return first->tensor.bytes < second->tensor.bytes ? -1 : 1;
    return strcmp(first->tensor.name, second->tensor.name);
}

static tailrace_status put_in_order(tr_catalog *catalog)
{
    if (catalog->tensors.count > 0)
        qsort(catalog->tensors.items, catalog->tensors.count, sizeof(tr_stored_tensor),
              compare_places);
    return tr_catalog_index(catalog);
}

static tailrace_status check_layout(const tr_catalog *catalog, uint64_t *data_bytes)
{
    uint64_t end = 0;
    for (size_t i = 0; i < catalog->tensors.count; i++) {
        const tr_stored_tensor *next = &catalog->tensors.items[i];
        if (next->offset < end)
            return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "tensors " TR_NAME " and " TR_NAME " overlap",
                           next[-1].tensor.name, next->tensor.name);
        if (next->offset > end)
            return TR_FAIL(TAILRACE_ERROR_BAD_FILE,
                           "the offsets leave a gap of %" PRIu64 " bytes before tensor " TR_NAME,
                           next->offset - end, next->tensor.name);
        end += next->tensor.bytes;
    }
    *data_bytes = end;
    return TAILRACE_OK;
}

tailrace_status tr_safetensors_parse(tr_scanner *json, tr_catalog *catalog, uint64_t *data_bytes)
{
    TR_TRY(tr_strict_document(json, read_member, &(header){.catalog = catalog}));
    TR_TRY(put_in_order(catalog));
    return check_layout(catalog, data_bytes);
}

#include "tensors/header.h"

#include <inttypes.h>

#include "base/error.h"
#include "file/access.h"
#include "formats/npy_tensor.h"
#include "formats/other_format.h"
#include "formats/safetensors.h"

#define PREFIX_BYTES TR_NPY_PREFIX_BYTES /* no safetensors file has data this early */
#define PIECE_BYTES (64 * TR_KIB)
#define WHITE_SPACE " \t\r\n"

typedef struct reader {
    tailrace_file *file;
    tr_meter *meter;
    tailrace_file_info info;
    char prefix[PREFIX_BYTES + 1];
    size_t prefix_bytes;
    uint64_t offset, end; /* of the JSON that is still to come */

    tailrace_status read_status; /* a failure whose message names the file already */
    tr_error_text read_error;
    char piece[PIECE_BYTES + 1];
} reader;

/* Reads `bytes`, or fewer if the file ends or fails. The prefix is not read twice. The team is not
 * used, because starting it would fix the options. */
static size_t read_at(reader *in, uint64_t offset, char *dst, size_t bytes)
{
    const size_t known = tr_min(bytes, tr_minus(in->prefix_bytes, offset));
    if (known > 0)
        memcpy(dst, in->prefix + offset, known);
    size_t got = 0;
    if (known < bytes && in->read_status == TAILRACE_OK) {
        const tr_file_access rest = {in->file, offset + known, dst + known, bytes - known,
                                     .meter = in->meter};
        in->read_status = tr_file_get(rest, &got);
        if (in->read_status != TAILRACE_OK)
            in->read_error = tr_error_save();
    }
    return known + (in->read_status == TAILRACE_OK ? got : 0);
}

static const char *supply(void *source, size_t *length)
{
    reader *in = source;
    *length = read_at(in, in->offset, in->piece, tr_min(in->end - in->offset, PIECE_BYTES));
    in->piece[*length] = '\0';
    in->offset += *length;
    return in->piece;
}

static tr_scanner scan(reader *in, uint64_t offset, uint64_t end)
{
    in->offset = offset;
    in->end = end;
    return (tr_scanner){.supply = supply, .source = in};
}

static tailrace_status check_header_is_there(uint64_t header_bytes, uint64_t file_bytes)
{
    if (header_bytes <= file_bytes)
        return TAILRACE_OK;
    return TR_FAIL(TAILRACE_ERROR_BAD_FILE,
                   "cut off in the header, which takes %" PRIu64 " bytes: the file has %" PRIu64,
                   header_bytes, file_bytes);
}

/* The header has been found to be there. */
static tailrace_status check_data_is_there(const reader *in, const tr_catalog *catalog)
{
    for (size_t i = 0; in->info.seekable && i < catalog->tensors.count; i++) {
        const tr_stored_tensor *stored = &catalog->tensors.items[i];
        const uint64_t end = stored->offset + stored->tensor.bytes;
        if (end <= in->info.bytes)
            continue;
        tr_error_set("it ends at byte %" PRIu64 ", outside the file, which has %" PRIu64
                     " bytes: is that cut off?",
                     end, in->info.bytes);
        if (*stored->tensor.name)
            tr_error_prefix("tensor " TR_NAME, stored->tensor.name);
        else
            tr_error_prefix("the array");
        return TAILRACE_ERROR_BAD_FILE;
    }
    return TAILRACE_OK;
}

/* Bytes may follow the array: NumPy, too, reads the first of several in one file. */
static tailrace_status read_npy(reader *in, tr_header *header)
{
    size_t bytes;
    TR_TRY(tr_npy_measure(in->prefix, in->prefix_bytes, &bytes));
    if (in->info.seekable)
        TR_TRY(check_header_is_there(bytes, in->info.bytes));
    char *text = malloc(bytes);
    if (!text)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for the header");
    tr_npy array;
    tailrace_status status = tr_npy_parse(text, read_at(in, 0, text, bytes), &array);
    if (status == TAILRACE_OK) {
        header->bytes = bytes;
        header->swap_unit = tr_npy_swap_unit(&array);
        status = tr_npy_add_to_catalog(&array, &header->catalog);
    }
    free(text);
    TR_TRY(status);
    TR_TRY(tr_catalog_index(&header->catalog));
    return check_data_is_there(in, &header->catalog);
}

static tailrace_status read_safetensors(reader *in, tr_header *header)
{
    const uint64_t json_bytes = tr_safetensors_json_bytes(in->prefix);
    if (json_bytes > TR_SAFETENSORS_MAX_JSON_BYTES)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE,
                       "a header of %" PRIu64 " bytes is past the format's limit of %d", json_bytes,
                       TR_SAFETENSORS_MAX_JSON_BYTES);
    header->bytes = TR_SAFETENSORS_PREFIX_BYTES + json_bytes;
    if (in->info.seekable)
        TR_TRY(check_header_is_there(header->bytes, in->info.bytes));

    tr_scanner json = scan(in, TR_SAFETENSORS_PREFIX_BYTES, header->bytes);
    uint64_t data_bytes;
    TR_TRY(tr_safetensors_parse(&json, &header->catalog, &data_bytes));
    TR_TRY(check_header_is_there(header->bytes, in->offset));
    for (size_t i = 0; i < header->catalog.tensors.count; i++)
        header->catalog.tensors.items[i].offset += header->bytes;
    TR_TRY(check_data_is_there(in, &header->catalog));
    if (in->info.seekable && in->info.bytes > header->bytes + data_bytes)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "%" PRIu64 " bytes follow the last tensor",
                       in->info.bytes - header->bytes - data_bytes);
    return TAILRACE_OK;
}

static tailrace_status read_index(reader *in, tr_header *header)
{
    tr_scanner json = scan(in, tr_scan_mark_bytes(in->prefix), TR_INDEX_MAX_BYTES + 1);
    const tailrace_status status = tr_shard_index_parse(&json, &header->index);
    if (in->offset > TR_INDEX_MAX_BYTES)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "the index is past the limit of %d bytes",
                       TR_INDEX_MAX_BYTES);
    return status;
}

/* As far as the prefix goes. */
static bool opens_an_object(const reader *in, size_t offset)
{
    if (offset >= in->prefix_bytes)
        return false;
    offset += strspn(in->prefix + offset, WHITE_SPACE);
    return in->prefix[offset] == '{' || offset == PREFIX_BYTES;
}

static bool is_text(const reader *in)
{
    return strlen(in->prefix) == in->prefix_bytes;
}

static bool has_length(const reader *in)
{
    return in->prefix_bytes >= TR_SAFETENSORS_PREFIX_BYTES &&
           tr_safetensors_json_bytes(in->prefix) <= TR_SAFETENSORS_MAX_JSON_BYTES;
}

static bool is_npy(const reader *in)
{
    return tr_npy_has_magic(in->prefix, in->prefix_bytes);
}

static bool is_index(const reader *in)
{
    return is_text(in) && opens_an_object(in, tr_scan_mark_bytes(in->prefix));
}

static bool is_safetensors(const reader *in)
{
    return has_length(in) || (in->prefix[TR_SAFETENSORS_PREFIX_BYTES] == '{' && !is_text(in));
}

/* The first that recognises the prefix reads the header. */
static const struct format {
    tr_header_kind kind;
    bool (*recognises)(const reader *in);
    tailrace_status (*read)(reader *in, tr_header *header);
} formats[] = {
    {TR_HEADER_NPY, is_npy, read_npy},
    {TR_HEADER_INDEX, is_index, read_index},
    {TR_HEADER_SAFETENSORS, is_safetensors, read_safetensors},
};

/* An HDF5 file may start with a block of the user's, whose size is a power of two from 512 on. */
static tailrace_status refuse_hdf5_with_user_block(reader *in)
{
    char magic[sizeof TR_HDF5_MAGIC - 1];
    for (uint64_t at = 512; in->info.seekable && at < in->info.bytes; at *= 2) {
        if (read_at(in, at, magic, sizeof magic) == sizeof magic &&
            memcmp(magic, TR_HDF5_MAGIC, sizeof magic) == 0)
            return tr_refuse_other_format(magic, sizeof magic, "a .npy or safetensors file");
    }
    return TAILRACE_ERROR_BAD_FILE;
}

static tailrace_status read_any(reader *in, tr_header *header)
{
    in->prefix_bytes = read_at(in, 0, in->prefix, PREFIX_BYTES);
    if (in->prefix_bytes == 0)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "the file is empty");
    /* A header's length may start with any other format's magic, or with a brace. But its last byte
     * is 0, which text never is. */
    if (!has_length(in) || is_text(in) || !opens_an_object(in, TR_SAFETENSORS_PREFIX_BYTES))
        TR_TRY(tr_refuse_other_format(in->prefix, in->prefix_bytes, "a .npy or safetensors file"));
    for (const struct format *format = formats; format < formats + TR_COUNT_OF(formats); format++) {
        if (format->recognises(in)) {
            header->kind = format->kind;
            return format->read(in, header);
        }
    }
    return TR_FAIL(TAILRACE_ERROR_BAD_FILE,
                   "not a .npy or safetensors file, nor a checkpoint's index");
}

tailrace_status tr_header_read(tailrace_file *file, tr_meter *meter, tr_header *header)
{
    *header = (tr_header){0};
    tailrace_file_info info = {.struct_size = sizeof info};
    TR_TRY(tailrace_file_describe(file, &info));
    reader *in = calloc(1, sizeof *in);
    if (!in)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "%s: no memory for the header", info.name);
    in->file = file;
    in->meter = meter;
    in->info = info;
    tailrace_status status = read_any(in, header);
    if (status == TAILRACE_ERROR_BAD_FILE)
        status = refuse_hdf5_with_user_block(in);
    if (in->read_status != TAILRACE_OK) {
        status = in->read_status;
        tr_error_restore(&in->read_error);
    } else if (status != TAILRACE_OK) {
        tr_error_prefix("%s", info.name);
        tr_error_set_path(info.name);
    }
    free(in);
    return status;
}

void tr_header_free(tr_header *header)
{
    tr_catalog_free(&header->catalog);
    tr_shard_index_free(&header->index);
}

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/error.h"
#include "formats/dtype.h"
#include "formats/safetensors.h"

#define WIDEST_ELEMENT 8 /* bytes */

static bool depends_on_order(const tailrace_tensor *tensor)
{
    size_t long_sides = 0;
    for (size_t i = 0; i < tensor->dimensions; i++)
        long_sides += tensor->shape[i] > 1;
    return long_sides > 1 && tensor->bytes > 0;
}

static tailrace_status check_expressible(const tailrace_tensor *tensor)
{
    if (strcmp(tensor->name, TR_SAFETENSORS_METADATA_KEY) == 0)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "no tensor may be named %s", tensor->name);
    if (!tr_dtype_safetensors_name(tensor->dtype))
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "tensor " TR_NAME ": safetensors has no %.80s",
                       tensor->name,
                       tensor->dtype ? tailrace_dtype_name(tensor->dtype) : tensor->descr);
    if (tensor->fortran_order && depends_on_order(tensor))
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED,
                       "tensor " TR_NAME ": safetensors has no Fortran order", tensor->name);
    return TAILRACE_OK;
}

/* Wider elements go first, so that each is aligned for readers that map the file. An offset that
 * wraps round is refused when the header is read back. */
static void lay_out(const tailrace_tensor *tensors, size_t count, uint64_t *offsets)
{
    uint64_t end = 0;
    for (size_t width = WIDEST_ELEMENT; width > 0; width /= 2) {
        for (size_t i = 0; i < count; i++) {
            if (tr_divide_up(tailrace_dtype_bits(tensors[i].dtype), 8) == width) {
                offsets[i] = end;
                end += tensors[i].bytes;
            }
        }
    }
}

/* No other thread has the stream, so it need not be locked for each character. */
static void print_string(const char *text, FILE *out)
{
    fputc_unlocked('"', out);
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            fputc_unlocked('\\', out);
        if ((unsigned char)*text < ' ')
            fprintf(out, "\\u%04x", (unsigned)*text);
        else
            fputc_unlocked(*text, out);
    }
    fputc_unlocked('"', out);
}

static void print_key(const char *key, bool is_first, FILE *out)
{
    fputs(is_first ? "" : ",", out);
    print_string(key, out);
    fputc(':', out);
}

static void print_metadata(const tailrace_metadata *metadata, size_t count, FILE *out)
{
    print_key(TR_SAFETENSORS_METADATA_KEY, true, out);
    fputc('{', out);
    for (size_t i = 0; i < count; i++) {
        print_key(metadata[i].key, i == 0, out);
        print_string(metadata[i].value, out);
    }
    fputc('}', out);
}

static void print_tensor(const tailrace_tensor *tensor, uint64_t offset, FILE *out)
{
    fprintf(out, "{\"dtype\":\"%s\",\"shape\":[", tr_dtype_safetensors_name(tensor->dtype));
    for (size_t i = 0; i < tensor->dimensions; i++)
        fprintf(out, "%s%zu", i > 0 ? "," : "", tensor->shape[i]);
    fprintf(out, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", offset, offset + tensor->bytes);
}

/* The parser knows the format's rules, so a new header is checked by parsing it. */
static tailrace_status read_back(const char *json, size_t length)
{
    if (length > TR_SAFETENSORS_MAX_JSON_BYTES)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "a header of %zu bytes is past the limit of %d",
                       length, TR_SAFETENSORS_MAX_JSON_BYTES);
    tr_scanner scanner = tr_scan_memory(json, length);
    tr_catalog catalog = {0};
    uint64_t data_bytes;
    const tailrace_status status = tr_safetensors_parse(&scanner, &catalog, &data_bytes);
    tr_catalog_free(&catalog);
    return status == TAILRACE_ERROR_BAD_FILE ? TAILRACE_ERROR_INVALID_ARGUMENT : status;
}

tailrace_status tr_safetensors_write(const tailrace_tensor *tensors, size_t count,
                                     const tailrace_metadata *metadata, size_t metadata_count,
                                     uint64_t *offsets, char **header, size_t *header_bytes)
{
    for (size_t i = 0; i < count; i++)
        TR_TRY(check_expressible(&tensors[i]));
    lay_out(tensors, count, offsets);

    char *made = NULL;
    size_t bytes = 0;
    FILE *out = open_memstream(&made, &bytes);
    if (!out)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a header");
    fprintf(out, "%*s{", TR_SAFETENSORS_PREFIX_BYTES, "");
    if (metadata_count > 0)
        print_metadata(metadata, metadata_count, out);
    for (size_t i = 0; i < count; i++) {
        print_key(tensors[i].name, i == 0 && metadata_count == 0, out);
        print_tensor(&tensors[i], offsets[i], out);
    }
    fputc('}', out);
    fprintf(out, "%*s", (int)(-ftell(out) & (WIDEST_ELEMENT - 1)), "");
    const bool failed = ferror(out);
    const tailrace_status status =
        fclose(out) != 0 || failed || !made
            ? TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a header")
            : read_back(made + TR_SAFETENSORS_PREFIX_BYTES, bytes - TR_SAFETENSORS_PREFIX_BYTES);
    if (status != TAILRACE_OK) {
        free(made);
        return status;
    }
    memcpy(made, &(uint64_t){htole64(bytes - TR_SAFETENSORS_PREFIX_BYTES)}, sizeof(uint64_t));
    for (size_t i = 0; i < count; i++)
        offsets[i] += bytes;
    *header = made;
    *header_bytes = bytes;
    return TAILRACE_OK;
}

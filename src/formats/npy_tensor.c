#include "formats/npy_tensor.h"

#include "base/error.h"
#include "formats/utf8.h"

size_t tr_npy_swap_unit(const tr_npy *array)
{
    const tr_npy_dtype *dtype = &array->dtype;
    if (!dtype->big_endian || dtype->kind == 'S' || dtype->kind == 'V' || dtype->bytes < 2)
        return 0;
    if (dtype->kind == 'U')
        return sizeof(uint32_t);
    return dtype->kind == 'c' ? dtype->bytes / 2 : dtype->bytes;
}

/* In Python 3's spelling and in UTF-8, from malloc. */
static char *spell_descr(const tr_npy *array)
{
    const size_t most = array->dtype.descr.length;
    char *descr = malloc(3 * most + 1);
    if (!descr)
        return NULL;
    char *stored = descr + 2 * most; /* Latin-1 at most doubles */
    const size_t length = tr_literal_modernize(array->dtype.descr, stored);
    char *end = descr;
    for (size_t i = 0; i < length; i++) {
        if (array->utf8)
            *end++ = stored[i];
        else
            end += tr_utf8_encode((unsigned char)stored[i], end);
    }
    *end = '\0';
    if (array->dtype.big_endian)
        *strchr(descr, '>') = '<';
    return descr;
}

tailrace_status tr_npy_add_to_catalog(const tr_npy *array, tr_catalog *catalog)
{
    char *descr = spell_descr(array);
    if (!descr)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for the header's contents");
    const tailrace_dtype dtype = tr_dtype_of_npy(array->dtype.kind, array->dtype.bytes);
    const tailrace_tensor tensor = {
        .name = "",
        .dtype = dtype,
        .descr = dtype == TAILRACE_DTYPE_OTHER ? descr : tr_dtype_npy_descr(dtype),
        .dimensions = array->dimensions,
        .shape = array->shape,
        .fortran_order = array->fortran_order,
        .bytes = array->data_bytes,
    };
    const tailrace_status status =
        tr_utf8_is_valid(descr)
            ? tr_catalog_add(catalog, &tensor, 0, array->header_bytes)
            : TR_FAIL(TAILRACE_ERROR_BAD_FILE, "malformed header: its descr is not UTF-8");
    free(descr);
    return status;
}

static tailrace_status read_back(const char *header, size_t header_bytes, size_t data_bytes)
{
    tr_npy array;
    const tailrace_status status = tr_npy_parse(header, header_bytes, &array);
    if (status != TAILRACE_OK)
        return status == TAILRACE_ERROR_BAD_FILE ? TAILRACE_ERROR_INVALID_ARGUMENT : status;
    if (array.data_bytes != data_bytes)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "the array's shape takes %zu bytes, but it has %zu", array.data_bytes,
                       data_bytes);
    return TAILRACE_OK;
}

tailrace_status tr_npy_write_tensor(const tailrace_tensor *tensor, char **header,
                                    size_t *header_bytes)
{
    const char *descr =
        tensor->dtype == TAILRACE_DTYPE_OTHER ? tensor->descr : tr_dtype_npy_descr(tensor->dtype);
    if (!descr)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, ".npy has no %s: save it as safetensors",
                       tailrace_dtype_name(tensor->dtype));
    if (!tr_utf8_is_valid(descr))
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the array's descr is not UTF-8");
    tr_npy array = {
        .dtype.descr = {descr, strlen(descr)},
        .utf8 = true,
        .fortran_order = tensor->fortran_order,
        .dimensions = tensor->dimensions,
    };
    for (size_t i = 0; i < tensor->dimensions; i++)
        array.shape[i] = tensor->shape[i];

    TR_TRY(tr_npy_write(&array, header, header_bytes));
    const tailrace_status status = read_back(*header, *header_bytes, tensor->bytes);
    if (status != TAILRACE_OK)
        free(*header);
    return status;
}

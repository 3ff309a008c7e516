#include "tool/commands/array_file.h"

#include <stdlib.h>
#include <string.h>

#include "tool/common/cli.h"
#include "tool/ops/sort_kernel.h"

void tr_array_file_parse_dtype(tr_array_file *array, const char *text,
                               const struct argp_state *state)
{
    const tr_dtype *dtype = tr_dtype_find(text, &array->other_reading);
    if (!dtype)
        tr_cli_wrong_usage(state, "--dtype is \"%s\": expected a name such as float32 or uint8",
                           text);
    array->raw_dtype = dtype;
    array->npy.dtype = (tr_npy_dtype){.bytes = dtype->bytes,
                                      .kind = (char)(dtype->code ? *dtype->code : TR_SORT_BFLOAT),
                                      .big_endian = *text == '>'};
}

bool tr_array_file_open(tr_array_file *array, tr_input *input, const char *raw_flags)
{
    if (array->raw_dtype)
        return true;
    char prefix[TR_NPY_PREFIX_BYTES];
    size_t got;
    size_t bytes;
    if (!tr_input_read(input, prefix, sizeof prefix, &got))
        return false;
    if (tr_npy_measure(prefix, got, &bytes) != TAILRACE_OK)
        return got > 0 && !tr_npy_has_magic(prefix, got)
                   ? TR_CLI_FAIL(input->name, "%s (a raw file needs %s)", tailrace_last_error(),
                                 raw_flags)
                   : TR_CLI_FAIL(input->name, "%s", tailrace_last_error());

    array->header = malloc(bytes);
    if (!array->header)
        return TR_CLI_FAIL(input->name, "no memory for its header");
    memcpy(array->header, prefix, sizeof prefix);
    return tr_input_read(input, array->header + sizeof prefix, bytes - sizeof prefix, &got) &&
           tr_cli_check(input->name, tr_npy_parse(array->header, sizeof prefix + got, &array->npy));
}

void tr_array_file_close(tr_array_file *array)
{
    free(array->result_header);
    free(array->header);
}

tr_dtype_text tr_array_file_dtype(const tr_array_file *array)
{
    const char *name = array->raw_dtype ? array->raw_dtype->name : "structured";
    tr_substring shown = {name, strlen(name)};
    if (!array->raw_dtype && array->npy.dtype.code.length > 0)
        shown = array->npy.dtype.code;
    tr_dtype_text result;
    snprintf(result.text, sizeof result.text, "%.*s", (int)shown.length, shown.start);
    return result;
}

bool tr_array_file_check_size(const tr_array_file *array, const tr_input *input, size_t bytes)
{
    const size_t rest = tr_minus(input->size, input->offset);
    if (rest == bytes)
        return true;
    const bool too_long = rest > bytes;
    char shape[96] = "1";
    for (size_t i = 0, length = 0; i < array->npy.dimensions && length < sizeof shape; i++)
        length += (size_t)snprintf(shape + length, sizeof shape - length, "%s%zu", i ? " x " : "",
                                   array->npy.shape[i]);
    char found[24] = "more";
    if (!input->spooled || !too_long)
        snprintf(found, sizeof found, "%zu", rest);
    char hint[96] = "";
    if (array->other_reading && too_long)
        snprintf(hint, sizeof hint, " (%s counts bits; for NumPy's %s, say %s)",
                 array->raw_dtype->short_name, array->other_reading->code,
                 array->other_reading->name);
    const char *fault = too_long ? "bytes follow the array" : "cut off";
    return TR_CLI_FAIL(input->name, "%s: %s of %s takes %zu bytes, but it has %s%s",
                       array->raw_dtype ? "the shape disagrees with its size" : fault, shape,
                       tr_array_file_dtype(array).text, bytes, found, hint);
}

bool tr_array_file_make_header(tr_array_file *array, const size_t *shape, size_t dimensions)
{
    if (array->raw_dtype)
        return true;
    tr_npy result = array->npy;
    result.fortran_order = false;
    result.dimensions = dimensions;
    memcpy(result.shape, shape, dimensions * sizeof *shape);
    return tr_cli_check(NULL,
                        tr_npy_write(&result, &array->result_header, &array->result_header_bytes));
}

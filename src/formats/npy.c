/* A header is the magic, two bytes of version, the length of the text (2 bytes in version 1, else
 * 4, little-endian), and the text: a Python dict, padded with spaces up to a newline. */
#include "formats/npy.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/size.h"
#include "formats/other_format.h"

#define MAGIC_BYTES 6
#define LENGTH_OFFSET (MAGIC_BYTES + 2)
#define DATA_ALIGNMENT 64
/* NumPy leaves room for the slowest extent to grow to this many digits. */
#define EXTENT_DIGITS 21

static const unsigned char magic[MAGIC_BYTES] = {0x93, 'N', 'U', 'M', 'P', 'Y'};

static size_t text_offset(unsigned version)
{
    return LENGTH_OFFSET + (version == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
}

static tailrace_status refuse_other_format(const void *file, size_t bytes)
{
    TR_TRY(tr_refuse_other_format(file, bytes, "a .npy file"));
    return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "not a .npy file");
}

static tailrace_status refuse_cut_off(size_t bytes)
{
    return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "cut off in the header, at byte %zu", bytes);
}

bool tr_npy_has_magic(const void *file, size_t bytes)
{
    return memcmp(file, magic, tr_min(bytes, MAGIC_BYTES)) == 0;
}

tailrace_status tr_npy_measure(const void *file, size_t bytes, size_t *header_bytes)
{
    const unsigned char *prefix = file;
    if (bytes == 0)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "not a .npy file: it is empty");
    if (!tr_npy_has_magic(file, bytes))
        return refuse_other_format(file, bytes);
    if (bytes < TR_NPY_PREFIX_BYTES)
        return refuse_cut_off(bytes);

    const unsigned version = prefix[MAGIC_BYTES];
    const unsigned minor = prefix[MAGIC_BYTES + 1];
    if (version < 1 || version > 3 || minor != 0)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "unknown .npy version %u.%u", version, minor);

    size_t length = 0;
    for (size_t i = text_offset(version); i > LENGTH_OFFSET; i--)
        length = length << 8 | prefix[i - 1];
    const size_t total = text_offset(version) + length;
    if (total < TR_NPY_PREFIX_BYTES)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "malformed header: it has no text");
    if (total > TR_NPY_MAX_HEADER_BYTES)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "a header of %zu bytes is past the limit of %s",
                       total, tr_format_size(TR_NPY_MAX_HEADER_BYTES).text);
    *header_bytes = total;
    return TAILRACE_OK;
}

static tailrace_status read_descr(tr_literal *in, tr_npy *array)
{
    return tr_npy_dtype_read(in, &array->dtype);
}

static tailrace_status read_order(tr_literal *in, tr_npy *array)
{
    array->fortran_order = tr_literal_accept(in, "True");
    if (!array->fortran_order && !tr_literal_accept(in, "False"))
        return TR_LITERAL_FAIL(in, "True or False");
    return TAILRACE_OK;
}

static tailrace_status read_extent(tr_literal *in, size_t index, void *context)
{
    tr_npy *array = context;
    if (index == TR_NPY_MAX_DIMENSIONS)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "the shape is past the limit of %d dimensions",
                       TR_NPY_MAX_DIMENSIONS);
    array->dimensions = index + 1;
    return tr_literal_count(in, &array->shape[index]);
}

static tailrace_status read_shape(tr_literal *in, tr_npy *array)
{
    return tr_literal_items(in, "()", read_extent, array);
}

static const struct {
    const char *key;
    tailrace_status (*read)(tr_literal *in, tr_npy *array);
} entries[] = {{"descr", read_descr}, {"fortran_order", read_order}, {"shape", read_shape}};

typedef struct dictionary {
    tr_npy array;
    bool seen[TR_COUNT_OF(entries)];
} dictionary;

static tailrace_status read_entry(tr_literal *in, size_t index, void *context)
{
    (void)index;
    dictionary *found = context;
    tr_substring key;
    TR_TRY(tr_literal_string(in, &key));
    if (!tr_literal_accept(in, ":"))
        return TR_LITERAL_FAIL(in, "a colon");
    for (size_t i = 0; i < TR_COUNT_OF(entries); i++) {
        if (tr_substring_equals(key, entries[i].key) && !found->seen[i]) {
            found->seen[i] = true;
            return entries[i].read(in, &found->array);
        }
    }
    return TR_FAIL(TAILRACE_ERROR_BAD_FILE,
                   "malformed header: the key '%.*s' is unknown or repeated",
                   (int)tr_min(key.length, 40), key.start);
}

static tailrace_status measure_data(tr_npy *array)
{
    TR_TRY(
        tr_shape_measure(array->shape, array->dimensions, array->dtype.bytes, &array->data_bytes));
    if (array->data_bytes > PTRDIFF_MAX - array->header_bytes)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "the shape overflows, once the header is added");
    return TAILRACE_OK;
}

tailrace_status tr_npy_parse(const void *file, size_t bytes, tr_npy *array)
{
    dictionary found = {0};
    TR_TRY(tr_npy_measure(file, bytes, &found.array.header_bytes));
    if (bytes < found.array.header_bytes)
        return refuse_cut_off(bytes);

    const char *header = file;
    const unsigned version = (unsigned char)header[MAGIC_BYTES];
    found.array.utf8 = version == 3;
    tr_literal in = {
        .start = header,
        .next = header + text_offset(version),
        .end = header + found.array.header_bytes,
    };
    TR_TRY(tr_literal_items(&in, "{}", read_entry, &found));
    if (tr_literal_peek(&in) != -1)
        return TR_LITERAL_FAIL(&in, "only padding");
    for (size_t i = 0; i < TR_COUNT_OF(entries); i++) {
        if (!found.seen[i])
            return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "malformed header: the key '%s' is missing",
                           entries[i].key);
    }
    TR_TRY(measure_data(&found.array));
    *array = found.array;
    return TAILRACE_OK;
}

/* Returns the text's length. `capacity` is enough. */
static size_t write_text(const tr_npy *array, size_t capacity, char *text)
{
    size_t length = (size_t)snprintf(text, capacity, "{'descr': ");
    length += tr_literal_modernize(array->dtype.descr, text + length);
    length +=
        (size_t)snprintf(text + length, capacity - length, ", 'fortran_order': %s, 'shape': (",
                         array->fortran_order ? "True" : "False");
    for (size_t i = 0; i < array->dimensions; i++)
        length += (size_t)snprintf(text + length, capacity - length, "%s%zu", i > 0 ? ", " : "",
                                   array->shape[i]);
    int room = 0;
    if (array->dimensions > 0) {
        size_t slowest = array->shape[array->fortran_order ? array->dimensions - 1 : 0];
        room = EXTENT_DIGITS - snprintf(NULL, 0, "%zu", slowest);
    }
    return length + (size_t)snprintf(text + length, capacity - length, "%s), }%*s",
                                     array->dimensions == 1 ? "," : "", room, "");
}

/* The padding has at least one space, and the newline. */
static size_t padded_size(unsigned version, size_t text_length)
{
    return tr_round_up(text_offset(version) + text_length + 2, DATA_ALIGNMENT);
}

/* The oldest version that can hold the text, because more programs read it. */
static unsigned choose_version(const char *text, size_t length, bool utf8)
{
    for (size_t i = 0; utf8 && i < length; i++) {
        if ((unsigned char)text[i] >= 0x80)
            return 3;
    }
    return padded_size(1, length) - text_offset(1) <= UINT16_MAX ? 1 : 2;
}

tailrace_status tr_npy_write(const tr_npy *array, char **header, size_t *header_bytes)
{
    const size_t fixed_part = 256; /* the prefix, the keys and both paddings */
    const size_t capacity =
        fixed_part + array->dtype.descr.length + array->dimensions * (EXTENT_DIGITS + 2);
    char *made = malloc(capacity);
    if (!made)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a header");

    const size_t length = write_text(array, capacity, made);
    const unsigned version = choose_version(made, length, array->utf8);
    const size_t offset = text_offset(version);
    const size_t total = padded_size(version, length);
    memmove(made + offset, made, length);
    memset(made + offset + length, ' ', total - offset - length);
    made[total - 1] = '\n';

    memcpy(made, magic, MAGIC_BYTES);
    made[MAGIC_BYTES] = (char)version;
    made[MAGIC_BYTES + 1] = 0;
    for (size_t i = LENGTH_OFFSET; i < offset; i++)
        made[i] = (char)((total - offset) >> 8 * (i - LENGTH_OFFSET));
    *header = made;
    *header_bytes = total;
    return TAILRACE_OK;
}

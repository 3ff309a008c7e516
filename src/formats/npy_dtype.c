/* descr = code | "[" field, ... "]" | "(" descr, shape ")"
 * field = "(" name, descr [, shape] ")"
 * name  = string | "(" title, string ")"
 *
 * NumPy writes the gaps in a structure as fields with no name, so its size is its fields' sum. */
#include "formats/npy_dtype.h"

#include <string.h>

#include "base/error.h"

#define SIZE(bytes) ((uint64_t)1 << (bytes))

/* The kinds that come in a few sizes, with a bit for each size. A long double has 12 or 16 bytes.
 */
static const struct {
    char kind;
    uint64_t sizes;
} numbers[] = {
    {'b', SIZE(1)},
    {'i', SIZE(1) | SIZE(2) | SIZE(4) | SIZE(8)},
    {'u', SIZE(1) | SIZE(2) | SIZE(4) | SIZE(8)},
    {'f', SIZE(2) | SIZE(4) | SIZE(8) | SIZE(12) | SIZE(16)},
    {'c', SIZE(8) | SIZE(16) | SIZE(24) | SIZE(32)},
    {'m', SIZE(8)},
    {'M', SIZE(8)},
};

/* NumPy never writes these, but it reads them, and headers that are written by hand have them. */
static const struct {
    const char *name;
    const char *letters; /* each of which may follow a byte order */
    const char *code;
} aliases[] = {
    {"bool", "?", "b1"},      {"int8", "b", "i1"},        {"int16", "h", "i2"},
    {"int32", "i", "i4"},     {"int64", "lq", "i8"},      {"uint8", "B", "u1"},
    {"uint16", "H", "u2"},    {"uint32", "I", "u4"},      {"uint64", "LQ", "u8"},
    {"float16", "e", "f2"},   {"float32", "f", "f4"},     {"float64", "d", "f8"},
    {"complex64", "F", "c8"}, {"complex128", "D", "c16"},
};

/* `code` is what is left of `text` after its byte order. */
static void resolve_alias(tr_substring text, tr_literal *code)
{
    for (size_t i = 0; i < TR_COUNT_OF(aliases); i++) {
        if (tr_substring_equals(text, aliases[i].name) ||
            (code->end - code->next == 1 && strchr(aliases[i].letters, *code->next))) {
            code->start = code->next = aliases[i].code;
            code->end = code->start + strlen(code->start);
            return;
        }
    }
}

static bool has_size(char kind, size_t size)
{
    for (size_t i = 0; i < TR_COUNT_OF(numbers); i++) {
        if (numbers[i].kind == kind)
            return size < 64 && (numbers[i].sizes & SIZE(size));
    }
    return kind == 'S' || kind == 'U' || kind == 'V';
}

/* Such as "[ns]" or "[25s]". A time with no unit has nothing here. */
static bool accept_time_unit(tr_literal *code)
{
    static const char *const units[] = {"Y]",  "M]",  "W]",  "D]",  "h]",  "m]", "s]",
                                        "ms]", "us]", "ns]", "ps]", "fs]", "as]"};
    if (!tr_literal_accept(code, "["))
        return true;
    while (code->next < code->end && *code->next >= '0' && *code->next <= '9')
        code->next++;
    for (size_t i = 0; i < TR_COUNT_OF(units); i++) {
        if (tr_literal_accept(code, units[i]))
            return true;
    }
    return false;
}

static tailrace_status overflow(void)
{
    return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "the size of the dtype overflows");
}

static tailrace_status repeat(tr_npy_dtype *dtype, size_t times)
{
    return __builtin_mul_overflow(dtype->bytes, times, &dtype->bytes) ? overflow() : TAILRACE_OK;
}

/* A byte order, a kind and a size, such as '<f4'. */
static tailrace_status read_code(tr_literal *in, tr_npy_dtype *dtype)
{
    tr_substring text;
    TR_TRY(tr_literal_string(in, &text));
    tr_literal code = {.start = text.start, .next = text.start, .end = text.start + text.length};

    dtype->code = text;
    dtype->big_endian = tr_literal_accept(&code, ">");
    if (!dtype->big_endian && code.next < code.end && strchr("<|=", *code.next))
        code.next++;
    resolve_alias(text, &code);
    if (code.next < code.end)
        dtype->kind = *code.next++;
    if (dtype->kind == 'O')
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED,
                       "the array holds pickled Python objects, which are not read");

    bool is_time = dtype->kind == 'm' || dtype->kind == 'M';
    if (tr_literal_count(&code, &dtype->bytes) != TAILRACE_OK ||
        !has_size(dtype->kind, dtype->bytes) || (is_time && !accept_time_unit(&code)) ||
        code.next != code.end)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "malformed header: unknown dtype '%.*s'",
                       (int)tr_min(text.length, 40), text.start);
    return repeat(dtype, dtype->kind == 'U' ? sizeof(uint32_t) : 1);
}

static tailrace_status read_extent(tr_literal *in, size_t index, void *dtype)
{
    (void)index;
    size_t extent;
    TR_TRY(tr_literal_count(in, &extent));
    return repeat(dtype, extent);
}

/* The items of a sub-array, and of a field after its name. */
static tailrace_status read_descr_and_shape(tr_literal *in, size_t index, void *dtype)
{
    if (index == 0)
        return tr_npy_dtype_read(in, dtype);
    if (index > 1)
        return TR_LITERAL_FAIL(in, ")");
    return tr_literal_peek(in) == '(' ? tr_literal_items(in, "()", read_extent, dtype)
                                      : read_extent(in, 0, dtype);
}

static tailrace_status read_field_item(tr_literal *in, size_t index, void *dtype)
{
    tr_substring name;
    if (index > 0)
        return read_descr_and_shape(in, index - 1, dtype);
    return tr_literal_peek(in) == '(' ? tr_literal_skip(in) : tr_literal_string(in, &name);
}

/* A tuple that must hold a dtype. */
static tailrace_status read_tuple(tr_literal *in, tr_item_reader *read_item, size_t *bytes)
{
    tr_npy_dtype inner = {0};
    TR_TRY(tr_literal_items(in, "()", read_item, &inner));
    if (!inner.kind)
        return TR_LITERAL_FAIL(in, "a dtype in the tuple that ends");
    return __builtin_add_overflow(*bytes, inner.bytes, bytes) ? overflow() : TAILRACE_OK;
}

static tailrace_status read_field(tr_literal *in, size_t index, void *structure_bytes)
{
    (void)index;
    return read_tuple(in, read_field_item, structure_bytes);
}

tailrace_status tr_npy_dtype_read(tr_literal *in, tr_npy_dtype *dtype)
{
    int first = tr_literal_peek(in);
    tr_npy_dtype found = {.descr.start = in->next};
    if (first == '[') {
        found.kind = 'V';
        TR_TRY(tr_literal_items(in, "[]", read_field, &found.bytes));
    } else if (first == '(') {
        found.kind = 'V';
        TR_TRY(read_tuple(in, read_descr_and_shape, &found.bytes));
    } else {
        TR_TRY(read_code(in, &found));
    }
    found.descr.length = (size_t)(in->next - found.descr.start);
    *dtype = found;
    return TAILRACE_OK;
}

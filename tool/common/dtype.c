#include "tool/common/dtype.h"

#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"

static const tr_dtype dtypes[] = {
    {"bool", NULL, "b1", 1},       {"int8", "i8", "i1", 1},
    {"int16", "i16", "i2", 2},     {"int32", "i32", "i4", 4},
    {"int64", "i64", "i8", 8},     {"uint8", "u8", "u1", 1},
    {"uint16", "u16", "u2", 2},    {"uint32", "u32", "u4", 4},
    {"uint64", "u64", "u8", 8},    {"bfloat16", "bf16", NULL, 2},
    {"float16", "f16", "f2", 2},   {"float32", "f32", "f4", 4},
    {"float64", "f64", "f8", 8},   {"float128", "f128", "f16", 16},
    {"complex64", "c64", "c8", 8}, {"complex128", "c128", "c16", 16},
};

/* "float", "int" and "long" alone are missing: their widths differ among NumPy, PyTorch and C. */
static const char *const aliases[][2] = {
    {"fp16", "float16"},
    {"fp32", "float32"},
    {"fp64", "float64"},
    {"half", "float16"},
    {"single", "float32"},
    {"double", "float64"},
    {"short", "int16"},
    {"bool_", "bool"},
    {"torch.float", "float32"},
    {"torch.int", "int32"},
    {"torch.long", "int64"},
    {"torch.cfloat", "complex64"},
    {"torch.cdouble", "complex128"},
};

/* Drops a module's name, as in "np.float32", and replaces an alias. */
static const char *usual_name(const char *text)
{
    const char *dot = strrchr(text, '.');
    const char *name = dot ? dot + 1 : text;
    for (size_t i = 0; i < TR_COUNT_OF(aliases); i++) {
        if (strcasecmp(aliases[i][0], text) == 0 || strcasecmp(aliases[i][0], name) == 0)
            return aliases[i][1];
    }
    return name;
}

/* In either case, and with or without C's "_t". */
static bool is_named(const char *name, const char *text)
{
    if (!name || strncasecmp(name, text, strlen(name)) != 0)
        return false;
    const char *rest = text + strlen(name);
    return *rest == '\0' || strcmp(rest, "_t") == 0;
}

const tr_dtype *tr_dtype_find(const char *text, const tr_dtype **other_reading)
{
    const char *code = text + (*text && strchr("<>=|", *text));
    const char *name = usual_name(text);
    const tr_dtype *by_name = NULL;
    const tr_dtype *by_code = NULL;
    for (const tr_dtype *dtype = dtypes; dtype < dtypes + TR_COUNT_OF(dtypes); dtype++) {
        if (is_named(dtype->name, name) || is_named(dtype->short_name, name))
            by_name = dtype;
        if (dtype->code && strcmp(dtype->code, code) == 0)
            by_code = dtype;
    }
    *other_reading = by_name ? by_code : NULL;
    return by_name ? by_name : by_code;
}

#include "tool/common/dtype.h"

#include <stdbool.h>
#include <string.h>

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

static bool is_named(const char *name, const char *text)
{
    return name && strcmp(name, text) == 0;
}

const tr_dtype *tr_dtype_find(const char *text, const tr_dtype **other_reading)
{
    const char *code = text + (*text && strchr("<>=|", *text));
    const tr_dtype *by_name = NULL;
    const tr_dtype *by_code = NULL;
    for (const tr_dtype *dtype = dtypes; dtype < dtypes + TR_COUNT_OF(dtypes); dtype++) {
        if (is_named(dtype->name, text) || is_named(dtype->short_name, text))
            by_name = dtype;
        if (is_named(dtype->code, code))
            by_code = dtype;
    }
    *other_reading = by_name ? by_code : NULL;
    return by_name ? by_name : by_code;
}

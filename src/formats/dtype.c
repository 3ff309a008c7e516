#include "formats/dtype.h"

#include <string.h>

#include "base/error.h"

typedef struct entry {
    const char *name;
    size_t bits;
    const char *safetensors;
    const char *descr;
} entry;

#define DESCR_KIND 2 /* after the quote and the byte order */

static const entry entries[] = {
    [TAILRACE_DTYPE_OTHER] = {"other", 0, NULL, NULL},
    [TAILRACE_DTYPE_BOOL] = {"bool", 8, "BOOL", "'|b1'"},
    [TAILRACE_DTYPE_INT8] = {"int8", 8, "I8", "'|i1'"},
    [TAILRACE_DTYPE_INT16] = {"int16", 16, "I16", "'<i2'"},
    [TAILRACE_DTYPE_INT32] = {"int32", 32, "I32", "'<i4'"},
    [TAILRACE_DTYPE_INT64] = {"int64", 64, "I64", "'<i8'"},
    [TAILRACE_DTYPE_UINT8] = {"uint8", 8, "U8", "'|u1'"},
    [TAILRACE_DTYPE_UINT16] = {"uint16", 16, "U16", "'<u2'"},
    [TAILRACE_DTYPE_UINT32] = {"uint32", 32, "U32", "'<u4'"},
    [TAILRACE_DTYPE_UINT64] = {"uint64", 64, "U64", "'<u8'"},
    [TAILRACE_DTYPE_FLOAT16] = {"float16", 16, "F16", "'<f2'"},
    [TAILRACE_DTYPE_FLOAT32] = {"float32", 32, "F32", "'<f4'"},
    [TAILRACE_DTYPE_FLOAT64] = {"float64", 64, "F64", "'<f8'"},
    [TAILRACE_DTYPE_COMPLEX64] = {"complex64", 64, "C64", "'<c8'"},
    [TAILRACE_DTYPE_COMPLEX128] = {"complex128", 128, NULL, "'<c16'"},
    [TAILRACE_DTYPE_BFLOAT16] = {"bfloat16", 16, "BF16", NULL},
    [TAILRACE_DTYPE_FLOAT8_E4M3FN] = {"float8_e4m3fn", 8, "F8_E4M3", NULL},
    [TAILRACE_DTYPE_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", 8, "F8_E4M3FNUZ", NULL},
    [TAILRACE_DTYPE_FLOAT8_E5M2] = {"float8_e5m2", 8, "F8_E5M2", NULL},
    [TAILRACE_DTYPE_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", 8, "F8_E5M2FNUZ", NULL},
    [TAILRACE_DTYPE_FLOAT8_E8M0FNU] = {"float8_e8m0fnu", 8, "F8_E8M0", NULL},
    [TAILRACE_DTYPE_FLOAT6_E2M3FN] = {"float6_e2m3fn", 6, "F6_E2M3", NULL},
    [TAILRACE_DTYPE_FLOAT6_E3M2FN] = {"float6_e3m2fn", 6, "F6_E3M2", NULL},
    [TAILRACE_DTYPE_FLOAT4_E2M1FN] = {"float4_e2m1fn", 4, "F4", NULL},
};

static entry look_up(tailrace_dtype dtype)
{
    return (size_t)dtype < TR_COUNT_OF(entries) ? entries[dtype] : (entry){0};
}

const char *tailrace_dtype_name(tailrace_dtype dtype)
{
    return look_up(dtype).name;
}

size_t tailrace_dtype_bits(tailrace_dtype dtype)
{
    return look_up(dtype).bits;
}

const char *tr_dtype_safetensors_name(tailrace_dtype dtype)
{
    return look_up(dtype).safetensors;
}

const char *tr_dtype_npy_descr(tailrace_dtype dtype)
{
    return look_up(dtype).descr;
}

tailrace_dtype tr_dtype_of_safetensors(const char *name)
{
    for (size_t i = 0; i < TR_COUNT_OF(entries); i++) {
        if (entries[i].safetensors && strcmp(entries[i].safetensors, name) == 0)
            return (tailrace_dtype)i;
    }
    return TAILRACE_DTYPE_OTHER;
}

tailrace_dtype tr_dtype_of_npy(char kind, size_t bytes)
{
    for (size_t i = 0; i < TR_COUNT_OF(entries); i++) {
        if (entries[i].descr && entries[i].descr[DESCR_KIND] == kind &&
            entries[i].bits / 8 == bytes)
            return (tailrace_dtype)i;
    }
    return TAILRACE_DTYPE_OTHER;
}

tailrace_status tr_shape_measure(const size_t *shape, size_t dimensions, size_t unit,
                                 size_t *product)
{
    size_t nonzero = tr_max(unit, 1);
    bool empty = unit == 0;
    bool overflows = false;
    for (size_t i = 0; i < dimensions; i++) {
        empty |= shape[i] == 0;
        overflows |= __builtin_mul_overflow(nonzero, tr_max(shape[i], 1), &nonzero);
    }
    if (overflows || nonzero > PTRDIFF_MAX)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE,
                       "the shape overflows: no file can hold that many bytes");
    *product = empty ? 0 : nonzero;
    return TAILRACE_OK;
}

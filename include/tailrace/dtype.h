/* The types of an array's elements. */
#ifndef TAILRACE_DTYPE_H
#define TAILRACE_DTYPE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tailrace_dtype {
    TAILRACE_DTYPE_OTHER = 0, /* only NumPy has it: text, times, structures, long doubles */
    TAILRACE_DTYPE_BOOL = 1,
    TAILRACE_DTYPE_INT8 = 2,
    TAILRACE_DTYPE_INT16 = 3,
    TAILRACE_DTYPE_INT32 = 4,
    TAILRACE_DTYPE_INT64 = 5,
    TAILRACE_DTYPE_UINT8 = 6,
    TAILRACE_DTYPE_UINT16 = 7,
    TAILRACE_DTYPE_UINT32 = 8,
    TAILRACE_DTYPE_UINT64 = 9,
    TAILRACE_DTYPE_FLOAT16 = 10,
    TAILRACE_DTYPE_FLOAT32 = 11,
    TAILRACE_DTYPE_FLOAT64 = 12,
    TAILRACE_DTYPE_COMPLEX64 = 13,
    TAILRACE_DTYPE_COMPLEX128 = 14, /* not in safetensors */

    /* Not in .npy. */
    TAILRACE_DTYPE_BFLOAT16 = 15,
    TAILRACE_DTYPE_FLOAT8_E4M3FN = 16,
    TAILRACE_DTYPE_FLOAT8_E4M3FNUZ = 17,
    TAILRACE_DTYPE_FLOAT8_E5M2 = 18,
    TAILRACE_DTYPE_FLOAT8_E5M2FNUZ = 19,
    TAILRACE_DTYPE_FLOAT8_E8M0FNU = 20,
    /* These lie with no gaps between them, and a shape counts elements, not bytes. */
    TAILRACE_DTYPE_FLOAT6_E2M3FN = 21,
    TAILRACE_DTYPE_FLOAT6_E3M2FN = 22,
    TAILRACE_DTYPE_FLOAT4_E2M1FN = 23,
} tailrace_dtype;

/* As NumPy and ml_dtypes spell it, such as "float8_e5m2"; or "other". NULL past the last. */
const char *tailrace_dtype_name(tailrace_dtype dtype);

/* Of one element. 0 for TAILRACE_DTYPE_OTHER, and past the last. */
size_t tailrace_dtype_bits(tailrace_dtype dtype);

#ifdef __cplusplus
}
#endif

#endif

/* The `descr` of a .npy header: NumPy's description of one element. */
#ifndef TR_FORMATS_NPY_DTYPE_H
#define TR_FORMATS_NPY_DTYPE_H

#include "formats/literal.h"

typedef struct tr_npy_dtype {
    tr_substring descr; /* the whole literal, such as '<f4' with its quotes */
    tr_substring code;  /* what is between those quotes; empty for a structure */
    size_t bytes;       /* may be 0 */
    char kind;          /* as NumPy's dtype.kind: one of "biufcmMSUV"; a structure is 'V' */
    bool big_endian;
} tr_npy_dtype;

/* Reads the dtype that comes next. One that holds objects gives TAILRACE_ERROR_UNSUPPORTED. */
tailrace_status tr_npy_dtype_read(tr_literal *in, tr_npy_dtype *dtype);

#endif

/* The header of NumPy's .npy format, versions 1 to 3. The array's bytes follow it.
 *
 * A broken header gives TAILRACE_ERROR_BAD_FILE; a pickled array, a later version or a
 * header past a limit gives TAILRACE_ERROR_UNSUPPORTED. Messages may quote the file's bytes. */
#ifndef TR_FORMATS_NPY_H
#define TR_FORMATS_NPY_H

#include "base/util.h"
#include "formats/dtype.h"
#include "formats/npy_dtype.h"

/* Enough to tell a header's size, and less than any header has. */
#define TR_NPY_PREFIX_BYTES 12

#define TR_NPY_MAX_HEADER_BYTES (16 * TR_MIB)
#define TR_NPY_MAX_DIMENSIONS TR_MAX_DIMENSIONS

typedef struct tr_npy {
    tr_npy_dtype dtype; /* its text points into the bytes that were parsed */
    bool utf8;          /* that text's encoding, which is Latin-1 before version 3 */
    bool fortran_order;
    size_t dimensions;
    size_t shape[TR_NPY_MAX_DIMENSIONS];
    size_t header_bytes;
    size_t data_bytes; /* their sum is at most PTRDIFF_MAX */
} tr_npy;

/* Whether the file starts as a .npy file does, as far as its `bytes` go. */
bool tr_npy_has_magic(const void *file, size_t bytes);

/* The header's size, from the file's first TR_NPY_PREFIX_BYTES, or from all of a shorter file. */
tailrace_status tr_npy_measure(const void *file, size_t bytes, size_t *header_bytes);

/* `bytes` of the file's start must cover the header. Whether the data is there is not checked. */
tailrace_status tr_npy_parse(const void *file, size_t bytes, tr_npy *array);

/* The header that NumPy would write, in memory that the caller frees. The array's own two sizes
 * play no part. */
tailrace_status tr_npy_write(const tr_npy *array, char **header, size_t *header_bytes);

#endif

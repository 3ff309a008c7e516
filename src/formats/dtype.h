/* What each format calls the types of tailrace/tensors.h, and how many bytes an array takes. */
#ifndef TR_FORMATS_DTYPE_H
#define TR_FORMATS_DTYPE_H

#include <tailrace/tensors.h>

#define TR_MAX_DIMENSIONS 64 /* as in NumPy */

/* Such as "F32" and "'<f4'". NULL if the format lacks the type. */
const char *tr_dtype_safetensors_name(tailrace_dtype dtype);
const char *tr_dtype_npy_descr(tailrace_dtype dtype);

/* TAILRACE_DTYPE_OTHER if there is none. `kind` is NumPy's. */
tailrace_dtype tr_dtype_of_safetensors(const char *name);
tailrace_dtype tr_dtype_of_npy(char kind, size_t bytes);

/* `unit` times every extent, if that is at most PTRDIFF_MAX. As in NumPy, a factor of 0 does not
 * excuse an overflow of the others. */
tailrace_status tr_shape_measure(const size_t *shape, size_t dimensions, size_t unit,
                                 size_t *product);

#endif

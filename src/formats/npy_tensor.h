/* Between the header of a .npy file and a tailrace_tensor. */
#ifndef TR_FORMATS_NPY_TENSOR_H
#define TR_FORMATS_NPY_TENSOR_H

#include "formats/catalog.h"
#include "formats/npy.h"

/* The size of the pieces whose bytes must be reversed to make the array little-endian; 0 if there
 * are none, and for a structure. */
size_t tr_npy_swap_unit(const tr_npy *array);

/* Adds the array as it is after that. */
tailrace_status tr_npy_add_to_catalog(const tr_npy *array, tr_catalog *catalog);

/* As tr_npy_write. What could not be read back gives TAILRACE_ERROR_INVALID_ARGUMENT. */
tailrace_status tr_npy_write_tensor(const tailrace_tensor *tensor, char **header,
                                    size_t *header_bytes);

#endif

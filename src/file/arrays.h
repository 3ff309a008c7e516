/* Reads strided arrays from files, and converts their elements on the way. */
#ifndef TR_FILE_ARRAYS_H
#define TR_FILE_ARRAYS_H

#include <tailrace/file.h>

#include "kernels/convert.h"

typedef struct tr_file_array {
    tailrace_file *file;
    uint64_t offset; /* of the element whose indices are all 0 */
    void *dst;
    size_t element_bytes;     /* in the file */
    size_t swap_unit;         /* as for tr_swap_bytes; 0 to keep the byte order */
    tr_conversion conversion; /* equal types, whichever they are, stand for none */
    /* As in tailrace_nd_range, but a conversion needs the strides. */
    size_t dimensions;
    const size_t *shape;
    const ptrdiff_t *dst_strides;
    const ptrdiff_t *src_strides;
} tr_file_array;

/* As tailrace_file_read_batch. With `on_host`, all destinations are host
 * memory that no stream is using, and CUDA is not called. */
tailrace_status tr_file_read_arrays(const tr_file_array *arrays, size_t count, bool on_host,
                                    const tailrace_batch_options *options);

#endif

/* Pairs of Views, as the ranges that the library copies. */
#ifndef TR_PYTHON_BATCH_H
#define TR_PYTHON_BATCH_H

#include "native.h"

typedef struct tr_py_unpacking {
    void *dst;
    const tailrace_packed *src;
} tr_py_unpacking;

/* It refers to no Python object, so it can run without the GIL. */
typedef struct tr_py_batch {
    tailrace_nd_range *copies; /* the start of the one allocation */
    size_t copy_count;
    tailrace_convert_range *conversions;
    size_t conversion_count;
    tr_py_unpacking *unpackings;
    size_t unpacking_count;
} tr_py_batch;

/* Reads a list of pairs, each a destination and a source of its shape. With `cast`, a pair whose
 * dtypes differ is converted. A packed source needs a dense destination of its own dtype. Free the
 * batch after a failure too. */
bool tr_py_batch_read(PyObject *pairs, bool cast, tr_py_batch *batch);

void tr_py_batch_free(const tr_py_batch *batch);

/* Copies in the order of the options' stream, and does not wait for that. */
tailrace_status tr_py_batch_run(const tr_py_batch *batch, const tailrace_batch_options *options);

#endif

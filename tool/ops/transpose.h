/* Transposes a matrix that is stored row by row. */
#ifndef TR_TOOL_OPS_TRANSPOSE_H
#define TR_TOOL_OPS_TRANSPOSE_H

#include <stddef.h>

#include <tailrace/pipeline.h>
#include <tailrace/status.h>
#include <tailrace/stream.h>

/* The source's shape. Either extent may be 0. */
typedef struct tr_transpose_shape {
    size_t rows;
    size_t columns;
    size_t element_bytes; /* 1, 2, 4, 8 or 16 */
} tr_transpose_shape;

/* The matrix's size. Fails for another size of element, and on overflow. */
tailrace_status tr_transpose_measure(tr_transpose_shape shape, size_t *bytes);

/* The kernel alone, for one shape. */

typedef struct tr_transpose_kernel tr_transpose_kernel;

tailrace_status tr_transpose_kernel_create(tr_transpose_shape shape, tr_transpose_kernel **kernel);

/* NULL is ignored. */
void tr_transpose_kernel_destroy(tr_transpose_kernel *kernel);

/* Takes device addresses that are aligned to an element, of ranges that do not overlap. */
tailrace_status tr_transpose_kernel_enqueue(tr_transpose_kernel *kernel, void *dst, const void *src,
                                            tailrace_stream *stream);

/* Part of the kernel's matrix: some of its rows or, if it is wider than tall, some of its columns.
 * On the side where the band holds whole rows, they must have no gaps between them. */
typedef struct tr_transpose_band {
    void *dst;
    const void *src;
    size_t rows; /* of the source */
    size_t columns;
    size_t dst_pitch; /* bytes */
    size_t src_pitch;
} tr_transpose_band;

tailrace_status tr_transpose_kernel_enqueue_band(tr_transpose_kernel *kernel,
                                                 const tr_transpose_band *band,
                                                 tailrace_stream *stream);

/* The whole way through a pipeline, band by band: set up once, run any number of times. */

typedef struct tr_transpose tr_transpose;

/* On the current device. `device_memory` is the pipeline's budget, or 0. */
tailrace_status tr_transpose_create(tr_transpose_shape shape, tailrace_schedule schedule,
                                    size_t device_memory, tr_transpose **transpose);

/* NULL is ignored. */
void tr_transpose_destroy(tr_transpose *transpose);

/* Returns when `dst` holds the result. Both may be any memory, but must not overlap. */
tailrace_status tr_transpose_run(tr_transpose *transpose, void *dst, const void *src);

/* Describes the latest run. */
tailrace_pipeline_report tr_transpose_report(const tr_transpose *transpose);

#endif

/* A transpose as a pipeline. The matrix is cut across its longer side, so that the smallest chunk
 * is as small as can be. An element is then a row on one side, and a column on the other. */
#include "tool/ops/transpose.h"

#include <stdlib.h>

#include "base/error.h"

struct tr_transpose {
    tr_transpose_shape shape;
    tr_transpose_kernel *kernel;
    tailrace_pipeline *pipeline;
};

static bool is_cut_into_rows(tr_transpose_shape shape)
{
    return shape.rows >= shape.columns;
}

static int launch_band(const tailrace_chunk *chunk, void *user)
{
    const tr_transpose *transpose = user;
    const tr_transpose_shape shape = transpose->shape;
    const bool rows = is_cut_into_rows(shape);
    const tr_transpose_band band = {
        .dst = chunk->outputs[0],
        .src = chunk->inputs[0],
        .rows = rows ? chunk->count : shape.rows,
        .columns = rows ? shape.columns : chunk->count,
        .dst_pitch = rows ? chunk->output_pitches[0] : shape.rows * shape.element_bytes,
        .src_pitch = rows ? shape.columns * shape.element_bytes : chunk->input_pitches[0],
    };
    return (int)tr_transpose_kernel_enqueue_band(transpose->kernel, &band, chunk->stream);
}

static tailrace_status set_up(tr_transpose *transpose, tailrace_schedule schedule,
                              size_t device_memory)
{
    const tr_transpose_shape shape = transpose->shape;
    TR_TRY(tr_transpose_kernel_create(shape, &transpose->kernel));

    const size_t length = tr_max(tr_min(shape.rows, shape.columns), 1);
    const tailrace_array_layout row = {.element_bytes = length * shape.element_bytes};
    const tailrace_array_layout column = {.element_bytes = shape.element_bytes, .layers = length};
    const tailrace_pipeline_options options = {
        .struct_size = sizeof options,
        .launch = launch_band,
        .inputs = {is_cut_into_rows(shape) ? row : column},
        .outputs = {is_cut_into_rows(shape) ? column : row},
        .schedule = schedule,
        .device_memory = device_memory,
        .touches_once = true,
    };
    return tailrace_pipeline_create(&options, &transpose->pipeline);
}

tailrace_status tr_transpose_create(tr_transpose_shape shape, tailrace_schedule schedule,
                                    size_t device_memory, tr_transpose **transpose)
{
    tr_transpose *made = calloc(1, sizeof *made);
    if (!made)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a transpose");
    made->shape = shape;
    tailrace_status status = set_up(made, schedule, device_memory);
    if (status != TAILRACE_OK) {
        tr_transpose_destroy(made);
        return status;
    }
    *transpose = made;
    return TAILRACE_OK;
}

void tr_transpose_destroy(tr_transpose *transpose)
{
    if (!transpose)
        return;
    tailrace_pipeline_destroy(transpose->pipeline);
    tr_transpose_kernel_destroy(transpose->kernel);
    free(transpose);
}

tailrace_status tr_transpose_run(tr_transpose *transpose, void *dst, const void *src)
{
    const tr_transpose_shape shape = transpose->shape;
    const tailrace_job job = {
        .struct_size = sizeof job,
        .count = shape.rows && shape.columns ? tr_max(shape.rows, shape.columns) : 0,
        .inputs = {src},
        .outputs = {dst},
        .user = transpose,
    };
    return tailrace_pipeline_run(transpose->pipeline, &job);
}

tailrace_pipeline_report tr_transpose_report(const tr_transpose *transpose)
{
    tailrace_pipeline_report report = {.struct_size = sizeof report};
    tailrace_pipeline_describe(transpose->pipeline, &report);
    return report;
}

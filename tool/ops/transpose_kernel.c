/* Cuts a transpose into tiles, and holds the CPU twins of transpose.cu. */
#include "tool/ops/transpose.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "kernels/builtin.h"
#include "tool/ops/transpose_tiles.h"

extern const tr_gpu_code tr_transpose_code;

struct tr_transpose_kernel {
    tr_builtin *code;
    tr_transpose_tiles tiles;
    size_t element_bytes;
};

/* The tile passes through a dense copy, as on the GPU: in place, rows whose pitch is a power of
 * two would all fall into one set of the cache. Inlined, so that `bytes` is a constant. */
static inline __attribute__((always_inline)) void transpose_tile(const tr_transpose_tiles *tiles,
                                                                 uint32_t index, size_t bytes)
{
    alignas(TR_CACHE_LINE) char dense[TR_TILE_MAX_BYTES];
    const tr_tile tile = tr_tile_at(tiles, index);
    const char *src = (const char *)tiles->src + tile.src_offset * bytes;
    char *dst = (char *)tiles->dst + tile.dst_offset * bytes;
    const size_t src_pitch = tiles->src_pitch * bytes;
    const size_t dst_pitch = tiles->dst_pitch * bytes;
    const size_t pitch = tile.columns * bytes;

    if (pitch == src_pitch) {
        memcpy(dense, src, tile.rows * pitch);
    } else {
        for (size_t row = 0; row < tile.rows; row++)
            memcpy(dense + row * pitch, src + row * src_pitch, pitch);
    }
    for (size_t column = 0; column < tile.columns; column++, dst += dst_pitch) {
#pragma GCC unroll 8
        for (size_t row = 0; row < tile.rows; row++)
            memcpy(dst + row * bytes, dense + row * pitch + column * bytes, bytes);
    }
}

#define TWIN(bytes)                                                                                \
    static void twin_##bytes(const tailrace_launch *launch, tailrace_dim3 block)                   \
    {                                                                                              \
        transpose_tile(launch->argument, block.x, bytes);                                          \
    }
TWIN(1)
TWIN(2)
TWIN(4)
TWIN(8)
TWIN(16)

typedef struct variant {
    size_t element_bytes;
    tr_builtin squares;
    tr_builtin strips;
} variant;

#define VARIANT(bytes)                                                                             \
    {                                                                                              \
        bytes, TR_BUILTIN(tr_transpose_code, "tr_transpose_square_" #bytes, twin_##bytes),         \
            TR_BUILTIN(tr_transpose_code, "tr_transpose_strip_" #bytes, twin_##bytes)              \
    }

static variant variants[] = {VARIANT(1), VARIANT(2), VARIANT(4), VARIANT(8), VARIANT(16)};

static tailrace_status find_variant(size_t element_bytes, variant **found)
{
    for (size_t i = 0; i < TR_COUNT_OF(variants); i++) {
        if (variants[i].element_bytes == element_bytes) {
            *found = &variants[i];
            return TAILRACE_OK;
        }
    }
    return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED,
                   "elements of %zu bytes cannot be transposed, only those of 1, 2, 4, 8 or 16",
                   element_bytes);
}

tailrace_status tr_transpose_measure(tr_transpose_shape shape, size_t *bytes)
{
    variant *unused;
    TR_TRY(find_variant(shape.element_bytes, &unused));
    size_t elements;
    if (__builtin_mul_overflow(shape.rows, shape.columns, &elements) ||
        elements > PTRDIFF_MAX / shape.element_bytes)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "the shape overflows: %zu x %zu elements are more than any memory holds",
                       shape.rows, shape.columns);
    *bytes = elements * shape.element_bytes;
    return TAILRACE_OK;
}

static bool is_thin(tr_transpose_shape shape)
{
    return tr_min(shape.rows, shape.columns) <= TR_STRIP_MAX_WIDTH;
}

static tailrace_status cut_into_tiles(tr_transpose_shape shape, tr_transpose_kernel *kernel)
{
    const size_t width = tr_min(shape.rows, shape.columns);
    if (width == 0)
        return TAILRACE_OK;

    size_t tile_rows = TR_SQUARE_SIDE(shape.element_bytes);
    size_t tile_columns = tile_rows;
    if (is_thin(shape)) {
        size_t length = TR_STRIP_MAX_ELEMENTS(shape.element_bytes) / width / TR_WARP * TR_WARP;
        bool tall = shape.columns == width;
        tile_rows = tall ? length : width;
        tile_columns = tall ? width : length;
    }

    /* The grid is flat, because only its x reaches past 65535. */
    size_t across = tr_divide_up(shape.columns, tile_columns);
    size_t count = tr_divide_up(shape.rows, tile_rows) * across;
    if (count > INT32_MAX)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED,
                       "a matrix of %zu x %zu is past the limit of %d tiles", shape.rows,
                       shape.columns, INT32_MAX);
    kernel->tiles = (tr_transpose_tiles){
        .rows = shape.rows,
        .columns = shape.columns,
        .tile_rows = (uint32_t)tile_rows,
        .tile_columns = (uint32_t)tile_columns,
    };
    return TAILRACE_OK;
}

tailrace_status tr_transpose_kernel_create(tr_transpose_shape shape, tr_transpose_kernel **kernel)
{
    size_t bytes;
    variant *code;
    tr_transpose_kernel plan = {.element_bytes = shape.element_bytes};
    TR_TRY(tr_transpose_measure(shape, &bytes));
    TR_TRY(find_variant(shape.element_bytes, &code));
    TR_TRY(cut_into_tiles(shape, &plan));
    plan.code = is_thin(shape) ? &code->strips : &code->squares;

    tr_transpose_kernel *made = malloc(sizeof *made);
    if (!made)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a kernel");
    *made = plan;
    *kernel = made;
    return TAILRACE_OK;
}

void tr_transpose_kernel_destroy(tr_transpose_kernel *kernel)
{
    free(kernel);
}

tailrace_status tr_transpose_kernel_enqueue_band(tr_transpose_kernel *kernel,
                                                 const tr_transpose_band *band,
                                                 tailrace_stream *stream)
{
    if (band->rows == 0 || band->columns == 0)
        return TAILRACE_OK;
    TR_REQUIRE(band->dst);
    TR_REQUIRE(band->src);
    /* On a GPU, a misaligned access would end the whole context. */
    if (((uintptr_t)band->dst | (uintptr_t)band->src) % kernel->element_bytes != 0)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "a matrix must be aligned to its elements' %zu bytes",
                       kernel->element_bytes);

    tr_transpose_tiles tiles = kernel->tiles;
    tiles.dst = band->dst;
    tiles.src = band->src;
    tiles.rows = band->rows;
    tiles.columns = band->columns;
    tiles.dst_pitch = band->dst_pitch / kernel->element_bytes;
    tiles.src_pitch = band->src_pitch / kernel->element_bytes;
    tiles.tiles_across = (uint32_t)tr_divide_up(tiles.columns, tiles.tile_columns);
    const tailrace_launch launch = {
        .struct_size = sizeof launch,
        .grid = {.x = (uint32_t)tr_divide_up(tiles.rows, tiles.tile_rows) * tiles.tiles_across},
        .block = {.x = TR_WARP, .y = TR_TILE_WARPS},
        .argument = &tiles,
        .argument_bytes = sizeof tiles,
    };
    return tr_builtin_launch(kernel->code, &launch, stream);
}

tailrace_status tr_transpose_kernel_enqueue(tr_transpose_kernel *kernel, void *dst, const void *src,
                                            tailrace_stream *stream)
{
    const tr_transpose_band whole = {
        .dst = dst,
        .src = src,
        .rows = kernel->tiles.rows,
        .columns = kernel->tiles.columns,
        .dst_pitch = kernel->tiles.rows * kernel->element_bytes,
        .src_pitch = kernel->tiles.columns * kernel->element_bytes,
    };
    return tr_transpose_kernel_enqueue_band(kernel, &whole, stream);
}

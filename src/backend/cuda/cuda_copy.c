#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/driver.h"
#include "base/error.h"

/* The driver's limit on every GPU. Past it, rows go one by one: there can be only a few. */
#define MAX_PITCH ((size_t)INT32_MAX)

/* A call for each copy costs 3 microseconds, in which the link could carry 150 KiB. */
#define MIN_BATCH 8

static tailrace_status copy_blocking(void *dst, const void *src, size_t bytes)
{
    return TR_CUDA(cuMemcpy, (tr_cuda_address(dst), tr_cuda_address(src), bytes));
}

static tailrace_status copy_async(void *dst, const void *src, size_t bytes, void *stream)
{
    return TR_CUDA(cuMemcpyAsync, (tr_cuda_address(dst), tr_cuda_address(src), bytes, stream));
}

/* The call refuses the legacy stream. The thread's own default stream follows that one's earlier
 * work and precedes its later work, which comes to the same. */
static tailrace_status copy_in_one_call(const tr_copy_list *list, void *stream)
{
    tr_cu_address dst[TR_COPY_LIST_MAX];
    tr_cu_address src[TR_COPY_LIST_MAX];
    for (size_t i = 0; i < list->count; i++) {
        dst[i] = tr_cuda_address(list->dst[i]);
        src[i] = tr_cuda_address(list->src[i]);
    }
    tr_cu_copy_attributes attributes = {.source_access_order = TR_CU_SOURCE_READ_IN_STREAM_ORDER,
                                        .flags = TR_CU_COPY_BESIDE_COMPUTE};
    size_t first = 0;
    return TR_CUDA(cuMemcpyBatchAsync_v2,
                   (dst, src, (size_t *)list->bytes, list->count, &attributes, &first, 1,
                    tr_stream_is_default(stream) ? TR_CU_STREAM_PER_THREAD : stream));
}

/* A green context has no per-thread stream. */
static tailrace_status copy_list(const tr_copy_list *list, void *stream)
{
    if (tr_cuda.cuMemcpyBatchAsync_v2 && list->count >= MIN_BATCH &&
        !(tr_stream_is_default(stream) && tr_cuda_in_green_context()))
        return copy_in_one_call(list, stream);
    for (size_t i = 0; i < list->count; i++)
        TR_TRY(copy_async(list->dst[i], list->src[i], list->bytes[i], stream));
    return TAILRACE_OK;
}

static tr_cu_side_3d side_of(tr_view view, size_t z, size_t height)
{
    return (tr_cu_side_3d){
        .memory_type = TR_CU_MEMORY_UNIFIED,
        .device = tr_cuda_address(tr_view_at(view, 0, 0, z)),
        .pitch = view.pitch,
        .height = height,
    };
}

/* One plane uses the 3-D call too, since within a device the 2-D call may refuse a pitch. */
static tailrace_status copy_planes(const tr_copy *copy, size_t first, size_t planes)
{
    size_t rows = copy->extent.rows;
    tr_cu_copy_3d request = {
        side_of(copy->src, first, planes > 1 ? copy->src.plane_pitch / copy->src.pitch : rows),
        side_of(copy->dst, first, planes > 1 ? copy->dst.plane_pitch / copy->dst.pitch : rows),
        copy->extent.width,
        rows,
        planes,
    };
    return TR_CUDA(cuMemcpy3DAsync_v2, (&request, copy->stream));
}

static tailrace_status copy_rows(const tr_copy *copy, size_t z)
{
    for (size_t y = 0; y < copy->extent.rows; y++)
        TR_TRY(copy_async(tr_view_at(copy->dst, 0, y, z), tr_view_at(copy->src, 0, y, z),
                          copy->extent.width, copy->stream));
    return TAILRACE_OK;
}

/* The driver measures a plane in rows. */
static bool planes_are_whole_rows(tr_view view, size_t rows)
{
    return view.plane_pitch % view.pitch == 0 && view.plane_pitch / view.pitch >= rows;
}

static tailrace_status copy_strided(const tr_copy *copy)
{
    const tailrace_extent extent = copy->extent;
    bool by_row = extent.rows == 1 || tr_max(copy->dst.pitch, copy->src.pitch) > MAX_PITCH;
    if (!by_row && planes_are_whole_rows(copy->dst, extent.rows) &&
        planes_are_whole_rows(copy->src, extent.rows))
        return copy_planes(copy, 0, extent.planes);
    for (size_t z = 0; z < extent.planes; z++)
        TR_TRY(by_row ? copy_rows(copy, z) : copy_planes(copy, z, 1));
    return TAILRACE_OK;
}

static tailrace_status fill_row(const tr_fill *fill, tr_cu_address row)
{
    size_t count = fill->extent.width / fill->element_bytes;
    if (fill->element_bytes == 1)
        return TR_CUDA(cuMemsetD8Async, (row, (uint8_t)fill->value, count, fill->stream));
    if (fill->element_bytes == 2)
        return TR_CUDA(cuMemsetD16Async, (row, (uint16_t)fill->value, count, fill->stream));
    return TR_CUDA(cuMemsetD32Async, (row, fill->value, count, fill->stream));
}

static tailrace_status fill_plane(const tr_fill *fill, tr_cu_address plane)
{
    size_t count = fill->extent.width / fill->element_bytes;
    size_t pitch = fill->dst.pitch;
    size_t rows = fill->extent.rows;
    void *stream = fill->stream;
    if (rows == 1 || pitch > MAX_PITCH) {
        for (size_t y = 0; y < rows; y++)
            TR_TRY(fill_row(fill, plane + y * pitch));
        return TAILRACE_OK;
    }
    if (fill->element_bytes == 1)
        return TR_CUDA(cuMemsetD2D8Async,
                       (plane, pitch, (uint8_t)fill->value, count, rows, stream));
    if (fill->element_bytes == 2)
        return TR_CUDA(cuMemsetD2D16Async,
                       (plane, pitch, (uint16_t)fill->value, count, rows, stream));
    return TR_CUDA(cuMemsetD2D32Async, (plane, pitch, fill->value, count, rows, stream));
}

static tailrace_status fill_planes(const tr_fill *fill)
{
    for (size_t z = 0; z < fill->extent.planes; z++)
        TR_TRY(fill_plane(fill, tr_cuda_address(tr_view_at(fill->dst, 0, 0, z))));
    return TAILRACE_OK;
}

void tr_cuda_add_copies(tr_backend *backend)
{
    backend->copy = copy_blocking;
    backend->copy_async = copy_async;
    backend->copy_list = copy_list;
    backend->copy_strided = copy_strided;
    backend->fill = fill_planes;
}

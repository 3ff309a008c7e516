/* The public forms of strided copies and fills: from windows to views. */
#include <tailrace/strided.h>

#include "base/error.h"
#include "copy/copy.h"
#include "copy/fill.h"
#include "memory/buffer.h"

static tr_copy copy_2d(void *dst, size_t dst_pitch, const void *src, size_t src_pitch, size_t width,
                       size_t rows, void *stream)
{
    return (tr_copy){{dst, dst_pitch, 0}, {(char *)src, src_pitch, 0}, {width, rows, 1}, stream};
}

tailrace_status tailrace_memcpy_2d(void *dst, size_t dst_pitch, const void *src, size_t src_pitch,
                                   size_t width, size_t rows)
{
    tr_copy copy = copy_2d(dst, dst_pitch, src, src_pitch, width, rows, NULL);
    return tr_copy_run(&copy, true);
}

tailrace_status tailrace_memcpy_2d_async(void *dst, size_t dst_pitch, const void *src,
                                         size_t src_pitch, size_t width, size_t rows, void *stream)
{
    tr_copy copy = copy_2d(dst, dst_pitch, src, src_pitch, width, rows, stream);
    return tr_copy_run(&copy, false);
}

/* `base` + `count` * `step`, or SIZE_MAX, which no check lets through. */
static size_t reach(size_t base, size_t count, size_t step)
{
    size_t product;
    if (__builtin_mul_overflow(count, step, &product) || product > SIZE_MAX - base)
        return SIZE_MAX;
    return base + product;
}

static tr_view whole_view(const tailrace_window *window, tailrace_extent extent)
{
    const tailrace_buffer *buffer = window->buffer;
    tr_view view = {window->address, window->pitch, window->plane_pitch};
    bool own_pitches = buffer && buffer->has_rows && window->pitch == 0;
    if (buffer)
        view.start = buffer->home->host ? buffer->home->host : buffer->home->device;
    if (view.pitch == 0)
        view.pitch = own_pitches ? buffer->info.pitch : extent.width;
    if (view.plane_pitch == 0)
        view.plane_pitch =
            own_pitches ? buffer->info.plane_pitch : reach(0, extent.rows, view.pitch);
    return view;
}

/* In a buffer with rows, a window that ran into the next row or plane would be a silent mistake. */
static tailrace_status check_in_buffer(const tailrace_window *window, tailrace_extent extent,
                                       size_t end, const char *side)
{
    const tailrace_buffer *buffer = window->buffer;
    const tailrace_buffer_info *info = &buffer->info;
    size_t row_end = reach(window->x, 1, extent.width);
    size_t plane_end = reach(window->y, 1, extent.rows);
    bool own_pitches = buffer->has_rows && window->pitch == 0;
    if (own_pitches && row_end > info->row_bytes)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "the %s's rows end at byte %zu, but its buffer's have %zu", side, row_end,
                       info->row_bytes);
    if (own_pitches && window->plane_pitch == 0 && plane_end > info->rows)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "the %s has %zu rows from row %zu, but its buffer has %zu", side,
                       extent.rows, window->y, info->rows);
    if (end > info->bytes)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "the %s ends at byte %zu, but its buffer has %zu", side, end, info->bytes);
    if (buffer->was_acquired)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "the %s's buffer has been acquired: use the address from an acquire", side);
    return TAILRACE_OK;
}

static tailrace_status view_of(const tailrace_window *window, tailrace_extent extent,
                               const char *side, tr_view *view)
{
    if (!window || !window->address == !window->buffer)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "the %s needs either an address or a buffer", side);
    *view = whole_view(window, extent);
    size_t offset = reach(reach(window->x, window->y, view->pitch), window->z, view->plane_pitch);
    size_t end = reach(reach(reach(offset, 1, extent.width), extent.rows - 1, view->pitch),
                       extent.planes - 1, view->plane_pitch);
    if (end > PTRDIFF_MAX)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "the %s runs past the end of the address space", side);
    if (window->buffer)
        TR_TRY(check_in_buffer(window, extent, end, side));
    view->start += offset;
    return TAILRACE_OK;
}

static tailrace_status copy_3d(const tailrace_window *dst, const tailrace_window *src,
                               tailrace_extent extent, void *stream, bool blocking)
{
    if (tr_extent_is_empty(extent))
        return TAILRACE_OK;
    tr_copy copy = {.extent = extent, .stream = stream};
    TR_TRY(view_of(dst, extent, "destination", &copy.dst));
    TR_TRY(view_of(src, extent, "source", &copy.src));
    return tr_copy_run(&copy, blocking);
}

tailrace_status tailrace_memcpy_3d(const tailrace_window *dst, const tailrace_window *src,
                                   tailrace_extent extent)
{
    return copy_3d(dst, src, extent, NULL, true);
}

tailrace_status tailrace_memcpy_3d_async(const tailrace_window *dst, const tailrace_window *src,
                                         tailrace_extent extent, void *stream)
{
    return copy_3d(dst, src, extent, stream, false);
}

tailrace_status tailrace_memset_3d_async(const tailrace_window *dst, uint32_t value,
                                         size_t element_bytes, tailrace_extent extent, void *stream)
{
    tr_fill fill = {
        .extent = extent, .value = value, .element_bytes = element_bytes, .stream = stream};
    if (!tr_extent_is_empty(extent))
        TR_TRY(view_of(dst, extent, "destination", &fill.dst));
    return tr_fill_run(&fill);
}

/* As with cudaMemset, the host does not wait for a fill of device memory. */
tailrace_status tailrace_memset_3d(const tailrace_window *dst, uint32_t value, size_t element_bytes,
                                   tailrace_extent extent)
{
    return tailrace_memset_3d_async(dst, value, element_bytes, extent, NULL);
}

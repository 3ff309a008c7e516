/* Moving a strided array within one device: by a kernel or, where that cannot load or cannot reach
 * another context's memory, by the driver's
 * own copies. */
#include "copy/nd_loops.h"

#include "backend/backend.h"
#include "base/error.h"
#include "kernels/nd_move.h"

static size_t widest_unit(const tr_nd *nd)
{
    size_t bits = TR_ND_MOVE_MAX_UNIT | nd->width | (uintptr_t)nd->start[TR_DST] |
                  (uintptr_t)nd->start[TR_SRC];
    for (size_t i = 0; i < nd->rank; i++)
        bits |= (size_t)nd->axes[i].stride[TR_DST] | (size_t)nd->axes[i].stride[TR_SRC];
    return bits & -bits;
}

static tailrace_status move_by_kernel(const tr_nd *nd, void *stream)
{
    const size_t unit = widest_unit(nd);
    tr_nd_move_argument move = {nd->start[TR_DST], nd->start[TR_SRC], tr_nd_bytes(nd) / unit,
                                .unit_bytes = unit};
    if (nd->width > unit)
        move.axes[move.rank++] =
            (tr_nd_move_axis){nd->width / unit, (ptrdiff_t)unit, (ptrdiff_t)unit};
    /* The axes fit: each counts two or more, so 63 of them would have overflowed the size. */
    for (const tr_axis *axis = nd->axes; axis < nd->axes + nd->rank; axis++)
        move.axes[move.rank++] =
            (tr_nd_move_axis){axis->count, axis->stride[TR_DST], axis->stride[TR_SRC]};
    return tr_nd_move_enqueue(&move, stream);
}

/* The driver copies rows that rise in memory at both ends. This makes the longest such axis the
 * first, and returns the bytes that one call can then move. */
static size_t put_rows_first(tr_nd *nd)
{
    size_t rows = 1;
    for (size_t i = 0; i < nd->rank; i++) {
        const tr_axis axis = nd->axes[i];
        if (axis.count > rows && axis.stride[TR_DST] >= (ptrdiff_t)nd->width &&
            axis.stride[TR_SRC] >= (ptrdiff_t)nd->width) {
            rows = axis.count;
            nd->axes[i] = nd->axes[0];
            nd->axes[0] = axis;
        }
    }
    return rows * nd->width;
}

/* Far slower than the kernel where runs are short. */
static tailrace_status move_by_driver(const tr_backend *backend, tr_nd *nd, void *stream)
{
    const size_t step = put_rows_first(nd);
    for (size_t done = 0, bytes = tr_nd_bytes(nd); done < bytes; done += step) {
        tr_nd box;
        tr_copy rows;
        tr_nd_box(nd, done, step, &box);
        if (box.rank > 0 && tr_nd_as_copy(&box, stream, &rows))
            TR_TRY(backend->copy_strided(&rows));
        else
            TR_TRY(backend->copy_async(box.start[TR_DST], box.start[TR_SRC], box.width, stream));
    }
    return TAILRACE_OK;
}

tailrace_status tr_nd_move_on_device(const tr_scope *scope, const tr_nd *nd, void *stream)
{
    tr_nd sorted = *nd;
    tr_nd_sort(&sorted, TR_DST);
    tr_place dst;
    tr_place src;
    TR_TRY(scope->backend->locate(nd->start[TR_DST], &dst));
    TR_TRY(scope->backend->locate(nd->start[TR_SRC], &src));
    const tailrace_status status = tr_is_elsewhere(scope, dst) || tr_is_elsewhere(scope, src)
                                       ? TAILRACE_ERROR_UNSUPPORTED
                                       : move_by_kernel(&sorted, stream);
    return status == TAILRACE_ERROR_UNSUPPORTED ? move_by_driver(scope->backend, &sorted, stream)
                                                : status;
}

#include "copy/nd_layout.h"

#include "base/error.h"

static bool is_empty(const tailrace_nd_range *range)
{
    for (size_t i = 0; i < range->dimensions; i++) {
        if (range->shape[i] == 0)
            return true;
    }
    return range->element_bytes == 0;
}

static tailrace_status gather_axes(const tailrace_nd_range *range, tr_nd *nd)
{
    size_t bytes = nd->width;
    for (size_t i = range->dimensions; i-- > 0 && bytes <= PTRDIFF_MAX;) {
        const tr_axis axis = {range->shape[i],
                              {range->dst_strides ? range->dst_strides[i] : (ptrdiff_t)bytes,
                               range->src_strides ? range->src_strides[i] : (ptrdiff_t)bytes}};
        if (axis.count == 1)
            continue;
        if (axis.stride[TR_DST] == 0)
            return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                           "the destination repeats its elements: dimension %zu has a stride of 0",
                           i);
        nd->axes[nd->rank++] = axis;
        if (__builtin_mul_overflow(bytes, axis.count, &bytes))
            bytes = SIZE_MAX;
    }
    if (bytes > PTRDIFF_MAX)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "the shape overflows: it has more bytes than any memory holds");
    return TAILRACE_OK;
}

/* The limit leaves room for one more step along any axis. */
static tailrace_status check_end(const tr_nd *nd, tr_end end, const char *side)
{
    const uintptr_t start = (uintptr_t)nd->start[end];
    if (!start)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the %s is NULL", side);
    size_t below = 0;
    size_t reach = nd->width;
    bool fits = true;
    for (const tr_axis *axis = nd->axes; axis < nd->axes + nd->rank && fits; axis++) {
        size_t length;
        fits = !__builtin_mul_overflow(axis->count - 1, tr_magnitude(axis->stride[end]), &length) &&
               !__builtin_add_overflow(reach, length, &reach);
        below += axis->stride[end] < 0 ? length : 0;
    }
    if (!fits || reach > PTRDIFF_MAX / 2 || below >= start || reach > UINTPTR_MAX - (start - below))
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "the %s runs past an end of the address space", side);
    return TAILRACE_OK;
}

tailrace_status tr_nd_from_range(const tailrace_nd_range *range, tr_nd *nd)
{
    if (range->dimensions > TAILRACE_MAX_DIMENSIONS)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "%zu dimensions are past the limit of %d",
                       range->dimensions, TAILRACE_MAX_DIMENSIONS);
    if (range->dimensions > 0 && !range->shape)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the shape is NULL");
    nd->start[TR_DST] = range->dst;
    nd->start[TR_SRC] = (char *)range->src;
    nd->rank = 0;
    nd->width = is_empty(range) ? 0 : range->element_bytes;
    if (nd->width == 0)
        return TAILRACE_OK;
    TR_TRY(gather_axes(range, nd));
    TR_TRY(check_end(nd, TR_DST, "destination"));
    TR_TRY(check_end(nd, TR_SRC, "source"));
    tr_nd_sort(nd, TR_DST);
    return TAILRACE_OK;
}

static void flip(tr_nd *nd, tr_axis *axis)
{
    for (int end = TR_DST; end <= TR_SRC; end++) {
        nd->start[end] += (ptrdiff_t)(axis->count - 1) * axis->stride[end];
        axis->stride[end] = -axis->stride[end];
    }
}

/* Whether `outer` steps to just where `inner` ends, at both ends. */
static bool continues(tr_axis inner, tr_axis outer)
{
    return (size_t)outer.stride[TR_DST] == inner.count * (size_t)inner.stride[TR_DST] &&
           (size_t)outer.stride[TR_SRC] == inner.count * (size_t)inner.stride[TR_SRC];
}

static void merge_axes(tr_nd *nd)
{
    size_t kept = 0;
    for (size_t i = 0; i < nd->rank; i++) {
        const tr_axis axis = nd->axes[i];
        if (axis.count == 1)
            continue;
        if (kept == 0 && continues((tr_axis){nd->width, {1, 1}}, axis))
            nd->width *= axis.count;
        else if (kept > 0 && continues(nd->axes[kept - 1], axis))
            nd->axes[kept - 1].count *= axis.count;
        else
            nd->axes[kept++] = axis;
    }
    nd->rank = kept;
}

/* An axis that repeats goes last, where it leaves the others their runs. */
static size_t sort_key(tr_axis axis, tr_end end)
{
    return axis.stride[end] == 0 ? SIZE_MAX : (size_t)axis.stride[end];
}

void tr_nd_sort(tr_nd *nd, tr_end end)
{
    for (size_t i = 0; i < nd->rank; i++) {
        tr_axis axis = nd->axes[i];
        if (axis.stride[end] < 0)
            flip(nd, &axis);
        size_t at = i;
        for (; at > 0 && sort_key(nd->axes[at - 1], end) > sort_key(axis, end); at--)
            nd->axes[at] = nd->axes[at - 1];
        nd->axes[at] = axis;
    }
    merge_axes(nd);
}

tr_nd tr_nd_dense_at(const tr_nd *nd, tr_end end, char *memory)
{
    tr_nd dense = *nd;
    dense.start[end] = memory;
    size_t bytes = nd->width;
    for (size_t i = 0; i < nd->rank; bytes *= nd->axes[i++].count)
        dense.axes[i].stride[end] = (ptrdiff_t)bytes;
    merge_axes(&dense);
    return dense;
}

bool tr_nd_is_dense(const tr_nd *nd, tr_end end)
{
    size_t bytes = nd->width;
    for (size_t i = 0; i < nd->rank; bytes *= nd->axes[i++].count) {
        if (nd->axes[i].stride[end] != (ptrdiff_t)bytes)
            return false;
    }
    return true;
}

size_t tr_nd_bytes(const tr_nd *nd)
{
    size_t bytes = nd->width;
    for (size_t i = 0; i < nd->rank; i++)
        bytes *= nd->axes[i].count;
    return bytes;
}

tr_reach tr_nd_reach(const tr_nd *nd, tr_end end)
{
    tr_reach reach = {nd->start[end], nd->width};
    for (const tr_axis *axis = nd->axes; axis < nd->axes + nd->rank; axis++) {
        const size_t length = (axis->count - 1) * tr_magnitude(axis->stride[end]);
        reach.start -= axis->stride[end] < 0 ? length : 0;
        reach.bytes += length;
    }
    return reach;
}

bool tr_nd_stays_in_place(const tr_nd *nd)
{
    for (size_t i = 0; i < nd->rank; i++) {
        if (nd->axes[i].stride[TR_DST] != nd->axes[i].stride[TR_SRC])
            return false;
    }
    return nd->start[TR_DST] == nd->start[TR_SRC];
}

bool tr_nd_may_overlap(const tr_nd *nd)
{
    return tr_reaches_overlap(tr_nd_reach(nd, TR_DST), tr_nd_reach(nd, TR_SRC));
}

/* Only the axes in use are written: this runs for each block of a copy. */
void tr_nd_box(const tr_nd *nd, size_t offset, size_t most, tr_nd *box)
{
    const size_t x = offset % nd->width;
    box->start[TR_DST] = nd->start[TR_DST] + x;
    box->start[TR_SRC] = nd->start[TR_SRC] + x;
    box->width = tr_min(nd->width - x, most);
    box->rank = 0;
    bool grows = box->width == nd->width;
    size_t room = most / nd->width;
    size_t run = offset / nd->width;
    for (const tr_axis *axis = nd->axes; axis < nd->axes + nd->rank; axis++) {
        const size_t index = run % axis->count;
        run /= axis->count;
        box->start[TR_DST] += (ptrdiff_t)index * axis->stride[TR_DST];
        box->start[TR_SRC] += (ptrdiff_t)index * axis->stride[TR_SRC];
        if (!grows)
            continue;
        tr_axis *taken = &box->axes[box->rank++];
        *taken = *axis;
        taken->count = tr_min(axis->count - index, room);
        grows = taken->count == axis->count;
        room /= taken->count;
    }
    merge_axes(box);
}

void tr_nd_from_copy(const tr_copy *copy, tr_nd *nd)
{
    nd->start[TR_DST] = copy->dst.start;
    nd->start[TR_SRC] = copy->src.start;
    nd->width = copy->extent.width;
    nd->rank = 2;
    nd->axes[0] =
        (tr_axis){copy->extent.rows, {(ptrdiff_t)copy->dst.pitch, (ptrdiff_t)copy->src.pitch}};
    nd->axes[1] = (tr_axis){copy->extent.planes,
                            {(ptrdiff_t)copy->dst.plane_pitch, (ptrdiff_t)copy->src.plane_pitch}};
    merge_axes(nd);
}

static bool as_view(const tr_nd *nd, tr_end end, tr_view *view)
{
    size_t pitches[2] = {0};
    size_t reach = nd->width;
    for (size_t i = 0; i < nd->rank; i++) {
        if (nd->axes[i].stride[end] < (ptrdiff_t)reach)
            return false;
        pitches[i] = (size_t)nd->axes[i].stride[end];
        reach += (nd->axes[i].count - 1) * pitches[i];
    }
    *view = (tr_view){nd->start[end], pitches[0], pitches[1]};
    return true;
}

bool tr_nd_as_copy(const tr_nd *nd, void *stream, tr_copy *copy)
{
    copy->extent = (tailrace_extent){nd->width, nd->rank > 0 ? nd->axes[0].count : 1,
                                     nd->rank > 1 ? nd->axes[1].count : 1};
    copy->stream = stream;
    return nd->rank <= 2 && as_view(nd, TR_DST, &copy->dst) && as_view(nd, TR_SRC, &copy->src);
}

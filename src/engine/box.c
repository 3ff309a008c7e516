#include "engine/box.h"

#include "base/error.h"

static tr_view planes_as_rows(tr_view view)
{
    return (tr_view){view.start, view.plane_pitch, 0};
}

tr_copy tr_copy_simplify(tr_copy copy)
{
    tailrace_extent *extent = &copy.extent;
    if (extent->planes > 1 && copy.dst.plane_pitch == copy.dst.pitch * extent->rows &&
        copy.src.plane_pitch == copy.src.pitch * extent->rows)
        *extent = (tailrace_extent){extent->width, extent->rows * extent->planes, 1};

    /* Twice: planes that have become rows may be contiguous in their turn. */
    for (int pass = 0; pass < 2; pass++) {
        if (extent->rows > 1 &&
            (copy.dst.pitch != extent->width || copy.src.pitch != extent->width))
            break;
        *extent = (tailrace_extent){extent->width * extent->rows, extent->planes, 1};
        copy.dst = planes_as_rows(copy.dst);
        copy.src = planes_as_rows(copy.src);
    }
    return copy;
}

static tr_view packed_view(tailrace_extent extent)
{
    return (tr_view){NULL, extent.width, extent.width * extent.rows};
}

tr_copy tr_leg_inward(const tr_copy *copy)
{
    return tr_copy_simplify(
        (tr_copy){packed_view(copy->extent), copy->src, copy->extent, copy->stream});
}

tr_copy tr_leg_outward(const tr_copy *copy)
{
    return tr_copy_simplify(
        (tr_copy){copy->dst, packed_view(copy->extent), copy->extent, copy->stream});
}

/* Takes the largest box off the front of the section: part of a row, whole rows of one plane, or
 * whole planes. A section so has at most five. */
static tr_copy take_box(const tr_copy *leg, tr_section *section)
{
    const tailrace_extent whole = leg->extent;
    size_t x = section->offset % whole.width;
    size_t y = section->offset / whole.width % whole.rows;
    size_t z = section->offset / whole.width / whole.rows;
    size_t rows_left = section->bytes / whole.width;

    tr_copy box = *leg;
    if (x > 0 || rows_left == 0)
        box.extent = (tailrace_extent){tr_min(section->bytes, whole.width - x), 1, 1};
    else if (y > 0 || rows_left < whole.rows)
        box.extent = (tailrace_extent){whole.width, tr_min(rows_left, whole.rows - y), 1};
    else
        box.extent.planes = rows_left / whole.rows;
    box.dst.start = leg->dst.start ? tr_view_at(leg->dst, x, y, z) : section->staged;
    box.src.start = leg->src.start ? tr_view_at(leg->src, x, y, z) : section->staged;

    size_t taken = tr_extent_bytes(box.extent);
    section->offset += taken;
    section->bytes -= taken;
    if (section->staged)
        section->staged += taken;
    return box;
}

void tr_leg_run_on_cpu(const tr_copy *leg, tr_section section, const tr_copy_loop *loop)
{
    while (section.bytes > 0) {
        tr_copy box = take_box(leg, &section);
        for (size_t z = 0; z < box.extent.planes; z++)
            tr_copy_loop_run(loop, tr_view_at(box.dst, 0, 0, z), box.dst.pitch,
                             tr_view_at(box.src, 0, 0, z), box.src.pitch, box.extent.width,
                             box.extent.rows);
    }
    tr_copy_loop_fence();
}

tailrace_status tr_leg_enqueue(const tr_backend *backend, const tr_copy *leg, tr_section section)
{
    while (section.bytes > 0) {
        tr_copy box = take_box(leg, &section);
        TR_TRY(backend->copy_strided(&box));
    }
    return TAILRACE_OK;
}

#include "copy/half.h"

#include "base/error.h"

tr_half tr_half_of(const tr_nd *nd, tr_end user)
{
    /* Any address will do for the staged end, since each box gets its own. */
    return (tr_half){tr_nd_dense_at(nd, tr_other_end(user), nd->start[user]), tr_other_end(user)};
}

bool tr_half_next_box(const tr_half *half, tr_section *section, tr_nd *box)
{
    if (section->bytes == 0)
        return false;
    tr_nd_box(&half->nd, section->offset, section->bytes, box);
    const size_t taken = tr_nd_bytes(box);
    section->offset += taken;
    section->bytes -= taken;
    if (section->staged) {
        box->start[half->staged] = section->staged;
        section->staged += taken;
    }
    return true;
}

void tr_half_copy(const tr_half *half, tr_section section, const tr_copy_loop *loop)
{
    tr_copy rows;
    for (tr_nd box; tr_half_next_box(half, &section, &box);) {
        tr_nd_as_copy(&box, NULL, &rows);
        for (size_t z = 0; z < rows.extent.planes; z++)
            tr_copy_loop_run(loop, tr_view_at(rows.dst, 0, 0, z), rows.dst.pitch,
                             tr_view_at(rows.src, 0, 0, z), rows.src.pitch, rows.extent.width,
                             rows.extent.rows);
    }
    tr_copy_loop_fence();
}

tailrace_status tr_half_enqueue(const tr_half *half, const tr_backend *backend, tr_section section,
                                void *stream)
{
    tr_copy rows;
    for (tr_nd box; tr_half_next_box(half, &section, &box);) {
        tr_nd_as_copy(&box, stream, &rows);
        TR_TRY(backend->copy_strided(&rows));
    }
    return TAILRACE_OK;
}

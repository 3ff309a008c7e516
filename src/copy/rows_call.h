/* What the parts of tailrace_memcpy_rows share. A copy's bytes are numbered as if its rows lay end
 * to end, in the order of their positions. */
#ifndef TR_COPY_ROWS_CALL_H
#define TR_COPY_ROWS_CALL_H

#include "copy/nd_layout.h"
#include "engine/transfer.h"
#include "kernels/rows.h"

typedef struct tr_rows_call {
    const tr_scope *scope;
    void *stream;
    tr_meter *meter;
    bool only_enqueues;
    bool indices_on_gpu[2]; /* by tr_end */
} tr_rows_call;

static inline tr_rows_end *tr_rows_at(tr_rows *rows, tr_end end)
{
    return end == TR_DST ? &rows->dst : &rows->src;
}

/* From the first byte of an array to its last. It has a row. */
static inline size_t tr_rows_reach(const tr_rows_end *end, size_t width)
{
    return (end->rows - 1) * end->pitch + width;
}

static inline bool tr_rows_are_dense(const tr_rows_end *end, size_t width)
{
    return !end->indices && end->pitch == width;
}

/* The same copy with one end in dense memory. */
static inline tr_rows tr_rows_dense_at(tr_rows rows, tr_end end, char *start)
{
    *tr_rows_at(&rows, end) = (tr_rows_end){start, rows.count, .pitch = rows.width};
    return rows;
}

/* Up to `most` of the positions, from `first` on. */
static inline tr_rows tr_rows_part(tr_rows rows, size_t first, size_t most)
{
    rows.count = tr_min(rows.count - first, most);
    for (tr_end each = TR_DST; each <= TR_SRC; each++) {
        tr_rows_end *end = tr_rows_at(&rows, each);
        if (end->indices)
            end->indices = (const char *)end->indices + first * end->index_bytes;
        else
            *end = (tr_rows_end){end->start + first * end->pitch, rows.count, .pitch = end->pitch};
    }
    return rows;
}

#endif

/* The geometry of a copy between two strided arrays. Nothing here touches memory. */
#ifndef TR_COPY_ND_LAYOUT_H
#define TR_COPY_ND_LAYOUT_H

#include <stdbool.h>
#include <stdint.h>

#include <tailrace/nd.h>

#include "backend/view.h"

typedef enum tr_end {
    TR_DST,
    TR_SRC
} tr_end;

static inline tr_end tr_other_end(tr_end end)
{
    return end == TR_DST ? TR_SRC : TR_DST;
}

static inline size_t tr_magnitude(ptrdiff_t stride)
{
    return stride < 0 ? -(size_t)stride : (size_t)stride;
}

typedef struct tr_axis {
    size_t count;
    ptrdiff_t stride[2]; /* at each end */
} tr_axis;

/* Runs of `width` bytes, which are in a row at both ends. They are numbered with axis 0 counting
 * fastest. A flat copy has no axes, and an empty one no width either. */
typedef struct tr_nd {
    char *start[2];
    size_t width;
    size_t rank;
    tr_axis axes[TAILRACE_MAX_DIMENSIONS];
} tr_nd;

/* Checks the range, so that no size or address in it overflows, and sorts it by its destination. */
tailrace_status tr_nd_from_range(const tailrace_nd_range *range, tr_nd *nd);

/* Renumbers the same bytes so that they rise in memory at `end`, with as few axes as can be. */
void tr_nd_sort(tr_nd *nd, tr_end end);

/* The copy with `end` replaced by memory that holds the runs in their order, with no gaps. */
tr_nd tr_nd_dense_at(const tr_nd *nd, tr_end end, char *memory);
bool tr_nd_is_dense(const tr_nd *nd, tr_end end);

size_t tr_nd_bytes(const tr_nd *nd);

typedef struct tr_reach {
    char *start;
    size_t bytes;
} tr_reach;

/* From the lowest byte at `end` to the highest. */
tr_reach tr_nd_reach(const tr_nd *nd, tr_end end);

static inline bool tr_reaches_overlap(tr_reach a, tr_reach b)
{
    return (uintptr_t)a.start < (uintptr_t)b.start + b.bytes &&
           (uintptr_t)b.start < (uintptr_t)a.start + a.bytes;
}

/* Whether every byte would go to where it is. */
bool tr_nd_stays_in_place(const tr_nd *nd);

/* Judged by the lowest and the highest byte, so arrays that only interleave count too. */
bool tr_nd_may_overlap(const tr_nd *nd);

/* The largest box of at most `most` bytes that starts `offset` bytes into the numbering. It is part
 * of one run if either asks for that. */
void tr_nd_box(const tr_nd *nd, size_t offset, size_t most, tr_nd *box);

/* A checked copy of rows and planes that is not empty, with as few axes as its order allows. */
void tr_nd_from_copy(const tr_copy *copy, tr_nd *nd);

/* False unless both ends are rows and planes that rise in memory. */
bool tr_nd_as_copy(const tr_nd *nd, void *stream, tr_copy *copy);

#endif

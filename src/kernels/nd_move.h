/* The kernel that copies between two strided arrays on one device.
 *
 * A thread moves a unit of 1, 2, 4, 8 or 16 bytes, to which every address is aligned. Units are
 * numbered with axis 0 counting fastest, and neighbouring threads take neighbouring units. That is
 * no tuned transpose, but it is many times faster than a link. */
#ifndef TR_KERNELS_ND_MOVE_H
#define TR_KERNELS_ND_MOVE_H

#include <tailrace/nd.h>

#include "kernels/portable.h"

#define TR_ND_MOVE_MAX_UNIT 16
#define TR_ND_MOVE_THREADS 256

typedef struct tr_nd_move_axis {
    size_t count;
    ptrdiff_t dst_stride;
    ptrdiff_t src_stride;
} tr_nd_move_axis;

typedef struct tr_nd_move_argument {
    char *dst;
    const char *src;
    size_t units;
    size_t unit_bytes;
    size_t rank;
    tr_nd_move_axis axes[TAILRACE_MAX_DIMENSIONS];
} tr_nd_move_argument;

/* In bytes from each array's start. */
typedef struct tr_nd_move_offsets {
    ptrdiff_t dst, src;
} tr_nd_move_offsets;

TR_ON_EITHER_SIDE tr_nd_move_offsets tr_nd_move_locate(const tr_nd_move_argument *move, size_t unit)
{
    tr_nd_move_offsets at = {0, 0};
    for (size_t i = 0; i < move->rank; unit /= move->axes[i++].count) {
        const ptrdiff_t index = (ptrdiff_t)(unit % move->axes[i].count);
        at.dst += index * move->axes[i].dst_stride;
        at.src += index * move->axes[i].src_stride;
    }
    return at;
}

/* Fails as tr_builtin_launch does. */
tailrace_status tr_nd_move_enqueue(const tr_nd_move_argument *move, void *stream);

#endif

/* How work on files divides a budget of host memory. */
#ifndef TR_TOOL_OPS_HOST_SHARE_H
#define TR_TOOL_OPS_HOST_SHARE_H

#include <tailrace/device.h>

#include "engine/ring.h"
#include "file/map.h"

typedef struct tr_host_share {
    size_t ring_bytes;   /* the most that may be pinned for the ring */
    size_t piece_bytes;  /* of one read or write */
    size_t mapped_bytes; /* the most that a piece maps of a file at a time */
    size_t data_bytes;   /* the rest */
} tr_host_share;

/* CUDA itself takes 70 to 140 MiB. Room is left for that if the budget is large enough. */
static inline tr_host_share tr_host_share_of(size_t budget)
{
    const size_t own = tr_min(tr_minus(budget, 32 * TR_MIB) / 2, 128 * TR_MIB);
    const size_t ring = tr_min(budget / 8, TR_RING_BYTES);
    const size_t piece = tr_clamp(budget / 8, 64 * TR_KIB, 256 * TR_MIB);
    const size_t mapped = tr_min(budget / 8, TR_FILE_MAP_RESIDENT_BYTES);
    return (tr_host_share){ring, piece, mapped, budget - own - ring - mapped};
}

/* Progress is reported between pieces, so a pipe, which may be slow, gets small ones. */
static inline size_t tr_host_share_piece(const tr_host_share *share, bool seekable)
{
    return tr_min(share->piece_bytes, seekable ? SIZE_MAX : 16 * TR_MIB);
}

static inline bool tr_device_uses_host_memory(const tailrace_device_info *device)
{
    return device->backend == TAILRACE_BACKEND_HOST || device->integrated;
}

#endif

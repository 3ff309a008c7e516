/* How work on files divides a budget of host memory. */
#ifndef TR_OPS_HOST_SHARE_H
#define TR_OPS_HOST_SHARE_H

#include <tailrace/device.h>

#include "transfer/file_map.h"
#include "transfer/ring.h"

typedef struct tr_host_share {
    size_t ring_bytes;  /* the most that may be pinned for the ring */
    size_t piece_bytes; /* of one read or write, which bounds how much of a file is mapped */
    size_t data_bytes;  /* the rest */
} tr_host_share;

static inline tr_host_share tr_host_share_of(size_t budget)
{
    const size_t ring = tr_min(budget / 8, TR_RING_BYTES);
    const size_t piece = tr_clamp(budget / 8, 64 * TR_KIB, 256 * TR_MIB);
    return (tr_host_share){ring, piece, budget - ring - tr_min(budget / 8, TR_FILE_MAP_WINDOW)};
}

static inline bool tr_device_uses_host_memory(const tailrace_device_info *device)
{
    return device->backend == TAILRACE_BACKEND_HOST || device->integrated;
}

#endif

/* Stand-ins for cudaMemcpy and cudaMemcpyAsync with cudaMemcpyDefault. */
#ifndef TAILRACE_COPY_H
#define TAILRACE_COPY_H

#include <stddef.h>
#include <stdint.h>

#include <tailrace/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Copies between any two pointers, from any allocator, in the order of the legacy default stream.
 *
 * On return, host memory is consumed or filled. As with cudaMemcpy, the device's side may still be
 * under way: only a non-blocking stream can tell.
 *
 * The ranges must not overlap. A device range that leaves its allocation is refused before any
 * byte moves. A bad host pointer faults as it would in memcpy, but perhaps on a worker's thread.
 *
 * A range may be pinned only in part, may be a mapped file, and may come from cuMemCreate or a
 * pool. Host memory that the CPU has no access to counts as device memory. A range may run over
 * several mappings and adjacent reservations. It is refused if it has a hole, or if it starts
 * where the CPU has access and goes on where it has none. */
tailrace_status tailrace_memcpy(void *dst, const void *src, size_t bytes);

/* The same in the order of `stream`: a cudaStream_t, a CUstream or a tailrace_stream. NULL is the
 * legacy default stream whatever the compiler's flags; pass cudaStreamPerThread for the other.
 *
 * Pageable memory is consumed or filled on return, so the call may block until the stream's earlier
 * work is done. A copy between pinned and device memory, or within a device, only is enqueued.
 * On a capturing stream the copy becomes a graph node, exactly as cudaMemcpyAsync's would. */
tailrace_status tailrace_memcpy_async(void *dst, const void *src, size_t bytes, void *stream);

/* The ways that a copy can go. Most hand it to the driver, and say why. Only two contexts of a GPU
 * can have a ring at once, and a ring that was refused is tried again later. A copy is relayed only
 * from 4 MiB on, and only on a stream that is not a default one. */
typedef enum tailrace_route {
    TAILRACE_ROUTE_STAGED = 0,       /* through the pinned ring, by the team of threads */
    TAILRACE_ROUTE_HOST = 1,         /* host to host, by the team */
    TAILRACE_ROUTE_SMALL = 2,        /* under 256 KiB, which is too small to gain */
    TAILRACE_ROUTE_NOT_PAGEABLE = 3, /* pinned, device or managed memory: nothing to stage */
    TAILRACE_ROUTE_CAPTURE = 4,      /* the stream is being captured into a graph */
    TAILRACE_ROUTE_ONE_THREAD = 5,   /* the process may keep only one core busy */
    TAILRACE_ROUTE_PLATFORM = 6,     /* a coherent link, or a GPU that cannot pin the ring */
    TAILRACE_ROUTE_WARMING_UP = 7,   /* under 64 MiB so far, too little to pay for the ring */
    TAILRACE_ROUTE_RING_BUSY = 8,    /* other copies hold all of the ring */
    TAILRACE_ROUTE_PIN_REFUSED = 9,  /* the budget or the driver refused to pin the ring */
    TAILRACE_ROUTE_RELAYED = 10,     /* through the ring, between GPUs without peer access */
    TAILRACE_ROUTE_STREAM_BUSY = 11, /* a preloaded upload that the driver queues without a wait */
    TAILRACE_ROUTE_PACKED = 12,      /* up in fewer bytes, and unpacked by a kernel */
} tailrace_route;

typedef struct tailrace_route_stats {
    size_t struct_size;
    uint64_t copies;
    uint64_t bytes;
} tailrace_route_stats;

/* A short name such as "ring-busy". NULL past the last route, which later versions may move. */
const char *tailrace_route_name(tailrace_route route);

/* What this process has sent by a route so far. */
tailrace_status tailrace_route_describe(tailrace_route route, tailrace_route_stats *stats);

#ifdef __cplusplus
}
#endif

#endif

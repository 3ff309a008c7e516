/* Memory of every kind, on either back end. docs/how-it-works.md explains the kinds.
 * One thread at a time may use a buffer. A `stream` is what tailrace_memcpy_async takes. */
#ifndef TAILRACE_BUFFER_H
#define TAILRACE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

#include <tailrace/status.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tailrace_buffer tailrace_buffer;

typedef enum tailrace_memory_kind {
    TAILRACE_MEMORY_AUTO = 0,           /* chosen from the usage; reach it by acquiring it */
    TAILRACE_MEMORY_DEVICE = 1,         /* the GPU's own */
    TAILRACE_MEMORY_PAGEABLE = 2,       /* ordinary memory */
    TAILRACE_MEMORY_PINNED = 3,         /* host memory that the GPU copies by itself */
    TAILRACE_MEMORY_MAPPED = 4,         /* pinned memory that kernels use in place (zero-copy) */
    TAILRACE_MEMORY_PITCHED = 5,        /* device memory with rows aligned to 512 bytes */
    TAILRACE_MEMORY_WRITE_COMBINED = 6, /* pinned memory that the CPU should only write */
    TAILRACE_MEMORY_MANAGED = 7,        /* one pointer for both sides; the driver moves the pages */
} tailrace_memory_kind;

/* Such as "write-combined". NULL past the last kind. */
const char *tailrace_memory_kind_name(tailrace_memory_kind kind);

/* How a buffer will be used, for TAILRACE_MEMORY_AUTO. Without any of the first four, all four are
 * assumed. They affect speed only: a buffer allows every use. */
enum {
    TAILRACE_USAGE_CPU_READS = 1 << 0,
    TAILRACE_USAGE_CPU_WRITES = 1 << 1,
    TAILRACE_USAGE_GPU_READS = 1 << 2,
    TAILRACE_USAGE_GPU_WRITES = 1 << 3,
    TAILRACE_USAGE_GPU_REUSES = 1 << 4,    /* many times between the CPU's turns, not once */
    TAILRACE_USAGE_GPU_SCATTERED = 1 << 5, /* small parts of it, not all */
};

typedef struct tailrace_buffer_options {
    size_t struct_size;
    size_t bytes; /* of one row, which by default is all there is; may be 0 */
    tailrace_memory_kind kind;
    unsigned usage;
    size_t rows;   /* in a plane. Only pitched memory has gaps between them. */
    size_t planes; /* 1 by default, as `rows` is */
    /* Allows more managed memory than the GPU has free, which can stall a GPU that others use. */
    bool oversubscribe;
} tailrace_buffer_options;

/* Allocates for the current device, from its pool where the kind has one. The memory is aligned to
 * 256 bytes, and is not cleared. Pinned memory is absent in a forked child.
 *
 * Pinned memory prefers the NUMA node of its GPU. An automatic buffer that cannot be pinned
 * within the budget is pageable, and automatic buffers leave the ring its room. A request past a
 * budget fails with TAILRACE_ERROR_OUT_OF_MEMORY: see docs/options.md. */
tailrace_status tailrace_buffer_create(const tailrace_buffer_options *options,
                                       tailrace_buffer **buffer);

/* As cudaMallocAsync: allocates for the stream's device, and device memory may be used only in the
 * stream's order. It can then be memory that the same stream is still to free. */
tailrace_status tailrace_buffer_create_async(const tailrace_buffer_options *options, void *stream,
                                             tailrace_buffer **buffer);

/* A buffer over memory of any kind that stays the caller's, and must outlive it. What the other
 * side writes is in that memory only once the memory's own side has acquired the buffer again.
 * Managed memory keeps its attachment. */
tailrace_status tailrace_buffer_wrap(void *address, size_t bytes, tailrace_buffer **buffer);

/* The same for pageable memory, which is pinned until the buffer is destroyed. That counts against
 * the pinned budget, and destroying it may wait for the device.
 *
 * Where the driver refuses to register memory, as in confidential computing, this gives
 * TAILRACE_ERROR_UNSUPPORTED. Pinned and mapped buffers then come from the driver's own
 * allocator, automatic ones are pageable, and the driver makes the copies of pageable memory. */
tailrace_status tailrace_buffer_register(void *address, size_t bytes, tailrace_buffer **buffer);

/* Work that uses the buffer must have finished, unless it followed an acquire: a held buffer is
 * released. Memory goes back to its pool without a wait. NULL is ignored. */
void tailrace_buffer_destroy(tailrace_buffer *buffer);

/* As cudaFreeAsync: the memory is reused only after the stream's work so far. Kinds that have no
 * pool wait for that work. On failure the buffer still exists. */
tailrace_status tailrace_buffer_destroy_async(tailrace_buffer *buffer, void *stream);

/* The address for the CPU, and the one for kernels; NULL where the buffer has none. */
void *tailrace_buffer_host_address(const tailrace_buffer *buffer);
void *tailrace_buffer_device_address(const tailrace_buffer *buffer);

typedef struct tailrace_buffer_info {
    size_t struct_size;
    tailrace_memory_kind kind; /* never TAILRACE_MEMORY_AUTO */
    int device;
    size_t bytes; /* in all, with the gaps between rows */
    size_t row_bytes, rows, planes;
    size_t pitch;       /* from one row to the next */
    size_t plane_pitch; /* from one plane to the next */
    const char *reason; /* a sentence on why it has this kind; valid for good */
} tailrace_buffer_info;

tailrace_status tailrace_buffer_describe(const tailrace_buffer *buffer, tailrace_buffer_info *info);

/* Acquiring a buffer gives one side its current contents, at an address that holds until the
 * release. That is right for every kind, and costs what the kind needs: a copy, a hint to the
 * driver, or nothing. One side holds a buffer at a time. After its first acquire, reach a buffer
 * in no other way: its contents may then be in a second copy.
 *
 * A second copy is updated only if it is stale, and is not to be overwritten. Managed memory is
 * prefetched, unless its usage is scattered. On a device without `concurrent_managed` it is
 * attached to the stream or to the CPU instead, so that the CPU may touch it while other kernels
 * run. */

typedef enum tailrace_access {
    TAILRACE_ACCESS_UPDATE = 0,    /* reads and writes */
    TAILRACE_ACCESS_READ = 1,      /* writes nothing */
    TAILRACE_ACCESS_OVERWRITE = 2, /* needs none of the old contents, which may be lost */
} tailrace_access;

/* Blocks until the GPU's work between earlier acquires and releases is done. */
tailrace_status tailrace_buffer_acquire_cpu(tailrace_buffer *buffer, tailrace_access access,
                                            void **address);

/* For work on `stream`, which is of the buffer's device and must last until the release. */
tailrace_status tailrace_buffer_acquire_gpu(tailrace_buffer *buffer, tailrace_access access,
                                            void *stream, void **address);

/* For the GPU, call it once the work is enqueued. Does not wait. */
tailrace_status tailrace_buffer_release(tailrace_buffer *buffer);

/* Hints for a range of a managed buffer. `device` is a device's number or TAILRACE_CPU. They do
 * nothing on a device without `concurrent_managed`, which has no pages to move. */

#define TAILRACE_CPU (-1)

typedef enum tailrace_advice {
    TAILRACE_ADVICE_NONE = 0,        /* takes back the others */
    TAILRACE_ADVICE_READ_MOSTLY = 1, /* each reader keeps a copy, until a write */
    TAILRACE_ADVICE_LIVES_ON = 2,    /* the pages stay with `device` */
    TAILRACE_ADVICE_ACCESSED_BY = 3, /* `device` reaches the pages where they are */
} tailrace_advice;

tailrace_status tailrace_buffer_prefetch(tailrace_buffer *buffer, size_t offset, size_t bytes,
                                         int device, void *stream);
tailrace_status tailrace_buffer_advise(tailrace_buffer *buffer, size_t offset, size_t bytes,
                                       tailrace_advice advice, int device);

#ifdef __cplusplus
}
#endif

#endif

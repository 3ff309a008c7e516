/* Snapshots: tensors that are captured into host memory at the link's speed, and then written as a
 * safetensors file in the background. See docs/checkpoints.md.
 *
 * That memory is the arena, which all snapshots of a process share and reuse. Their files are
 * written one at a time, in the order of the calls. Many threads may wait for one snapshot. A
 * durable file bypasses the page cache, unless the option "direct_io" is off. */
#ifndef TAILRACE_SNAPSHOT_H
#define TAILRACE_SNAPSHOT_H

#include <stdbool.h>
#include <stddef.h>

#include <tailrace/batch.h>
#include <tailrace/status.h>
#include <tailrace/tensors.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tailrace_snapshot tailrace_snapshot;

/* Where a tensor's elements are, in memory of any kind. */
typedef struct tailrace_snapshot_source {
    size_t struct_size;
    const void *address;
    const ptrdiff_t *strides; /* as in tailrace_nd_range; NULL for C order with no gaps */
    /* It is captured beside the stream's later work, and not before it. Leave it unchanged until
     * tailrace_snapshot_precede, or a wait for the capture, has returned. */
    bool overlapped;
} tailrace_snapshot_source;

typedef struct tailrace_snapshot_options {
    size_t struct_size;
    void *stream; /* as for tailrace_memcpy_async, but not one that is capturing a graph */
    /* The most that unwritten snapshots may hold together, from 1 MiB on. By default it is half of
     * the memory that was available at the start, shared among the host's ranks. */
    size_t host_memory;
    /* The file need not be on the disk when it counts as written: see tailrace_file_commit. */
    bool not_durable;
    /* Called only during tailrace_snapshot_start, and ten times a second while that waits for the
     * arena. It must not call Tailrace or CUDA. May be NULL. */
    tailrace_progress *progress;
    void *user;
} tailrace_snapshot_options;

/* Starts to save what tailrace_safetensors_save would, with the values that the sources have after
 * the stream's work so far. `options` may be NULL, and no argument need outlive the call.
 *
 * On return, sources in host or managed memory have been captured, and the copies of those in
 * device memory are in the stream. So the former may be changed at once, and the latter in the
 * stream's order, unless they are `overlapped`.
 *
 * While the arena is full, the call waits for its contents to be written. So a snapshot may have
 * any size; but nothing is overlapped in one that is larger than `host_memory`. */
tailrace_status tailrace_snapshot_start(const char *path, const tailrace_tensor *tensors,
                                        const tailrace_snapshot_source *sources, size_t count,
                                        const tailrace_metadata *metadata, size_t metadata_count,
                                        const tailrace_snapshot_options *options,
                                        tailrace_snapshot **snapshot);

/* Holds the later work of `stream` back until every source has been captured. Blocks while
 * overlapped ones are being copied, since no stream may wait for a thread. */
tailrace_status tailrace_snapshot_precede(tailrace_snapshot *snapshot, void *stream);

typedef enum tailrace_snapshot_stage {
    TAILRACE_SNAPSHOT_WRITTEN = 0,  /* the file has its name, and by default is on the disk */
    TAILRACE_SNAPSHOT_CAPTURED = 1, /* the sources may be changed or freed */
} tailrace_snapshot_stage;

/* Blocks until the stage is reached, or gives the error that prevents it. The timeout is as for
 * tailrace_async_wait. After a failure, an older file of that name is intact. */
tailrace_status tailrace_snapshot_wait(tailrace_snapshot *snapshot, tailrace_snapshot_stage stage,
                                       int timeout_ms);

/* Waits for the file first, but reports no error. NULL is ignored. In a forked child, a snapshot of
 * the parent's can only be destroyed, which leaves the parent's work alone. */
void tailrace_snapshot_destroy(tailrace_snapshot *snapshot);

#ifdef __cplusplus
}
#endif

#endif

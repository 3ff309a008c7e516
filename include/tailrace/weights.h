/* Weights that do not fit on the GPU, streamed there ahead of their use. See docs/offload.md.
 *
 * The program names groups of ranges, such as a model's layers. It acquires a group on a stream,
 * launches the kernels that read it, and releases it. Some groups stay on the GPU, and the others
 * pass through a few slots. Tailrace learns the order of use and fetches ahead by it. Any order is
 * right, and one that repeats is fast. Nothing is copied back, so kernels must not write. */
#ifndef TAILRACE_WEIGHTS_H
#define TAILRACE_WEIGHTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <tailrace/dtype.h>
#include <tailrace/file.h>
#include <tailrace/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Many threads may use it at once. */
typedef struct tailrace_weights tailrace_weights;

/* Host memory, or a part of a seekable file. Either must last, and must not change, until the
 * weights are destroyed. Only the memory of a resident or packed group is not needed that long. */
typedef struct tailrace_weight_range {
    const void *address; /* NULL if it is in a file */
    size_t bytes;        /* may be 0 */
    tailrace_file *file;
    uint64_t offset;
    tailrace_dtype dtype; /* matters only to `pack` */
} tailrace_weight_range;

typedef struct tailrace_weight_group {
    const tailrace_weight_range *ranges;
    size_t count;
} tailrace_weight_group;

typedef struct tailrace_weights_options {
    size_t struct_size;
    const tailrace_weight_group *groups; /* in the likely order of use; the lists are copied */
    size_t count;                        /* at most 1,048,576, as are the ranges in all */
    size_t device_bytes; /* the most that they take on the GPU; by default 4/5 of what is free */
    size_t pinned_bytes; /* the most that is pinned for them; by default what the budget allows */
    bool pack;           /* keeps streamed groups as tailrace_pack does, as far as RAM allows */
} tailrace_weights_options;

/* Makes a plan for the current device, and carries it out. If `device_bytes` is too small, the
 * error is TAILRACE_ERROR_OUT_OF_MEMORY and names the least that would do. */
tailrace_status tailrace_weights_create(const tailrace_weights_options *options,
                                        tailrace_weights **weights);

/* Gives the device address of each of the group's ranges, for work on `stream` until the release.
 * Each is a multiple of 256, or of 16 in a group that is used in place. `stream` is as for
 * tailrace_memcpy_async. Unless the group stays on the GPU, the stream must not be capturing.
 *
 * This blocks while the CPU still has to stage or read the group. A group may be held many times
 * at once. If others hold all the slots, the error is TAILRACE_ERROR_OUT_OF_MEMORY. If the group's
 * file has changed, it is TAILRACE_ERROR_BAD_FILE. After a failure, the call may be tried again. */
tailrace_status tailrace_weights_acquire(tailrace_weights *weights, size_t group, void *stream,
                                         void **addresses);

/* Ends one hold, once its work is enqueued on `stream`. The slot is reused behind that work. */
tailrace_status tailrace_weights_release(tailrace_weights *weights, size_t group, void *stream);

/* Copies one range to memory of any kind, as tailrace_memcpy_async does. It takes no slot. */
tailrace_status tailrace_weights_read(tailrace_weights *weights, size_t group, size_t range,
                                      void *dst, void *stream);

/* A streamed group is pinned where it is if the budget allows. A file is pinned in the page
 * cache, so processes that use one file share its pages. Past the budget, a group is staged or
 * read from its file. It is also staged if it lies in a private mapping of a file that has been
 * written to, and read if RAM is short. Fetching a pinned group allocates nothing. A staged one
 * takes a short list from the heap, and a packed one borrows a stream and up to 32 MiB of the
 * device's pool. */
typedef enum tailrace_holding {
    TAILRACE_HOLDING_RESIDENT = 0, /* stays on the GPU, at the same addresses */
    TAILRACE_HOLDING_IN_PLACE = 1, /* likewise, with no copy: the GPU shares the host's memory */
    TAILRACE_HOLDING_PINNED = 2,   /* pinned where it is; the GPU fetches it by itself */
    TAILRACE_HOLDING_PACKED = 3,
    TAILRACE_HOLDING_STAGED = 4, /* the CPU stages it from ordinary memory */
    TAILRACE_HOLDING_FILE = 5,   /* read from its file each time */
} tailrace_holding;

typedef struct tailrace_weights_info {
    size_t struct_size;
    const char *plan;                 /* as lines of text; valid until the weights are destroyed */
    const tailrace_holding *holdings; /* one for each group; likewise */
    size_t slots;                     /* so many streamed groups can be held at once */
    size_t device_bytes;              /* of the resident groups and the slots */
    size_t streamed_bytes;            /* of the groups that pass through the slots */
    size_t pinned_bytes;
    size_t packed_bytes; /* what the packed groups take now */

    uint64_t fetches;
    uint64_t misses; /* fetches that began only when their group was acquired */

    /* Over each group's latest fetch, if that was used and has ended: the bytes, the time of their
     * copies, and the time that streams stood waiting for them. */
    size_t timed_bytes;
    double copy_seconds;
    double wait_seconds;
} tailrace_weights_info;

tailrace_status tailrace_weights_describe(tailrace_weights *weights, tailrace_weights_info *info);

/* Waits for the device, and gives all the memory back to the system. NULL is ignored. */
void tailrace_weights_destroy(tailrace_weights *weights);

#ifdef __cplusplus
}
#endif

#endif

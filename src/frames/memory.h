/* Where a frame lives: how its planes are laid out, and in what kinds of memory. */
#ifndef TR_FRAMES_MEMORY_H
#define TR_FRAMES_MEMORY_H

#include <tailrace/buffer.h>
#include <tailrace/frames.h>

#include "backend/backend.h"

/* The layout of the input, or of the output. */
typedef struct tr_frame_layout {
    tailrace_plane planes[TAILRACE_FRAME_PLANES]; /* without addresses */
    size_t offsets[TAILRACE_FRAME_PLANES];
    size_t bytes;
} tr_frame_layout;

/* Fills in the defaults. `side` names the planes in a message. */
tailrace_status tr_frame_layout_make(const tailrace_plane *shapes, const char *side,
                                     tr_frame_layout *layout);

/* The planes of a frame at `base`, or without addresses if that is NULL. */
void tr_frame_layout_place(const tr_frame_layout *layout, void *base, tailrace_plane *planes);

/* Counts the bytes from the plane's first to its last. Returns false on overflow. */
bool tr_plane_extent(const tailrace_plane *plane, size_t *bytes);

typedef enum tr_frame_home {
    TR_FRAME_NOWHERE,  /* the ring needs no memory for it */
    TR_FRAME_DEVICE,   /* device memory alone */
    TR_FRAME_ORDINARY, /* pageable memory that kernels use in place */
    TR_FRAME_MAPPED,   /* pinned memory that they use in place */
    TR_FRAME_PINNED,   /* pinned memory, with a copy on the device */
    TR_FRAME_PAGEABLE, /* pageable memory, with a copy on the device */
} tr_frame_home;

typedef struct tr_frame_plan {
    tr_frame_home input;
    tr_frame_home output;
    unsigned in_place; /* a bit for each tr_space in which a producer's memory is not copied */
} tr_frame_plan;

tr_frame_plan tr_frame_plan_make(const tailrace_device_info *device,
                                 const tailrace_frames_options *options);

/* The memory of one input or output. It is copied if it has both buffers. */
typedef struct tr_frame_memory {
    tr_frame_home home;
    tailrace_buffer *host;
    tailrace_buffer *device;
} tr_frame_memory;

/* `memory` starts as zero, and must be freed even after a failure. Where pinning is refused, its
 * home becomes TR_FRAME_PAGEABLE. */
tailrace_status tr_frame_memory_allocate(tr_frame_home home, size_t bytes, tr_frame_memory *memory);
void tr_frame_memory_free(tr_frame_memory *memory);

void *tr_frame_memory_for_kernels(const tr_frame_memory *memory);

/* Its host address, or its device address if it has no other. */
void *tr_frame_memory_for_caller(const tr_frame_memory *memory);

#endif

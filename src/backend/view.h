/* Rows and planes of bytes, as copies and fills see them. Flat memory is one row. */
#ifndef TR_BACKEND_VIEW_H
#define TR_BACKEND_VIEW_H

#include <tailrace/strided.h>

typedef struct tr_view {
    char *start;
    size_t pitch;
    size_t plane_pitch;
} tr_view;

typedef struct tr_copy {
    tr_view dst;
    tr_view src; /* never written */
    tailrace_extent extent;
    void *stream;
} tr_copy;

#define TR_COPY_LIST_MAX 256

/* Flat copies that need no order among themselves. */
typedef struct tr_copy_list {
    size_t count;
    void *dst[TR_COPY_LIST_MAX];
    const void *src[TR_COPY_LIST_MAX];
    size_t bytes[TR_COPY_LIST_MAX];
} tr_copy_list;

typedef struct tr_fill {
    tr_view dst;
    tailrace_extent extent;
    uint32_t value;
    size_t element_bytes;
    void *stream;
} tr_fill;

static inline char *tr_view_at(tr_view view, size_t x, size_t y, size_t z)
{
    return view.start + z * view.plane_pitch + y * view.pitch + x;
}

static inline size_t tr_extent_bytes(tailrace_extent extent)
{
    return extent.width * extent.rows * extent.planes;
}

static inline bool tr_extent_is_empty(tailrace_extent extent)
{
    return extent.width == 0 || extent.rows == 0 || extent.planes == 0;
}

static inline bool tr_extent_is_flat(tailrace_extent extent)
{
    return extent.rows == 1 && extent.planes == 1;
}

/* From the first byte to the last, of an extent that is not empty. */
static inline size_t tr_view_reach(tr_view view, tailrace_extent extent)
{
    return (extent.planes - 1) * view.plane_pitch + (extent.rows - 1) * view.pitch + extent.width;
}

#endif

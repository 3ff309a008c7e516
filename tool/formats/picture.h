/* How the samples of one video frame lie in its bytes: planes one after another, with no gaps. */
#ifndef TR_TOOL_FORMATS_PICTURE_H
#define TR_TOOL_FORMATS_PICTURE_H

#include <stdbool.h>

#include <tailrace/status.h>

#include "base/util.h"

#define TR_PICTURE_MAX_PLANES 4
#define TR_PICTURE_MAX_SIDE 1000000
#define TR_PICTURE_MAX_BYTES (2 * TR_GIB)

typedef enum tr_plane_role {
    TR_PLANE_NONE,
    TR_PLANE_LUMA,
    TR_PLANE_CHROMA,
    TR_PLANE_ALPHA,
    TR_PLANE_RGB, /* a fourth channel is alpha */
    TR_PLANE_BGR,
} tr_plane_role;

typedef struct tr_pixel_format {
    char name[16]; /* as ffmpeg spells it */
    unsigned bits; /* of a sample; more than 8 take two bytes, little-endian */
    unsigned chroma_shift_x;
    unsigned chroma_shift_y;
    struct {
        tr_plane_role role;
        unsigned channels; /* interleaved */
    } planes[TR_PICTURE_MAX_PLANES];
} tr_pixel_format;

/* By ffmpeg's name, such as "yuv420p10le" or "rgba". The "le" may be left out. */
bool tr_pixel_format_find(const char *name, tr_pixel_format *format);

typedef struct tr_picture {
    size_t width;
    size_t height;
    tr_pixel_format format;
    bool interlaced;
    bool short_rows; /* each row of chroma lacks its last byte: see tr_y4m_may_have_short_rows */
} tr_picture;

/* Refuses a picture that is empty or past a limit. The functions below need one that passed. */
tailrace_status tr_picture_check(const tr_picture *picture);

/* All are 0 for a plane that the format lacks. */
size_t tr_picture_row_bytes(const tr_picture *picture, size_t plane);
size_t tr_picture_rows(const tr_picture *picture, size_t plane);

size_t tr_picture_bytes(const tr_picture *picture);

#endif

#include "tool/formats/picture.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/size.h"

/* clang-format off */
#define YUV {TR_PLANE_LUMA, 1}, {TR_PLANE_CHROMA, 1}, {TR_PLANE_CHROMA, 1}
/* clang-format on */

/* Each of these also comes with more bits. */
static const tr_pixel_format planar[] = {
    {"gray", 8, 0, 0, {{TR_PLANE_LUMA, 1}}},
    {"yuv410p", 8, 2, 2, {YUV}},
    {"yuv411p", 8, 2, 0, {YUV}},
    {"yuv420p", 8, 1, 1, {YUV}},
    {"yuv422p", 8, 1, 0, {YUV}},
    {"yuv440p", 8, 0, 1, {YUV}},
    {"yuv444p", 8, 0, 0, {YUV}},
    {"yuva420p", 8, 1, 1, {YUV, {TR_PLANE_ALPHA, 1}}},
    {"yuva422p", 8, 1, 0, {YUV, {TR_PLANE_ALPHA, 1}}},
    {"yuva444p", 8, 0, 0, {YUV, {TR_PLANE_ALPHA, 1}}},
};

static const tr_pixel_format only_8_bits[] = {
    {"yuvj420p", 8, 1, 1, {YUV}},
    {"yuvj422p", 8, 1, 0, {YUV}},
    {"yuvj444p", 8, 0, 0, {YUV}},
    {"nv12", 8, 1, 1, {{TR_PLANE_LUMA, 1}, {TR_PLANE_CHROMA, 2}}},
    {"nv21", 8, 1, 1, {{TR_PLANE_LUMA, 1}, {TR_PLANE_CHROMA, 2}}},
    {"rgb24", 8, 0, 0, {{TR_PLANE_RGB, 3}}},
    {"bgr24", 8, 0, 0, {{TR_PLANE_BGR, 3}}},
    {"rgba", 8, 0, 0, {{TR_PLANE_RGB, 4}}},
    {"bgra", 8, 0, 0, {{TR_PLANE_BGR, 4}}},
};

static bool has_name(const tr_pixel_format *format, const char *name)
{
    const size_t stem = strlen(format->name) - (format->bits > 8 ? strlen("le") : 0);
    return strcasecmp(name, format->name) == 0 ||
           (strlen(name) == stem && strncasecmp(name, format->name, stem) == 0);
}

bool tr_pixel_format_find(const char *name, tr_pixel_format *format)
{
    static const unsigned char depths[] = {8, 9, 10, 12, 14, 16};
    for (size_t i = 0; i < TR_COUNT_OF(only_8_bits); i++) {
        *format = only_8_bits[i];
        if (has_name(format, name))
            return true;
    }
    for (size_t i = 0; i < TR_COUNT_OF(planar); i++) {
        for (size_t depth = 0; depth < TR_COUNT_OF(depths); depth++) {
            *format = planar[i];
            format->bits = depths[depth];
            if (format->bits > 8)
                snprintf(format->name, sizeof format->name, "%.8s%ule", planar[i].name,
                         depths[depth]);
            if (has_name(format, name))
                return true;
        }
    }
    return false;
}

tailrace_status tr_picture_check(const tr_picture *picture)
{
    if (picture->width == 0 || picture->height == 0)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "a frame of %zu x %zu has no pixels",
                       picture->width, picture->height);
    if (tr_max(picture->width, picture->height) > TR_PICTURE_MAX_SIDE ||
        tr_picture_bytes(picture) > TR_PICTURE_MAX_BYTES)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED,
                       "a frame of %zu x %zu in %s is past the limit of %d a side and %s",
                       picture->width, picture->height, picture->format.name, TR_PICTURE_MAX_SIDE,
                       tr_format_size(TR_PICTURE_MAX_BYTES).text);
    return TAILRACE_OK;
}

size_t tr_picture_row_bytes(const tr_picture *picture, size_t plane)
{
    const tr_pixel_format *format = &picture->format;
    const size_t pixel_bytes = format->planes[plane].channels * tr_divide_up(format->bits, 8);
    if (format->planes[plane].role != TR_PLANE_CHROMA)
        return picture->width * pixel_bytes;
    return tr_divide_up(picture->width, (size_t)1 << format->chroma_shift_x) * pixel_bytes -
           picture->short_rows;
}

size_t tr_picture_rows(const tr_picture *picture, size_t plane)
{
    const tr_plane_role role = picture->format.planes[plane].role;
    if (role == TR_PLANE_CHROMA)
        return tr_divide_up(picture->height, (size_t)1 << picture->format.chroma_shift_y);
    return role == TR_PLANE_NONE ? 0 : picture->height;
}

size_t tr_picture_bytes(const tr_picture *picture)
{
    size_t bytes = 0;
    for (size_t plane = 0; plane < TR_PICTURE_MAX_PLANES; plane++)
        bytes += tr_picture_row_bytes(picture, plane) * tr_picture_rows(picture, plane);
    return bytes;
}

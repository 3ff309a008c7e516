/* The filters' arithmetic, shared by the GPU code and the C. */
#ifndef TR_TOOL_OPS_FILTER_PIXELS_H
#define TR_TOOL_OPS_FILTER_PIXELS_H

#include "kernels/portable.h"

/* A block of TR_WARP x TR_FILTER_WARPS threads takes one tile, whose width suits every pixel. */
#define TR_FILTER_WARPS 8
#define TR_FILTER_TILE_BYTES 768
#define TR_FILTER_TILE_ROWS 16

typedef enum tr_pixel_op {
    TR_PIXEL_COPY,
    TR_PIXEL_FILL,
    TR_PIXEL_GRAY,
    TR_PIXEL_BLUR,
    TR_PIXEL_SOBEL,
} tr_pixel_op;

/* X(op, bytes in a sample, samples in a pixel): a kernel and a twin exist for each. */
#define TR_FILTER_VARIANTS(X)                                                                      \
    X(COPY, 1, 1)                                                                                  \
    X(FILL, 1, 1)                                                                                  \
    X(FILL, 2, 1)                                                                                  \
    X(GRAY, 1, 3)                                                                                  \
    X(GRAY, 1, 4)                                                                                  \
    X(BLUR, 1, 1)                                                                                  \
    X(BLUR, 2, 1)                                                                                  \
    X(BLUR, 1, 2)                                                                                  \
    X(BLUR, 1, 3)                                                                                  \
    X(BLUR, 1, 4)                                                                                  \
    X(SOBEL, 1, 1)                                                                                 \
    X(SOBEL, 2, 1)                                                                                 \
    X(SOBEL, 1, 3)                                                                                 \
    X(SOBEL, 1, 4)

typedef struct tr_pixel_variant {
    tr_pixel_op op;
    int sample_bytes;
    int channels; /* 3 or more are colours, and a fourth is alpha */
} tr_pixel_variant;

/* The kernels' argument: one plane, or one field of it. */
typedef struct tr_filter_pass {
    uint8_t *dst;
    const uint8_t *src;
    size_t dst_pitch;
    size_t src_pitch;
    int width; /* bytes, of whole pixels */
    int rows;
    int level; /* what a fill writes, and where a gradient saturates */
    bool blue_first;
} tr_filter_pass;

/* A pixel of the source, and the bytes from it to its neighbours: 0 at an edge. */
typedef struct tr_neighbours {
    const uint8_t *centre;
    ptrdiff_t up, down, left, right;
} tr_neighbours;

/* The BT.601 weights of the first and the third colour, in 256ths. */
typedef struct tr_luma_weights {
    int first, third;
} tr_luma_weights;

TR_ON_EITHER_SIDE tr_luma_weights tr_luma_weights_of(const tr_filter_pass *pass)
{
    const int red = 77;
    const int blue = 29;
    const tr_luma_weights weights = {pass->blue_first ? blue : red, pass->blue_first ? red : blue};
    return weights;
}

/* Byte by byte: samples are little-endian, and may lie at odd addresses. */
TR_ON_EITHER_SIDE int tr_sample_load(tr_pixel_variant variant, const uint8_t *at)
{
    return variant.sample_bytes == 2 ? at[0] | at[1] << 8 : at[0];
}

TR_ON_EITHER_SIDE void tr_sample_store(tr_pixel_variant variant, int value, uint8_t *at)
{
    at[0] = (uint8_t)value;
    if (variant.sample_bytes == 2)
        at[1] = (uint8_t)(value >> 8);
}

/* Gives the sample for a blur, and the pixel's luma for every other filter. */
TR_ON_EITHER_SIDE int tr_value_at(tr_pixel_variant variant, const tr_filter_pass *pass,
                                  const uint8_t *at)
{
    if (variant.op == TR_PIXEL_BLUR || variant.channels < 3)
        return tr_sample_load(variant, at);
    const int green = 150;
    const tr_luma_weights weights = tr_luma_weights_of(pass);
    return (weights.first * at[0] + green * at[1] + weights.third * at[2] + 128) >> 8;
}

/* Weighs three values in a line by 1, 2 and 1. */
TR_ON_EITHER_SIDE int tr_smooth(tr_pixel_variant variant, const tr_filter_pass *pass,
                                const uint8_t *at, ptrdiff_t before, ptrdiff_t after)
{
    return tr_value_at(variant, pass, at + before) + 2 * tr_value_at(variant, pass, at) +
           tr_value_at(variant, pass, at + after);
}

TR_ON_EITHER_SIDE int tr_blur(tr_pixel_variant variant, const tr_filter_pass *pass, tr_neighbours n)
{
    const int sum = tr_smooth(variant, pass, n.centre + n.up, n.left, n.right) +
                    2 * tr_smooth(variant, pass, n.centre, n.left, n.right) +
                    tr_smooth(variant, pass, n.centre + n.down, n.left, n.right);
    return (sum + 8) >> 4;
}

TR_ON_EITHER_SIDE int tr_sobel(tr_pixel_variant variant, const tr_filter_pass *pass,
                               tr_neighbours n)
{
    const int across = tr_smooth(variant, pass, n.centre + n.right, n.up, n.down) -
                       tr_smooth(variant, pass, n.centre + n.left, n.up, n.down);
    const int down = tr_smooth(variant, pass, n.centre + n.down, n.left, n.right) -
                     tr_smooth(variant, pass, n.centre + n.up, n.left, n.right);
    const int size = (across < 0 ? -across : across) + (down < 0 ? -down : down);
    return size < pass->level ? size : pass->level;
}

TR_ON_EITHER_SIDE void tr_filter_pixel(tr_pixel_variant variant, const tr_filter_pass *pass,
                                       tr_neighbours n, uint8_t *dst)
{
    if (variant.op == TR_PIXEL_BLUR) {
        for (int channel = 0; channel < variant.channels; channel++, n.centre++)
            tr_sample_store(variant, tr_blur(variant, pass, n), dst + channel);
        return;
    }
    int value = pass->level;
    if (variant.op == TR_PIXEL_SOBEL)
        value = tr_sobel(variant, pass, n);
    else if (variant.op != TR_PIXEL_FILL)
        value = tr_value_at(variant, pass, n.centre);
    for (int channel = 0; channel < variant.channels; channel++)
        tr_sample_store(variant, channel < 3 ? value : n.centre[channel], dst + channel);
}

#endif

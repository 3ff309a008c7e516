/* How a transpose is cut into tiles, one for each block. Shared by the GPU code and the C. */
#ifndef TR_TOOL_OPS_TRANSPOSE_TILES_H
#define TR_TOOL_OPS_TRANSPOSE_TILES_H

#include "kernels/portable.h"

/* A block is TR_WARP threads in x by TR_TILE_WARPS in y. */
#define TR_TILE_WARPS 8

/* Small elements travel in words of 4 bytes, so that a warp moves 128 bytes or more at once. */
#define TR_WORD_BYTES(element_bytes) ((element_bytes) < 4 ? 4 : (element_bytes))

/* Most matrices are cut into squares whose side is one word for each thread of a warp. */
#define TR_SQUARE_SIDE(element_bytes) (TR_WARP * TR_WORD_BYTES(element_bytes) / (element_bytes))

/* A matrix with a side this short would leave squares mostly empty. It is cut into strips that
 * cover that whole side, and whose length is a multiple of TR_WARP. */
#define TR_STRIP_MAX_WIDTH 16
#define TR_STRIP_MAX_ELEMENTS(element_bytes) (TR_TILE_MAX_BYTES / TR_WORD_BYTES(element_bytes))

#define TR_TILE_MAX_BYTES 16384

/* The kernels' argument. Extents are the source's, in elements. Tiles are numbered row by row. */
typedef struct tr_transpose_tiles {
    void *dst;
    const void *src;
    size_t rows;
    size_t columns;
    size_t src_pitch; /* in elements; a strip's short rows must have no gaps */
    size_t dst_pitch;
    uint32_t tile_rows;
    uint32_t tile_columns;
    uint32_t tiles_across;
} tr_transpose_tiles;

/* One tile, cut off at the matrix's edges. */
typedef struct tr_tile {
    size_t src_offset; /* of its first element, in elements */
    size_t dst_offset;
    uint32_t rows;
    uint32_t columns;
} tr_tile;

TR_ON_EITHER_SIDE tr_tile tr_tile_at(const tr_transpose_tiles *tiles, uint32_t index)
{
    size_t row = (size_t)(index / tiles->tiles_across) * tiles->tile_rows;
    size_t column = (size_t)(index % tiles->tiles_across) * tiles->tile_columns;
    tr_tile tile = {row * tiles->src_pitch + column, column * tiles->dst_pitch + row,
                    tiles->tile_rows, tiles->tile_columns};
    if (tiles->rows - row < tile.rows)
        tile.rows = (uint32_t)(tiles->rows - row);
    if (tiles->columns - column < tile.columns)
        tile.columns = (uint32_t)(tiles->columns - column);
    return tile;
}

#endif

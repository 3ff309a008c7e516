#include "copy/nd_loops.h"

#include <string.h>

#include "base/host.h"
#include "base/team.h"

#define TASK_BYTES (256 * TR_KIB)

/* A transpose reads this many rows side by side. With a pitch that is a power of two they all fall
 * into one set of the cache, which holds no more. */
#define STRIP_ROWS 16

/* The side of a transpose's tile: a task's reads and writes then both stay on few pages. */
#define TILE_SIDE_BYTES TR_KIB

static const tr_axis no_axis = {.count = 1};

/* Inlined, so that a constant width becomes one load and one store. */
static inline __attribute__((always_inline)) void
move_runs(char *dst, const char *src, size_t width, tr_axis inner, tr_axis outer)
{
    for (ptrdiff_t j = 0; j < (ptrdiff_t)outer.count; j++) {
        char *to = dst + j * outer.stride[TR_DST];
        const char *from = src + j * outer.stride[TR_SRC];
#pragma GCC unroll 8
        for (ptrdiff_t i = 0; i < (ptrdiff_t)inner.count; i++)
            memcpy(to + i * inner.stride[TR_DST], from + i * inner.stride[TR_SRC], width);
    }
}

static void move_plane(char *dst, const char *src, size_t width, tr_axis inner, tr_axis outer)
{
    switch (width) {
#define WIDTH(bytes)                                                                               \
    case bytes:                                                                                    \
        move_runs(dst, src, bytes, inner, outer);                                                  \
        break;
        WIDTH(1)
        WIDTH(2)
        WIDTH(3)
        WIDTH(4)
        WIDTH(8)
        WIDTH(12)
        WIDTH(16)
#undef WIDTH
    default:
        move_runs(dst, src, width, inner, outer);
    }
}

static tr_axis axis_of(const tr_nd *nd, size_t index)
{
    return index < nd->rank ? nd->axes[index] : no_axis;
}

static void step(char *at[2], tr_axis axis, size_t index)
{
    at[TR_DST] += (ptrdiff_t)index * axis.stride[TR_DST];
    at[TR_SRC] += (ptrdiff_t)index * axis.stride[TR_SRC];
}

/* A plane is the first two axes. */
static size_t count_planes(const tr_nd *nd)
{
    size_t planes = 1;
    for (size_t i = 2; i < nd->rank; i++)
        planes *= nd->axes[i].count;
    return planes;
}

static void find_plane(const tr_nd *nd, size_t plane, char *at[2])
{
    at[TR_DST] = nd->start[TR_DST];
    at[TR_SRC] = nd->start[TR_SRC];
    for (size_t i = 2; i < nd->rank; plane /= nd->axes[i++].count)
        step(at, nd->axes[i], plane % nd->axes[i].count);
}

void tr_nd_move(const tr_nd *nd)
{
    for (size_t plane = 0, planes = count_planes(nd); plane < planes; plane++) {
        char *at[2];
        find_plane(nd, plane, at);
        move_plane(at[TR_DST], at[TR_SRC], nd->width, axis_of(nd, 0), axis_of(nd, 1));
    }
}

typedef struct tiling {
    tr_nd nd;
    size_t strip;     /* runs of the inner axis that are moved together */
    size_t side[2];   /* runs of a tile, along the inner and the outer axis */
    size_t across[2]; /* tiles of a plane, along each */
    size_t tiles;
    size_t tiles_per_task;
} tiling;

static void move_tile(const tiling *t, size_t tile)
{
    char *at[2];
    find_plane(&t->nd, tile / (t->across[0] * t->across[1]), at);
    tr_axis axes[2];
    for (size_t i = 0; i < 2; tile /= t->across[i++]) {
        const size_t first = tile % t->across[i] * t->side[i];
        axes[i] = axis_of(&t->nd, i);
        axes[i].count = tr_min(axes[i].count - first, t->side[i]);
        step(at, axes[i], first);
    }
    for (size_t first = 0; first < axes[0].count; first += t->strip) {
        char *from[2] = {at[TR_DST], at[TR_SRC]};
        tr_axis strip = axes[0];
        strip.count = tr_min(strip.count - first, t->strip);
        step(from, strip, first);
        move_plane(from[TR_DST], from[TR_SRC], t->nd.width, strip, axes[1]);
    }
}

static void move_tiles(void *context, size_t task)
{
    const tiling *t = context;
    const size_t first = task * t->tiles_per_task;
    for (size_t tile = first; tile < tr_min(first + t->tiles_per_task, t->tiles); tile++)
        move_tile(t, tile);
}

/* Makes axis 1 the one that the source counts fastest. False if axis 0 is that one. */
static bool pair_fastest_axes(tr_nd *nd)
{
    size_t fastest = 0;
    for (size_t i = 1; i < nd->rank; i++) {
        const size_t stride = tr_magnitude(nd->axes[i].stride[TR_SRC]);
        if (stride != 0 && stride < tr_magnitude(nd->axes[fastest].stride[TR_SRC]))
            fastest = i;
    }
    if (fastest == 0)
        return false;
    const tr_axis second = nd->axes[1];
    nd->axes[1] = nd->axes[fastest];
    nd->axes[fastest] = second;
    return true;
}

void tr_nd_move_by_team(const tr_nd *nd)
{
    tiling t = {.nd = *nd};
    tr_nd_sort(&t.nd, TR_DST);
    const size_t width = t.nd.width;
    const size_t runs_per_task = tr_divide_up(TASK_BYTES, width);
    const bool transposes = width < TR_CACHE_LINE && pair_fastest_axes(&t.nd);

    t.side[0] =
        tr_min(axis_of(&t.nd, 0).count, transposes ? TILE_SIDE_BYTES / width : runs_per_task);
    t.side[1] = tr_min(axis_of(&t.nd, 1).count, runs_per_task / t.side[0]);
    t.strip = transposes ? STRIP_ROWS : t.side[0];
    for (size_t i = 0; i < 2; i++)
        t.across[i] = tr_divide_up(axis_of(&t.nd, i).count, t.side[i]);
    t.tiles = t.across[0] * t.across[1] * count_planes(&t.nd);
    t.tiles_per_task = runs_per_task / (t.side[0] * t.side[1]);

    const size_t tasks = tr_divide_up(t.tiles, t.tiles_per_task);
    tr_team_run(move_tiles, &t, tasks, tr_min(tasks, tr_host_get()->threads));
}

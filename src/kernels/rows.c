#include "kernels/rows.h"

#include <string.h>

#include "base/util.h"
#include "kernels/builtin.h"

/* A kernel that crosses the link has at most this many blocks, and leaves the rest of the GPU free.
 * Each has a tile of 16-byte units in flight, and together they fill a PCIe 5 x16 link. */
#define MAX_LINK_BLOCKS 16

#define MAX_BLOCKS (1 << 20)

extern const tr_gpu_code tr_rows_code;

static void resolve_twin(const tailrace_launch *launch, tailrace_dim3 block)
{
    const tr_rows_resolve_argument *resolve = launch->argument;
    const size_t first = (size_t)block.x * TR_ROWS_THREADS;
    for (size_t i = first; i < tr_min(first + TR_ROWS_THREADS, resolve->rows.count); i++) {
        const tr_rows_fault fault = tr_rows_resolve_one(resolve, i);
        if (fault.array != 0) {
            __atomic_store_n(&resolve->fault->index, fault.index, __ATOMIC_RELAXED);
            __atomic_store_n(&resolve->fault->array, fault.array, __ATOMIC_RELEASE);
        }
    }
}

static void move_twin(const tailrace_launch *launch, tailrace_dim3 block)
{
    const tr_rows_move_argument *move = launch->argument;
    for (size_t tile = move->first_unit + block.x * TR_ROWS_TILE; tile < move->end_unit;
         tile += launch->grid.x * TR_ROWS_TILE) {
        const size_t end = tr_min(tile + TR_ROWS_TILE, move->end_unit);
        for (size_t unit = tile, run; unit < end; unit += run) {
            const tr_rows_move row = move->moves[unit / move->row_units];
            const size_t column = unit % move->row_units;
            const size_t x = column * move->unit_bytes;
            run = tr_min(move->row_units - column, end - unit);
            if (row.dst != TR_ROWS_SKIPPED)
                memcpy((char *)(move->dst + row.dst + x), (const char *)(move->src + row.src + x),
                       run * move->unit_bytes);
        }
    }
}

tailrace_status tr_rows_enqueue_resolve(const tr_rows_resolve_argument *resolve, void *stream)
{
    static tr_builtin kernel = TR_BUILTIN(tr_rows_code, "tr_rows_resolve", resolve_twin);
    const size_t blocks = tr_divide_up(resolve->rows.count, TR_ROWS_THREADS);
    return tr_builtin_launch(&kernel, TR_BLOCKS(blocks, TR_ROWS_THREADS, resolve), stream);
}

tailrace_status tr_rows_enqueue_move(const tr_rows_move_argument *move, bool over_link,
                                     void *stream)
{
    static tr_builtin kernel = TR_BUILTIN(tr_rows_code, "tr_rows_move_units", move_twin);
    const size_t tiles = tr_divide_up(move->end_unit - move->first_unit, TR_ROWS_TILE);
    const size_t blocks = tr_min(tiles, over_link ? MAX_LINK_BLOCKS : MAX_BLOCKS);
    return tr_builtin_launch(&kernel, TR_BLOCKS(blocks, TR_ROWS_THREADS, move), stream);
}

#include "kernels/nd_move.h"

#include <string.h>

#include "base/util.h"
#include "kernels/builtin.h"

#define MAX_BLOCKS (1 << 20)

extern const tr_gpu_code tr_nd_move_code;

static void twin(const tailrace_launch *launch, tailrace_dim3 block)
{
    const tr_nd_move_argument *move = launch->argument;
    const size_t all_threads = (size_t)launch->grid.x * TR_ND_MOVE_THREADS;
    for (size_t first = (size_t)block.x * TR_ND_MOVE_THREADS; first < move->units;
         first += all_threads) {
        for (size_t unit = first; unit < tr_min(first + TR_ND_MOVE_THREADS, move->units); unit++) {
            const tr_nd_move_offsets at = tr_nd_move_locate(move, unit);
            memcpy(move->dst + at.dst, move->src + at.src, move->unit_bytes);
        }
    }
}

tailrace_status tr_nd_move_enqueue(const tr_nd_move_argument *move, void *stream)
{
    static tr_builtin kernel = TR_BUILTIN(tr_nd_move_code, "tr_nd_move", twin);
    const size_t blocks = tr_min(tr_divide_up(move->units, TR_ND_MOVE_THREADS), MAX_BLOCKS);
    return tr_builtin_launch(&kernel, TR_BLOCKS(blocks, TR_ND_MOVE_THREADS, move), stream);
}

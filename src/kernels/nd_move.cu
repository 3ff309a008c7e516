#include "kernels/nd_move.h"

template <typename Unit> static __device__ void move_unit(char *dst, const char *src)
{
    *reinterpret_cast<Unit *>(dst) = *reinterpret_cast<const Unit *>(src);
}

extern "C" __global__ void __launch_bounds__(TR_ND_MOVE_THREADS)
    tr_nd_move(const tr_nd_move_argument move)
{
    const size_t all_threads = size_t{gridDim.x} * TR_ND_MOVE_THREADS;
    for (size_t unit = size_t{blockIdx.x} * TR_ND_MOVE_THREADS + threadIdx.x; unit < move.units;
         unit += all_threads) {
        const tr_nd_move_offsets at = tr_nd_move_locate(&move, unit);
        char *dst = move.dst + at.dst;
        const char *src = move.src + at.src;
        if (move.unit_bytes == 1)
            move_unit<uint8_t>(dst, src);
        else if (move.unit_bytes == 2)
            move_unit<uint16_t>(dst, src);
        else if (move.unit_bytes == 4)
            move_unit<uint32_t>(dst, src);
        else if (move.unit_bytes == 8)
            move_unit<uint2>(dst, src);
        else
            move_unit<uint4>(dst, src);
    }
}

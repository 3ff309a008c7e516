#include "kernels/rows.h"

extern "C" __global__ void __launch_bounds__(TR_ROWS_THREADS)
    tr_rows_resolve(const tr_rows_resolve_argument resolve)
{
    const size_t position = size_t{blockIdx.x} * TR_ROWS_THREADS + threadIdx.x;
    if (position >= resolve.rows.count)
        return;
    const tr_rows_fault fault = tr_rows_resolve_one(&resolve, position);
    if (fault.array != 0)
        *reinterpret_cast<ulonglong2 *>(resolve.fault) = {uint64_t(fault.index), fault.array};
}

/* Each step is done for all of a thread's units before the next, so that their loads overlap. */
template <typename Unit>
static __device__ __forceinline__ void move_units(const tr_rows_move_argument &move, size_t first)
{
    ulonglong2 rows[TR_ROWS_UNITS_PER_THREAD]; /* each is a tr_rows_move */
    size_t columns[TR_ROWS_UNITS_PER_THREAD];
#pragma unroll
    for (int i = 0; i < TR_ROWS_UNITS_PER_THREAD; i++) {
        const size_t unit = min(first + i * TR_ROWS_THREADS, move.end_unit - 1);
        rows[i] = reinterpret_cast<const ulonglong2 *>(move.moves)[unit / move.row_units];
        columns[i] = unit % move.row_units;
    }

    Unit units[TR_ROWS_UNITS_PER_THREAD] = {};
    bool wanted[TR_ROWS_UNITS_PER_THREAD];
#pragma unroll
    for (int i = 0; i < TR_ROWS_UNITS_PER_THREAD; i++) {
        wanted[i] = first + i * TR_ROWS_THREADS < move.end_unit && rows[i].x != TR_ROWS_SKIPPED;
        if (wanted[i])
            units[i] = reinterpret_cast<const Unit *>(move.src + rows[i].y)[columns[i]];
    }
#pragma unroll
    for (int i = 0; i < TR_ROWS_UNITS_PER_THREAD; i++) {
        if (wanted[i])
            reinterpret_cast<Unit *>(move.dst + rows[i].x)[columns[i]] = units[i];
    }
}

template <typename Unit>
static __device__ __forceinline__ void move_tiles(const tr_rows_move_argument &move)
{
    for (size_t first = move.first_unit + blockIdx.x * TR_ROWS_TILE + threadIdx.x;
         first < move.end_unit; first += gridDim.x * TR_ROWS_TILE)
        move_units<Unit>(move, first);
}

extern "C" __global__ void __launch_bounds__(TR_ROWS_THREADS)
    tr_rows_move_units(const tr_rows_move_argument move)
{
    if (move.unit_bytes == 1)
        move_tiles<uint8_t>(move);
    else if (move.unit_bytes == 2)
        move_tiles<uint16_t>(move);
    else if (move.unit_bytes == 4)
        move_tiles<uint32_t>(move);
    else if (move.unit_bytes == 8)
        move_tiles<uint2>(move);
    else
        move_tiles<uint4>(move);
}

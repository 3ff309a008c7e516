#include "touch.h"

/* Each thread moves 16 bytes at a time, so that a warp covers 512 in a row. */
constexpr unsigned turns = TR_TOUCH_BLOCK_WORDS / 2 / TR_TOUCH_THREADS;

static __device__ size_t pair_at(unsigned turn)
{
    return (size_t{blockIdx.x} * turns + turn) * TR_TOUCH_THREADS + threadIdx.x;
}

extern "C" __global__ void tr_touch_write(const tr_touch touch)
{
#pragma unroll
    for (unsigned turn = 0; turn < turns; turn++) {
        const size_t pair = pair_at(turn);
        reinterpret_cast<ulonglong2 *>(touch.words)[pair] = {
            tr_touch_word(touch.seed, 2 * pair), tr_touch_word(touch.seed, 2 * pair + 1)};
    }
}

extern "C" __global__ void tr_touch_read(const tr_touch touch)
{
    unsigned long long sum = 0;
#pragma unroll
    for (unsigned turn = 0; turn < turns; turn++) {
        const ulonglong2 pair = reinterpret_cast<const ulonglong2 *>(touch.words)[pair_at(turn)];
        sum += pair.x + pair.y;
    }
    for (int distance = warpSize / 2; distance > 0; distance /= 2)
        sum += __shfl_down_sync(~0U, sum, distance);

    __shared__ unsigned long long warp_sums[TR_TOUCH_THREADS / 32];
    if (threadIdx.x % warpSize == 0)
        warp_sums[threadIdx.x / warpSize] = sum;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (unsigned warp = 1; warp < TR_TOUCH_THREADS / 32; warp++)
            sum += warp_sums[warp];
        atomicAdd(reinterpret_cast<unsigned long long *>(touch.sum), sum);
    }
}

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
        reinterpret_cast<ulonglong2 *>(touch.words)[pair] = ulonglong2{
            tr_touch_word(touch.seed, 2 * pair), tr_touch_word(touch.seed, 2 * pair + 1)};
    }
}

static __device__ uint64_t shuffle_down(uint64_t value, unsigned distance)
{
    const uint64_t high = __shfl_down_sync(TR_ALL_LANES, uint32_t(value >> 32), distance);
    return high << 32 | __shfl_down_sync(TR_ALL_LANES, uint32_t(value), distance);
}

extern "C" __global__ void tr_touch_read(const tr_touch touch)
{
    unsigned long long sum = 0;
#pragma unroll
    for (unsigned turn = 0; turn < turns; turn++) {
        const ulonglong2 pair = reinterpret_cast<const ulonglong2 *>(touch.words)[pair_at(turn)];
        sum += pair.x + pair.y;
    }
    for (unsigned distance = TR_WARP / 2; distance > 0; distance /= 2)
        sum += shuffle_down(sum, distance);

    __shared__ unsigned long long warp_sums[TR_TOUCH_THREADS / TR_WARP];
    if (threadIdx.x % TR_WARP == 0)
        warp_sums[threadIdx.x / TR_WARP] = sum;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (unsigned warp = 1; warp < TR_TOUCH_THREADS / TR_WARP; warp++)
            sum += warp_sums[warp];
        atomicAdd(reinterpret_cast<unsigned long long *>(touch.sum), sum);
    }
}

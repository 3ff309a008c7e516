/* A tile passes through shared memory on its way in and on its way out. So both ends are reached in
 * coalesced vectors whatever the types are, and either may lie across the link. */
#include "kernels/convert_element.h"

constexpr unsigned VECTOR = sizeof(uint4);
constexpr unsigned TILE_VECTORS = TR_CONVERT_TILE_BYTES / VECTOR;
constexpr unsigned VECTORS_PER_THREAD = TILE_VECTORS / TR_CONVERT_THREADS;

/* Where a tile starts in its shared array: in step with `global`, if its elements are then aligned.
 */
static __device__ unsigned skew_for(const char *global, unsigned element_bytes)
{
    const unsigned skew = reinterpret_cast<uintptr_t>(global) % VECTOR;
    return skew % element_bytes == 0 ? skew : 0;
}

static __device__ __forceinline__ void copy_tile(char *dst, const char *src, unsigned bytes)
{
    const auto to = reinterpret_cast<uintptr_t>(dst), from = reinterpret_cast<uintptr_t>(src);
    const unsigned head = (to - from) % VECTOR == 0 ? min(unsigned(-to % VECTOR), bytes) : bytes;
    const unsigned vectors = (bytes - head) / VECTOR;

    /* Every load is under way before the first is waited for. */
    uint4 held[VECTORS_PER_THREAD] = {};
#pragma unroll
    for (unsigned i = 0, at = threadIdx.x; i < VECTORS_PER_THREAD; i++, at += TR_CONVERT_THREADS) {
        if (at < vectors)
            held[i] = reinterpret_cast<const uint4 *>(src + head)[at];
    }
    for (unsigned i = threadIdx.x; i < bytes - vectors * VECTOR; i += TR_CONVERT_THREADS) {
        const unsigned at = i < head ? i : i + vectors * VECTOR;
        dst[at] = src[at];
    }
#pragma unroll
    for (unsigned i = 0, at = threadIdx.x; i < VECTORS_PER_THREAD; i++, at += TR_CONVERT_THREADS) {
        if (at < vectors)
            reinterpret_cast<uint4 *>(dst + head)[at] = held[i];
    }
}

static __device__ __forceinline__ uint64_t load(const char *from, unsigned bytes)
{
    if (bytes == 1)
        return *reinterpret_cast<const uint8_t *>(from);
    if (bytes == 2)
        return *reinterpret_cast<const uint16_t *>(from);
    if (bytes == 4)
        return *reinterpret_cast<const uint32_t *>(from);
    return *reinterpret_cast<const uint64_t *>(from);
}

static __device__ __forceinline__ void store(char *to, unsigned bytes, uint64_t bits)
{
    if (bytes == 2)
        *reinterpret_cast<uint16_t *>(to) = uint16_t(bits);
    else if (bytes == 4)
        *reinterpret_cast<uint32_t *>(to) = uint32_t(bits);
    else
        *reinterpret_cast<uint64_t *>(to) = bits;
}

extern "C" __global__ void __launch_bounds__(TR_CONVERT_THREADS)
    tr_convert(const tr_convert_argument all)
{
    __shared__ uint4 src_tile[TILE_VECTORS + 1], dst_tile[TILE_VECTORS + 1];
    const unsigned dst_size = tr_element_bytes(all.conversion.to);
    const unsigned src_size = tr_element_bytes(all.conversion.from);
    char *before = reinterpret_cast<char *>(src_tile) + skew_for(all.src, src_size);
    char *after = reinterpret_cast<char *>(dst_tile) + skew_for(all.dst, dst_size);

    const size_t tile = TR_CONVERT_TILE_BYTES / max(dst_size, src_size);
    for (size_t first = blockIdx.x * tile; first < all.count; first += gridDim.x * tile) {
        const unsigned count = unsigned(min(tile, all.count - first));
        copy_tile(before, all.src + first * src_size, count * src_size);
        __syncthreads();
        for (unsigned i = threadIdx.x; i < count; i += TR_CONVERT_THREADS) {
            const uint64_t bits = load(before + i * src_size, src_size);
            if (tr_is_misfit(all.conversion, bits))
                *all.misfit = int64_t(bits);
            store(after + i * dst_size, dst_size, tr_convert_element(all.conversion, bits));
        }
        __syncthreads();
        copy_tile(all.dst + first * dst_size, after, count * dst_size);
    }
}

/* The sort's GPU code. CUB needs the CUDA runtime and libstdc++, so this is a module of its own,
 * which is loaded only when a GPU is about to sort. */
#include <cub/device/device_radix_sort.cuh>

#include <tailrace/kernel.h>

#include "tool/ops/sort_keys.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))

namespace
{

constexpr unsigned BLOCK_THREADS = 256;
constexpr size_t MAX_BLOCKS = 1 << 16;
constexpr size_t ALIGNMENT = 256;

template <typename Key>
__global__ void recode(Key *keys, size_t count, tr_sort_codec codec, bool encode)
{
    const size_t threads = size_t{gridDim.x} * BLOCK_THREADS;
    for (size_t i = size_t{blockIdx.x} * BLOCK_THREADS + threadIdx.x; i < count; i += threads)
        keys[i] = static_cast<Key>(encode ? tr_sort_encode(codec, keys[i], sizeof(Key))
                                          : tr_sort_decode(codec, keys[i], sizeof(Key)));
}

template <typename To, typename From>
__global__ void convert(To *to, const From *from, size_t count)
{
    const size_t threads = size_t{gridDim.x} * BLOCK_THREADS;
    for (size_t i = size_t{blockIdx.x} * BLOCK_THREADS + threadIdx.x; i < count; i += threads)
        to[i] = static_cast<To>(from[i]);
}

unsigned blocks_for(size_t count)
{
    return static_cast<unsigned>(std::min(count / BLOCK_THREADS + 1, MAX_BLOCKS));
}

/* If there is no scratch, this function and the next two only set `scratch_bytes`. */
template <typename Key> cudaError_t order(tr_sort_argument &work, cudaStream_t stream)
{
    cub::DoubleBuffer<Key> sides(static_cast<Key *>(work.keys), static_cast<Key *>(work.spare));
    const cudaError_t error = cub::DeviceRadixSort::SortKeys(
        work.scratch, work.scratch_bytes, sides, uint64_t{work.count}, 0,
        static_cast<int>(8 * work.codec.bytes), stream);
    if (error != cudaSuccess || sides.Current() == work.keys)
        return error;
    return cudaMemcpyAsync(work.keys, work.spare, work.count * sizeof(Key),
                           cudaMemcpyDeviceToDevice, stream);
}

/* Sorts a 32-bit copy of the keys, within the scratch. */
template <typename Key> cudaError_t order_widened(tr_sort_argument &work, cudaStream_t stream)
{
    const size_t side_bytes = (work.count * sizeof(uint32_t) / ALIGNMENT + 1) * ALIGNMENT;
    tr_sort_argument wide = work;
    if (!work.scratch) {
        const cudaError_t error = order<uint32_t>(wide, stream);
        work.scratch_bytes = 2 * side_bytes + wide.scratch_bytes;
        return error;
    }
    wide.keys = work.scratch;
    wide.spare = static_cast<char *>(work.scratch) + side_bytes;
    wide.scratch = static_cast<char *>(work.scratch) + 2 * side_bytes;
    wide.scratch_bytes -= 2 * side_bytes;

    auto *narrow_keys = static_cast<Key *>(work.keys);
    auto *wide_keys = static_cast<uint32_t *>(wide.keys);
    const unsigned blocks = blocks_for(work.count);
    convert<<<blocks, BLOCK_THREADS, 0, stream>>>(wide_keys, narrow_keys, work.count);
    const cudaError_t error = order<uint32_t>(wide, stream);
    if (error != cudaSuccess)
        return error;
    convert<<<blocks, BLOCK_THREADS, 0, stream>>>(narrow_keys, wide_keys, work.count);
    return cudaGetLastError();
}

/* For keys of 8 and 16 bits CUB wants megabytes of scratch, however few they are. */
template <typename Key> cudaError_t order_narrow(tr_sort_argument &work, cudaStream_t stream)
{
    tr_sort_argument direct = work;
    direct.scratch = nullptr;
    cudaError_t error = order<Key>(direct, stream);
    if (error != cudaSuccess)
        return error;
    if (work.scratch)
        return direct.scratch_bytes <= work.scratch_bytes ? order<Key>(work, stream)
                                                          : order_widened<Key>(work, stream);
    error = order_widened<Key>(work, stream);
    work.scratch_bytes = std::min(work.scratch_bytes, direct.scratch_bytes);
    return error;
}

template <typename Key> cudaError_t enqueue_as(tr_sort_argument &work, cudaStream_t stream)
{
    if (work.step == TR_SORT_ORDER) {
        if constexpr (sizeof(Key) < sizeof(uint32_t))
            return order_narrow<Key>(work, stream);
        else
            return order<Key>(work, stream);
    }
    recode<<<blocks_for(work.count), BLOCK_THREADS, 0, stream>>>(
        static_cast<Key *>(work.keys), work.count, work.codec, work.step == TR_SORT_ENCODE);
    return cudaGetLastError();
}

cudaError_t enqueue(tr_sort_argument &work, cudaStream_t stream)
{
    switch (work.codec.bytes) {
    case 1:
        return enqueue_as<uint8_t>(work, stream);
    case 2:
        return enqueue_as<uint16_t>(work, stream);
    case 4:
        return enqueue_as<uint32_t>(work, stream);
    default:
        return enqueue_as<uint64_t>(work, stream);
    }
}

} // namespace

/* A tailrace_gpu_launcher. */
EXPORTED int tr_sort_launch(const tailrace_launch *launch, void *stream)
{
    tr_sort_argument work = *static_cast<const tr_sort_argument *>(launch->argument);
    return enqueue(work, static_cast<cudaStream_t>(stream));
}

/* A tr_sort_scratch_query. */
EXPORTED int tr_sort_scratch(size_t key_bytes, size_t count, size_t *bytes)
{
    tr_sort_argument work = {};
    work.step = TR_SORT_ORDER;
    work.codec.bytes = key_bytes;
    work.count = count;
    const cudaError_t error = enqueue(work, nullptr);
    *bytes = work.scratch_bytes;
    return error;
}

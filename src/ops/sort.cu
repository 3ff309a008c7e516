/* The sort's GPU code. CUB needs the CUDA runtime and libstdc++, so this is a module of its own,
 * which is loaded only when a GPU is about to sort. */
#include <cub/device/device_radix_sort.cuh>

#include <tailrace/kernel.h>

#include "ops/sort_keys.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))

namespace
{

constexpr unsigned BLOCK_THREADS = 256;
constexpr size_t MAX_BLOCKS = 1 << 16;

template <typename Key>
__global__ void recode(Key *keys, size_t count, tr_sort_codec codec, bool encode)
{
    const size_t threads = size_t{gridDim.x} * BLOCK_THREADS;
    for (size_t i = size_t{blockIdx.x} * BLOCK_THREADS + threadIdx.x; i < count; i += threads)
        keys[i] = static_cast<Key>(encode ? tr_sort_encode(codec, keys[i], sizeof(Key))
                                          : tr_sort_decode(codec, keys[i], sizeof(Key)));
}

/* Without scratch, only sets `scratch_bytes`. */
template <typename Key> cudaError_t order(tr_sort_argument &work, cudaStream_t stream)
{
    cub::DoubleBuffer<Key> sides(static_cast<Key *>(work.keys), static_cast<Key *>(work.spare));
    const cudaError_t error = cub::DeviceRadixSort::SortKeys(
        work.scratch, work.scratch_bytes, sides, uint64_t{work.count}, 0, 8 * sizeof(Key), stream);
    if (error != cudaSuccess || sides.Current() == work.keys)
        return error;
    return cudaMemcpyAsync(work.keys, work.spare, work.count * sizeof(Key),
                           cudaMemcpyDeviceToDevice, stream);
}

template <typename Key> cudaError_t enqueue_as(tr_sort_argument &work, cudaStream_t stream)
{
    if (work.step == TR_SORT_ORDER)
        return order<Key>(work, stream);
    const auto blocks = static_cast<unsigned>(std::min(work.count / BLOCK_THREADS + 1, MAX_BLOCKS));
    recode<<<blocks, BLOCK_THREADS, 0, stream>>>(static_cast<Key *>(work.keys), work.count,
                                                 work.codec, work.step == TR_SORT_ENCODE);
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

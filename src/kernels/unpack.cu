/* A block brings a chunk into shared memory, counts the escapes before each word of the planes, and
 * then unpacks a vector for each thread at a time. */
#include "kernels/unpack_layout.h"

constexpr unsigned VECTOR = sizeof(uint4);
constexpr unsigned CHUNK_VECTORS = TR_PACKED_CHUNK_BYTES / VECTOR;
constexpr unsigned VECTORS_PER_THREAD = CHUNK_VECTORS / TR_UNPACK_THREADS;
constexpr unsigned WORD_BITS = 32;

static_assert(TR_UNPACK_THREADS * WORD_BITS >= TR_PACKED_CHUNK_BYTES / 2,
              "each word of a plane needs a thread");

static __shared__ uint4 stored[CHUNK_VECTORS];

/* For each word of a plane: which of its values are escapes, and where the first of those is. */
static __shared__ unsigned escape_bits[TR_UNPACK_THREADS], escape_starts[TR_UNPACK_THREADS];

/* Assigning the whole struct would keep it out of registers. */
static __device__ __forceinline__ void copy_entry(tr_packed_chunk *to, const tr_packed_chunk *from)
{
    to->from = from->from;
    to->to = from->to;
    to->stored_bytes = from->stored_bytes;
    to->format = from->format;
    to->base = from->base;
}

/* Every load is under way before the first is waited for. */
static __device__ __forceinline__ void fetch(const uint4 *src, unsigned vectors)
{
    uint4 held[VECTORS_PER_THREAD] = {};
#pragma unroll
    for (unsigned i = 0, at = threadIdx.x; i < VECTORS_PER_THREAD; i++, at += TR_UNPACK_THREADS) {
        if (at < vectors)
            held[i] = src[at];
    }
#pragma unroll
    for (unsigned i = 0; i < VECTORS_PER_THREAD; i++)
        stored[i * TR_UNPACK_THREADS + threadIdx.x] = held[i];
}

static __device__ __forceinline__ void find_escapes(tr_pack_layout layout)
{
    __shared__ unsigned warp_counts[TR_UNPACK_THREADS / TR_WARP];
    const unsigned word = threadIdx.x, lane = word % TR_WARP, warp = word / TR_WARP;
    const unsigned words = layout.values / WORD_BITS;
    const unsigned *planes = reinterpret_cast<unsigned *>(stored) + layout.planes / sizeof *planes;
    const unsigned bits =
        word < words ? planes[word] & planes[words + word] & planes[2 * words + word] : 0;

    unsigned through = __popc(bits);
#pragma unroll
    for (unsigned distance = 1; distance < TR_WARP; distance *= 2) {
        const unsigned earlier = __shfl_up_sync(TR_ALL_LANES, through, distance);
        through += lane >= distance ? earlier : 0;
    }
    if (lane == TR_WARP - 1)
        warp_counts[warp] = through;
    __syncthreads();

    for (unsigned earlier = 0; earlier < warp; earlier++)
        through += warp_counts[earlier];
    escape_bits[word] = bits;
    escape_starts[word] = layout.escapes + through - __popc(bits);
    __syncthreads();
}

template <tr_pack_format FORMAT>
static __device__ __forceinline__ uint4 decode(unsigned vector, unsigned base)
{
    const unsigned first = vector * (VECTOR / tr_pack_layout_of(FORMAT).value_bytes);
    const unsigned word = first / WORD_BITS, earlier = (1U << first % WORD_BITS) - 1;
    uint32_t words[4];
    tr_unpack_vector(FORMAT, words, reinterpret_cast<uint8_t *>(stored), base, first,
                     escape_starts[word] + __popc(escape_bits[word] & earlier));
    return uint4{words[0], words[1], words[2], words[3]};
}

static __device__ __forceinline__ void store(uintptr_t to, uint4 vector)
{
    if (to % VECTOR == 0) {
        *reinterpret_cast<uint4 *>(to) = vector;
        return;
    }
    const unsigned words[] = {vector.x, vector.y, vector.z, vector.w};
#pragma unroll
    for (unsigned i = 0; i < VECTOR; i++)
        reinterpret_cast<uint8_t *>(to)[i] = uint8_t(words[i / 4] >> i % 4 * 8);
}

extern "C" __global__ void __launch_bounds__(TR_UNPACK_THREADS)
    tr_unpack(const tr_unpack_argument all)
{
    /* The list lies across the link too, so one thread reads it, a turn ahead. */
    __shared__ tr_packed_chunk chunk;
    tr_packed_chunk next = {};
    if (threadIdx.x == 0 && blockIdx.x < all.count)
        copy_entry(&next, &all.chunks[blockIdx.x]);

    for (size_t i = blockIdx.x; i < all.count; i += gridDim.x) {
        if (threadIdx.x == 0) {
            copy_entry(&chunk, &next);
            if (i + gridDim.x < all.count)
                copy_entry(&next, &all.chunks[i + gridDim.x]);
        }
        __syncthreads();
        const auto format = tr_pack_format(chunk.format);
        const unsigned base = chunk.base;
        const uintptr_t dst = all.dst + chunk.to;
        fetch(reinterpret_cast<const uint4 *>(all.src + chunk.from), chunk.stored_bytes / VECTOR);
        __syncthreads();

        if (format != TR_PACK_PLAIN)
            find_escapes(tr_pack_layout_of(format));
#pragma unroll 1
        for (unsigned at = threadIdx.x; at < CHUNK_VECTORS; at += TR_UNPACK_THREADS) {
            store(dst + at * VECTOR, format == TR_PACK_BFLOAT16 ? decode<TR_PACK_BFLOAT16>(at, base)
                                     : format == TR_PACK_FLOAT16 ? decode<TR_PACK_FLOAT16>(at, base)
                                     : format == TR_PACK_FLOAT32 ? decode<TR_PACK_FLOAT32>(at, base)
                                                                 : stored[at]);
        }
    }
}

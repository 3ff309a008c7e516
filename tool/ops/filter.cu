/* The GPU's filters. A block brings its tile and the halo into shared memory, filters it there, and
 * writes it out. Both moves are in vectors whatever the rows' alignment, so each byte of the frame
 * is touched about once: frames may be in host memory, which the GPU does not cache. */
#include "tool/ops/filter_pixels.h"

namespace
{

constexpr int vector_bytes = sizeof(uint4);
/* Room for a row at any phase, and for a pixel of halo on each side. */
constexpr int shared_pitch = TR_FILTER_TILE_BYTES + 3 * vector_bytes;

using SharedRow = uint8_t[shared_pitch];

/* A row's phase is its address modulo the vector size. It has the same phase in shared memory as in
 * the frame. */
__device__ int phase(const uint8_t *address)
{
    return static_cast<int>(reinterpret_cast<uintptr_t>(address) % vector_bytes);
}

/* One warp copies a row. Both addresses must have the same phase. */
__device__ void move_row(uint8_t *dst, const uint8_t *src, int bytes, int row_phase)
{
    const int lane = static_cast<int>(threadIdx.x);
    const int head = min(bytes, (vector_bytes - row_phase) % vector_bytes);
    const int tail = bytes - (bytes - head) % vector_bytes;
#pragma unroll 1 /* a row takes two turns at most */
    for (int at = head + lane * vector_bytes; at < tail; at += TR_WARP * vector_bytes)
        *reinterpret_cast<uint4 *>(dst + at) = *reinterpret_cast<const uint4 *>(src + at);
    if (lane < head)
        dst[lane] = src[lane];
    if (tail + lane < bytes)
        dst[tail + lane] = src[tail + lane];
}

template <tr_pixel_op op, int sample_bytes, int channels>
__device__ void filter_tile(const tr_filter_pass &pass)
{
    constexpr tr_pixel_variant variant = {op, sample_bytes, channels};
    constexpr int pixel_bytes = sample_bytes * channels;
    constexpr int halo = op == TR_PIXEL_BLUR || op == TR_PIXEL_SOBEL;
    /* More would take so many registers that fewer blocks could run at once. */
    constexpr int pixels_at_once = !halo ? 4 : sample_bytes == 1 && channels < 3 ? 2 : 1;
    alignas(vector_bytes) __shared__ SharedRow source[TR_FILTER_TILE_ROWS + 2 * halo];
    alignas(vector_bytes) __shared__ SharedRow result[TR_FILTER_WARPS];

    const int left = static_cast<int>(blockIdx.x) * TR_FILTER_TILE_BYTES;
    const int top = static_cast<int>(blockIdx.y) * TR_FILTER_TILE_ROWS;
    const int width = min(pass.width - left, TR_FILTER_TILE_BYTES);
    const int bottom = min(pass.rows, top + TR_FILTER_TILE_ROWS);
    const int warp = static_cast<int>(threadIdx.y);

    const auto in_frame = [&](int y) { return pass.src + y * pass.src_pitch + left; };
    const auto in_shared = [&](int y) {
        return source[y - top + halo] + vector_bytes + phase(in_frame(y));
    };

    if constexpr (op != TR_PIXEL_FILL) {
        const int before = left > 0 ? halo * pixel_bytes : 0;
        const int after = left + width < pass.width ? halo * pixel_bytes : 0;
        for (int y = max(top - halo, 0) + warp; y < min(bottom + halo, pass.rows);
             y += TR_FILTER_WARPS)
            move_row(in_shared(y) - before, in_frame(y) - before, before + width + after,
                     phase(in_frame(y) - before));
        __syncthreads();
    }

    for (int y = top + warp; y < bottom; y += TR_FILTER_WARPS) {
        uint8_t *dst = pass.dst + y * pass.dst_pitch + left;
        uint8_t *row = result[warp] + phase(dst);
        const uint8_t *centre = in_shared(y);
        const ptrdiff_t up = in_shared(max(y - halo, 0)) - centre;
        const ptrdiff_t down = in_shared(min(y + halo, pass.rows - 1)) - centre;
#pragma unroll pixels_at_once
        for (int x = static_cast<int>(threadIdx.x) * pixel_bytes; x < width;
             x += TR_WARP * pixel_bytes) {
            const tr_neighbours around = {centre + x, up, down, left + x > 0 ? -pixel_bytes : 0,
                                          left + x + pixel_bytes < pass.width ? pixel_bytes : 0};
            tr_filter_pixel(variant, &pass, around, row + x);
        }
        __syncwarp();
        move_row(dst, row, width, phase(dst));
        __syncwarp();
    }
}

} // namespace

#define KERNEL(op, sample_bytes, channels)                                                         \
    extern "C" __global__ void __launch_bounds__(TR_FILTER_WARPS *TR_WARP)                         \
        tr_filter_##op##_##sample_bytes##_##channels(const tr_filter_pass pass)                    \
    {                                                                                              \
        filter_tile<TR_PIXEL_##op, sample_bytes, channels>(pass);                                  \
    }
TR_FILTER_VARIANTS(KERNEL)

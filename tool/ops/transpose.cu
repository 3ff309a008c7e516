/* The GPU's transposes. A block reads its tile along the source's rows into shared memory, and
 * writes it along the destination's, so that both sides are coalesced. */
#include "tool/ops/transpose_tiles.h"

namespace
{

constexpr unsigned block_threads = TR_WARP * TR_TILE_WARPS;

/* Elements of fewer than 4 bytes travel in words of 4. */
template <typename Element, bool Small = (sizeof(Element) < sizeof(uint32_t))> struct WordOf {
    using Type = Element;
};
template <typename Element> struct WordOf<Element, true> {
    using Type = uint32_t;
};
template <typename Element> using Word = typename WordOf<Element>::Type;

template <typename Element> constexpr unsigned per_word = sizeof(Word<Element>) / sizeof(Element);

/* The word at `from`, of any alignment, of which only the first `count` elements may be read. */
template <typename Element> __device__ Word<Element> gather(const Element *from, unsigned count)
{
    if constexpr (per_word<Element> == 1) {
        return __ldg(from);
    } else {
        uint32_t word = 0;
#pragma unroll
        for (unsigned i = 0; i < per_word<Element>; i++) {
            if (i < count)
                word |= uint32_t{__ldg(from + i)} << (8 * sizeof(Element) * i);
        }
        return word;
    }
}

/* Transposes the little square of elements whose rows are `words`. */
template <typename Element>
__device__ void transpose_words(Word<Element> (&words)[per_word<Element>])
{
    if constexpr (per_word<Element> == 2) {
        const uint32_t top = words[0];
        words[0] = __byte_perm(top, words[1], 0x5410);
        words[1] = __byte_perm(top, words[1], 0x7632);
    } else if constexpr (per_word<Element> == 4) {
        const uint32_t top_left = __byte_perm(words[0], words[1], 0x5140);
        const uint32_t top_right = __byte_perm(words[0], words[1], 0x7362);
        const uint32_t bottom_left = __byte_perm(words[2], words[3], 0x5140);
        const uint32_t bottom_right = __byte_perm(words[2], words[3], 0x7362);
        words[0] = __byte_perm(top_left, bottom_left, 0x5410);
        words[1] = __byte_perm(top_left, bottom_left, 0x7632);
        words[2] = __byte_perm(top_right, bottom_right, 0x5410);
        words[3] = __byte_perm(top_right, bottom_right, 0x7632);
    }
}

/* A warp stores the first `count` elements of `row`. Where `to` is not aligned to a word, the words
 * are shifted until they are: over PCIe, scattered bytes cost as much as whole lines. */
template <typename Element>
__device__ void store_row(Element *to, const Word<Element> (&row)[TR_WARP + 1], unsigned count)
{
    const unsigned lane = threadIdx.x;
    if constexpr (per_word<Element> == 1) {
        if (lane < count)
            to[lane] = row[lane];
    } else {
        const unsigned bytes_to_word = -reinterpret_cast<uintptr_t>(to) % sizeof(uint32_t);
        const unsigned head = min(count, bytes_to_word / unsigned{sizeof(Element)});
        const unsigned words = (count - head) / per_word<Element>;
        if (lane < words) {
            reinterpret_cast<uint32_t *>(to + head)[lane] =
                head ? __funnelshift_r(row[lane], row[lane + 1], 8 * bytes_to_word) : row[lane];
        }
        const unsigned loose = lane < head ? lane : lane + words * per_word<Element>;
        if (loose < count)
            to[loose] = reinterpret_cast<const Element *>(row)[loose];
    }
}

/* A square is TR_WARP by TR_WARP little squares, which threads transpose in their registers.
 * `Whole` promises a full tile whose rows are aligned to words: the loads then need no checks. */
template <typename Element, bool Whole>
__device__ void load_square(const Element *src, size_t pitch, const tr_tile &tile,
                            Word<Element> (&square)[per_word<Element>][TR_WARP][TR_WARP + 1])
{
    constexpr unsigned turns = TR_WARP / TR_TILE_WARPS;
    const unsigned column = threadIdx.x * per_word<Element>;

    Word<Element> words[turns][per_word<Element>] = {};
#pragma unroll
    for (unsigned turn = 0; turn < turns; turn++) {
#pragma unroll
        for (unsigned i = 0; i < per_word<Element>; i++) {
            const unsigned row = (turn * TR_TILE_WARPS + threadIdx.y) * per_word<Element> + i;
            const size_t offset = row * pitch + column;
            if (Whole)
                words[turn][i] = __ldg(reinterpret_cast<const Word<Element> *>(src + offset));
            else if (row < tile.rows && column < tile.columns)
                words[turn][i] = gather(src + offset, tile.columns - column);
        }
    }
#pragma unroll
    for (unsigned turn = 0; turn < turns; turn++) {
        transpose_words<Element>(words[turn]);
#pragma unroll
        for (unsigned i = 0; i < per_word<Element>; i++)
            square[i][threadIdx.x][turn * TR_TILE_WARPS + threadIdx.y] = words[turn][i];
    }
}

template <typename Element> __device__ void transpose_square(const tr_transpose_tiles &tiles)
{
    constexpr unsigned side = TR_SQUARE_SIDE(sizeof(Element));
    /* Row r of the result is square[r % per_word][r / per_word]. The spare word of each row puts
     * the words of a column into different banks. */
    __shared__ Word<Element> square[per_word<Element>][TR_WARP][TR_WARP + 1];

    const tr_tile tile = tr_tile_at(&tiles, blockIdx.x);
    const Element *src = static_cast<const Element *>(tiles.src) + tile.src_offset;
    Element *dst = static_cast<Element *>(tiles.dst) + tile.dst_offset;

    if (tile.rows == side && tile.columns == side && tiles.src_pitch % per_word<Element> == 0 &&
        reinterpret_cast<uintptr_t>(src) % sizeof(Word<Element>) == 0)
        load_square<Element, true>(src, tiles.src_pitch, tile, square);
    else
        load_square<Element, false>(src, tiles.src_pitch, tile, square);
    __syncthreads();

#pragma unroll 4
    for (unsigned row = threadIdx.y; row < tile.columns; row += TR_TILE_WARPS)
        store_row(dst + row * tiles.dst_pitch,
                  square[row % per_word<Element>][row / per_word<Element>], tile.rows);
}

/* A strip is one unbroken run on the side where its rows are short, and `width` long runs on the
 * other. Shared memory holds it in the order of the unbroken run, an element to a word. */
template <typename Element> __device__ void transpose_strip(const tr_transpose_tiles &tiles)
{
    constexpr unsigned capacity = TR_STRIP_MAX_ELEMENTS(sizeof(Element));
    __shared__ Word<Element> strip[capacity + capacity / TR_WARP];

    const tr_tile tile = tr_tile_at(&tiles, blockIdx.x);
    const Element *src = static_cast<const Element *>(tiles.src) + tile.src_offset;
    Element *dst = static_cast<Element *>(tiles.dst) + tile.dst_offset;

    const bool tall = tiles.tile_columns < tiles.tile_rows;
    const unsigned width = tall ? tile.columns : tile.rows;
    const unsigned length = tall ? tile.rows : tile.columns;
    const size_t pitch = tall ? tiles.dst_pitch : tiles.src_pitch;
    const unsigned thread = threadIdx.y * TR_WARP + threadIdx.x;

    /* A warp that steps through the strip by `width` comes back to a bank after the least common
     * multiple of the two. A spare word at each such multiple moves it on to the next bank. */
    const unsigned period = width / (width & -width) * TR_WARP;
    const auto cell = [&](unsigned i) -> Word<Element> & { return strip[i + i / period]; };

    const auto along_unbroken_run = [&](auto move) {
#pragma unroll 4
        for (unsigned i = thread; i < width * length; i += block_threads)
            move(cell(i), i);
    };
    const auto along_long_runs = [&](auto move) {
        const unsigned padded = (length + TR_WARP - 1) / TR_WARP * TR_WARP;
#pragma unroll 4
        for (unsigned i = thread; i < width * padded; i += block_threads) {
            const unsigned run = i / padded;
            const unsigned step = i % padded;
            if (step < length)
                move(cell(step * width + run), run * pitch + step);
        }
    };
    const auto load = [&](Word<Element> &word, size_t offset) { word = __ldg(src + offset); };
    const auto store = [&](Word<Element> &word, size_t offset) { dst[offset] = Element(word); };

    tall ? along_unbroken_run(load) : along_long_runs(load);
    __syncthreads();
    tall ? along_long_runs(store) : along_unbroken_run(store);
}

} // namespace

#define KERNEL(cut, bytes, Element)                                                                \
    extern "C" __global__ void __launch_bounds__(block_threads)                                    \
        tr_transpose_##cut##_##bytes(const tr_transpose_tiles tiles)                               \
    {                                                                                              \
        static_assert(sizeof(Element) == (bytes));                                                 \
        transpose_##cut<Element>(tiles);                                                           \
    }

KERNEL(square, 1, uint8_t)
KERNEL(square, 2, uint16_t)
KERNEL(square, 4, uint32_t)
KERNEL(square, 8, uint2)
KERNEL(square, 16, uint4)
KERNEL(strip, 1, uint8_t)
KERNEL(strip, 2, uint16_t)
KERNEL(strip, 4, uint32_t)
KERNEL(strip, 8, uint2)
KERNEL(strip, 16, uint4)

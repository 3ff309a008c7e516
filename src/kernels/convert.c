#include "kernels/convert.h"

#include <string.h>

#include "base/util.h"
#include "kernels/builtin.h"
#include "kernels/convert_element.h"

/* Enough to keep a link full, whichever side is the narrow one. */
#define MAX_BLOCKS 256

extern const tr_gpu_code tr_convert_code;

/* Each size has its own call, which the compiler makes one instruction. */
static inline void copy_element(void *dst, const void *src, size_t bytes)
{
    if (bytes == 1)
        memcpy(dst, src, 1);
    else if (bytes == 2)
        memcpy(dst, src, 2);
    else if (bytes == 4)
        memcpy(dst, src, 4);
    else
        memcpy(dst, src, 8);
}

int64_t tr_convert_elements(tr_conversion conversion, void *dst, const void *src, size_t count)
{
    const size_t dst_size = tr_element_bytes(conversion.to);
    const size_t src_size = tr_element_bytes(conversion.from);
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = 0;
        copy_element(&bits, (const char *)src + i * src_size, src_size);
        if (tr_is_misfit(conversion, bits))
            return (int64_t)bits;
        const uint64_t converted = tr_convert_element(conversion, bits);
        copy_element((char *)dst + i * dst_size, &converted, dst_size);
    }
    return 0;
}

static size_t tile_elements(tr_conversion conversion)
{
    return TR_CONVERT_TILE_BYTES /
           tr_max(tr_element_bytes(conversion.to), tr_element_bytes(conversion.from));
}

static void twin(const tailrace_launch *launch, tailrace_dim3 block)
{
    const tr_convert_argument *all = launch->argument;
    const tr_conversion conversion = all->conversion;
    const size_t tile = tile_elements(conversion);
    for (size_t first = block.x * tile; first < all->count; first += launch->grid.x * tile) {
        const int64_t misfit = tr_convert_elements(
            conversion, all->dst + first * tr_element_bytes(conversion.to),
            all->src + first * tr_element_bytes(conversion.from), tr_min(tile, all->count - first));
        if (misfit != 0)
            __atomic_store_n(all->misfit, misfit, __ATOMIC_RELAXED);
    }
}

tailrace_status tr_convert_enqueue(const tr_convert_argument *argument, void *stream)
{
    static tr_builtin kernel = TR_BUILTIN(tr_convert_code, "tr_convert", twin);
    const size_t tiles = tr_divide_up(argument->count, tile_elements(argument->conversion));
    return tr_builtin_launch(
        &kernel, TR_BLOCKS(tr_clamp(tiles, 1, MAX_BLOCKS), TR_CONVERT_THREADS, argument), stream);
}

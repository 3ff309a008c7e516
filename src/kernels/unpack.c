#include "kernels/unpack.h"

#include <string.h>

#include "base/util.h"
#include "kernels/builtin.h"
#include "kernels/unpack_layout.h"

/* A block has a whole chunk on its way, or none while it decodes. This many keep the link full, and
 * more would only take room from the program's kernels. */
#define MAX_BLOCKS 64

extern const tr_gpu_code tr_unpack_code;

TR_ON_EITHER_SIDE void unpack_as(tr_pack_format format, char *dst, const uint8_t *stored,
                                 unsigned base)
{
    const tr_pack_layout layout = tr_pack_layout_of(format);
    unsigned escape = layout.escapes;
    uint32_t words[4];
    for (unsigned at = 0; at < TR_PACKED_CHUNK_BYTES; at += sizeof words) {
        escape = tr_unpack_vector(format, words, stored, base, at / layout.value_bytes, escape);
        memcpy(dst + at, words, sizeof words);
    }
}

void tr_unpack_chunk(void *dst, const void *stored, const tr_packed_chunk *chunk)
{
    if (chunk->format == TR_PACK_BFLOAT16)
        unpack_as(TR_PACK_BFLOAT16, dst, stored, chunk->base);
    else if (chunk->format == TR_PACK_FLOAT16)
        unpack_as(TR_PACK_FLOAT16, dst, stored, chunk->base);
    else if (chunk->format == TR_PACK_FLOAT32)
        unpack_as(TR_PACK_FLOAT32, dst, stored, chunk->base);
    else
        memcpy(dst, stored, TR_PACKED_CHUNK_BYTES);
}

static void twin(const tailrace_launch *launch, tailrace_dim3 block)
{
    const tr_unpack_argument *all = launch->argument;
    for (size_t i = block.x; i < all->count; i += launch->grid.x) {
        const tr_packed_chunk *chunk = &all->chunks[i];
        tr_unpack_chunk((void *)(all->dst + chunk->to), all->src + chunk->from, chunk);
    }
}

tailrace_status tr_unpack_enqueue(const tr_unpack_argument *argument, void *stream)
{
    static tr_builtin kernel = TR_BUILTIN(tr_unpack_code, "tr_unpack", twin);
    const size_t blocks = tr_clamp(argument->count, 1, MAX_BLOCKS);
    return tr_builtin_launch(&kernel, TR_BLOCKS(blocks, TR_UNPACK_THREADS, argument), stream);
}

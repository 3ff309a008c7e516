/* Packing chunks on the CPU. kernels/unpack.h unpacks them, there too. */
#ifndef TR_TRANSFORM_PACK_H
#define TR_TRANSFORM_PACK_H

#include "kernels/unpack.h"

/* Samples a range of at least one chunk, in a few microseconds. Gives the format that would shrink
 * it most, or TR_PACK_PLAIN if none would save a tenth. */
tr_pack_format tr_pack_guess(const void *src, size_t bytes);

/* Packs one chunk from `src`, at any alignment, and fills all of `chunk` but `from` and `to`. A
 * chunk that would not shrink is stored plain. `dst` is aligned to TR_PACKED_ALIGNMENT and has room
 * for a plain chunk, which is never overrun, even if the source changes meanwhile. The same bytes
 * always pack alike. With `streaming`, the stores bypass the cache, and need tr_copy_loop_fence. It
 * prefetches what follows the chunk, so a thread does best with a run of neighbouring chunks. */
void tr_pack_chunk(tr_pack_format format, void *dst, const void *src, bool streaming,
                   tr_packed_chunk *chunk);

#endif

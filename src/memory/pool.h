/* Blocks of pinned and device memory, kept for reuse. A block is reused whole, for a request of its
 * own size class, type and context: so it stays near its GPU, and trimming can give all of it back.
 */
#ifndef TR_MEMORY_POOL_H
#define TR_MEMORY_POOL_H

#include "memory/block.h"

/* A request for `bytes` is rounded up to a multiple of this. Such multiples are left as they are.
 */
size_t tr_pool_size_step(tr_allocation type, size_t bytes);

/* The most that can be asked for without the block outgrowing `budget`. */
static inline size_t tr_pool_size_within(tr_allocation type, size_t budget)
{
    return budget - budget % tr_pool_size_step(type, budget);
}

/* `stream` points to the handle of the stream that orders the block's use, or is NULL. With one,
 * the block may come with a fence, which that stream has been made to follow. */
tailrace_status tr_pool_take(const tr_scope *scope, tr_block_request request, void *const *stream,
                             tr_block **block);

/* Allocates a block of the exact size, which the pool will not keep. Kept blocks make way for it.
 */
tailrace_status tr_pool_bypass(const tr_scope *scope, const tr_block_request *request,
                               tr_block **block);

/* Keeps a block that came from the pool, and frees any other. NULL is ignored. */
void tr_pool_give(tr_block *block);

/* Frees a block even if it came from the pool, which may wait for the device. NULL is ignored. */
void tr_pool_discard(tr_block *block);

/* After an allocation failed for lack of memory: frees one kept block whose charge competes with
 * this one, so that it can be tried again. False if there is none, or if it could never fit. */
bool tr_pool_make_room(const tr_scope *scope, tr_charge charge, size_t spare_bytes);

#endif

/* The host memory that holds snapshots until they are written, in chunks that start on a page.
 *
 * A chunk is pinned if the pinned budget has room, and the pool then keeps it for the next
 * snapshot. Pageable chunks are kept here, and the kernel may take their pages back meanwhile. */
#ifndef TR_SNAPSHOT_ARENA_H
#define TR_SNAPSHOT_ARENA_H

#include "memory/block.h"

/* The queue of the jobs that write chunks and give them back. */
const void *tr_arena_queue(void);

size_t tr_arena_default_budget(void);

/* A multiple of TR_FILE_SECTOR, and so small that one chunk is written while others are filled. */
size_t tr_arena_chunk_bytes(size_t budget);

/* Waits until the chunks in use leave room for `bytes` within `budget`, and takes one. If that has
 * not happened by the deadline, `*chunk` is NULL. */
tailrace_status tr_arena_take(const tr_scope *scope, size_t bytes, size_t budget,
                              uint64_t deadline_ns, tr_block **chunk);

/* `bytes` is what it was taken for. No copy may be using it. NULL is ignored. */
void tr_arena_give(tr_block *chunk, size_t bytes);

#endif

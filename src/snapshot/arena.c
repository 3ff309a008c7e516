#include "snapshot/arena.h"

#include <sys/mman.h>

#include "base/error.h"
#include "base/process.h"
#include "base/thread.h"
#include "memory/buffer.h"
#include "memory/pages.h"
#include "memory/pool.h"

#define MAX_CHUNK (64 * TR_MIB)
#define MIN_CHUNK (256 * TR_KIB)
#define MIN_CHUNKS 4

typedef struct arena {
    pthread_once_t once;
    pthread_mutex_t lock;
    pthread_cond_t shrank;
    size_t used_bytes;
    tr_block *kept; /* pageable chunks of MAX_CHUNK */
} arena;

static arena *shared_arena(void)
{
    static arena own = {.once = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER};
    return tr_process_share(TR_SHARED_ARENA, &own);
}

static void before_fork(void)
{
    pthread_mutex_lock(&shared_arena()->lock);
}

static void unlock_arena(void)
{
    pthread_mutex_unlock(&shared_arena()->lock);
}

/* No chunk's pages are in the child. */
static void empty_in_child(void)
{
    arena *all = shared_arena();
    tr_cond_init(&all->shrank);
    all->used_bytes = 0;
    all->kept = NULL;
    unlock_arena();
}

static void set_up(void)
{
    tr_cond_init(&shared_arena()->shrank);
    pthread_atfork(before_fork, unlock_arena, empty_in_child);
}

static arena *lock_arena(void)
{
    arena *all = shared_arena();
    pthread_once(&all->once, set_up);
    pthread_mutex_lock(&all->lock);
    return all;
}

const void *tr_arena_queue(void)
{
    return shared_arena();
}

size_t tr_arena_default_budget(void)
{
    const tr_host *host = tr_host_get();
    return tr_min(host->memory_available, host->memory_limit) / 2 / host->ranks.count;
}

size_t tr_arena_chunk_bytes(size_t budget)
{
    size_t bytes = MAX_CHUNK;
    while (bytes > MIN_CHUNK && bytes > budget / MIN_CHUNKS)
        bytes /= 2;
    return bytes;
}

static void release(size_t bytes, tr_block *to_keep)
{
    arena *all = lock_arena();
    all->used_bytes -= bytes;
    if (to_keep) {
        to_keep->next = all->kept;
        all->kept = to_keep;
    }
    pthread_cond_broadcast(&all->shrank);
    unlock_arena();
}

static tr_block *take_kept(void)
{
    arena *all = lock_arena();
    tr_block *chunk = all->kept;
    if (chunk)
        all->kept = chunk->next;
    unlock_arena();
    return chunk;
}

/* A kept chunk takes the place of a new pageable one, which has no pages yet. */
static tailrace_status allocate(const tr_scope *scope, size_t bytes, tr_block **chunk)
{
    /* With no GPU, pinned memory gains nothing, and does not start on a page. */
    TR_TRY(scope->backend->id == TAILRACE_BACKEND_HOST ? tr_block_map(scope, bytes, chunk)
                                                       : tr_buffer_host_block(scope, bytes, chunk));
    if ((*chunk)->origin != TR_ORIGIN_PAGES)
        return TAILRACE_OK;
    tr_block *kept = bytes == MAX_CHUNK ? take_kept() : NULL;
    if (kept) {
        tr_block_free(*chunk);
        *chunk = kept;
    }
    /* Otherwise a worker that is forked now would hold on to a whole snapshot. */
    madvise((*chunk)->host, bytes, MADV_DONTFORK);
    tr_pages_prepare((*chunk)->host, bytes);
    return TAILRACE_OK;
}

tailrace_status tr_arena_take(const tr_scope *scope, size_t bytes, size_t budget,
                              uint64_t deadline_ns, tr_block **chunk)
{
    *chunk = NULL;
    arena *all = lock_arena();
    while (bytes > tr_minus(budget, all->used_bytes) && tr_now_ns() < deadline_ns)
        tr_cond_wait_until(&all->shrank, &all->lock, deadline_ns);
    const bool fits = bytes <= tr_minus(budget, all->used_bytes);
    all->used_bytes += fits ? bytes : 0;
    unlock_arena();
    if (!fits)
        return TAILRACE_OK;
    const tailrace_status status = allocate(scope, bytes, chunk);
    if (status != TAILRACE_OK)
        release(bytes, NULL);
    return status;
}

void tr_arena_give(tr_block *chunk, size_t bytes)
{
    if (!chunk)
        return;
    const bool keeps = chunk->origin == TR_ORIGIN_PAGES && bytes == MAX_CHUNK &&
                       madvise(chunk->host, bytes, MADV_FREE) == 0;
    if (!keeps)
        tr_pool_give(chunk);
    release(bytes, keeps ? chunk : NULL);
}

#include "memory/pool.h"

#include <pthread.h>

#include <tailrace/pool.h>

#include "base/error.h"
#include "base/options.h"
#include "base/process.h"
#include "base/sized.h"

#define SHELF_BITS 8

/* Fences pass roughly in order. Once this many are found pending, the rest are taken to be too. */
#define MAX_FENCES_ASKED 4

/* A pool may keep twice the most that was ever in use, or an eighth of its budget. */
#define KEPT_PER_PEAK 2
#define BUDGET_PER_KEPT 8

#define MIN_DEVICE_BLOCK 512
#define MIN_PINNED_BLOCK 4096
#define CLASSES_PER_DOUBLING 8

/* Blocks whose sizes hash alike. Those that are free to use come first, the latest first; then
 * those behind a fence, the earliest first. */
typedef struct shelf {
    tr_block *first;
    tr_block *last;
} shelf;

typedef struct pools {
    pthread_mutex_t lock;
    shelf shelves[1 << SHELF_BITS];
    tailrace_pool_stats pinned;
    tailrace_pool_stats devices[TR_MAX_DEVICES];
} pools;

static pools own_pools = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock_own(void)
{
    pthread_mutex_lock(&own_pools.lock);
}

static void unlock_own(void)
{
    pthread_mutex_unlock(&own_pools.lock);
}

/* A fork can interrupt pthread_once, which then runs again in the child. */
static bool inherited_fork_handlers;

/* Work that was unfinished never runs in the child, so every kept block is free to use there. */
static void after_fork_in_child(void)
{
    inherited_fork_handlers = true;
    for (size_t i = 0; i < TR_COUNT_OF(own_pools.shelves); i++) {
        for (tr_block *block = own_pools.shelves[i].first; block; block = block->next)
            block->fenced = false;
    }
    unlock_own();
}

static void watch_for_fork(void)
{
    if (!inherited_fork_handlers)
        pthread_atfork(lock_own, unlock_own, after_fork_in_child);
}

static pools *lock_pools(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_fork);
    pools *all = tr_process_share(TR_SHARED_POOLS, &own_pools);
    pthread_mutex_lock(&all->lock);
    return all;
}

static void unlock_pools(pools *all)
{
    pthread_mutex_unlock(&all->lock);
}

/* At most an eighth over the request, and less than a huge page. */
size_t tr_pool_size_step(tr_allocation type, size_t bytes)
{
    size_t step = type == TR_ALLOCATE_DEVICE ? MIN_DEVICE_BLOCK : MIN_PINNED_BLOCK;
    while (step < TR_HUGE_PAGE && bytes / step >= 2 * CLASSES_PER_DOUBLING)
        step *= 2;
    return step;
}

static shelf *shelf_for(pools *all, size_t bytes)
{
    return &all->shelves[bytes * 0x9e3779b97f4a7c15U >> (64 - SHELF_BITS)];
}

static tailrace_pool_stats *stats_of(pools *all, tr_charge charge)
{
    return charge.to_pinned ? &all->pinned : &all->devices[charge.device];
}

/* Says whether a kept block is the one wanted. Called with the lock held. */
typedef bool block_test(tr_block *block, void *wanted);

static tr_block *take_from(pools *all, shelf *from, block_test *test, void *wanted)
{
    tr_block *before = NULL;
    for (tr_block *block = from->first; block; before = block, block = block->next) {
        if (test(block, wanted)) {
            *(before ? &before->next : &from->first) = block->next;
            if (from->last == block)
                from->last = before;
            stats_of(all, block->charge)->kept_bytes -= block->bytes;
            return block;
        }
    }
    return NULL;
}

/* The driver is called without the lock, since freeing may wait for the device. */
static bool free_one(block_test *test, void *wanted)
{
    tr_block *block = NULL;
    pools *all = lock_pools();
    for (size_t i = 0; i < TR_COUNT_OF(all->shelves) && !block; i++)
        block = take_from(all, &all->shelves[i], test, wanted);
    unlock_pools(all);
    bool found = block != NULL;
    tr_block_free(block);
    return found;
}

typedef struct search {
    const tr_scope *scope;
    tr_context context;
    tr_block_request request;
    void *const *stream;
    int fences_asked;
} search;

static bool is_alike(tr_block *block, void *wanted)
{
    const search *s = wanted;
    return tr_block_suits(s->scope, block, &s->request) &&
           tr_context_equal(&block->context, &s->context);
}

static bool is_usable_now(tr_block *block, void *wanted)
{
    search *s = wanted;
    if (!is_alike(block, wanted))
        return false;
    /* The CPU can write pinned memory at once, so no stream's order protects that. */
    if (!block->fenced || (s->stream && *s->stream == block->fence_stream && !block->host))
        return true;
    bool passed = false;
    if (s->fences_asked++ < MAX_FENCES_ASKED)
        s->scope->backend->event_query(block->fence, &passed);
    block->fenced = !passed;
    return passed;
}

static bool died_in_a_reset(tr_block *block, void *wanted)
{
    const search *s = wanted;
    return block->context.handle == s->context.handle && block->context.life != s->context.life;
}

static bool competes(tr_block *block, void *charge)
{
    return tr_charges_compete(block->charge, *(const tr_charge *)charge);
}

static bool belongs_to(tr_block *block, void *pool)
{
    const tr_charge *named = pool;
    return block->charge.to_pinned == named->to_pinned &&
           (named->to_pinned || block->charge.device == named->device);
}

/* A pool is identified by a charge that would go to it. */
static tailrace_pool_stats read_stats(tr_charge pool)
{
    pools *all = lock_pools();
    tailrace_pool_stats stats = *stats_of(all, pool);
    unlock_pools(all);
    return stats;
}

static size_t budget_of(const tr_backend *backend, tr_charge pool)
{
    return pool.to_pinned ? tr_host_get()->pinned_max
                          : tr_budget_device_limit(&backend->devices[pool.device], tr_host_get());
}

static void trim(tr_charge pool, size_t keep_bytes)
{
    while (read_stats(pool).kept_bytes > keep_bytes && free_one(belongs_to, &pool))
        continue;
}

bool tr_pool_make_room(const tr_scope *scope, tr_charge charge, size_t spare_bytes)
{
    size_t pinned = read_stats((tr_charge){.to_pinned = true}).kept_bytes;
    size_t device = read_stats((tr_charge){.device = charge.device}).kept_bytes;
    if (tr_scope_device(scope)->integrated)
        device += pinned;
    return tr_budget_could_fit(scope->backend, charge, spare_bytes, pinned, device) &&
           free_one(competes, &charge);
}

/* Sizes that never come again must not pile up until the program's own allocations fail. */
static void shed_excess(const tr_scope *scope, tr_charge pool)
{
    trim(pool, tr_max(KEPT_PER_PEAK * read_stats(pool).peak_used_bytes,
                      budget_of(scope->backend, pool) / BUDGET_PER_KEPT));
}

static void count_use(pools *all, const tr_block *block, bool reused)
{
    tailrace_pool_stats *stats = stats_of(all, block->charge);
    stats->used_bytes += block->bytes;
    stats->peak_used_bytes = tr_max(stats->peak_used_bytes, stats->used_bytes);
    stats->hits += reused;
    stats->misses += !reused;
}

static tr_block *reuse(search *s, block_test *test)
{
    pools *all = lock_pools();
    tr_block *block = take_from(all, shelf_for(all, s->request.bytes), test, s);
    if (block)
        count_use(all, block, true);
    unlock_pools(all);
    return block;
}

/* When memory is short, it is better to wait for a fenced block of the right size than to free
 * other blocks. */
static tailrace_status grow(search *s, tr_block **block)
{
    const tr_charge charge = tr_block_charge(s->scope, &s->request);
    while (free_one(died_in_a_reset, s))
        continue;
    shed_excess(s->scope, charge);

    tailrace_status status;
    while ((status = tr_block_allocate(s->scope, &s->request, block)) ==
           TAILRACE_ERROR_OUT_OF_MEMORY) {
        *block = reuse(s, is_alike);
        if (*block)
            return TAILRACE_OK;
        if (!tr_pool_make_room(s->scope, charge, s->request.spare_bytes))
            break;
    }
    if (status == TAILRACE_OK) {
        (*block)->pooled = true;
        pools *all = lock_pools();
        count_use(all, *block, false);
        unlock_pools(all);
    }
    return status;
}

tailrace_status tr_pool_take(const tr_scope *scope, tr_block_request request, void *const *stream,
                             tr_block **block)
{
    search s = {.scope = scope, .request = request, .stream = stream};
    s.request.bytes = tr_round_up(request.bytes, tr_pool_size_step(request.type, request.bytes));
    TR_TRY(scope->backend->context_of(scope, &s.context));

    tr_block *found = reuse(&s, is_usable_now);
    if (!found)
        TR_TRY(grow(&s, &found));
    /* Even the same handle may name another stream by now, so the fence is always followed. */
    tailrace_status status = stream && !found->host ? tr_block_follow_fence(scope, found, *stream)
                                                    : tr_block_await_fence(scope, found);
    if (status == TAILRACE_OK)
        *block = found;
    else
        tr_pool_give(found);
    return status;
}

tailrace_status tr_pool_bypass(const tr_scope *scope, const tr_block_request *request,
                               tr_block **block)
{
    tailrace_status status;
    do
        status = tr_block_allocate(scope, request, block);
    while (status == TAILRACE_ERROR_OUT_OF_MEMORY &&
           tr_pool_make_room(scope, tr_block_charge(scope, request), 0));
    return status;
}

static bool is_idle_and_pinned(tr_block *block, void *unused)
{
    (void)unused;
    return block->charge.to_pinned && !block->fenced;
}

void tr_pool_give(tr_block *block)
{
    if (!block || !block->pooled) {
        tr_block_free(block);
        return;
    }
    pools *all = lock_pools();
    shelf *to = shelf_for(all, block->bytes);
    tr_block **link = block->fenced && to->last ? &to->last->next : &to->first;
    block->next = *link;
    *link = block;
    if (!block->next)
        to->last = block;
    stats_of(all, block->charge)->used_bytes -= block->bytes;
    stats_of(all, block->charge)->kept_bytes += block->bytes;
    tr_charge pool = block->charge;
    unlock_pools(all);

    /* Room for the ring is made here. A copy cannot do it, since freeing may wait for a stream that
     * is itself waiting for the caller. */
    size_t most = tr_host_get()->pinned_max - tr_budget_ring_room();
    while (pool.to_pinned && tr_budget_pinned_used() > most && free_one(is_idle_and_pinned, NULL))
        continue;
}

void tr_pool_discard(tr_block *block)
{
    if (block && block->pooled) {
        pools *all = lock_pools();
        stats_of(all, block->charge)->used_bytes -= block->bytes;
        unlock_pools(all);
    }
    tr_block_free(block);
}

static tailrace_status name_pool(tailrace_pool pool, tr_charge *charge)
{
    if (pool != TAILRACE_POOL_PINNED && pool != TAILRACE_POOL_DEVICE)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "%d is no pool", (int)pool);
    *charge = (tr_charge){.to_pinned = pool == TAILRACE_POOL_PINNED};
    return tailrace_device_current(&charge->device);
}

tailrace_status tailrace_pool_describe(tailrace_pool pool, tailrace_pool_stats *stats)
{
    TR_REQUIRE(stats);
    tr_charge named;
    const tr_backend *backend;
    TR_TRY(name_pool(pool, &named));
    TR_TRY(tr_backend_get(&backend));

    tailrace_pool_stats now = read_stats(named);
    now.budget_bytes = budget_of(backend, named);
    now.charged_bytes =
        named.to_pinned ? tr_budget_pinned_used() : tr_budget_device_used(named.device);
    return TR_SIZED_WRITE(tailrace_pool_stats, &now, stats);
}

tailrace_status tailrace_pool_trim(tailrace_pool pool, size_t keep_bytes)
{
    tr_charge named;
    TR_TRY(name_pool(pool, &named));
    trim(named, keep_bytes);
    return TAILRACE_OK;
}

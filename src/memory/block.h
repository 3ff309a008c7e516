/* One allocation, whatever it came from, and the last work that a stream did on it. */
#ifndef TR_MEMORY_BLOCK_H
#define TR_MEMORY_BLOCK_H

#include "memory/budget.h"

typedef enum tr_origin {
    TR_ORIGIN_BACKEND,    /* `allocate` */
    TR_ORIGIN_PAGES,      /* our mapping */
    TR_ORIGIN_OUR_PIN,    /* our mapping, registered */
    TR_ORIGIN_CALLERS,    /* wrapped */
    TR_ORIGIN_CALLERS_PIN /* wrapped, and registered by us */
} tr_origin;

typedef struct tr_block {
    struct tr_block *next; /* in the pool */
    tr_context context;
    tr_origin origin;
    tr_allocation type; /* of an allocation that is not pageable or the caller's */
    bool pooled;
    size_t bytes;
    tr_charge charge;
    void *host; /* either may be NULL */
    void *device;

    /* While `fenced`, work on `fence_stream` up to the event `fence` may still use the memory. */
    bool fenced;
    void *fence;
    void *fence_stream;
} tr_block;

typedef struct tr_block_request {
    tr_allocation type;
    size_t bytes;
    size_t spare_bytes; /* of the pinned budget, to leave */
    bool uncharged;
    /* Where the driver refuses to register our pages, pinned memory comes from its own allocator.
     * With this set, the request fails with TAILRACE_ERROR_UNSUPPORTED instead. */
    bool no_fallback;
} tr_block_request;

tr_charge tr_block_charge(const tr_scope *scope, const tr_block_request *request);

/* Whether the request could have given this block. */
bool tr_block_suits(const tr_scope *scope, const tr_block *block, const tr_block_request *request);

tailrace_status tr_block_allocate(const tr_scope *scope, const tr_block_request *request,
                                  tr_block **block);
tailrace_status tr_block_map(const tr_scope *scope, size_t bytes, tr_block **block);
tailrace_status tr_block_wrap(const tr_scope *scope, void *address, size_t bytes, tr_space space,
                              tr_block **block);
tailrace_status tr_block_register(const tr_scope *scope, void *address, size_t bytes,
                                  bool read_only, tr_block **block);

/* Waits for its fence. Needs no scope, and works after a reset. NULL is ignored. */
void tr_block_free(tr_block *block);

/* These need a scope in the block's context. */

/* Puts the fence behind the stream's work so far, and behind the old fence. */
tailrace_status tr_block_set_fence(const tr_scope *scope, tr_block *block, void *stream);
tailrace_status tr_block_follow_fence(const tr_scope *scope, const tr_block *block, void *stream);
tailrace_status tr_block_await_fence(const tr_scope *scope, tr_block *block);

/* New pages near the scope's device, pinned for its context. They are absent in a forked child.
 * TAILRACE_ERROR_UNSUPPORTED means that the driver refuses to register memory. */
tailrace_status tr_pin_new_pages(const tr_scope *scope, size_t bytes, void **address);

#endif

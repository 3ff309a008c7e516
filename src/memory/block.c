#include "memory/block.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/numa.h"
#include "memory/pages.h"

/* Faulting huge pages in on all threads and registering them is several times faster than the
 * driver's own allocation. */
tailrace_status tr_pin_new_pages(const tr_scope *scope, size_t bytes, void **address)
{
    void *pages;
    TR_TRY(tr_budget_check_headroom(bytes));
    TR_TRY(tr_pages_map(bytes, &pages));
    /* Otherwise a fork would make the pages copy-on-write under the device. */
    madvise(pages, bytes, MADV_DONTFORK);
    tr_numa_prefer(pages, bytes, tr_scope_device(scope)->numa_node);
    tr_pages_populate(pages, bytes);
    tailrace_status status = scope->backend->pin(pages, bytes, false);
    if (status == TAILRACE_OK)
        *address = pages;
    else
        tr_pages_unmap(pages, bytes);
    /* Nothing can be wrong with these pages, so the driver does not register memory at all. */
    return status == TAILRACE_ERROR_INVALID_ARGUMENT ? TAILRACE_ERROR_UNSUPPORTED : status;
}

static tailrace_status start_block(const tr_scope *scope, tr_origin origin, size_t bytes,
                                   tr_block **block)
{
    tr_context context;
    TR_TRY(scope->backend->context_of(scope, &context));
    *block = malloc(sizeof **block);
    if (!*block)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory to note an allocation");
    **block = (tr_block){.context = context, .origin = origin, .bytes = bytes};
    return TAILRACE_OK;
}

/* A block that failed half-way has only what it got so far, and is freed like any other. */
static tailrace_status finish_block(tr_block *made, tailrace_status status, tr_block **block)
{
    if (status == TAILRACE_OK) {
        *block = made;
        return status;
    }
    tr_error_text cause = tr_error_save();
    tr_block_free(made);
    return tr_fail_as(status, &cause);
}

static tailrace_status charge_block(const tr_scope *scope, tr_block *block, tr_charge charge,
                                    size_t spare_bytes)
{
    TR_TRY(tr_budget_take(scope->backend, charge, spare_bytes));
    block->charge = charge;
    return TAILRACE_OK;
}

static bool is_pinned(tr_allocation type)
{
    return type == TR_ALLOCATE_PINNED || type == TR_ALLOCATE_WRITE_COMBINED;
}

tr_charge tr_block_charge(const tr_scope *scope, const tr_block_request *request)
{
    if (request->uncharged)
        return (tr_charge){0};
    tr_charge charge = tr_charge_for(scope, is_pinned(request->type), request->bytes);
    charge.managed = !is_pinned(request->type) && request->type != TR_ALLOCATE_DEVICE;
    return charge;
}

static bool prefers_own_pages(const tr_scope *scope, tr_allocation type)
{
    return type == TR_ALLOCATE_PINNED && scope->backend->pin &&
           tr_scope_device(scope)->registers_memory;
}

bool tr_block_suits(const tr_scope *scope, const tr_block *block, const tr_block_request *request)
{
    const bool is_fallback =
        block->origin == TR_ORIGIN_BACKEND && prefers_own_pages(scope, block->type);
    return block->bytes == request->bytes && block->type == request->type &&
           !(is_fallback && request->no_fallback);
}

static tailrace_status get_memory(const tr_scope *scope, const tr_block_request *request,
                                  tr_block *block)
{
    if (prefers_own_pages(scope, block->type)) {
        block->origin = TR_ORIGIN_OUR_PIN;
        const tailrace_status status = tr_pin_new_pages(scope, block->bytes, &block->host);
        if (status != TAILRACE_ERROR_UNSUPPORTED || request->no_fallback)
            return status;
        block->origin = TR_ORIGIN_BACKEND;
    }
    if (is_pinned(block->type) || tr_scope_device(scope)->integrated)
        TR_TRY(tr_budget_check_headroom(block->bytes));
    void **address = block->type == TR_ALLOCATE_DEVICE ? &block->device : &block->host;
    return scope->backend->allocate(block->type, block->bytes, address);
}

static tailrace_status allocate(const tr_scope *scope, const tr_block_request *request,
                                tr_block *block)
{
    TR_TRY(charge_block(scope, block, tr_block_charge(scope, request), request->spare_bytes));
    block->type = request->type;
    TR_TRY(get_memory(scope, request, block));
    if (is_pinned(block->type))
        return scope->backend->device_address(block->host, &block->device);
    if (block->host)
        block->device = block->host;
    return TAILRACE_OK;
}

tailrace_status tr_block_allocate(const tr_scope *scope, const tr_block_request *request,
                                  tr_block **block)
{
    tr_block *made;
    TR_TRY(start_block(scope, TR_ORIGIN_BACKEND, request->bytes, &made));
    return finish_block(made, allocate(scope, request, made), block);
}

static void *pageable_device_address(const tr_scope *scope, void *address)
{
    return tr_scope_device(scope)->pageable_access ? address : NULL;
}

tailrace_status tr_block_map(const tr_scope *scope, size_t bytes, tr_block **block)
{
    tr_block *made;
    TR_TRY(start_block(scope, TR_ORIGIN_PAGES, bytes, &made));
    tailrace_status status = tr_pages_map(bytes, &made->host);
    made->device = pageable_device_address(scope, made->host);
    return finish_block(made, status, block);
}

tailrace_status tr_block_wrap(const tr_scope *scope, void *address, size_t bytes, tr_space space,
                              tr_block **block)
{
    tr_block *made;
    TR_TRY(start_block(scope, TR_ORIGIN_CALLERS, bytes, &made));
    made->host = space == TR_SPACE_DEVICE ? NULL : address;
    made->device = space == TR_SPACE_PAGEABLE ? pageable_device_address(scope, address) : address;
    tailrace_status status = TAILRACE_OK;
    if (space == TR_SPACE_PINNED)
        status = scope->backend->device_address(address, &made->device);
    if (status == TAILRACE_ERROR_INVALID_ARGUMENT) { /* the GPU was given no access to it */
        made->device = NULL;
        status = TAILRACE_OK;
    }
    return finish_block(made, status, block);
}

static tailrace_status pin_callers(const tr_scope *scope, void *address, bool read_only,
                                   tr_block *block)
{
    TR_TRY(charge_block(scope, block, tr_charge_for(scope, true, block->bytes), 0));
    if (scope->backend->pin) {
        /* A GPU that uses the host's page tables needs no flag, and may not know it. */
        read_only &= !tr_scope_device(scope)->host_page_tables;
        TR_TRY(scope->backend->pin(address, block->bytes, read_only));
        block->origin = TR_ORIGIN_CALLERS_PIN;
    }
    block->host = address;
    return scope->backend->device_address(address, &block->device);
}

tailrace_status tr_block_register(const tr_scope *scope, void *address, size_t bytes,
                                  bool read_only, tr_block **block)
{
    tr_block *made;
    TR_TRY(start_block(scope, TR_ORIGIN_CALLERS, bytes, &made));
    return finish_block(made, pin_callers(scope, address, read_only, made), block);
}

/* False if the memory is still pinned. */
static bool free_in_context(const tr_scope *scope, tr_block *block)
{
    const tr_backend *backend = scope->backend;
    if (block->fence) {
        tr_block_await_fence(scope, block);
        backend->event_destroy(block->fence);
    }
    void *address = block->host ? block->host : block->device;
    if (address && block->origin == TR_ORIGIN_BACKEND)
        backend->free(block->type, address);
    if (address && (block->origin == TR_ORIGIN_OUR_PIN || block->origin == TR_ORIGIN_CALLERS_PIN))
        return backend->unpin(address) == TAILRACE_OK;
    return true;
}

void tr_block_free(tr_block *block)
{
    if (!block)
        return;
    /* A reset has freed and unpinned what was the driver's. */
    tr_scope scope;
    tailrace_status entered = tr_enter_context(&block->context, &scope);
    bool unpinned = entered == TAILRACE_ERROR_CONTEXT_LOST;
    if (entered == TAILRACE_OK) {
        unpinned = free_in_context(&scope, block);
        tr_leave(&scope, TAILRACE_OK);
    }
    /* Pages that are still pinned stay mapped: if their address were reused, the GPU would copy
     * from the old pages. In a forked child the address may belong to another mapping already. */
    if (block->host &&
        (block->origin == TR_ORIGIN_PAGES || (block->origin == TR_ORIGIN_OUR_PIN && unpinned)))
        tr_pages_unmap(block->host, block->bytes);
    tr_budget_return(block->charge);
    free(block);
}

tailrace_status tr_block_follow_fence(const tr_scope *scope, const tr_block *block, void *stream)
{
    return block->fenced ? scope->backend->stream_wait_event(stream, block->fence) : TAILRACE_OK;
}

tailrace_status tr_block_set_fence(const tr_scope *scope, tr_block *block, void *stream)
{
    if (!block->fence)
        TR_TRY(scope->backend->event_create(false, &block->fence));
    TR_TRY(tr_block_follow_fence(scope, block, stream));
    TR_TRY(scope->backend->event_record(block->fence, stream));
    block->fenced = true;
    block->fence_stream = stream;
    return TAILRACE_OK;
}

tailrace_status tr_block_await_fence(const tr_scope *scope, tr_block *block)
{
    if (block->fenced)
        TR_TRY(scope->backend->event_wait(block->fence));
    block->fenced = false;
    return TAILRACE_OK;
}

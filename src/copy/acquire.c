/* Handing a buffer from one side to the other. Each acquire waits for the fence that the GPU's last
 * release left, and brings that side's copy up to date if there are two. */
#include <tailrace/copy.h>

#include "base/error.h"
#include "memory/buffer.h"
#include "memory/pool.h"

static bool is_managed(const tailrace_buffer *buffer)
{
    return buffer->info.kind == TAILRACE_MEMORY_MANAGED;
}

/* The caller's managed memory keeps the attachment that the caller gave it. */
static bool needs_attaching(const tr_scope *scope, const tailrace_buffer *buffer)
{
    return is_managed(buffer) && !tr_scope_device(scope)->concurrent_managed &&
           buffer->home->origin != TR_ORIGIN_CALLERS;
}

/* Scattered use is better served by faults, which move only what it touches. */
static bool needs_prefetch(const tr_scope *scope, const tailrace_buffer *buffer)
{
    return is_managed(buffer) && tr_scope_moves_pages(scope) && buffer->info.bytes > 0 &&
           !(buffer->usage & TAILRACE_USAGE_GPU_SCATTERED);
}

static bool uses_mirror(const tailrace_buffer *buffer, tr_side side)
{
    return side == TR_SIDE_CPU ? !buffer->home->host : !buffer->gpu_in_place;
}

static bool needs_copy(const tailrace_buffer *buffer, tr_side side, tailrace_access access)
{
    bool current = uses_mirror(buffer, side) ? buffer->mirror_is_current : !buffer->home_is_stale;
    return !current && access != TAILRACE_ACCESS_OVERWRITE;
}

static void *address_for(const tailrace_buffer *buffer, tr_side side)
{
    const tr_block *block =
        buffer->mirror && uses_mirror(buffer, side) ? buffer->mirror : buffer->home;
    return side == TR_SIDE_CPU ? block->host : block->device;
}

/* Enqueues whatever brings the contents to that side. */
static tailrace_status enqueue_fetch(const tr_scope *scope, tailrace_buffer *buffer, tr_side side,
                                     tailrace_access access, void *stream)
{
    bool to_gpu = side == TR_SIDE_GPU;
    if (needs_attaching(scope, buffer)) {
        TR_TRY(scope->backend->managed_attach(buffer->home->host, to_gpu, stream));
        buffer->attached_to_cpu = !to_gpu;
    } else if (needs_prefetch(scope, buffer)) {
        TR_TRY(scope->backend->managed_prefetch(buffer->home->host, buffer->info.bytes,
                                                to_gpu ? scope->device : TAILRACE_CPU, stream));
    } else if (needs_copy(buffer, side, access)) {
        TR_TRY(tailrace_memcpy_async(address_for(buffer, side),
                                     address_for(buffer, to_gpu ? TR_SIDE_CPU : TR_SIDE_GPU),
                                     buffer->info.bytes, stream));
    }
    return TAILRACE_OK;
}

/* Part of a fetch may be under way, and the memory must outlast it. */
static void fence_after_failure(const tr_scope *scope, tailrace_buffer *buffer, void *stream)
{
    tr_error_text cause = tr_error_save();
    tr_buffer_set_fences(scope, buffer, stream);
    tr_error_restore(&cause);
}

static void note_holder(tailrace_buffer *buffer, tr_side side, tailrace_access access)
{
    bool writes = access != TAILRACE_ACCESS_READ;
    if (uses_mirror(buffer, side)) {
        buffer->mirror_is_current = true;
        buffer->home_is_stale |= writes;
    } else {
        buffer->home_is_stale = false;
        buffer->mirror_is_current &= !writes;
    }
    buffer->holder = side;
    buffer->was_acquired = true;
}

static tailrace_status check_acquire(const tailrace_buffer *buffer, tailrace_access access)
{
    if ((unsigned)access > TAILRACE_ACCESS_OVERWRITE)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "%d is no access", (int)access);
    if (buffer->holder != TR_SIDE_NEITHER)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the %s holds the buffer: release it first",
                       buffer->holder == TR_SIDE_CPU ? "CPU" : "GPU");
    return TAILRACE_OK;
}

static bool cpu_must_fetch(const tr_scope *scope, const tailrace_buffer *buffer,
                           tailrace_access access)
{
    if (needs_attaching(scope, buffer))
        return !buffer->attached_to_cpu;
    return needs_prefetch(scope, buffer) || needs_copy(buffer, TR_SIDE_CPU, access);
}

static tailrace_status fetch_for_cpu(const tr_scope *scope, tailrace_buffer *buffer,
                                     tailrace_access access)
{
    const tr_backend *backend = scope->backend;
    TR_TRY(tr_block_await_fence(scope, buffer->home));
    if (buffer->mirror)
        TR_TRY(tr_block_await_fence(scope, buffer->mirror));
    if (uses_mirror(buffer, TR_SIDE_CPU) && !buffer->mirror)
        TR_TRY(tr_buffer_host_block(scope, tr_max(buffer->info.bytes, 1), &buffer->mirror));
    if (!cpu_must_fetch(scope, buffer, access))
        return TAILRACE_OK;

    /* A new stream, since the caller's may have unrelated work in them. */
    void *stream;
    TR_TRY(backend->stream_create(&(tailrace_stream_options){.non_blocking = true}, &stream));
    tailrace_status status = enqueue_fetch(scope, buffer, TR_SIDE_CPU, access, stream);
    if (status == TAILRACE_OK)
        status = backend->stream_wait(stream);
    if (status != TAILRACE_OK)
        fence_after_failure(scope, buffer, stream);
    backend->stream_destroy(stream);
    return status;
}

tailrace_status tailrace_buffer_acquire_cpu(tailrace_buffer *buffer, tailrace_access access,
                                            void **address)
{
    TR_REQUIRE(buffer);
    TR_REQUIRE(address);
    TR_TRY(check_acquire(buffer, access));
    tr_scope scope;
    TR_TRY(tr_enter_context(&buffer->home->context, &scope));
    TR_TRY(tr_leave(&scope, fetch_for_cpu(&scope, buffer, access)));
    note_holder(buffer, TR_SIDE_CPU, access);
    *address = address_for(buffer, TR_SIDE_CPU);
    return TAILRACE_OK;
}

static tailrace_status fetch_for_gpu(const tr_scope *scope, tailrace_buffer *buffer,
                                     tailrace_access access, void *stream)
{
    TR_TRY(tr_block_follow_fence(scope, buffer->home, stream));
    if (uses_mirror(buffer, TR_SIDE_GPU) && !buffer->mirror) {
        tr_block_request request = {.type = TR_ALLOCATE_DEVICE,
                                    .bytes = tr_max(buffer->info.bytes, 1)};
        TR_TRY(tr_pool_take(scope, request, &stream, &buffer->mirror));
    } else if (buffer->mirror) {
        TR_TRY(tr_block_follow_fence(scope, buffer->mirror, stream));
    }
    tailrace_status status = enqueue_fetch(scope, buffer, TR_SIDE_GPU, access, stream);
    if (status != TAILRACE_OK) {
        fence_after_failure(scope, buffer, stream);
        return status;
    }
    /* The fence is set now, since the caller may destroy the buffer without a release. */
    return tr_buffer_set_fences(scope, buffer, stream);
}

tailrace_status tailrace_buffer_acquire_gpu(tailrace_buffer *buffer, tailrace_access access,
                                            void *stream, void **address)
{
    TR_REQUIRE(buffer);
    TR_REQUIRE(address);
    TR_TRY(check_acquire(buffer, access));
    tr_scope scope;
    void *handle;
    TR_TRY(tr_buffer_enter(buffer, stream, &scope, &handle));
    TR_TRY(tr_leave(&scope, fetch_for_gpu(&scope, buffer, access, handle)));
    note_holder(buffer, TR_SIDE_GPU, access);
    buffer->holding_stream = stream;
    *address = address_for(buffer, TR_SIDE_GPU);
    return TAILRACE_OK;
}

static tailrace_status release_from_gpu(const tr_scope *scope, tailrace_buffer *buffer,
                                        void *stream)
{
    if (needs_attaching(scope, buffer))
        TR_TRY(enqueue_fetch(scope, buffer, TR_SIDE_CPU, TAILRACE_ACCESS_READ, stream));
    return tr_buffer_set_fences(scope, buffer, stream);
}

tailrace_status tailrace_buffer_release(tailrace_buffer *buffer)
{
    TR_REQUIRE(buffer);
    if (buffer->holder == TR_SIDE_NEITHER)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the buffer is not acquired");
    if (buffer->holder == TR_SIDE_GPU) {
        tr_scope scope;
        void *handle;
        TR_TRY(tr_buffer_enter(buffer, buffer->holding_stream, &scope, &handle));
        TR_TRY(tr_leave(&scope, release_from_gpu(&scope, buffer, handle)));
    }
    buffer->holder = TR_SIDE_NEITHER;
    return TAILRACE_OK;
}

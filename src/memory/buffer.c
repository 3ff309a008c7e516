#include "memory/buffer.h"

#include <stdlib.h>

#include "backend/stream.h"
#include "base/error.h"
#include "base/size.h"
#include "base/sized.h"
#include "memory/kind.h"
#include "memory/pool.h"

/* What cuMemAllocPitch gives, and textures need. */
#define PITCH_ALIGNMENT 512

/* No address space is larger. Below it, rounding cannot overflow. */
#define MAX_BYTES ((size_t)1 << 56)

#define ALL_USAGE (2 * TAILRACE_USAGE_GPU_SCATTERED - 1)

static tailrace_status lay_out(const tailrace_buffer_options *options, tailrace_buffer_info *info)
{
    if (!tailrace_memory_kind_name(options->kind))
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "%d is no kind of memory",
                       (int)options->kind);
    if (options->usage > ALL_USAGE)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the usage %#x has unknown bits",
                       options->usage);

    size_t rows = info->rows = tr_max(options->rows, 1);
    size_t planes = info->planes = tr_max(options->planes, 1);
    info->row_bytes = options->bytes;
    info->pitch = options->bytes;
    if (options->kind == TAILRACE_MEMORY_PITCHED && options->bytes <= MAX_BYTES)
        info->pitch = tr_round_up(options->bytes, PITCH_ALIGNMENT);
    if (__builtin_mul_overflow(info->pitch, rows, &info->plane_pitch) ||
        __builtin_mul_overflow(info->plane_pitch, planes, &info->bytes) || info->bytes > MAX_BYTES)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "a buffer of %zu x %zu x %zu bytes is past the limit of %s", options->bytes,
                       rows, planes, tr_format_size(MAX_BYTES).text);
    return TAILRACE_OK;
}

/* For a buffer that can do with pageable memory. That is better than the fallback for a refused
 * registration, which is slow to allocate and which a forked child can never be given. */
static tailrace_status try_pinned(const tr_scope *scope, size_t bytes, tr_block **block)
{
    const tr_block_request request = {TR_ALLOCATE_PINNED, bytes,
                                      .spare_bytes = tr_budget_ring_room(), .no_fallback = true};
    return tr_pool_take(scope, request, NULL, block);
}

static bool could_not_pin(tailrace_status status)
{
    return status == TAILRACE_ERROR_OUT_OF_MEMORY || status == TAILRACE_ERROR_UNSUPPORTED;
}

tailrace_status tr_buffer_host_block(const tr_scope *scope, size_t bytes, tr_block **block)
{
    if (!tr_device_lacks_io_coherence(tr_scope_device(scope))) {
        tailrace_status status = try_pinned(scope, bytes, block);
        if (!could_not_pin(status))
            return status;
    }
    return tr_block_map(scope, bytes, block);
}

/* Managed memory takes none of the GPU's until it is touched, so all of ours counts against what is
 * free. An integrated GPU's driver counts page cache as used, so there only the budget counts. */
static tailrace_status try_managed(const tr_scope *scope, const tr_block_request *request,
                                   tr_block **block)
{
    size_t free_bytes = SIZE_MAX;
    if (!request->uncharged && !tr_scope_device(scope)->integrated)
        TR_TRY(scope->backend->free_bytes(&free_bytes));
    size_t promised = tr_budget_managed_used(scope->device);
    if (request->bytes + promised > free_bytes)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY,
                       "the GPU has %s free, and %s of managed memory exists; set `oversubscribe` "
                       "to allow more",
                       tr_format_size(free_bytes).text, tr_format_size(promised).text);
    return tr_block_allocate(scope, request, block);
}

/* Where access is not concurrent, the CPU may not touch ordinary managed memory while any kernel
 * runs. A buffer of automatic kind is the CPU's until the GPU acquires it, and so is always safe.
 */
static tailrace_status allocate_managed(const tr_scope *scope,
                                        const tailrace_buffer_options *options, size_t bytes,
                                        tailrace_buffer *buffer)
{
    buffer->attached_to_cpu =
        options->kind == TAILRACE_MEMORY_AUTO && !tr_scope_device(scope)->concurrent_managed;
    tr_block_request request = {
        .type = buffer->attached_to_cpu ? TR_ALLOCATE_MANAGED_FOR_CPU : TR_ALLOCATE_MANAGED,
        .bytes = bytes,
        .uncharged = options->oversubscribe,
    };
    tailrace_status status;
    do
        status = try_managed(scope, &request, &buffer->home);
    while (status == TAILRACE_ERROR_OUT_OF_MEMORY &&
           tr_pool_make_room(scope, tr_block_charge(scope, &request), 0));
    return status;
}

static tailrace_status allocate(const tr_scope *scope, const tailrace_buffer_options *options,
                                void *const *stream, tailrace_buffer *buffer)
{
    const char *lacking = tr_kind_lacking(tr_scope_device(scope), buffer->info.kind);
    if (lacking)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "%s", lacking);

    tr_block_request request = {.type = TR_ALLOCATE_DEVICE, .bytes = tr_max(buffer->info.bytes, 1)};
    switch (buffer->info.kind) {
    case TAILRACE_MEMORY_PAGEABLE:
        return tr_block_map(scope, request.bytes, &buffer->home);
    case TAILRACE_MEMORY_MANAGED:
        return allocate_managed(scope, options, request.bytes, buffer);
    case TAILRACE_MEMORY_PINNED:
    case TAILRACE_MEMORY_MAPPED:
        if (options->kind == TAILRACE_MEMORY_AUTO)
            return try_pinned(scope, request.bytes, &buffer->home);
        request.type = TR_ALLOCATE_PINNED;
        break;
    case TAILRACE_MEMORY_WRITE_COMBINED:
        request.type = TR_ALLOCATE_WRITE_COMBINED;
        break;
    default:
        break;
    }
    return tr_pool_take(scope, request, stream, &buffer->home);
}

static tailrace_status choose_and_allocate(const tr_scope *scope,
                                           const tailrace_buffer_options *options,
                                           void *const *stream, tailrace_buffer *buffer)
{
    tailrace_buffer_info *info = &buffer->info;
    bool automatic = options->kind == TAILRACE_MEMORY_AUTO;
    tr_kind_choice choice = automatic ? tr_kind_choose(tr_scope_device(scope), options->usage)
                                      : (tr_kind_choice){options->kind, "It was asked for."};
    info->kind = choice.kind;
    info->reason = choice.reason;
    tailrace_status status = allocate(scope, options, stream, buffer);

    if (could_not_pin(status) && automatic &&
        (info->kind == TAILRACE_MEMORY_PINNED || info->kind == TAILRACE_MEMORY_MAPPED)) {
        info->kind = TAILRACE_MEMORY_PAGEABLE;
        info->reason = status == TAILRACE_ERROR_UNSUPPORTED
                           ? "The driver refused to pin it, so it is copied."
                           : "There was no room to pin it, so it is copied through the ring.";
        status = allocate(scope, options, stream, buffer);
    }
    if (status != TAILRACE_OK)
        return TR_FAIL(status, "cannot allocate %s of %s memory: %s",
                       tr_format_size(info->bytes).text, tailrace_memory_kind_name(info->kind),
                       tailrace_last_error());
    return TAILRACE_OK;
}

/* Moves a buffer that has its memory to the heap. */
static tailrace_status publish(const tr_scope *scope, tailrace_buffer *made,
                               tailrace_buffer **buffer)
{
    made->info.device = scope->device;
    made->gpu_in_place =
        made->home->device && tr_kind_gpu_works_in_place(tr_scope_device(scope), made->info.kind);
    tailrace_buffer *record = malloc(sizeof *record);
    if (!record) {
        tr_pool_give(made->home);
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory to note a buffer");
    }
    *record = *made;
    *buffer = record;
    return TAILRACE_OK;
}

static tailrace_status create(const tr_scope *scope, const tailrace_buffer_options *options,
                              void *const *stream, tailrace_buffer **buffer)
{
    tailrace_buffer_options settings;
    TR_TRY(TR_SIZED_READ(tailrace_buffer_options, options, &settings));
    tailrace_buffer made = {
        .usage = settings.usage,
        .has_rows =
            settings.rows > 0 || settings.planes > 0 || settings.kind == TAILRACE_MEMORY_PITCHED,
    };
    TR_TRY(lay_out(&settings, &made.info));
    TR_TRY(choose_and_allocate(scope, &settings, stream, &made));
    return publish(scope, &made, buffer);
}

tailrace_status tailrace_buffer_create(const tailrace_buffer_options *options,
                                       tailrace_buffer **buffer)
{
    TR_REQUIRE(options);
    TR_REQUIRE(buffer);
    tr_scope scope;
    TR_TRY(tr_enter(NULL, &scope));
    return tr_leave(&scope, create(&scope, options, NULL, buffer));
}

tailrace_status tailrace_buffer_create_async(const tailrace_buffer_options *options, void *stream,
                                             tailrace_buffer **buffer)
{
    TR_REQUIRE(options);
    TR_REQUIRE(buffer);
    tr_scope scope;
    void *handle;
    TR_TRY(tr_stream_enter(stream, &scope, &handle));
    tailrace_status status = tr_refuse_capture(&scope, handle, "work on a buffer");
    return tr_leave(&scope,
                    status == TAILRACE_OK ? create(&scope, options, &handle, buffer) : status);
}

static tailrace_status pin_in_place(const tr_scope *scope, void *address, size_t bytes,
                                    tr_block **block)
{
    if (!tr_scope_device(scope)->registers_memory)
        return TR_FAIL(
            TAILRACE_ERROR_UNSUPPORTED,
            "this GPU cannot pin memory that exists; a Tegra can from compute capability 7.2");
    tailrace_status status;
    do
        status = tr_block_register(scope, address, bytes, false, block);
    while (status == TAILRACE_ERROR_OUT_OF_MEMORY &&
           tr_pool_make_room(scope, tr_charge_for(scope, true, bytes), 0));
    return status;
}

static tailrace_status adopt(const tr_scope *scope, void *address, size_t bytes, bool pin,
                             tailrace_buffer **buffer)
{
    tr_place place;
    TR_TRY(scope->backend->locate(address, &place));
    if (place.may_have_holes && bytes <= MAX_BYTES)
        TR_TRY(scope->backend->measure_mapped(address, bytes, &place));
    size_t most = tr_min(place.extent, MAX_BYTES);
    if (bytes == 0 || bytes > most)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "a buffer at %p can have 1 to %zu bytes, not %zu", address, most, bytes);
    if (pin && place.space != TR_SPACE_PAGEABLE)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "%p is %s memory already: wrap it instead",
                       address, tailrace_memory_kind_name(tr_kind_of_space(place.space)));
    if (tr_is_on_other_gpu(scope, place))
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "%p is on device %d: select that one first",
                       address, place.device);

    tailrace_buffer made = {
        .info = {
            .kind = pin ? TAILRACE_MEMORY_PINNED : tr_kind_of_space(place.space),
            .bytes = bytes,
            .row_bytes = bytes,
            .rows = 1,
            .planes = 1,
            .pitch = bytes,
            .plane_pitch = bytes,
            .reason = "It is the caller's memory.",
        }};
    TR_TRY(pin ? pin_in_place(scope, address, bytes, &made.home)
               : tr_block_wrap(scope, address, bytes, place.space, &made.home));
    return publish(scope, &made, buffer);
}

tailrace_status tailrace_buffer_wrap(void *address, size_t bytes, tailrace_buffer **buffer)
{
    TR_REQUIRE(address);
    TR_REQUIRE(buffer);
    tr_scope scope;
    TR_TRY(tr_enter(NULL, &scope));
    return tr_leave(&scope, adopt(&scope, address, bytes, false, buffer));
}

tailrace_status tailrace_buffer_register(void *address, size_t bytes, tailrace_buffer **buffer)
{
    TR_REQUIRE(address);
    TR_REQUIRE(buffer);
    tr_scope scope;
    TR_TRY(tr_enter(NULL, &scope));
    return tr_leave(&scope, adopt(&scope, address, bytes, true, buffer));
}

tailrace_status tr_buffer_enter(const tailrace_buffer *buffer, void *stream, tr_scope *scope,
                                void **handle)
{
    const tr_context *context = &buffer->home->context;
    TR_TRY(tr_context_check(context));
    TR_TRY(tr_stream_enter(stream, scope, handle));
    tailrace_status status = tr_scope_require(scope, context, "buffer");
    if (status == TAILRACE_OK)
        status = tr_refuse_capture(scope, *handle, "work on a buffer");
    return status == TAILRACE_OK ? status : tr_leave(scope, status);
}

tailrace_status tr_buffer_set_fences(const tr_scope *scope, tailrace_buffer *buffer, void *stream)
{
    TR_TRY(tr_block_set_fence(scope, buffer->home, stream));
    return buffer->mirror ? tr_block_set_fence(scope, buffer->mirror, stream) : TAILRACE_OK;
}

static tailrace_status fence_behind(tailrace_buffer *buffer, void *stream)
{
    tr_scope scope;
    void *handle;
    TR_TRY(tr_buffer_enter(buffer, stream, &scope, &handle));
    return tr_leave(&scope, tr_buffer_set_fences(&scope, buffer, handle));
}

static void destroy(tailrace_buffer *buffer, void (*dispose)(tr_block *))
{
    if (!buffer)
        return;
    if (buffer->holder == TR_SIDE_GPU)
        fence_behind(buffer, buffer->holding_stream);
    dispose(buffer->home);
    dispose(buffer->mirror);
    free(buffer);
}

void tailrace_buffer_destroy(tailrace_buffer *buffer)
{
    destroy(buffer, tr_pool_give);
}

void tr_buffer_discard(tailrace_buffer *buffer)
{
    destroy(buffer, tr_pool_discard);
}

tailrace_status tailrace_buffer_destroy_async(tailrace_buffer *buffer, void *stream)
{
    if (buffer)
        TR_TRY(fence_behind(buffer, stream));
    tailrace_buffer_destroy(buffer);
    return TAILRACE_OK;
}

void *tailrace_buffer_host_address(const tailrace_buffer *buffer)
{
    return buffer ? buffer->home->host : NULL;
}

void *tailrace_buffer_device_address(const tailrace_buffer *buffer)
{
    return buffer ? buffer->home->device : NULL;
}

tailrace_status tailrace_buffer_describe(const tailrace_buffer *buffer, tailrace_buffer_info *info)
{
    TR_REQUIRE(buffer);
    TR_REQUIRE(info);
    return TR_SIZED_WRITE(tailrace_buffer_info, &buffer->info, info);
}

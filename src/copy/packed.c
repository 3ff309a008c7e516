/* Packed arrays. One allocation holds the list of chunks, the stored chunks, and the plain bytes
 * that are left after the last whole chunk. */
#include <tailrace/packed.h>

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "backend/stream.h"
#include "base/host.h"
#include "base/options.h"
#include "base/sized.h"
#include "base/team.h"
#include "copy/copy.h"
#include "engine/packing.h"
#include "engine/route.h"
#include "engine/unpack_pinned.h"
#include "memory/pages.h"
#include "memory/pool.h"
#include "transform/pack.h"

#define CHUNK ((size_t)TR_PACKED_CHUNK_BYTES)

struct tailrace_packed {
    tailrace_packed_info info;
    tr_block *block;
    const char *memory;
    const tr_packed_chunk *chunks; /* NULL if all of it is plain */
    size_t count;
};

/* The source is packed twice: to learn each chunk's size, and then into memory of the right size.
 */
typedef struct packing {
    const char *src;
    tr_pack_format format;
    tr_packed_chunk *chunks;
    char *memory; /* NULL the first time */
    atomic_bool source_changed;
} packing;

static void pack_chunk(void *context, size_t index)
{
    packing *p = context;
    tr_packed_chunk *chunk = &p->chunks[index];
    const uint32_t room = chunk->stored_bytes;
    alignas(TR_PACKED_ALIGNMENT) char stored[CHUNK];
    tr_pack_chunk(p->format, stored, p->src + index * CHUNK, false, chunk);
    if (!p->memory)
        return;
    if (chunk->stored_bytes != room) {
        atomic_store(&p->source_changed, true);
        return;
    }
    tr_copy_loop_run(tr_copy_loop_best(), p->memory + chunk->from, 0, stored, 0, room, 1);
    tr_copy_loop_fence();
}

/* Gives the bytes that the list and the chunks take. */
static size_t place_chunks(tr_packed_chunk *chunks, size_t count)
{
    size_t at = tr_round_up(count * sizeof *chunks, TR_PACKED_ALIGNMENT);
    for (size_t i = 0; i < count; at += chunks[i++].stored_bytes) {
        chunks[i].from = at;
        chunks[i].to = i * CHUNK;
    }
    return at;
}

/* Not from the pool, whose rounded sizes would take back much of what packing saves. */
static tailrace_status allocate(const tr_scope *scope, tailrace_packed *packed,
                                tailrace_memory_kind kind)
{
    const tr_block_request request = {TR_ALLOCATE_PINNED,
                                      .bytes = tr_max(packed->info.stored_bytes, 1)};
    packed->info.kind = TAILRACE_MEMORY_PINNED;
    if (kind != TAILRACE_MEMORY_PAGEABLE) {
        const tailrace_status status = tr_pool_bypass(scope, &request, &packed->block);
        if (status != TAILRACE_ERROR_OUT_OF_MEMORY || kind == TAILRACE_MEMORY_PINNED)
            return status;
    }
    packed->info.kind = TAILRACE_MEMORY_PAGEABLE;
    return tr_block_map(scope, request.bytes, &packed->block);
}

static tailrace_status fill(tailrace_packed *packed, packing *p, tailrace_memory_kind kind)
{
    tr_team_run(pack_chunk, p, packed->count, TR_MAX_THREADS);
    size_t chunk_bytes = place_chunks(p->chunks, packed->count);
    if (chunk_bytes >= packed->count * CHUNK)
        chunk_bytes = packed->count = 0;
    const size_t rest = packed->info.bytes - packed->count * CHUNK;
    packed->info.stored_bytes = chunk_bytes + rest;

    tr_scope scope;
    TR_TRY(tr_enter(NULL, &scope));
    TR_TRY(tr_leave(&scope, allocate(&scope, packed, kind)));
    packed->memory = p->memory = packed->block->host;
    if (packed->count > 0) {
        tr_team_run(pack_chunk, p, packed->count, TR_MAX_THREADS);
        packed->chunks = memcpy(p->memory, p->chunks, packed->count * sizeof *p->chunks);
    }
    if (atomic_load(&p->source_changed))
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the source changed while it was packed");
    if (rest > 0)
        memcpy(p->memory + chunk_bytes, p->src + packed->count * CHUNK, rest);
    return TAILRACE_OK;
}

static tr_pack_format format_of(tailrace_dtype dtype)
{
    switch (dtype) {
    case TAILRACE_DTYPE_BFLOAT16:
        return TR_PACK_BFLOAT16;
    case TAILRACE_DTYPE_FLOAT16:
        return TR_PACK_FLOAT16;
    case TAILRACE_DTYPE_FLOAT32:
        return TR_PACK_FLOAT32;
    default:
        return TR_PACK_PLAIN;
    }
}

static tailrace_status check_options(const tailrace_pack_options *options)
{
    const tailrace_status invalid = TAILRACE_ERROR_INVALID_ARGUMENT;
    if (options->kind != TAILRACE_MEMORY_AUTO && options->kind != TAILRACE_MEMORY_PINNED &&
        options->kind != TAILRACE_MEMORY_PAGEABLE)
        return TR_FAIL(invalid, "a packed array is kept in pinned or pageable memory");
    if (!tailrace_dtype_name(options->dtype))
        return TR_FAIL(invalid, "%d is no dtype", (int)options->dtype);
    if (options->bytes == 0)
        return TAILRACE_OK;
    tr_scope scope;
    tr_place place = {0};
    TR_TRY(tr_enter(NULL, &scope));
    TR_TRY(
        tr_leave(&scope, tr_range_locate(&scope, options->src, options->bytes, "source", &place)));
    if (!tr_space_is_host(place.space))
        return TR_FAIL(invalid, "the CPU packs, so the source must be host memory");
    return TAILRACE_OK;
}

tailrace_status tailrace_pack(const tailrace_pack_options *options, tailrace_packed **packed)
{
    TR_REQUIRE(options);
    TR_REQUIRE(packed);
    tailrace_pack_options wanted;
    TR_TRY(TR_SIZED_READ(tailrace_pack_options, options, &wanted));
    TR_TRY(check_options(&wanted));

    packing p = {wanted.src, .format = format_of(wanted.dtype)};
    const size_t count = p.format == TR_PACK_PLAIN ? 0 : wanted.bytes / CHUNK;
    p.chunks = calloc(count + 1, sizeof *p.chunks);
    tailrace_packed *made = malloc(sizeof *made);
    if (made)
        *made = (tailrace_packed){.info.bytes = wanted.bytes, .count = count};
    const tailrace_status status =
        made && p.chunks ? fill(made, &p, wanted.kind)
                         : TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory to pack an array");
    free(p.chunks);
    if (status == TAILRACE_OK)
        *packed = made;
    else
        tailrace_packed_destroy(made);
    return status;
}

typedef struct unpack_call {
    const tr_scope *scope;
    const tailrace_packed *packed;
    char *dst;
    void *stream;
} unpack_call;

static void stage_stored_chunk(const void *contents, size_t index, char *staged,
                               tr_packed_chunk *chunk)
{
    const unpack_call *call = contents;
    *chunk = call->packed->chunks[index];
    tr_copy_loop_run(tr_copy_loop_best(), staged, 0, call->packed->memory + chunk->from, 0,
                     chunk->stored_bytes, 1);
    chunk->to += (uintptr_t)call->dst;
}

static tailrace_status unpack_on_cpu(const void *contents, tr_section section,
                                     const tr_copy_loop *loop)
{
    (void)loop;
    const unpack_call *call = contents;
    char *dst = section.staged ? section.staged : call->dst + section.offset;
    for (size_t at = 0; at < section.bytes; at += CHUNK) {
        const tr_packed_chunk *chunk = &call->packed->chunks[(section.offset + at) / CHUNK];
        tr_unpack_chunk(dst + at, call->packed->memory + chunk->from, chunk);
    }
    return TAILRACE_OK;
}

static tailrace_status send_plain(const void *contents, const tr_backend *backend,
                                  tr_section section)
{
    const unpack_call *call = contents;
    return backend->copy_async(call->dst + section.offset, section.staged, section.bytes,
                               call->stream);
}

/* The way to the host, and to a GPU whenever the kernel cannot serve. */
static tailrace_status unpack_by_team(const unpack_call *call, bool to_host)
{
    const size_t bytes = call->packed->count * CHUNK;
    const tr_transfer transfer = {bytes, bytes,         true,       call->stream,
                                  NULL,  unpack_on_cpu, send_plain, call};
    const tr_copy_plan plan = tr_plan_convert(to_host ? NULL : tr_scope_device(call->scope),
                                              tr_host_get()->threads, bytes);
    TR_TRY(call->scope->backend->stream_await_turn(call->stream));
    if (!to_host)
        return tr_stage_or_bounce(call->scope, &transfer, plan);
    tr_pages_prepare(call->dst, bytes);
    tr_route_add(TAILRACE_ROUTE_HOST, bytes);
    return tr_move_on_host(&transfer, &plan);
}

static tailrace_status unpack_through_ring(const unpack_call *call, bool *done)
{
    const size_t bytes = call->packed->count * CHUNK;
    const tr_copy_plan plan =
        tr_plan_convert(tr_scope_device(call->scope), tr_host_get()->threads, bytes);
    tr_lease lease;
    TR_TRY(call->scope->backend->stream_await_turn(call->stream));
    if (plan.route != TAILRACE_ROUTE_STAGED ||
        tr_ring_lease(call->scope, bytes, plan.staging_bytes, &lease) != TAILRACE_ROUTE_STAGED)
        return TAILRACE_OK;
    const tr_packed_transfer transfer = {call->packed->count, bytes, call->stream, NULL,
                                         stage_stored_chunk,  call};
    TR_TRY(tr_stage_packed(call->scope, &transfer, &lease, done));
    if (!*done)
        tr_ring_release(&lease);
    return TAILRACE_OK;
}

static tailrace_status unpack_from_pinned(const unpack_call *call, bool *done)
{
    const tailrace_status status = tr_unpack_pinned(call->scope, call->dst, call->packed->memory,
                                                    call->packed->count, call->stream);
    *done = status == TAILRACE_OK;
    return status == TAILRACE_ERROR_UNSUPPORTED ? TAILRACE_OK : status;
}

static tailrace_status unpack_chunks(const unpack_call *call, tr_place dst)
{
    bool done = false;
    if (tr_kernel_reaches(call->scope, dst))
        TR_TRY(call->packed->info.kind == TAILRACE_MEMORY_PINNED
                   ? unpack_from_pinned(call, &done)
                   : unpack_through_ring(call, &done));
    if (done)
        tr_route_add(TAILRACE_ROUTE_PACKED, call->packed->count * CHUNK);
    return done ? TAILRACE_OK : unpack_by_team(call, tr_space_is_host(dst.space));
}

static tailrace_status unpack(const unpack_call *call)
{
    const tailrace_packed *packed = call->packed;
    tr_place dst;
    TR_TRY(tr_refuse_capture(call->scope, call->stream, "a packed array"));
    if (packed->info.kind == TAILRACE_MEMORY_PINNED)
        TR_TRY(tr_context_check(&packed->block->context));
    TR_TRY(tr_range_locate(call->scope, call->dst, packed->info.bytes, "destination", &dst));
    TR_TRY(tr_await_other_gpu(call->scope, dst, call->stream));
    if (packed->count > 0)
        TR_TRY(unpack_chunks(call, dst));
    const size_t rest = packed->info.bytes - packed->count * CHUNK;
    return tailrace_memcpy_async(call->dst + packed->count * CHUNK,
                                 packed->memory + packed->info.stored_bytes - rest, rest,
                                 call->stream);
}

tailrace_status tailrace_unpack(void *dst, const tailrace_packed *packed, void *stream)
{
    TR_REQUIRE(packed);
    if (packed->info.bytes == 0)
        return TAILRACE_OK;
    tr_scope scope;
    unpack_call call = {&scope, packed, dst, NULL};
    TR_TRY(tr_stream_enter(stream, &scope, &call.stream));
    return tr_leave(&scope, unpack(&call));
}

tailrace_status tailrace_packed_describe(const tailrace_packed *packed, tailrace_packed_info *info)
{
    TR_REQUIRE(packed);
    TR_REQUIRE(info);
    return TR_SIZED_WRITE(tailrace_packed_info, &packed->info, info);
}

void tailrace_packed_destroy(tailrace_packed *packed)
{
    if (packed)
        tr_block_free(packed->block);
    free(packed);
}

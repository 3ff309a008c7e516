/* A copy engine brings the stored bytes into two slots of scratch memory in turn, and the kernel
 * unpacks one slot while the other fills. The kernel can also read the host's memory itself, but is
 * then up to a tenth slower, and holds its part of the GPU for the whole time. */
#include "engine/unpack_pinned.h"

#include "base/error.h"
#include "memory/scratch.h"

#define SLOTS 2

/* The last slot is unpacked with the link idle, so a slot is a small share of the whole. */
#define MIN_PIECES 8
#define MIN_SLOT_BYTES (1 * TR_MIB)
#define MAX_SLOT_BYTES (16 * TR_MIB)

typedef struct unpacking {
    const tr_backend *backend;
    const char *memory;
    const tr_packed_chunk *chunks;
    tr_unpack_argument in_place; /* with the device's addresses */
    void *stream;

    char *scratch;
    size_t slot_bytes;
    void *copy_stream;
    void *arrived;
    void *emptied[SLOTS];
} unpacking;

static size_t end_of(const tr_packed_chunk *chunk)
{
    return chunk->from + chunk->stored_bytes;
}

static tailrace_status pass_piece(const unpacking *u, size_t first, size_t end, size_t slot)
{
    const tr_backend *backend = u->backend;
    const size_t from = u->chunks[first].from;
    char *scratch = u->scratch + slot * u->slot_bytes;
    TR_TRY(backend->stream_wait_event(u->copy_stream, u->emptied[slot]));
    TR_TRY(backend->copy_async(scratch, u->memory + from, end_of(&u->chunks[end - 1]) - from,
                               u->copy_stream));
    TR_TRY(backend->event_record(u->arrived, u->copy_stream));
    TR_TRY(backend->stream_wait_event(u->stream, u->arrived));
    const tr_unpack_argument piece = {u->in_place.dst, (const char *)((uintptr_t)scratch - from),
                                      u->in_place.chunks + first, end - first};
    TR_TRY(tr_unpack_enqueue(&piece, u->stream));
    return backend->event_record(u->emptied[slot], u->stream);
}

static tailrace_status pass_all(unpacking *u)
{
    TR_TRY(u->backend->stream_create(&(tailrace_stream_options){.non_blocking = true},
                                     &u->copy_stream));
    TR_TRY(u->backend->event_create(0, &u->arrived));
    for (size_t slot = 0; slot < SLOTS; slot++) {
        TR_TRY(u->backend->event_create(0, &u->emptied[slot]));
        TR_TRY(u->backend->event_record(u->emptied[slot], u->stream));
    }
    for (size_t first = 0, end = 0, piece = 0; end < u->in_place.count; first = end, piece++) {
        while (end < u->in_place.count &&
               end_of(&u->chunks[end]) - u->chunks[first].from <= u->slot_bytes)
            end++;
        TR_TRY(pass_piece(u, first, end, piece % SLOTS));
    }
    return TAILRACE_OK;
}

static tailrace_status pass_through_scratch(unpacking *u)
{
    const tailrace_status status = pass_all(u);
    if (u->copy_stream) {
        if (status != TAILRACE_OK) /* a copy may be writing the scratch memory */
            tr_stream_settle(u->backend, u->copy_stream, status);
        u->backend->stream_destroy(u->copy_stream);
    }
    for (size_t slot = 0; slot < SLOTS && u->emptied[slot]; slot++)
        u->backend->event_destroy(u->emptied[slot]);
    if (u->arrived)
        u->backend->event_destroy(u->arrived);
    return status;
}

tailrace_status tr_unpack_pinned(const tr_scope *scope, void *dst, const char *memory, size_t count,
                                 void *stream)
{
    void *on_device;
    TR_TRY(scope->backend->device_address((void *)memory, &on_device));
    unpacking u = {scope->backend,
                   memory,
                   (const void *)memory,
                   {(uintptr_t)dst, on_device, on_device, count},
                   .stream = stream};
    const size_t share = end_of(&u.chunks[count - 1]) / MIN_PIECES;
    u.slot_bytes = tr_min(tr_round_up(share, TR_PACKED_CHUNK_BYTES), MAX_SLOT_BYTES);

    const tailrace_device_info *device = tr_scope_device(scope);
    tailrace_buffer *scratch;
    if (u.slot_bytes < MIN_SLOT_BYTES || device->integrated ||
        tr_scratch_take(SLOTS * u.slot_bytes, stream, &scratch) != TAILRACE_OK)
        return tr_unpack_enqueue(&u.in_place, stream);
    u.scratch = tailrace_buffer_device_address(scratch);
    return tr_scratch_drop(scratch, stream, pass_through_scratch(&u));
}

#include "copy/relay.h"

#include "base/error.h"
#include "engine/box.h"

#define PIECES 4

typedef struct relay {
    const tr_backend *backend;
    tr_copy down; /* on a stream of ours */
    tr_copy up;   /* on the caller's */
    void *arrived;
    void *gone[PIECES]; /* for each part of the window: its last piece has gone up */
} relay;

static tailrace_status pass_piece(const relay *r, tr_section piece, void *gone)
{
    const tr_backend *backend = r->backend;
    TR_TRY(backend->stream_wait_event(r->down.stream, gone));
    TR_TRY(tr_leg_enqueue(backend, &r->down, piece));
    TR_TRY(backend->event_record(r->arrived, r->down.stream));
    TR_TRY(backend->stream_wait_event(r->up.stream, r->arrived));
    TR_TRY(tr_leg_enqueue(backend, &r->up, piece));
    return backend->event_record(gone, r->up.stream);
}

static tailrace_status pass_all(relay *r, size_t bytes, const tr_lease *lease)
{
    TR_TRY(r->backend->event_create(false, &r->arrived));
    for (size_t i = 0; i < PIECES; i++)
        TR_TRY(r->backend->event_create(false, &r->gone[i]));

    size_t step = lease->bytes / PIECES;
    for (size_t offset = 0; offset < bytes; offset += step) {
        size_t part = offset / step % PIECES;
        tr_section piece = {offset, tr_min(step, bytes - offset), lease->start + part * step};
        TR_TRY(pass_piece(r, piece, r->gone[part]));
    }
    return r->backend->stream_wait(r->up.stream);
}

tailrace_status tr_relay(const tr_scope *scope, const tr_copy *copy, const tr_lease *lease)
{
    const tr_backend *backend = scope->backend;
    relay r = {.backend = backend, .down = tr_leg_inward(copy), .up = tr_leg_outward(copy)};
    tailrace_status status =
        backend->stream_create(&(tailrace_stream_options){.non_blocking = true}, &r.down.stream);
    if (status != TAILRACE_OK) {
        tr_ring_release(lease);
        return status;
    }

    status = pass_all(&r, tr_extent_bytes(copy->extent), lease);
    if (status == TAILRACE_OK)
        tr_ring_release(lease);
    else
        tr_ring_release_after(scope, lease, (void *[]){r.down.stream, r.up.stream}, 2);
    for (size_t i = 0; i < PIECES && r.gone[i]; i++)
        backend->event_destroy(r.gone[i]);
    if (r.arrived)
        backend->event_destroy(r.arrived);
    backend->stream_destroy(r.down.stream);
    return status;
}

#include "copy/relay.h"

#include "base/error.h"
#include "copy/half.h"

#define PIECES 4

typedef struct relay {
    const tr_backend *backend;
    tr_half down;
    tr_half up;
    void *own_stream;     /* for the way down */
    void *callers_stream; /* for the way up */
    void *arrived;
    void *gone[PIECES]; /* for each part of the lease: its last piece has gone up */
} relay;

static tailrace_status pass_piece(const relay *r, tr_section piece, void *gone)
{
    const tr_backend *backend = r->backend;
    TR_TRY(backend->stream_wait_event(r->own_stream, gone));
    TR_TRY(tr_half_enqueue(&r->down, backend, piece, r->own_stream));
    TR_TRY(backend->event_record(r->arrived, r->own_stream));
    TR_TRY(backend->stream_wait_event(r->callers_stream, r->arrived));
    TR_TRY(tr_half_enqueue(&r->up, backend, piece, r->callers_stream));
    return backend->event_record(gone, r->callers_stream);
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
    return r->backend->stream_wait(r->callers_stream);
}

tailrace_status tr_relay(const tr_scope *scope, const tr_copy *copy, const tr_lease *lease)
{
    const tr_backend *backend = scope->backend;
    tr_nd nd;
    tr_nd_from_copy(copy, &nd);
    relay r = {.backend = backend,
               .down = tr_half_of(&nd, TR_SRC),
               .up = tr_half_of(&nd, TR_DST),
               .callers_stream = copy->stream};
    tailrace_status status =
        backend->stream_create(&(tailrace_stream_options){.non_blocking = true}, &r.own_stream);
    if (status != TAILRACE_OK) {
        tr_ring_release(lease);
        return status;
    }

    status = pass_all(&r, tr_extent_bytes(copy->extent), lease);
    if (status == TAILRACE_OK)
        tr_ring_release(lease);
    else
        tr_ring_release_after(scope, lease, (void *[]){r.own_stream, r.callers_stream}, 2);
    for (size_t i = 0; i < PIECES && r.gone[i]; i++)
        backend->event_destroy(r.gone[i]);
    if (r.arrived)
        backend->event_destroy(r.arrived);
    backend->stream_destroy(r.own_stream);
    return status;
}

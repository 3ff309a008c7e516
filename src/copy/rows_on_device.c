#include "copy/rows_on_device.h"

#include <stdlib.h>
#include <string.h>

#include <tailrace/copy.h>

#include "copy/rows_fault.h"
#include "copy/rows_on_host.h"
#include "engine/route.h"
#include "memory/scratch.h"

/* A row takes up to 48 bytes of scratch memory, so these two stay within 64 MiB. Both are halved
 * while the device's memory is short. */
#define MAX_PART_ROWS ((size_t)1 << 18)
#define MAX_SLAB (48 * TR_MIB)
#define MAX_HALVINGS 6

/* Progress is reported after each launch, which moves at most this. */
#define LAUNCH_BYTES (256 * TR_MIB)

typedef struct scratch {
    tailrace_buffer *buffer;
    size_t part_rows;
    size_t slab_bytes; /* a multiple of any unit */
    size_t claim_bits;
    size_t claim_bytes;

    char *slab;
    tr_rows_move *moves;
    tr_rows_fault *fault;
    uint64_t *claims;
    int64_t *indices; /* from the host: `part_rows` for each end */
} scratch;

static tailrace_status try_scratch(const tr_rows_call *call, const tr_rows *rows, scratch *s)
{
    for (s->claim_bits = 1; (size_t)1 << s->claim_bits < 2 * s->part_rows;)
        s->claim_bits++;
    s->claim_bytes = rows->dst.indices ? sizeof *s->claims << s->claim_bits : 0;
    const size_t bytes = s->slab_bytes + sizeof *s->fault + s->claim_bytes +
                         s->part_rows * (sizeof *s->moves + 2 * sizeof *s->indices);
    TR_TRY(tr_scratch_take(bytes, call->stream, &s->buffer));

    s->slab = tailrace_buffer_device_address(s->buffer);
    s->moves = (tr_rows_move *)(s->slab + s->slab_bytes);
    s->fault = (tr_rows_fault *)(s->moves + s->part_rows);
    s->claims = (uint64_t *)(s->fault + 1);
    s->indices = (int64_t *)((char *)s->claims + s->claim_bytes);
    return TAILRACE_OK;
}

static tailrace_status take_scratch(const tr_rows_call *call, const tr_rows *rows, bool with_slab,
                                    scratch *s)
{
    for (unsigned halvings = 0;; halvings++) {
        s->part_rows = tr_min(rows->count, MAX_PART_ROWS >> halvings);
        const size_t slab_bytes = tr_min(s->part_rows * rows->width, MAX_SLAB >> halvings);
        s->slab_bytes = with_slab ? tr_round_up(slab_bytes, TR_ROWS_MAX_UNIT) : 0;
        const tailrace_status status = try_scratch(call, rows, s);
        if (status != TAILRACE_ERROR_OUT_OF_MEMORY || halvings == MAX_HALVINGS)
            return status;
    }
}

/* A call that only enqueues must be done with the host's indices when it returns, and must not wait
 * for its stream. So it sends a pinned copy of them, and waits only if there is no room for that.
 */
static tailrace_status send_indices(const tr_rows_call *call, void *device, const void *host,
                                    size_t bytes)
{
    if (!call->only_enqueues)
        return tailrace_memcpy_async(device, host, bytes, call->stream);

    const tr_backend *backend = call->scope->backend;
    const tailrace_buffer_options options = {sizeof options, bytes, .kind = TAILRACE_MEMORY_PINNED};
    tailrace_buffer *pinned;
    if (tailrace_buffer_create_async(&options, call->stream, &pinned) != TAILRACE_OK) {
        TR_TRY(tailrace_memcpy_async(device, host, bytes, call->stream));
        return backend->stream_wait(call->stream);
    }
    const void *kept = memcpy(tailrace_buffer_host_address(pinned), host, bytes);
    return tr_scratch_drop(pinned, call->stream,
                           backend->copy_async(device, kept, bytes, call->stream));
}

static tailrace_status clear(const tr_rows_call *call, void *device, size_t bytes)
{
    const tr_fill zeros = {{device, bytes, bytes}, {bytes, 1, 1}, 0, 4, call->stream};
    return bytes > 0 ? call->scope->backend->fill(&zeros) : TAILRACE_OK;
}

/* Enqueues the making of a part's moves. */
static tailrace_status resolve(const tr_rows_call *call, const tr_rows *part, const scratch *s,
                               tr_rows_fault *fault)
{
    tr_rows_resolve_argument argument = {*part, s->moves, fault, s->claims, s->claim_bits};
    for (tr_end each = TR_DST; each <= TR_SRC; each++) {
        tr_rows_end *end = tr_rows_at(&argument.rows, each);
        if (!end->indices || call->indices_on_gpu[each])
            continue;
        int64_t *sent = s->indices + each * s->part_rows;
        TR_TRY(send_indices(call, sent, end->indices, part->count * end->index_bytes));
        end->indices = sent;
    }
    TR_TRY(clear(call, s->claims, s->claim_bytes));
    return tr_rows_enqueue_resolve(&argument, call->stream);
}

/* For bytes of a part that has been resolved. */
static tr_rows_move_argument describe_move(const tr_rows *part, const scratch *s, size_t first,
                                           size_t bytes)
{
    const uintptr_t dst = (uintptr_t)part->dst.start;
    const uintptr_t src = (uintptr_t)part->src.start;
    const size_t bits =
        TR_ROWS_MAX_UNIT | part->width | dst | src | part->dst.pitch | part->src.pitch;
    const size_t unit = bits & -bits;
    return (tr_rows_move_argument){
        dst, src, s->moves, unit, part->width / unit, first / unit, (first + bytes) / unit};
}

static tailrace_status move_parts(const tr_rows_call *call, const tr_rows *rows, const scratch *s,
                                  bool over_link, tr_rows_fault *fault)
{
    for (size_t first = 0; first < rows->count; first += s->part_rows) {
        const tr_rows part = tr_rows_part(*rows, first, s->part_rows);
        TR_TRY(resolve(call, &part, s, fault));
        for (size_t at = 0, all = part.count * part.width; at < all; at += LAUNCH_BYTES) {
            const size_t bytes = tr_min(all - at, LAUNCH_BYTES);
            const tr_rows_move_argument move = describe_move(&part, s, at, bytes);
            TR_TRY(tr_rows_enqueue_move(&move, over_link, call->stream));
            TR_TRY(tr_meter_add(call->meter, bytes));
        }
    }
    tr_route_add(TAILRACE_ROUTE_NOT_PAGEABLE, rows->count * rows->width);
    return TAILRACE_OK;
}

/* A blocking call keeps its fault in its own scratch memory, where no other thread can take it. */
static tailrace_status fetch_fault(const tr_rows_call *call, const scratch *s)
{
    tr_rows_fault fault;
    TR_TRY(tailrace_memcpy_async(&fault, s->fault, sizeof fault, call->stream));
    return fault.array != 0 ? tr_rows_fail(fault) : TAILRACE_OK;
}

static tailrace_status move_and_check(const tr_rows_call *call, const tr_rows *rows,
                                      const scratch *s, bool over_link)
{
    if (!call->indices_on_gpu[TR_DST] && !call->indices_on_gpu[TR_SRC]) /* they were checked */
        return move_parts(call, rows, s, over_link, s->fault);
    if (call->only_enqueues) {
        tr_rows_fault *pending;
        TR_TRY(tr_rows_pending_fault(call->scope, &pending));
        return move_parts(call, rows, s, over_link, pending);
    }
    TR_TRY(clear(call, s->fault, sizeof *s->fault));
    TR_TRY(move_parts(call, rows, s, over_link, s->fault));
    return fetch_fault(call, s);
}

tailrace_status tr_rows_move_by_kernel(const tr_rows_call *call, const tr_rows *rows,
                                       bool over_link)
{
    scratch s;
    TR_TRY(take_scratch(call, rows, false, &s));
    return tr_scratch_drop(s.buffer, call->stream, move_and_check(call, rows, &s, over_link));
}

/* A slab is a run of the part's bytes, so it may start and end inside a row. */
static tailrace_status cross_slabs(const tr_rows_call *call, const tr_rows *part, tr_end host,
                                   const uint64_t *repeats, const scratch *s)
{
    const tr_rows on_device = tr_rows_dense_at(*part, host, s->slab);
    TR_TRY(clear(call, s->fault, sizeof *s->fault));
    TR_TRY(resolve(call, &on_device, s, s->fault));
    /* If an index has gone bad since its check, the slab's stale bytes must not reach the host. */
    if (host == TR_DST)
        TR_TRY(fetch_fault(call, s));
    for (size_t at = 0, all = part->count * part->width; at < all; at += s->slab_bytes) {
        const tr_section slab = {at, tr_min(all - at, s->slab_bytes), s->slab};
        tr_rows_move_argument move = describe_move(&on_device, s, at, slab.bytes);
        if (host == TR_DST) {
            move.dst -= at;
            TR_TRY(tr_rows_enqueue_move(&move, false, call->stream));
        }
        TR_TRY(tr_rows_stage(call, part, host, repeats, slab));
        if (host == TR_SRC) {
            move.src -= at;
            TR_TRY(tr_rows_enqueue_move(&move, false, call->stream));
        }
    }
    return TAILRACE_OK;
}

/* `s` is NULL if the device's rows are dense. */
static tailrace_status cross_part(const tr_rows_call *call, tr_rows part, tr_end host,
                                  const scratch *s)
{
    uint64_t *repeats = NULL;
    if (host == TR_DST)
        TR_TRY(tr_rows_find_repeats(&part, &repeats));
    const tr_section all = {0, part.count * part.width,
                            tr_rows_at(&part, tr_other_end(host))->start};
    const tailrace_status status = s ? cross_slabs(call, &part, host, repeats, s)
                                     : tr_rows_stage(call, &part, host, repeats, all);
    free(repeats);
    return status;
}

tailrace_status tr_rows_cross(const tr_rows_call *call, const tr_rows *rows, tr_end host)
{
    if (tr_rows_are_dense(host == TR_SRC ? &rows->dst : &rows->src, rows->width))
        return cross_part(call, *rows, host, NULL);

    scratch s;
    const tr_rows on_device = tr_rows_dense_at(*rows, host, NULL);
    TR_TRY(take_scratch(call, &on_device, true, &s));
    tailrace_status status = TAILRACE_OK;
    for (size_t first = 0; first < rows->count && status == TAILRACE_OK; first += s.part_rows)
        status = cross_part(call, tr_rows_part(*rows, first, s.part_rows), host, &s);
    return tr_scratch_drop(s.buffer, call->stream, status);
}

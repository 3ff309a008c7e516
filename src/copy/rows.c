/* tailrace_memcpy_rows: check the arguments, find out what memory they are in, and pick the way. */
#include <tailrace/rows.h>

#include <stdlib.h>

#include "backend/stream.h"
#include "base/sized.h"
#include "copy/copy.h"
#include "copy/rows_fault.h"
#include "copy/rows_on_device.h"
#include "copy/rows_on_host.h"

/* Rows pass between two GPUs through this much of the host's memory, or through one row. */
#define RELAY_BYTES (64 * TR_MIB)

/* No address space is larger. Only rows of no width could otherwise be more. */
#define MAX_ROWS ((size_t)1 << 56)

static const char *const end_names[] = {[TR_DST] = "destination", [TR_SRC] = "source"};
static const char *const list_names[] = {
    [TR_DST] = "destination's index list", [TR_SRC] = "source's index list"};

/* Without bytes in both arrays, all that is left to do is to check the indices. */
static bool has_bytes(const tr_rows *rows)
{
    return rows->width > 0 && rows->dst.rows > 0 && rows->src.rows > 0;
}

static tailrace_status check_end(tr_rows *rows, tr_end which)
{
    const tailrace_status invalid = TAILRACE_ERROR_INVALID_ARGUMENT;
    const char *name = end_names[which];
    tr_rows_end *end = tr_rows_at(rows, which);
    if (!end->indices) {
        if (end->rows < rows->count)
            return TR_FAIL(invalid, "the %s has %zu rows and no indices, but %zu are to be copied",
                           name, end->rows, rows->count);
        end->rows = rows->count;
    } else if (end->index_bytes != sizeof(int32_t) && end->index_bytes != sizeof(int64_t)) {
        return TR_FAIL(invalid, "the %s's indices have %zu bytes each, not 4 or 8", name,
                       end->index_bytes);
    } else if ((uintptr_t)end->indices % end->index_bytes != 0) {
        return TR_FAIL(invalid, "the %s's indices at %p are not aligned", name, end->indices);
    }
    if (end->rows > MAX_ROWS)
        return TR_FAIL(invalid, "the %s's %zu rows are past the limit of %zu", name, end->rows,
                       MAX_ROWS);
    if (end->pitch == 0 || (end->rows == 1 && end->pitch < rows->width))
        end->pitch = rows->width;
    const tailrace_extent extent = {rows->width, end->rows, 1};
    return tr_extent_is_empty(extent)
               ? TAILRACE_OK
               : tr_view_check((tr_view){end->start, end->pitch, 0}, extent, name);
}

static bool reaches_into(const tr_rows *rows, const void *start, size_t bytes)
{
    const uintptr_t dst = (uintptr_t)rows->dst.start;
    const uintptr_t other = (uintptr_t)start;
    return other < dst ? dst - other < bytes : other - dst < tr_rows_reach(&rows->dst, rows->width);
}

/* Two sets of columns of one array interleave, but share no byte. */
static bool are_other_columns(const tr_rows *rows)
{
    const uintptr_t dst = (uintptr_t)rows->dst.start;
    const uintptr_t src = (uintptr_t)rows->src.start;
    const size_t pitch = rows->dst.pitch;
    const size_t shift = (tr_max(dst, src) - tr_min(dst, src)) % pitch;
    return pitch == rows->src.pitch && shift >= rows->width && pitch - shift >= rows->width;
}

static tailrace_status check_apart(tr_rows *rows)
{
    if (reaches_into(rows, rows->src.start, tr_rows_reach(&rows->src, rows->width)) &&
        !are_other_columns(rows))
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "the destination at %p overlaps its source at %p", (void *)rows->dst.start,
                       (void *)rows->src.start);
    for (tr_end each = TR_DST; each <= TR_SRC; each++) {
        const tr_rows_end *end = tr_rows_at(rows, each);
        if (end->indices && reaches_into(rows, end->indices, rows->count * end->index_bytes))
            return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the destination overlaps the %s",
                           list_names[each]);
    }
    return TAILRACE_OK;
}

static tailrace_status check_rows(tr_rows *rows)
{
    if (rows->count > PTRDIFF_MAX / tr_max(rows->width, sizeof(int64_t)))
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the size of %zu rows of %zu overflows",
                       rows->count, rows->width);
    TR_TRY(check_end(rows, TR_DST));
    TR_TRY(check_end(rows, TR_SRC));
    return has_bytes(rows) ? check_apart(rows) : TAILRACE_OK;
}

/* Where the arguments are, by tr_end. */
typedef struct places {
    tr_place arrays[2];
    tr_place lists[2];
    tr_rows for_kernel; /* a start is NULL if a kernel cannot reach that array */
} places;

static tailrace_status locate_end(const tr_scope *scope, tr_end which, places *found)
{
    const tr_rows *rows = &found->for_kernel;
    tr_rows_end *end = tr_rows_at(&found->for_kernel, which);
    if (end->indices)
        TR_TRY(tr_range_locate(scope, end->indices, rows->count * end->index_bytes,
                               list_names[which], &found->lists[which]));
    if (!has_bytes(rows))
        return TAILRACE_OK;

    tr_place *place = &found->arrays[which];
    const size_t reach = tr_rows_reach(end, rows->width);
    TR_TRY(tr_range_locate(scope, end->start, reach, end_names[which], place));
    if (!tr_space_is_host(place->space))
        return TAILRACE_OK;
    /* Memory that is pinned only in part, or not for this GPU, is ordinary memory to us. */
    void *mapped;
    const bool is_mapped = place->space == TR_SPACE_PINNED && reach <= place->extent &&
                           scope->backend->device_address(end->start, &mapped) == TAILRACE_OK;
    end->start = is_mapped ? mapped : NULL;
    return TAILRACE_OK;
}

static bool kernel_reaches(const tr_scope *scope, const places *found)
{
    return found->for_kernel.dst.start && found->for_kernel.src.start &&
           !(tr_space_is_host(found->arrays[TR_DST].space) &&
             tr_space_is_host(found->arrays[TR_SRC].space)) &&
           !tr_is_elsewhere(scope, found->arrays[TR_DST]) &&
           !tr_is_elsewhere(scope, found->arrays[TR_SRC]);
}

/* Checks an end's indices, unless a kernel is to. Those on a GPU are fetched first, into memory
 * from malloc. */
static tailrace_status take_indices(const tr_rows_call *call, tr_rows *rows, tr_end which,
                                    tr_place place, void **fetched)
{
    if (call->indices_on_gpu[which])
        return TAILRACE_OK;
    if (!tr_space_is_host(place.space)) {
        tr_rows_end *end = tr_rows_at(rows, which);
        const size_t bytes = rows->count * end->index_bytes;
        *fetched = malloc(bytes);
        if (!*fetched)
            return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for %zu indices", rows->count);
        TR_TRY(tr_await_other_gpu(call->scope, place, call->stream));
        TR_TRY(tailrace_memcpy_async(*fetched, end->indices, bytes, call->stream));
        end->indices = *fetched;
    }
    return tr_rows_check_indices(*rows, which);
}

// NOLINTBEGIN(misc-no-recursion): each inner copy has one GPU, its own, and so recurses no further.

static tailrace_status copy_rows(tr_rows_call *call, const tr_rows *rows);

/* A kernel must run on the GPU that has the memory, so this works in that GPU's default stream. */
static tailrace_status copy_on_gpu(const tr_rows_call *call, const tr_rows *rows, int device,
                                   tr_meter *meter)
{
    if (device == call->scope->device)
        return copy_rows(&(tr_rows_call){call->scope, call->stream, .meter = meter}, rows);
    tr_scope other;
    TR_TRY(tr_enter_device(device, &other));
    return tr_leave(&other, copy_rows(&(tr_rows_call){&other, .meter = meter}, rows));
}

static tailrace_status relay(const tr_rows_call *call, const tr_rows *rows, const places *found)
{
    const size_t part_rows = tr_clamp(RELAY_BYTES / rows->width, 1, rows->count);
    char *dense = malloc(part_rows * rows->width);
    if (!dense)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory to pass rows between two GPUs");
    tailrace_status status = TAILRACE_OK;
    for (size_t first = 0; first < rows->count && status == TAILRACE_OK; first += part_rows) {
        const tr_rows part = tr_rows_part(*rows, first, part_rows);
        const tr_rows down = tr_rows_dense_at(part, TR_DST, dense);
        const tr_rows up = tr_rows_dense_at(part, TR_SRC, dense);
        status = copy_on_gpu(call, &down, found->arrays[TR_SRC].device, &(tr_meter){0});
        if (status == TAILRACE_OK)
            status = copy_on_gpu(call, &up, found->arrays[TR_DST].device, call->meter);
    }
    free(dense);
    return status;
}

/* Only dense rows whose other end is the host's can do without a kernel. */
static tailrace_status refuse_other_context(const tr_scope *scope, tr_rows *rows,
                                            const places *found, tr_end end)
{
    if (!tr_is_elsewhere(scope, found->arrays[end]) ||
        (tr_rows_are_dense(tr_rows_at(rows, end), rows->width) &&
         tr_space_is_host(found->arrays[tr_other_end(end)].space)))
        return TAILRACE_OK;
    return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED,
                   "the %s is memory of another context: use a stream of that one", end_names[end]);
}

static tailrace_status move_rows(const tr_rows_call *call, tr_rows *rows, const places *found)
{
    const tr_place dst = found->arrays[TR_DST];
    const tr_place src = found->arrays[TR_SRC];
    if (kernel_reaches(call->scope, found)) {
        rows->dst.start = found->for_kernel.dst.start;
        rows->src.start = found->for_kernel.src.start;
        return tr_rows_move_by_kernel(call, rows,
                                      tr_space_is_host(dst.space) || tr_space_is_host(src.space));
    }
    if (tr_space_is_host(dst.space) && tr_space_is_host(src.space))
        return tr_rows_move_on_host(call, rows);
    if (dst.space == TR_SPACE_DEVICE && src.space == TR_SPACE_DEVICE && dst.device != src.device)
        return relay(call, rows, found);
    if (tr_is_on_other_gpu(call->scope, dst) || tr_is_on_other_gpu(call->scope, src))
        return copy_on_gpu(call, rows, dst.space == TR_SPACE_DEVICE ? dst.device : src.device,
                           call->meter);
    TR_TRY(refuse_other_context(call->scope, rows, found, TR_DST));
    TR_TRY(refuse_other_context(call->scope, rows, found, TR_SRC));
    return tr_rows_cross(call, rows, tr_space_is_host(dst.space) ? TR_DST : TR_SRC);
}

/* Clears `only_enqueues` if the call has to block. */
static tailrace_status copy_rows(tr_rows_call *call, const tr_rows *rows)
{
    const tr_scope *scope = call->scope;
    places found = {.for_kernel = *rows};
    TR_TRY(locate_end(scope, TR_DST, &found));
    TR_TRY(locate_end(scope, TR_SRC, &found));
    const bool by_kernel = kernel_reaches(scope, &found);
    for (tr_end each = TR_DST; each <= TR_SRC; each++) {
        const tr_place list = found.lists[each];
        const bool stays = by_kernel && !tr_is_elsewhere(scope, list);
        call->indices_on_gpu[each] = stays && !tr_space_is_host(list.space);
        call->only_enqueues &= stays;
    }
    if (!call->only_enqueues)
        TR_TRY(scope->backend->stream_await_turn(call->stream));

    tr_rows taken = *rows;
    void *fetched[2] = {NULL, NULL};
    tailrace_status status = TAILRACE_OK;
    for (tr_end each = TR_DST; each <= TR_SRC && status == TAILRACE_OK; each++)
        status = take_indices(call, &taken, each, found.lists[each], &fetched[each]);
    if (status == TAILRACE_OK && has_bytes(rows)) {
        status = move_rows(call, &taken, &found);
        /* The caller may free the arrays after a failure, so the stream must be done with them. */
        call->only_enqueues &= status == TAILRACE_OK;
    }
    if (!call->only_enqueues)
        status = tr_stream_settle(scope->backend, call->stream, status);
    free(fetched[TR_DST]);
    free(fetched[TR_SRC]);
    return status;
}

// NOLINTEND(misc-no-recursion)

tailrace_status tailrace_memcpy_rows(const tailrace_rows_copy *copy,
                                     const tailrace_batch_options *options)
{
    TR_REQUIRE(copy);
    tailrace_rows_copy c;
    TR_TRY(TR_SIZED_READ(tailrace_rows_copy, copy, &c));
    tr_scope scope;
    tr_rows_call call = {&scope, .meter = &(tr_meter){0}, .only_enqueues = c.non_blocking};
    TR_TRY(tr_meter_from_options(options, call.meter, &call.stream));
    if (c.count == 0)
        return c.non_blocking ? TAILRACE_OK : tr_rows_take_fault();
    tr_rows rows = {{c.dst, c.dst_rows, c.dst_pitch, c.dst_indices, c.dst_index_bytes},
                    {(char *)c.src, c.src_rows, c.src_pitch, c.src_indices, c.src_index_bytes},
                    c.width,
                    c.count};
    TR_TRY(check_rows(&rows));

    call.meter->total = c.count * c.width;
    TR_TRY(tr_stream_enter(call.stream, &scope, &call.stream));
    tailrace_status status = tr_refuse_capture(&scope, call.stream, "an indexed copy");
    if (status == TAILRACE_OK)
        status = copy_rows(&call, &rows);
    TR_TRY(tr_leave(&scope, status));
    return call.only_enqueues ? TAILRACE_OK : tr_rows_take_fault();
}

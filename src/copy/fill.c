#include "copy/fill.h"

#include "backend/stream.h"
#include "base/error.h"
#include "base/options.h"
#include "base/team.h"
#include "copy/copy.h"
#include "copy/half.h"

#define PATTERN_BYTES (4 * TR_KIB)
#define TASK_BYTES (1 * TR_MIB)

/* Host memory is filled by copying one short pattern into each section of it. */
typedef struct host_fill {
    tr_half half;
    size_t bytes;
    char pattern[PATTERN_BYTES];
} host_fill;

static void fill_part(void *context, size_t task)
{
    host_fill *fill = context;
    size_t end = tr_min((task + 1) * TASK_BYTES, fill->bytes);
    for (size_t at = task * TASK_BYTES; at < end; at += PATTERN_BYTES)
        tr_half_copy(&fill->half, (tr_section){at, tr_min(end - at, PATTERN_BYTES), fill->pattern},
                     &tr_copy_loop_plain);
}

static tr_half half_of(const tr_fill *fill)
{
    tr_nd nd;
    tr_nd_from_copy(&(tr_copy){fill->dst, fill->dst, fill->extent, NULL}, &nd);
    return tr_half_of(&nd, TR_DST);
}

static void fill_on_host(const tr_fill *fill)
{
    host_fill work = {.half = half_of(fill), .bytes = tr_extent_bytes(fill->extent)};
    for (size_t i = 0; i < PATTERN_BYTES; i++) /* both sides are little-endian */
        work.pattern[i] = (char)(fill->value >> 8 * (i & (fill->element_bytes - 1)));
    tr_team_run(fill_part, &work, tr_divide_up(work.bytes, TASK_BYTES), TR_MAX_THREADS);
}

static tailrace_status fill_in_scope(const tr_scope *scope, const tr_fill *fill)
{
    tr_place place;
    TR_TRY(tr_view_locate(scope, fill->dst, fill->extent, "destination", &place));
    if (!tr_space_is_host(place.space))
        return scope->backend->fill(fill);

    TR_TRY(tr_refuse_capture(scope, fill->stream, "a fill of host memory"));
    TR_TRY(scope->backend->stream_await_turn(fill->stream));
    fill_on_host(fill);
    return TAILRACE_OK;
}

static tailrace_status check_element(const tr_fill *fill)
{
    size_t element = fill->element_bytes;
    if (element != 1 && element != 2 && element != 4)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "an element has 1, 2 or 4 bytes, not %zu",
                       element);
    if ((uint64_t)fill->value >> 8 * element != 0)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "%#x does not fit in an element of %zu bytes", fill->value, element);
    if (((uintptr_t)fill->dst.start | fill->dst.pitch | fill->dst.plane_pitch |
         fill->extent.width) %
            element !=
        0)
        return TR_FAIL(
            TAILRACE_ERROR_INVALID_ARGUMENT,
            "the address, the width and the pitches must be multiples of the element's %zu bytes",
            element);
    return TAILRACE_OK;
}

tailrace_status tr_fill_run(const tr_fill *fill)
{
    TR_TRY(check_element(fill));
    if (tr_extent_is_empty(fill->extent))
        return TAILRACE_OK;
    TR_TRY(tr_view_check(fill->dst, fill->extent, "destination"));

    const tr_half half = half_of(fill);
    tr_copy rows;
    tr_nd_as_copy(&half.nd, NULL, &rows);
    tr_fill simple = {rows.dst, rows.extent, fill->value, fill->element_bytes, NULL};
    tr_scope scope;
    TR_TRY(tr_stream_enter(fill->stream, &scope, &simple.stream));
    return tr_leave(&scope, fill_in_scope(&scope, &simple));
}

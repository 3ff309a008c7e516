/* The one way in for every copy, flat or strided. */
#ifndef TR_COPY_COPY_H
#define TR_COPY_COPY_H

#include <tailrace/copy.h>

#include "backend/backend.h"

/* `copy->stream` may be a tailrace_stream. `blocking` is as cudaMemcpy, on the default stream. */
tailrace_status tr_copy_run(const tr_copy *copy, bool blocking);

/* For a caller that can call the driver itself: makes the copy only if the team would move
 * its bytes, and it is then complete on return. Otherwise nothing is touched, and `route` or a
 * failure says why. A route is counted either way. */
tailrace_status tr_copy_offer(const tr_copy *copy, tailrace_route *route, bool *taken);

/* Checks a view of an extent that is not empty: its start, its pitches, and overflow. */
tailrace_status tr_view_check(tr_view view, tailrace_extent extent, const char *side);

/* Finds what memory a checked view is in. Fails if the view runs out of a device's allocation, or
 * into addresses that are not mapped. */
tailrace_status tr_view_locate(const tr_scope *scope, tr_view view, tailrace_extent extent,
                               const char *side, tr_place *place);

/* Both of the above, for `bytes` in a row, which are not 0. */
static inline tailrace_status tr_range_locate(const tr_scope *scope, const void *start,
                                              size_t bytes, const char *side, tr_place *place)
{
    const tr_view view = {(char *)start, bytes, bytes};
    const tailrace_extent extent = {bytes, 1, 1};
    tailrace_status status = tr_view_check(view, extent, side);
    return status == TAILRACE_OK ? tr_view_locate(scope, view, extent, side, place) : status;
}

/* How far a located range is known to lie in one allocation: a reservation may hold many. */
static inline size_t tr_place_sure_extent(tr_place place, size_t bytes)
{
    return place.may_have_holes || tr_space_is_host(place.space) ? bytes : place.extent;
}

tailrace_status tr_check_apart(const void *dst, const void *src, size_t bytes);

/* In a default stream, the driver may order a copy after the work of the memory's own GPU too. */
tailrace_status tr_await_other_gpu(const tr_scope *scope, tr_place place, void *stream);

#endif

#include "engine/route.h"

#include <stdatomic.h>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "base/sized.h"
#include "engine/plan.h"

static const struct {
    const char *name;
    const char *reason;
} routes[] = {
    [TAILRACE_ROUTE_STAGED] = {"staged", "through the ring"},
    [TAILRACE_ROUTE_HOST] = {"host", "on the CPU"},
    [TAILRACE_ROUTE_SMALL] = {"small", "too small to gain"},
    [TAILRACE_ROUTE_NOT_PAGEABLE] = {"not-pageable", "nothing to stage"},
    [TAILRACE_ROUTE_CAPTURE] = {"capture", "the stream is being captured"},
    [TAILRACE_ROUTE_ONE_THREAD] = {"one-thread", "only one thread may be busy"},
    [TAILRACE_ROUTE_PLATFORM] = {"platform", "the link is coherent, or the ring cannot be pinned"},
    [TAILRACE_ROUTE_WARMING_UP] = {"warming-up", "too little copied so far to pay for the ring"},
    [TAILRACE_ROUTE_RING_BUSY] = {"ring-busy", "other copies hold the ring"},
    [TAILRACE_ROUTE_PIN_REFUSED] = {"pin-refused", "pinning the ring was refused"},
    [TAILRACE_ROUTE_RELAYED] = {"relayed", "down into the ring and up to the other GPU"},
    [TAILRACE_ROUTE_STREAM_BUSY] = {"stream-busy", "staging would wait for the stream"},
    [TAILRACE_ROUTE_PACKED] = {"packed", "through the ring in fewer bytes"},
};

typedef struct counter {
    _Atomic uint64_t copies;
    _Atomic uint64_t bytes;
} counter;

static counter *counter_of(tailrace_route route)
{
    static counter own[TR_COUNT_OF(routes)];
    counter *all = tr_process_share(TR_SHARED_ROUTE_COUNTS, own);
    return &all[route];
}

const char *tailrace_route_name(tailrace_route route)
{
    return (size_t)route < TR_COUNT_OF(routes) ? routes[route].name : NULL;
}

const char *tr_route_reason(tailrace_route route)
{
    return routes[route].reason;
}

void tr_route_add(tailrace_route route, size_t bytes)
{
    /* Small copies may come by the million, and on a stack with no room for a message. */
    if (bytes >= TR_PLAN_MIN_STAGED)
        tr_log(TR_LOG_DEBUG, "%zu bytes took the route %s: %s", bytes, routes[route].name,
               routes[route].reason);
    counter *count = counter_of(route);
    atomic_fetch_add_explicit(&count->copies, 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&count->bytes, bytes, memory_order_relaxed);
}

tailrace_status tailrace_route_describe(tailrace_route route, tailrace_route_stats *stats)
{
    TR_REQUIRE(stats);
    if (!tailrace_route_name(route))
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "%d is no route", (int)route);
    counter *count = counter_of(route);
    tailrace_route_stats now = {.copies = atomic_load(&count->copies),
                                .bytes = atomic_load(&count->bytes)};
    return TR_SIZED_WRITE(tailrace_route_stats, &now, stats);
}

/* What each route means, and how much has taken it. */
#ifndef TR_ENGINE_ROUTE_H
#define TR_ENGINE_ROUTE_H

#include <stdbool.h>

#include <tailrace/copy.h>

/* False for the routes that hand a copy to the driver. */
static inline bool tr_route_is_ours(tailrace_route route)
{
    return route == TAILRACE_ROUTE_STAGED || route == TAILRACE_ROUTE_HOST ||
           route == TAILRACE_ROUTE_RELAYED || route == TAILRACE_ROUTE_PACKED;
}

const char *tr_route_reason(tailrace_route route);

/* Counts a copy, and logs it unless it is small. */
void tr_route_add(tailrace_route route, size_t bytes);

#endif

#include "tool/commands/strategy.h"

#include <ctype.h>
#include <string.h>

#include "backend/backend.h"
#include "pipeline/plan.h"

#define STANDARD "standard"

bool tr_strategy_find(const char *name, tailrace_schedule *schedule)
{
    char usual[32] = "";
    for (size_t i = 0; name[i] && i < sizeof usual - 1; i++)
        usual[i] = (char)(name[i] == '_' ? '-' : tolower((unsigned char)name[i]));
    *schedule = TAILRACE_SCHEDULE_SEQUENTIAL;
    return strcmp(usual, STANDARD) == 0 || tailrace_schedule_find(usual, schedule) == TAILRACE_OK;
}

const char *tr_strategy_name(tailrace_schedule schedule)
{
    return schedule == TAILRACE_SCHEDULE_SEQUENTIAL ? STANDARD : tailrace_schedule_name(schedule);
}

tailrace_memory_kind tr_strategy_memory(const tailrace_device_info *device,
                                        tailrace_schedule schedule)
{
    if (schedule == TAILRACE_SCHEDULE_MANAGED)
        return TAILRACE_MEMORY_MANAGED;
    if (tr_kernels_reach_pageable(device) || !device->maps_host_memory)
        return TAILRACE_MEMORY_PAGEABLE;
    /* Across a link, pinning costs more than the copies that it saves. */
    const bool pays = device->integrated && !tr_device_lacks_io_coherence(device);
    return schedule == TAILRACE_SCHEDULE_ZERO_COPY || (schedule == TAILRACE_SCHEDULE_AUTO && pays)
               ? TAILRACE_MEMORY_MAPPED
               : TAILRACE_MEMORY_PAGEABLE;
}

tailrace_schedule tr_strategy_choose(const tailrace_device_info *device)
{
    const bool reachable =
        tr_kernels_reach_pageable(device) ||
        tr_strategy_memory(device, TAILRACE_SCHEDULE_AUTO) == TAILRACE_MEMORY_MAPPED;
    return tr_choose_schedule(device, (tr_residence){.reachable = reachable}).schedule;
}

/* --strategy: a schedule of the pipeline, and the memory that a file is best read into for it. */
#ifndef TR_TOOL_COMMANDS_STRATEGY_H
#define TR_TOOL_COMMANDS_STRATEGY_H

#include <tailrace/buffer.h>
#include <tailrace/device.h>
#include <tailrace/pipeline.h>

/* These use the library's names, except that the sequential schedule is also called "standard". On
 * failure, tailrace_last_error says why. */
bool tr_strategy_find(const char *name, tailrace_schedule *schedule);
const char *tr_strategy_name(tailrace_schedule schedule);

/* Pageable, mapped or managed. */
tailrace_memory_kind tr_strategy_memory(const tailrace_device_info *device,
                                        tailrace_schedule schedule);

/* The schedule that TAILRACE_SCHEDULE_AUTO chooses for that memory. */
tailrace_schedule tr_strategy_choose(const tailrace_device_info *device);

#endif

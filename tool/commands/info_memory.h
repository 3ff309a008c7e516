/* The part of `tailrace info` on a GPU's memory: its budget, and who caches which kind. */
#ifndef TR_TOOL_COMMANDS_INFO_MEMORY_H
#define TR_TOOL_COMMANDS_INFO_MEMORY_H

#include <tailrace/device.h>

#include "tool/common/json.h"

void tr_info_print_memory(const tailrace_device_info *gpu);

/* Adds members to the GPU's open object. */
void tr_info_write_memory(tr_json *json, const tailrace_device_info *gpu);

#endif

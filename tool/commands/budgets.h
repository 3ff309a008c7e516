/* --device-memory, --host-memory and --temp-dir. */
#ifndef TR_TOOL_COMMANDS_BUDGETS_H
#define TR_TOOL_COMMANDS_BUDGETS_H

#include <argp.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#include "tool/common/input.h"
#include "tool/common/output.h"

typedef struct tr_budgets {
    size_t device_memory; /* 0 for no limit of its own */
    size_t host_memory;
    const char *temp_folder;
    char output_folder[PATH_MAX];
} tr_budgets;

enum {
    TR_KEY_DEVICE_MEMORY = 0x800, /* clear of the subcommands' own */
    TR_KEY_HOST_MEMORY,
    TR_KEY_TEMP_DIR,
};

/* Rows for a subcommand's table of options. */
/* clang-format off */
#define TR_BUDGETS_OPTIONS                                                                         \
    {"device-memory", TR_KEY_DEVICE_MEMORY, "SIZE",                                                \
     .doc = "The most GPU memory to use, such as 256M. The data may be larger"},                   \
    {"host-memory", TR_KEY_HOST_MEMORY, "SIZE",                                                    \
     .doc = "The most host memory to use (default: half of what is available)"},                   \
    {"temp-dir", TR_KEY_TEMP_DIR, "DIR",                                                           \
     .doc = "Where data waits that memory cannot hold (default: $TMPDIR, or else beside OUT)"}
/* clang-format on */

/* For the keys that the subcommand's parser leaves. */
error_t tr_budgets_parse(tr_budgets *budgets, int key, char *value, struct argp_state *state);

/* Fills in what the flags left out, and refuses a folder that they named if it cannot be used. */
bool tr_budgets_settle(tr_budgets *budgets, const tr_output *output);

/* Copies the rest of a pipe, which should have `bytes`, into a file. If it takes no more than a
 * quarter of the budget, the file is kept in memory and its size is taken from the budget. */
bool tr_budgets_spool(tr_budgets *budgets, tr_input *input, size_t bytes);

#endif

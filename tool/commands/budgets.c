#include "tool/commands/budgets.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

#include <tailrace/option.h>

#include "base/cgroup.h"
#include "base/host.h"
#include "base/size.h"
#include "file/file.h"
#include "tool/common/cli.h"
#include "tool/ops/address_space.h"
#include "tool/ops/host_share.h"

#define MIN_HOST_MEMORY TR_MIB
#define SMALL_STACK_BYTES TR_MIB

/* A small budget needs a small ring, and the ring's size follows the pinned budget. */
static void fit_ring(size_t host_memory)
{
    const size_t bytes = tr_host_share_of(host_memory).ring_bytes;
    char text[24];
    snprintf(text, sizeof text, "%zu", bytes);
    if (bytes < TR_RING_BYTES)
        tailrace_option_set("pinned_max", text);
}

error_t tr_budgets_parse(tr_budgets *budgets, int key, char *value, struct argp_state *state)
{
    switch (key) {
    case TR_KEY_DEVICE_MEMORY:
        if (!tr_parse_size(value, &budgets->device_memory) || budgets->device_memory == 0)
            tr_cli_wrong_usage(state, "--device-memory is \"%s\": expected a size such as 256M",
                               value);
        return 0;
    case TR_KEY_HOST_MEMORY:
        if (!tr_parse_size(value, &budgets->host_memory) || budgets->host_memory < MIN_HOST_MEMORY)
            tr_cli_wrong_usage(state, "--host-memory is \"%s\": expected a size of 1M or more",
                               value);
        return 0;
    case TR_KEY_TEMP_DIR:
        budgets->temp_folder = value;
        return 0;
    case ARGP_KEY_SUCCESS:
        if (budgets->host_memory)
            fit_ring(budgets->host_memory);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

/* The default is not /tmp, which is often held in memory: data spills because memory is short. */
static const char *default_folder(tr_budgets *budgets, const tailrace_file *output)
{
    const char *named = getenv("TMPDIR");
    if (named && *named)
        return named;
    if (output->folder >= 0 &&
        realpath(tr_file_path_of(output->folder).text, budgets->output_folder))
        return budgets->output_folder;
    return "/var/tmp";
}

/* Under `ulimit -v`, memory counts even if it is never touched. A sort maps up to twice its budget,
 * and half of the space is left for all else. By default each thread would reserve a stack of 8 MiB
 * and an arena of 64 MiB, so those are cut down. */
static void fit_address_space(tr_budgets *budgets)
{
    const size_t left = tr_address_space_left();
    if (left == SIZE_MAX)
        return;
    mallopt(M_ARENA_MAX, 1);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, SMALL_STACK_BYTES);
    pthread_setattr_default_np(&small);
    pthread_attr_destroy(&small);

    const size_t stacks = tr_host_get()->threads * SMALL_STACK_BYTES;
    const size_t most = tr_max(tr_minus(left, stacks) / 4, MIN_HOST_MEMORY);
    budgets->host_memory = tr_min(budgets->host_memory, most);
}

bool tr_budgets_settle(tr_budgets *budgets, const tr_output *output)
{
    const tr_host *host = tr_host_get();
    const size_t available = tr_min(host->memory_available, tr_cgroup_memory_headroom());
    if (!budgets->host_memory)
        budgets->host_memory = tr_max(available / 2 / host->ranks.count, MIN_HOST_MEMORY);
    /* A budget above the machine's memory could not be mapped. */
    budgets->host_memory =
        tr_min(budgets->host_memory, tr_max(host->memory_total, MIN_HOST_MEMORY));
    fit_address_space(budgets);

    if (!budgets->temp_folder) {
        budgets->temp_folder = default_folder(budgets, output->file);
        return true;
    }
    tailrace_file *trial = NULL;
    const tailrace_status status = tailrace_file_create_scratch(budgets->temp_folder, &trial);
    tailrace_file_close(trial);
    return tr_cli_check(NULL, status);
}

bool tr_budgets_spool(tr_budgets *budgets, tr_input *input, size_t bytes)
{
    const tr_host_share host = tr_host_share_of(budgets->host_memory);
    const bool in_memory = bytes <= host.data_bytes / 4;
    budgets->host_memory -= in_memory ? bytes : 0;
    return tr_input_spool(input, bytes, in_memory ? NULL : budgets->temp_folder, host.piece_bytes);
}

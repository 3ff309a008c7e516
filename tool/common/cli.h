/* What all subcommands share: the common flags, messages and exit statuses. */
#ifndef TR_TOOL_COMMON_CLI_H
#define TR_TOOL_COMMON_CLI_H

#include <argp.h>
#include <stdbool.h>

#include <tailrace/device.h>

#include "base/util.h"
#include "tool/common/json.h"

enum {
    TR_EXIT_DONE = 0,
    TR_EXIT_FAILED = 1,
    TR_EXIT_USAGE = 2,
};

/* argp keys for a subcommand's flags that have no letter start here. */
#define TR_CLI_FIRST_KEY 0x100

/* --backend and --device have no field: they set the library's options. */
typedef struct tr_cli_flags {
    bool json;
} tr_cli_flags;

/* Parses a subcommand's arguments with `argp`, whose parser gets `input`, and the common flags.
 * Call it before anything that reads the library's options. Exits on wrong usage and on --help. */
tr_cli_flags tr_cli_parse(const struct argp *argp, int argc, char **argv, void *input);

/* Two counts, as people and programs write them: "3x4", "3,4", "3 4", "(3, 4)" or "[3, 4]". */
bool tr_cli_parse_pair(const char *text, size_t *first, size_t *second);

/* Messages go to standard error as one line, escaped: any text may be passed. */

/* Says what is wrong and where the help is, and exits with TR_EXIT_USAGE. */
_Noreturn void tr_cli_wrong_usage(const struct argp_state *state, const char *format, ...)
    TR_PRINTF(2);

/* "tailrace: FILE: cause", or "tailrace: cause" if `file` is NULL. */
void tr_cli_error(const char *file, const char *format, ...) TR_PRINTF(2);

/* Reports an error and yields false: `return TR_CLI_FAIL(path, "why", ...)`. */
#define TR_CLI_FAIL(...) (tr_cli_error(__VA_ARGS__), false)

/* Whether a call of the library worked. If not, reports its message. */
static inline bool tr_cli_check(const char *file, tailrace_status status)
{
    return status == TAILRACE_OK || TR_CLI_FAIL(file, "%s", tailrace_last_error());
}

/* For a command that uses one stream, before CUDA or any thread starts: the driver then makes and
 * removes one queue instead of eight, which is a tenth of a second. */
void tr_cli_expect_one_stream(void);

/* Starts the back end and describes the device that work goes to. Reports a failure. */
bool tr_cli_device(int *number, tailrace_device_info *device);

/* Say where work ran, and why if on the host: as a report's fields, or as a phrase after "on". */
void tr_cli_device_json(tr_json *json, int number, const tailrace_device_info *device);
void tr_cli_device_print(int number, const tailrace_device_info *device, FILE *stream);

/* "cuda" or "host", as --backend spells it. */
const char *tr_cli_backend_name(tailrace_backend backend);

#endif

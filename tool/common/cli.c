#include "tool/common/cli.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <tailrace/option.h>

#include "backend/backend.h"
#include "backend/device.h"
#include "base/options.h"
#include "tool/common/progress.h"
#include "tool/common/text.h"

#define MAX_MESSAGE 1024

enum {
    KEY_JSON = 0x1000, /* clear of the subcommands' own */
    KEY_BACKEND,
    KEY_DEVICE,
};

static const struct argp_option common_options[] = {
    {"json", KEY_JSON, .doc = "Report in JSON, for programs"},
    {"backend", KEY_BACKEND, "NAME", .doc = "auto (the default), cuda or host"},
    {"device", KEY_DEVICE, "N", .doc = "The GPU to use, as CUDA numbers them (default 0)"},
    {0},
};

/* What the two parsers of a subcommand write to. */
typedef struct inputs {
    void *own;
    tr_cli_flags flags;
} inputs;

static void set_option(const struct argp_state *state, const char *name, const char *value)
{
    if (tailrace_option_set(name, value) != TAILRACE_OK)
        tr_cli_wrong_usage(state, "--%s", tailrace_last_error());
}

static error_t parse_common(int key, char *value, struct argp_state *state)
{
    inputs *all = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = all->own;
        return 0;
    case KEY_JSON:
        all->flags.json = true;
        return 0;
    case KEY_BACKEND:
        set_option(state, "backend", value);
        return 0;
    case KEY_DEVICE:
        set_option(state, "device", value);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

tr_cli_flags tr_cli_parse(const struct argp *argp, int argc, char **argv, void *input)
{
    const struct argp_child children[] = {{.argp = argp}, {0}};
    const struct argp whole = {common_options, parse_common, .children = children};
    inputs all = {.own = input};
    error_t error = argp_parse(&whole, argc, argv, 0, NULL, &all);
    if (error) {
        tr_cli_error(NULL, "cannot read the arguments: %s", strerror(error));
        exit(TR_EXIT_FAILED);
    }
    if (tr_options_check_spelling() != TAILRACE_OK)
        tr_cli_error(NULL, "warning: %s", tailrace_last_error());
    return all.flags;
}

/* Moves past any spaces, and then past `word` if that follows. */
static bool skip(const char **text, const char *word)
{
    *text += strspn(*text, " \t\n\v\f\r");
    const bool found = strncmp(*text, word, strlen(word)) == 0;
    *text += found ? strlen(word) : 0;
    return found;
}

static bool read_count(const char **text, size_t *count)
{
    skip(text, "");
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    errno = 0;
    *count = strtoul(*text, &end, 10);
    *text = end;
    return errno == 0;
}

bool tr_cli_parse_pair(const char *text, size_t *first, size_t *second)
{
    static const char *const brackets[][2] = {
        {"(", ")"}, {"[", "]"}, {"torch.Size([", "])"}, {"", ""}};
    static const char *const separators[] = {"x", "X", ",", "*", "\u00d7", ""};
    size_t bracket = 0;
    while (!skip(&text, brackets[bracket][0]))
        bracket++;
    if (!read_count(&text, first))
        return false;
    for (size_t i = 0; !skip(&text, separators[i]);)
        i++;
    if (!read_count(&text, second))
        return false;
    skip(&text, ",");
    return skip(&text, brackets[bracket][1]) && skip(&text, "") && *text == '\0';
}

__attribute__((format(printf, 3, 0))) static void say(const char *speaker, const char *file,
                                                      const char *format, va_list arguments)
{
    char message[MAX_MESSAGE];
    vsnprintf(message, sizeof message, format, arguments);
    fprintf(stderr, "%s: ", speaker);
    if (file) {
        tr_text_print(*file ? file : "''", stderr);
        fputs(": ", stderr);
    }
    tr_text_print(message, stderr);
    fputc('\n', stderr);
}

void tr_cli_wrong_usage(const struct argp_state *state, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(state->name, NULL, format, arguments);
    va_end(arguments);
    argp_state_help(state, stderr, ARGP_HELP_SEE);
    exit(TR_EXIT_USAGE);
}

void tr_cli_error(const char *file, const char *format, ...)
{
    tr_progress_end();
    va_list arguments;
    va_start(arguments, format);
    say("tailrace", file, format, arguments);
    va_end(arguments);
}

void tr_cli_expect_one_stream(void)
{
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 0);
}

bool tr_cli_device(int *number, tailrace_device_info *device)
{
    return tr_cli_check(NULL, tr_device_describe_current(number, device));
}

void tr_cli_device_json(tr_json *json, int number, const tailrace_device_info *device)
{
    const bool on_host = device->backend == TAILRACE_BACKEND_HOST;
    tr_json_string(json, "backend", tr_cli_backend_name(device->backend));
    tr_json_string(json, "host_reason", on_host ? tr_backend_host_reason() : NULL);
    tr_json_count(json, "device", (uint64_t)number);
    tr_json_string(json, "device_name", device->name);
}

void tr_cli_device_print(int number, const tailrace_device_info *device, FILE *stream)
{
    if (device->backend == TAILRACE_BACKEND_HOST) {
        fputs("the host back end, as ", stream);
        tr_text_print(tr_backend_host_reason(), stream);
    } else {
        fprintf(stream, "GPU %d, ", number);
        tr_text_print(device->name, stream);
    }
}

const char *tr_cli_backend_name(tailrace_backend backend)
{
    return backend == TAILRACE_BACKEND_CUDA ? "cuda" : "host";
}

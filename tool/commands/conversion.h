/* The common part of the subcommands that make OUT from IN: it opens both, runs, and reports. */
#ifndef TR_TOOL_COMMANDS_CONVERSION_H
#define TR_TOOL_COMMANDS_CONVERSION_H

#include "tool/common/cli.h"
#include "tool/common/input.h"
#include "tool/common/output.h"

/* The first member of a subcommand's own state. */
typedef struct tr_conversion {
    const char *in_path;
    const char *out_path;
    tr_input input;
    tr_output output;
    bool durable;
    int device_number;
    tailrace_device_info device;
    bool input_in_use; /* a detached thread still reads it, so it must stay open */
} tr_conversion;

/* Each function gets the subcommand's state. */
typedef struct tr_converter {
    struct argp argp;
    /* Commits the output, or says why not. */
    bool (*run)(void *state);
    /* Adds to the fields that all such reports have. */
    void (*report_json)(const void *state, tr_json *json);
    /* One line, without its end. */
    void (*report_line)(const void *state, double seconds, FILE *stream);
    void (*clean_up)(void *state);
} tr_converter;

enum {
    TR_KEY_DURABLE = 0x900, /* clear of the subcommands' own */
};

/* A row for a subcommand's table of options. */
/* clang-format off */
#define TR_CONVERSION_OPTIONS                                                                      \
    {"durable", TR_KEY_DURABLE, .doc = "End only when OUT is on the disk, and safe from a power cut"}
/* clang-format on */

/* Takes that flag, ARGP_KEY_ARG and ARGP_KEY_END. */
error_t tr_conversion_parse(int key, char *value, struct argp_state *state);

/* Starts the back end. That is slow, so make every check that does not need it first. */
bool tr_conversion_start_device(tr_conversion *files);

/* Gives the output its name, and flushes it if --durable was given. */
bool tr_conversion_commit(tr_conversion *files);

/* Returns the exit status. */
int tr_conversion_main(const tr_converter *converter, tr_conversion *files, int argc, char **argv);

#endif

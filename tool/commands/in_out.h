/* The common part of the subcommands that make OUT from IN: it opens both, runs, and reports. */
#ifndef TR_TOOL_COMMANDS_IN_OUT_H
#define TR_TOOL_COMMANDS_IN_OUT_H

#include "tool/common/cli.h"
#include "tool/common/input.h"
#include "tool/common/output.h"

/* The first member of a subcommand's own state. */
typedef struct tr_in_out {
    const char *in_path;
    const char *out_path;
    tr_input input;
    tr_output output;
    bool durable;
    int device_number;
    tailrace_device_info device;
    bool input_in_use; /* a detached thread still reads it, so it must stay open */
} tr_in_out;

/* Each function gets the subcommand's state. */
typedef struct tr_in_out_command {
    struct argp argp;
    /* Commits the output, or says why not. */
    bool (*run)(void *state);
    /* Adds to the fields that all such reports have. */
    void (*report_json)(const void *state, tr_json *json);
    /* One line, without its end. */
    void (*report_line)(const void *state, double seconds, FILE *stream);
    void (*clean_up)(void *state);
} tr_in_out_command;

enum {
    TR_KEY_DURABLE = 0x900, /* clear of the subcommands' own */
};

/* A row for a subcommand's table of options. */
/* clang-format off */
#define TR_IN_OUT_OPTIONS                                                                          \
    {"durable", TR_KEY_DURABLE, .doc = "End only when OUT is on the disk, and safe from a power cut"}
/* clang-format on */

/* Takes that flag, ARGP_KEY_ARG and ARGP_KEY_END. */
error_t tr_in_out_parse(int key, char *value, struct argp_state *state);

/* Starts the back end. That is slow, so make every check that does not need it first. */
bool tr_in_out_start_device(tr_in_out *files);

/* Returns the exit status. */
int tr_in_out_main(const tr_in_out_command *command, tr_in_out *files, int argc, char **argv);

#endif

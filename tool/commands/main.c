/* The `tailrace` command: finds the subcommand and hands over to it. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <tailrace/version.h>

#include "tool/bench/bench.h"
#include "tool/commands/commands.h"
#include "tool/commands/manual.h"
#include "tool/common/cli.h"

static const tr_command commands[] = {
    {"info", tr_info_main, "Show what this machine has, and what Tailrace would choose"},
    {"bench", tr_bench_main, "Measure Tailrace beside the driver"},
    {"transpose", tr_transpose_main, "Transpose the matrix in a .npy or raw file"},
    {"load", tr_load_main, "Load .npy or safetensors files onto the device"},
    {"sort", tr_sort_main, "Sort the numbers in a .npy or raw file of any size"},
    {"frames", tr_frames_main, "Filter the frames of a Y4M or raw video"},
    {"run", tr_run_main, "Speed up the copies of a CUDA program, unchanged"},
    {"doctor", tr_doctor_main, "Say why a program's copies are slow or do not overlap"},
};

typedef struct choice {
    const tr_command *command;
    int index; /* of its name in argv */
} choice;

static error_t parse(int key, char *value, struct argp_state *state)
{
    if (key == ARGP_KEY_NO_ARGS)
        tr_cli_wrong_usage(state, "expected a command");
    if (key != ARGP_KEY_ARG)
        return ARGP_ERR_UNKNOWN;
    for (size_t i = 0; i < TR_COUNT_OF(commands); i++) {
        if (strcmp(value, commands[i].name) == 0) {
            *(choice *)state->input = (choice){&commands[i], state->next - 1};
            state->next = state->argc;
            return 0;
        }
    }
    tr_cli_wrong_usage(state, "there is no command \"%s\"", value);
}

/* Puts the list of commands before the help's closing text. argp frees what is returned. */
static char *list_commands(int key, const char *text, void *input)
{
    (void)input;
    char *help = NULL;
    size_t length;
    FILE *stream = key == ARGP_KEY_HELP_POST_DOC ? open_memstream(&help, &length) : NULL;
    if (!stream)
        return (char *)text;
    fputs("Commands:\n", stream);
    for (size_t i = 0; i < TR_COUNT_OF(commands); i++)
        fprintf(stream, "  %-12s%s\n", commands[i].name, commands[i].summary);
    fprintf(stream, "\n%s", text);
    fclose(stream);
    return help;
}

static void print_version(FILE *stream, struct argp_state *state)
{
    (void)state;
    fprintf(stream, "tailrace %s\n", tailrace_version());
}

static tr_manual_writer *writer;

static void print_by_writer(FILE *stream, struct argp_state *state)
{
    writer(state, commands, TR_COUNT_OF(commands), stream);
}

/* `tailrace __manual [COMMAND]` is for the build, and `__words` for the shells. Each becomes
 * `tailrace [COMMAND] --version`, as argp shows that flag's hook all of a command's tables. */
static void divert_to_writer(int argc, char **argv)
{
    static char version_flag[] = "--version";
    if (argc != 2 && argc != 3)
        return;
    if (strcmp(argv[1], "__manual") == 0)
        writer = tr_manual_write_page;
    else if (strcmp(argv[1], "__words") == 0)
        writer = tr_manual_write_words;
    else
        return;
    argp_program_version_hook = print_by_writer;
    argv[1] = argv[argc - 1];
    argv[argc - 1] = version_flag;
}

/* If a standard stream were left closed, the next file to be opened would take its number, and
 * messages would be written into that file. */
static void plug_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_PATH | O_CLOEXEC);
    }
}

/* A report that could not be written is a failure, on every way out of the program. */
static void check_stdout(void)
{
    errno = 0;
    if (fflush(stdout) == 0 && !ferror(stdout))
        return;
    if (errno != EPIPE)
        tr_cli_error("standard output", "cannot write: %s", strerror(errno ? errno : EIO));
    _exit(TR_EXIT_FAILED);
}

int main(int argc, char **argv)
{
    static const struct argp argp = {
        .parser = parse,
        .args_doc = "COMMAND [ARGUMENT...]",
        .doc = "Move data between memory, files and an NVIDIA GPU at the speed of the link.\v"
               "Example:\n"
               "  tailrace transpose in.npy out.npy\n\n"
               "`tailrace COMMAND --help' has a command's flags and an example.\n"
               "Exit status: 0 done, 1 failed, 2 wrong usage.",
        .help_filter = list_commands,
    };
    static char name[32] = "tailrace";
    static char message_buffer[BUFSIZ];

    plug_closed_streams();
    /* A message goes out in one write, so that those of sibling ranks do not mix. */
    setvbuf(stderr, message_buffer, _IOLBF, sizeof message_buffer);
    atexit(check_stdout);
    argp_err_exit_status = TR_EXIT_USAGE;
    argp_program_version_hook = print_version;
    divert_to_writer(argc, argv);

    choice chosen = {0};
    argv[0] = name;
    if (argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &chosen) != 0 || !chosen.command)
        return TR_EXIT_USAGE;
    snprintf(name, sizeof name, "tailrace %s", chosen.command->name);
    argv[chosen.index] = name;
    return chosen.command->run(argc - chosen.index, argv + chosen.index);
}

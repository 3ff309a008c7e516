/* `tailrace run`: starts a command with the preload library, and reports what its copies did. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/options.h"
#include "base/size.h"
#include "engine/route.h"
#include "file/handle.h"
#include "preload/tally.h"
#include "tool/commands/commands.h"
#include "tool/common/beside.h"
#include "tool/common/child.h"
#include "tool/common/cli.h"
#include "tool/common/json.h"
#include "tool/common/table.h"

#define PRELOAD_LIBRARY "libtailrace-preload.so"

typedef struct request {
    char **command;
    bool stats;
    bool json;
    const char *report_path; /* NULL for standard error */
} request;

enum {
    KEY_STATS = TR_CLI_FIRST_KEY,
    KEY_JSON,
    KEY_PACK,
};

static error_t parse(int key, char *value, struct argp_state *state)
{
    request *wanted = state->input;
    switch (key) {
    case KEY_STATS:
        wanted->stats = true;
        wanted->report_path = value;
        return 0;
    case KEY_JSON:
        wanted->stats = wanted->json = true;
        return 0;
    case KEY_PACK:
        return setenv("TAILRACE_PACK", "on", true) == 0 ? 0 : errno;
    case ARGP_KEY_ARG: /* the rest is the command's, flags too */
        wanted->command = state->argv + state->next - 1;
        state->next = state->argc;
        return 0;
    case ARGP_KEY_NO_ARGS:
        tr_cli_wrong_usage(state, "expected a command to run");
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

/* The report. */

typedef struct outcome {
    const char *name; /* NULL for an outcome that only a newer preload knows */
    const char *reason;
    bool sped_up;
    uint64_t copies;
    uint64_t bytes;
} outcome;

/* Read at one moment: a process that the command left behind may still be adding. */
typedef struct report {
    uint64_t processes;
    outcome outcomes[TR_OUTCOMES + 2]; /* the last two gather the unknown ones */
    outcome sped_up;
    outcome passed_on;
} report;

static outcome describe(unsigned number)
{
    static const outcome routeless[TR_OUTCOMES] = {
        [TR_OUTCOME_ARRAY] = {"array", .reason = "to or from a CUDA array"},
        [TR_OUTCOME_IN_DOUBT] = {"in-doubt",
                                 .reason = "the driver might refuse it, or stack is short"},
        [TR_OUTCOME_SWITCHED_OFF] = {"switched-off",
                                     .reason =
                                         "by a TAILRACE_* variable, or the engine could not start"},
        [TR_OUTCOME_FAILED] = {"failed", .reason = "the driver failed in mid-copy"},
        [TR_OUTCOME_BATCHED] = {"batched", .reason = "part of a batch, which the driver makes"},
    };
    tailrace_route route = (tailrace_route)number;
    if (!tailrace_route_name(route))
        return routeless[number];
    return (outcome){tailrace_route_name(route), tr_route_reason(route),
                     .sped_up = tr_route_is_ours(route)};
}

static void add_to(outcome *total, const outcome *one)
{
    total->copies += one->copies;
    total->bytes += one->bytes;
}

static report read_tally(tr_tally *tally)
{
    report all = {.processes = atomic_load(&tally->processes)};
    outcome *unknown = &all.outcomes[TR_OUTCOMES];
    unknown[false] = (outcome){"other", .reason = "by a newer preload library"};
    unknown[true] = (outcome){"other-sped-up", "by a newer preload library", .sped_up = true};
    for (unsigned i = 0; i < TR_OUTCOMES; i++) {
        outcome *one = &all.outcomes[i];
        *one = describe(i);
        one->copies = atomic_load(&tally->outcomes[i].copies);
        one->bytes = atomic_load(&tally->outcomes[i].bytes);
        if (!one->name) {
            one->sped_up = atomic_load(&tally->outcomes[i].sped_up) != 0;
            add_to(&unknown[one->sped_up], one);
        }
        add_to(one->sped_up ? &all.sped_up : &all.passed_on, one);
    }
    return all;
}

static void print_text(const report *all, FILE *stream)
{
    if (all->sped_up.copies + all->passed_on.copies == 0) {
        fputs("tailrace run: no copy was seen: the command made none of a kind that is counted, "
              "or ran without this version's preload library\n",
              stream);
        return;
    }
    fprintf(stream, "tailrace run: %s sped up and %s passed on, in %" PRIu64 " process%s\n",
            tr_format_size(all->sped_up.bytes).text, tr_format_size(all->passed_on.bytes).text,
            all->processes, all->processes == 1 ? "" : "es");
    tr_table table = {.align = "lrrl", .indent = 2};
    tr_table_row(&table, "route\tcopies\tbytes\twhat happened");
    for (const outcome *one = all->outcomes; one < all->outcomes + TR_COUNT_OF(all->outcomes);
         one++) {
        if (one->name && one->copies)
            tr_table_row(&table, "%s\t%" PRIu64 "\t%s\t%s: %s", one->name, one->copies,
                         tr_format_size(one->bytes).text, one->sped_up ? "sped up" : "passed on",
                         one->reason);
    }
    tr_table_print(&table, stream);
}

static void add_amount(tr_json *json, const char *key, const outcome *amount)
{
    tr_json_object(json, key);
    tr_json_count(json, "copies", amount->copies);
    tr_json_count(json, "bytes", amount->bytes);
    tr_json_close(json);
}

static void print_json(const report *all, FILE *stream)
{
    tr_json json = tr_json_begin(stream);
    tr_json_count(&json, "processes", all->processes);
    add_amount(&json, "sped_up", &all->sped_up);
    add_amount(&json, "passed_on", &all->passed_on);
    tr_json_object(&json, "routes");
    for (const outcome *one = all->outcomes; one < all->outcomes + TR_COUNT_OF(all->outcomes);
         one++) {
        if (one->name && one->copies)
            add_amount(&json, one->name, one);
    }
    tr_json_end(&json);
}

/* Starting the command. */

static bool lists(const char *list, const char *item)
{
    for (size_t length; *list; list += length + (list[length] != '\0')) {
        length = strcspn(list, ":");
        if (length == strlen(item) && memcmp(list, item, length) == 0)
            return true;
    }
    return false;
}

/* Ours goes last: a sanitizer or an allocator that is there already must stay first. */
static bool append_to(const char *variable, const char *item)
{
    const char *present = getenv(variable);
    if (present && lists(present, item))
        return true;
    char *list = NULL;
    bool done = asprintf(&list, "%s%s%s", present ? present : "", present && *present ? ":" : "",
                         item) >= 0;
    if (done) {
        done = setenv(variable, list, true) == 0;
        free(list);
    }
    return done || TR_CLI_FAIL(variable, "cannot be set: %s", strerror(errno));
}

/* The loader cuts LD_PRELOAD at colons and spaces, and LD_LIBRARY_PATH at colons and semicolons. In
 * both it replaces these words. */
static bool loader_would_misread(const char *path)
{
    static const char *const words[] = {":", "$ORIGIN", "$LIB", "$PLATFORM", "${"};
    for (size_t i = 0; i < TR_COUNT_OF(words); i++) {
        if (strstr(path, words[i]))
            return true;
    }
    return strchr(path, ' ') && strchr(path, ';');
}

static bool ask_for_preload(void)
{
    char path[PATH_MAX];
    if (!tr_beside_find(PRELOAD_LIBRARY, path))
        return false;
    if (loader_would_misread(path))
        return TR_CLI_FAIL(path, "cannot be preloaded from a path with a colon, a word such as "
                                 "$LIB, or both a space and a semicolon");
    if (!strchr(path, ' '))
        return append_to("LD_PRELOAD", path);
    *strrchr(path, '/') = '\0';
    return append_to("LD_LIBRARY_PATH", path) && append_to("LD_PRELOAD", PRELOAD_LIBRARY);
}

typedef struct report_file {
    FILE *stream;
    tailrace_file *replacement; /* NULL if the stream writes in place */
} report_file;

/* Returns -1 if the file is neither. */
static int standard_stream_of(const struct stat *file)
{
    if (tr_is_same_file(file, STDOUT_FILENO))
        return STDOUT_FILENO;
    return tr_is_same_file(file, STDERR_FILENO) ? STDERR_FILENO : -1;
}

/* A standard stream is shared, as its file would be truncated if it were opened anew. A pipe or a
 * device is written in place. So is a file that cannot be replaced, since a report is no reason not
 * to run the command. */
static bool open_report(const char *path, report_file *file)
{
    struct stat old;
    const bool exists = stat(path, &old) == 0;
    int fd = exists && S_ISREG(old.st_mode) ? standard_stream_of(&old) : -1;
    const bool may_replace = !exists || (S_ISREG(old.st_mode) && fd < 0);
    if (may_replace && tailrace_file_create(path, &file->replacement) == TAILRACE_OK)
        fd = file->replacement->fd;
    if (fd >= 0)
        file->stream = fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "w");
    else
        file->stream = fopen(path, "we");
    if (!file->stream)
        return TR_CLI_FAIL(path, "cannot write the report: %s", strerror(errno));
    if (may_replace && !file->replacement)
        tr_cli_error(path, "warning: cannot be replaced, so it is written in place");
    return true;
}

/* If the report cannot be written, that is said, but the exit status stays the command's. */
static tr_child_end run_and_report(const request *wanted, report_file file)
{
    tr_tally_path path;
    tr_tally *tally = tr_tally_create(&path);
    if (!tally) {
        tr_cli_error(NULL, "cannot share memory with the command: %s", strerror(errno));
        return (tr_child_end){.status = TR_EXIT_FAILED};
    }
    const tr_child_variable variable = {TR_TALLY_VARIABLE, path.text};
    tr_child_end end = tr_child_run(&(tr_child){wanted->command, &variable, 1});
    if (end.started) {
        signal(SIGPIPE, SIG_IGN);
        report all = read_tally(tally);
        (wanted->json ? print_json : print_text)(&all, file.stream);
        if (fflush(file.stream) != 0 || ferror(file.stream))
            tr_cli_error(wanted->report_path, "cannot write the report: %s", strerror(errno));
        else if (file.replacement)
            tr_cli_check(NULL, tailrace_file_commit(file.replacement, false));
    }
    return end;
}

static int run(const request *wanted)
{
    if (!wanted->stats)
        return tr_child_become(&(tr_child){.argv = wanted->command});
    if (!wanted->report_path)
        return tr_child_end_alike(run_and_report(wanted, (report_file){.stream = stderr}));

    report_file file = {0};
    tr_child_end end = {.status = TR_EXIT_FAILED};
    if (open_report(wanted->report_path, &file)) {
        end = run_and_report(wanted, file);
        fclose(file.stream);
    }
    tailrace_file_close(file.replacement);
    return tr_child_end_alike(end);
}

/* The command runs even if nobody reads the warning. */
static void warn_of_bad_options(void)
{
    struct sigaction inherited;
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, &inherited);
    if (tr_options_check_spelling() != TAILRACE_OK)
        tr_cli_error(NULL, "warning: %s", tailrace_last_error());
    if (tr_options_check() != TAILRACE_OK)
        tr_cli_error(NULL, "warning: %s", tailrace_last_error());
    sigaction(SIGPIPE, &inherited, NULL);
    clearerr(stderr);
}

int tr_run_main(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"pack", KEY_PACK,
         .doc = "Send floats packed where that is faster; this needs room for a kernel on the GPU"},
        {"stats", KEY_STATS, "FILE", OPTION_ARG_OPTIONAL,
         .doc = "End with a report of the copies, on standard error or in FILE"},
        {"json", KEY_JSON, .doc = "Give that report in JSON, for programs"},
        {0},
    };
    static const struct argp argp = {
        options,
        parse,
        "-- COMMAND [ARGUMENT...]",
        .doc = "Run a CUDA program and its children, unchanged, with faster copies to and from "
               "ordinary memory.\v"
               "Example:\n"
               "  tailrace run --stats -- python train.py\n\n"
               "Exit status: the command's; 126 if it cannot be run, 127 if it is not found.",
    };
    request wanted = {0};
    if (argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &wanted) != 0)
        return TR_EXIT_USAGE;
    warn_of_bad_options();
    return ask_for_preload() ? run(&wanted) : TR_EXIT_FAILED;
}

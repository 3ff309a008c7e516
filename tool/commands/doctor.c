/* tailrace doctor */
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tailrace/option.h>

#include "tool/commands/commands.h"
#include "tool/common/cli.h"
#include "tool/doctor/machine/machine.h"
#include "tool/doctor/recording.h"
#include "tool/doctor/report/page.h"
#include "tool/doctor/report/report.h"

typedef struct request {
    const char *html;
    bool durable;
    char **traces;
    size_t trace_count;
    char **command; /* ends with NULL; or NULL */
} request;

enum {
    KEY_HTML = TR_CLI_FIRST_KEY,
    KEY_DURABLE,
    KEY_TRACE_DIR,
};

static bool is_same_file(const char *first, const char *second)
{
    struct stat a, b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static bool is_named_as_trace(const char *path)
{
    const char *ending = strrchr(path, '.');
    return ending && (strcasecmp(ending, ".json") == 0 || strcasecmp(ending, ".gz") == 0);
}

static void check_request(const request *wanted, const struct argp_state *state)
{
    if (wanted->command && !*wanted->command)
        tr_cli_wrong_usage(state, "expected a command after --");
    if (wanted->command && wanted->trace_count > 0)
        tr_cli_wrong_usage(state, "give traces or a command, but not both");
    if (wanted->durable && !wanted->html)
        tr_cli_wrong_usage(state, "--durable needs --html");
    if (wanted->html && !wanted->command && wanted->trace_count == 0)
        tr_cli_wrong_usage(state, "--html needs a trace or a command");
    for (size_t i = 0; wanted->html && i < wanted->trace_count; i++) {
        if (is_same_file(wanted->html, wanted->traces[i]))
            tr_cli_wrong_usage(state, "--html would overwrite the trace %s", wanted->traces[i]);
    }
    /* Catches `--html *.json`, where the page's name was left out. */
    if (wanted->html && is_named_as_trace(wanted->html))
        tr_cli_wrong_usage(state, "--html is \"%s\": expected a name for the page, not a trace's",
                           wanted->html);
}

static error_t parse(int key, char *value, struct argp_state *state)
{
    request *wanted = state->input;
    switch (key) {
    case KEY_HTML:
        wanted->html = value;
        return 0;
    case KEY_DURABLE:
        wanted->durable = true;
        return 0;
    case KEY_TRACE_DIR:
        if (tailrace_option_set("trace_dir", value) != TAILRACE_OK)
            tr_cli_wrong_usage(state, "--trace-dir is \"%s\": expected a folder", value);
        return 0;
    case ARGP_KEY_ARGS:
        wanted->traces = state->argv + state->next;
        wanted->trace_count = (size_t)(state->argc - state->next);
        return 0;
    case ARGP_KEY_END:
        check_request(wanted, state);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static int check_machine(bool as_json)
{
    tr_machine machine;
    if (!tr_machine_survey(&machine))
        return TR_EXIT_FAILED;
    if (as_json) {
        tr_json json = tr_json_begin(stdout);
        tr_machine_write(&machine, &json);
        tr_json_end(&json);
    } else {
        tr_machine_print(&machine, stdout);
    }
    return TR_EXIT_DONE;
}

/* Where the diagnoses go. */
typedef struct reports {
    FILE *stream;
    bool as_json;
    tr_page *page; /* or NULL */
    size_t count;
} reports;

/* Only the page needs the events, so those of one trace at a time are in memory. */
static bool examine(const char *path, tr_page *page, tr_trace *trace, tr_diagnosis *diagnosis)
{
    if (!tr_trace_read(path, trace))
        return false;
    if (!tr_diagnose(trace, diagnosis)) {
        tr_cli_error(trace->name, "out of memory");
        tr_diagnosis_free(diagnosis);
        tr_trace_free(trace);
        return false;
    }
    for (size_t i = 0; i < trace->warning_count; i++)
        tr_cli_error(trace->name, "warning: %s", trace->warnings[i]);
    if (page)
        tr_page_add(page, diagnosis);
    tr_model_free(&diagnosis->model);
    tr_trace_drop_events(trace);
    return true;
}

/* The one that loses most comes first, and then the one whose GPU works longest. */
static int compare_losses(const void *left, const void *right)
{
    const tr_diagnosis *a = left, *b = right;
    if (a->lost_seconds != b->lost_seconds)
        return a->lost_seconds > b->lost_seconds ? -1 : 1;
    if (a->seconds != b->seconds)
        return a->seconds > b->seconds ? -1 : 1;
    return a->trace < b->trace ? -1 : 1;
}

static void report(const reports *out, const tr_diagnosis *diagnoses)
{
    if (!out->as_json) {
        for (size_t i = 0; i < out->count; i++) {
            fputs(i > 0 ? "\n" : "", out->stream);
            tr_report_print(&diagnoses[i], out->stream);
        }
        return;
    }
    tr_json json = tr_json_begin(out->stream);
    tr_json_array(&json, "traces");
    for (size_t i = 0; i < out->count; i++) {
        tr_json_object(&json, NULL);
        tr_report_write(&diagnoses[i], &json);
        tr_json_close(&json);
    }
    tr_json_end(&json);
}

/* One bad trace does not keep the others from being reported. */
static bool examine_all(reports *out, char *const *paths, size_t count, bool keep_order)
{
    tr_trace *traces = calloc(count + 1, sizeof *traces);
    tr_diagnosis *diagnoses = calloc(count + 1, sizeof *diagnoses);
    if (!traces || !diagnoses)
        tr_cli_error(NULL, "out of memory");
    for (size_t i = 0; traces && diagnoses && i < count; i++)
        out->count += examine(paths[i], out->page, &traces[out->count], &diagnoses[out->count]);

    bool well = out->count == count;
    if (well || out->count > 0) {
        if (!keep_order && out->count > 1)
            qsort(diagnoses, out->count, sizeof *diagnoses, compare_losses);
        report(out, diagnoses);
    }
    /* An empty page would take the place of an earlier run's. */
    if (out->page && out->count > 0)
        well = tr_page_commit(out->page) && well;
    for (size_t i = 0; i < out->count; i++) {
        tr_diagnosis_free(&diagnoses[i]);
        tr_trace_free(&traces[i]);
    }
    free(diagnoses);
    free(traces);
    return well;
}

static tr_child_end record_and_examine(reports *out, char *const *command)
{
    tr_recording recording;
    const bool stdout_is_data = out->as_json || out->stream != stdout;
    if (tr_recording_run(command, stdout_is_data, &recording)) {
        if (recording.trace_count == 0)
            tr_cli_error(
                command[0],
                "no trace: neither it nor its children started CUDA, or none could be recorded");
        if (!examine_all(out, recording.traces, recording.trace_count, false) &&
            recording.end.status == 0)
            recording.end.status = TR_EXIT_FAILED;
    }
    tr_recording_free(&recording);
    return recording.end;
}

/* Catches `tailrace doctor python train.py`, where the dashes were left out. */
static bool may_be_command(const char *word)
{
    struct stat file;
    if (is_named_as_trace(word) || strcmp(word, "-") == 0)
        return false;
    return stat(word, &file) == 0 ? S_ISREG(file.st_mode) && access(word, X_OK) == 0
                                  : !strchr(word, '/');
}

/* Takes what follows "--" off the arguments, so that none of it is read as the doctor's. */
static char **split_command(int *argc, char **argv)
{
    for (int i = 1; i < *argc; i++) {
        if (strcmp(argv[i], "--") == 0) {
            *argc = i;
            return argv + i + 1;
        }
    }
    return NULL;
}

int tr_doctor_main(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"html", KEY_HTML, "FILE", .doc = "Also write a page with the findings and a timeline"},
        {"durable", KEY_DURABLE, .doc = "End only when that page is on the disk"},
        {"trace-dir", KEY_TRACE_DIR, "DIR",
         .doc = "Where to make the folder of a command's traces (default $TMPDIR)"},
        {0},
    };
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .args_doc = "-- COMMAND...\nTRACE...\n ",
        .doc = "Say why a program's copies are slow or do not overlap, and what each fix would "
               "save. A TRACE is the doctor's own or the PyTorch profiler's, gzipped or not. With "
               "no argument, check this machine.\v"
               "Examples:\n"
               "  tailrace doctor --html report.html -- python train.py\n"
               "  tailrace doctor trace.json.gz",
    };
    request wanted = {.command = split_command(&argc, argv)};
    const tr_cli_flags flags = tr_cli_parse(&argp, argc, argv, &wanted);
    if (!wanted.command && wanted.trace_count == 0)
        return check_machine(flags.json);

    tr_page page;
    if (wanted.html && !tr_page_open(wanted.html, &page))
        return TR_EXIT_FAILED;
    page.output.durable = wanted.durable;
    reports out = {
        .stream = wanted.html && page.output.is_stdout ? stderr : stdout,
        .as_json = flags.json,
        .page = wanted.html ? &page : NULL,
    };
    tr_child_end end = {.status = TR_EXIT_DONE};
    /* A program that names the files counts on their order in the JSON. */
    if (wanted.command)
        end = record_and_examine(&out, wanted.command);
    else if (!examine_all(&out, wanted.traces, wanted.trace_count, flags.json))
        end.status = TR_EXIT_FAILED;
    if (!wanted.command && out.count == 0 && may_be_command(wanted.traces[0]))
        tr_cli_error(wanted.traces[0], "if that is a program to record, put -- before it");
    if (out.page)
        tr_page_close(out.page);
    return tr_child_end_alike(end);
}

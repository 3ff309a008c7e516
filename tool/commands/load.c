/* tailrace load: .npy and safetensors files onto the device. */
#include "tool/commands/load.h"

#include <fnmatch.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <tailrace/option.h>

#include "base/size.h"
#include "base/thread.h"
#include "tool/commands/commands.h"
#include "tool/common/cli.h"
#include "tool/common/progress.h"

typedef struct pattern {
    const char *text;
    bool has_matched;
} pattern;

typedef struct job {
    tr_load load;
    TR_LIST(pattern) patterns;

    size_t earlier_bytes; /* of the inputs that are loaded already */
    /* The current input's first report of progress, and its latest. */
    struct moment {
        uint64_t ns;
        size_t done;
    } first, latest;
    uint64_t steady_ns; /* between those, summed over the inputs */
    size_t steady_bytes;
} job;

enum {
    KEY_VERIFY = TR_CLI_FIRST_KEY,
    KEY_ONLY,
    KEY_LIST,
    KEY_DEVICE_MEMORY,
};

static const struct argp_option options[] = {
    {"verify", KEY_VERIFY, NULL, 0, "Read the bytes back, and compare them with the file's", 0},
    {"only", KEY_ONLY, "PATTERN", 0,
     "Only tensors with this name, in which * ? and [] match as in the shell; may be repeated", 0},
    {"list", KEY_LIST, NULL, 0, "Check the headers and list the tensors, but load nothing", 0},
    {"device-memory", KEY_DEVICE_MEMORY, "SIZE", 0, "Refuse to use more of the device's memory", 0},
    {0},
};

static error_t parse(int key, char *value, struct argp_state *state)
{
    job *work = state->input;
    size_t bytes;
    switch (key) {
    case KEY_VERIFY:
        work->load.verify = true;
        return 0;
    case KEY_LIST:
        work->load.list_only = true;
        return 0;
    case KEY_ONLY:
        return TR_LIST_ADD(work->patterns, (pattern){.text = value}) ? 0 : ENOMEM;
    case KEY_DEVICE_MEMORY:
        if (!tr_parse_size(value, &bytes) || bytes == 0 ||
            tailrace_option_set("device_max", value) != TAILRACE_OK)
            tr_cli_wrong_usage(state, "--device-memory is \"%s\": expected a size such as 8G",
                               value);
        return 0;
    case ARGP_KEY_ARG:
        return TR_LIST_ADD(work->load.inputs, (tr_load_input){.path = value}) ? 0 : ENOMEM;
    case ARGP_KEY_NO_ARGS:
        tr_cli_wrong_usage(state, "expected a file");
    case ARGP_KEY_END:
        if (work->load.verify && work->load.list_only)
            tr_cli_wrong_usage(state, "--list loads nothing to --verify");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static bool is_wanted(job *work, const char *name)
{
    bool wanted = work->patterns.count == 0;
    for (size_t i = 0; i < work->patterns.count; i++) {
        pattern *p = &work->patterns.items[i];
        if (strcmp(p->text, name) == 0 || fnmatch(p->text, name, 0) == 0)
            wanted = p->has_matched = true;
    }
    return wanted;
}

static bool choose_tensors(job *work, tr_load_input *input)
{
    tailrace_tensors_info info = {.struct_size = sizeof info};
    if (!tr_cli_check(NULL, tailrace_tensors_describe(input->tensors, &info)))
        return false;
    input->chosen = calloc(info.count + 1, sizeof *input->chosen);
    input->addresses = calloc(info.count + 1, sizeof *input->addresses);
    if (!input->chosen || !input->addresses)
        return TR_CLI_FAIL(input->path, "no memory for its list of tensors");
    for (size_t i = 0; i < info.count; i++) {
        tailrace_tensor tensor = {.struct_size = sizeof tensor};
        if (!tr_cli_check(NULL, tailrace_tensors_get(input->tensors, i, &tensor)))
            return false;
        if (is_wanted(work, tensor.name)) {
            input->chosen[input->count++] = i;
            input->bytes += tensor.bytes;
        }
    }
    work->load.facts.bytes += input->bytes;
    return true;
}

static bool open_input(job *work, tr_load_input *input)
{
    const char *path = strcmp(input->path, "-") == 0 ? "/dev/stdin" : input->path;
    struct stat facts;
    input->is_pipe =
        stat(path, &facts) == 0 && (S_ISFIFO(facts.st_mode) || S_ISSOCK(facts.st_mode));
    if (input->is_pipe && work->load.verify)
        return TR_CLI_FAIL(input->path, "a pipe cannot be read again, as --verify needs");
    return tr_cli_check(NULL, tailrace_tensors_open(path, &input->tensors)) &&
           choose_tensors(work, input);
}

/* Every input and every shard stays open, and the usual soft limit is 1024. */
static void allow_many_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static bool open_inputs(job *work)
{
    allow_many_files();
    for (size_t i = 0; i < work->load.inputs.count; i++) {
        if (!open_input(work, &work->load.inputs.items[i]))
            return false;
    }
    for (size_t i = 0; i < work->patterns.count; i++) {
        if (!work->patterns.items[i].has_matched)
            return TR_CLI_FAIL(NULL, "no tensor matches \"%s\": --list shows their names",
                               work->patterns.items[i].text);
    }
    return true;
}

static bool note_progress(size_t done, size_t count, void *context)
{
    (void)count;
    job *work = context;
    work->latest = (struct moment){tr_now_ns(), done};
    if (work->first.done == 0)
        work->first = work->latest;
    return tr_progress_update(work->earlier_bytes + done, work->load.facts.bytes, NULL);
}

static bool load_input(job *work, tr_load_input *input)
{
    const tailrace_batch_options batch = {sizeof batch, .progress = note_progress, .user = work};
    tailrace_tensors_info before = {.struct_size = sizeof before};
    tailrace_tensors_info after = before;
    work->first = work->latest = (struct moment){0};
    if (!tr_cli_check(NULL, tailrace_tensors_describe(input->tensors, &before)))
        return false;
    const tailrace_status status = tailrace_tensors_load(
        input->tensors, input->chosen, input->count, &batch, input->addresses, &input->buffer);
    if (status == TAILRACE_ERROR_OUT_OF_MEMORY)
        return TR_CLI_FAIL(input->path, "%s (--only loads a part)", tailrace_last_error());
    if (!tr_cli_check(NULL, status) ||
        !tr_cli_check(NULL, tailrace_tensors_describe(input->tensors, &after)))
        return false;

    tr_load_facts *facts = &work->load.facts;
    facts->cold_bytes += after.cold_bytes - before.cold_bytes;
    facts->direct_bytes += after.direct_bytes - before.direct_bytes;
    facts->pipe_bytes += input->is_pipe ? input->bytes : 0;
    work->earlier_bytes += input->bytes;
    work->steady_ns += work->latest.ns - work->first.ns;
    work->steady_bytes += work->latest.done - work->first.done;
    return true;
}

/* Waiting creates the context, which takes most of the time that CUDA needs to start. */
static bool start_device(tr_load *load)
{
    const uint64_t start = tr_now_ns();
    const bool started = tr_cli_device(&load->device_number, &load->device) &&
                         tr_cli_check(NULL, tailrace_device_wait());
    load->start_seconds = tr_seconds_since(start);
    return started;
}

static bool load_inputs(job *work)
{
    tr_load *load = &work->load;
    tr_load_facts *facts = &load->facts;
    const uint64_t start = tr_now_ns();
    tr_progress_begin("Loading %s", tr_format_size(facts->bytes).text);
    for (size_t i = 0; i < load->inputs.count; i++) {
        if (!load_input(work, &load->inputs.items[i]))
            return false;
    }
    facts->seconds += tr_seconds_since(start);
    tr_progress_end();

    if (work->steady_bytes > 0 && work->steady_ns > 0)
        facts->steady_rate = (double)work->steady_bytes * 1e9 / (double)work->steady_ns;
    if (load->device.backend == TAILRACE_BACKEND_CUDA && tr_load_judge(facts) == TR_LOAD_LIMIT_CPU)
        facts->link_rate = tr_load_probe_link();
    return true;
}

static bool verify_inputs(const tr_load *load)
{
    for (size_t i = 0; i < load->inputs.count; i++) {
        tr_progress_begin("Verifying %s", tr_format_size(load->inputs.items[i].bytes).text);
        if (!tr_load_verify(&load->inputs.items[i]))
            return false;
        tr_progress_end();
    }
    return true;
}

/* Every header is checked before CUDA starts. */
static bool run(job *work)
{
    tr_load *load = &work->load;
    const uint64_t start = tr_now_ns();
    if (!open_inputs(work))
        return false;
    load->facts.seconds = tr_seconds_since(start);
    return load->list_only ||
           (start_device(load) && load_inputs(work) && (!load->verify || verify_inputs(load)));
}

int tr_load_main(int argc, char **argv)
{
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .args_doc = "FILE...",
        .doc = "Load tensors onto the device, list them, and say what limited the rate.\v"
               "FILE is a .npy or safetensors file, the index of a sharded checkpoint, a model's "
               "folder, or - for a pipe. All are on the device at once.\n\n"
               "Examples:\n"
               "  tailrace load --verify model.safetensors\n"
               "  tailrace load --only 'model.layers.0.*' ./llama",
    };
    job work = {0};
    const tr_cli_flags flags = tr_cli_parse(&argp, argc, argv, &work);
    const bool done = run(&work);
    if (done)
        (flags.json ? tr_load_print_json : tr_load_print)(&work.load);

    for (size_t i = 0; i < work.load.inputs.count; i++) {
        const tr_load_input *input = &work.load.inputs.items[i];
        tailrace_buffer_destroy(input->buffer);
        tailrace_tensors_close(input->tensors);
        free(input->addresses);
        free(input->chosen);
    }
    free(work.load.inputs.items);
    free(work.patterns.items);
    return done ? TR_EXIT_DONE : TR_EXIT_FAILED;
}

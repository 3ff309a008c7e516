/* tailrace bench: chooses the suites, and says what machine they ran on. */
#include "tool/bench/bench.h"

#include <stdio.h>
#include <string.h>

#include "backend/backend.h"
#include "base/host.h"
#include "tool/bench/apart.h"
#include "tool/bench/rival.h"
#include "tool/bench/suite.h"
#include "tool/common/cli.h"
#include "tool/common/table.h"

static const struct {
    const char *name;
    bool (*run)(const tr_bench_settings *settings);
} suites[] = {
    {"copy", tr_bench_copy},           {"pack", tr_bench_pack},       {"memory", tr_bench_memory},
    {"transpose", tr_bench_transpose}, {"overlap", tr_bench_overlap}, {"frames", tr_bench_frames},
    {"load", tr_bench_load},           {"sort", tr_bench_sort},
};

typedef struct request {
    unsigned suites; /* a bit for each; 0 for all */
    bool quick;
    bool managed;
    const char *svg_path;
    bool durable;
} request;

enum {
    KEY_QUICK = TR_CLI_FIRST_KEY,
    KEY_MANAGED,
    KEY_SVG,
    KEY_DURABLE,
};

static error_t parse(int key, char *argument, struct argp_state *state)
{
    request *wanted = state->input;
    if (key == KEY_QUICK) {
        wanted->quick = true;
        return 0;
    }
    if (key == KEY_MANAGED) {
        wanted->managed = true;
        return 0;
    }
    if (key == KEY_DURABLE) {
        wanted->durable = true;
        return 0;
    }
    if (key == KEY_SVG) {
        if (strcmp(argument, "-") == 0)
            tr_cli_wrong_usage(state, "--svg needs a file: the report goes to standard output");
        wanted->svg_path = argument;
        return 0;
    }
    if (key != ARGP_KEY_ARG)
        return ARGP_ERR_UNKNOWN;
    for (size_t i = 0; i < TR_COUNT_OF(suites); i++) {
        if (strcmp(argument, suites[i].name) == 0) {
            wanted->suites |= 1U << i;
            return 0;
        }
    }
    tr_cli_wrong_usage(state, "there is no suite \"%s\"", argument);
}

static bool look_at_machine(void *state)
{
    tr_bench_machine *machine = state;
    if (!tr_rival_start(&machine->device))
        return false;
    machine->threads = tr_host_get()->threads;
    machine->memory_bytes = tr_min(tr_host_get()->pinned_max, machine->device.memory_bytes);
    machine->simulated = tr_rival_is_simulated();
    snprintf(machine->host_reason, sizeof machine->host_reason, "%s", tr_backend_host_reason());
    return true;
}

static void report_machine(const tr_bench_settings *settings)
{
    const tr_bench_machine *machine = &settings->machine;
    if (settings->svg)
        tr_svg_heading(settings->svg, machine->simulated
                                          ? "A simulated driver: these times say nothing of any GPU"
                                          : machine->device.name);
    if (settings->json) {
        tr_json_string(settings->json, "backend", tr_cli_backend_name(machine->device.backend));
        tr_json_string(settings->json, "host_reason",
                       *machine->host_reason ? machine->host_reason : NULL);
        tr_json_string(settings->json, "device", machine->device.name);
        tr_json_count(settings->json, "threads", machine->threads);
        tr_json_bool(settings->json, "simulated", machine->simulated);
        return;
    }
    tr_table table = {0};
    tr_table_row(&table, "%s, %s back end, %zu thread%s. Medians, +-half the range; bytes checked.",
                 machine->device.name, tr_cli_backend_name(machine->device.backend),
                 machine->threads, machine->threads == 1 ? "" : "s");
    if (*machine->host_reason)
        tr_table_row(&table, "No GPU is in use, as %s.", machine->host_reason);
    if (machine->simulated)
        tr_table_row(&table, "The driver is simulated: these times say nothing of any GPU.");
    tr_table_print(&table, stdout);
}

static bool run_suites(const request *wanted, tr_cli_flags flags, tr_svg *svg)
{
    tr_bench_settings settings = {.quick = wanted->quick, .managed = wanted->managed, .svg = svg};
    if (!tr_apart_run((tr_apart){0}, look_at_machine, &settings.machine, sizeof settings.machine))
        return false;
    tr_json json;
    if (flags.json) {
        json = tr_json_begin(stdout);
        settings.json = &json;
    }
    report_machine(&settings);

    bool well = true;
    for (size_t i = 0; i < TR_COUNT_OF(suites) && well; i++) {
        if (wanted->suites && !(wanted->suites >> i & 1))
            continue;
        if (flags.json)
            tr_json_array(&json, suites[i].name);
        well = suites[i].run(&settings);
        if (flags.json)
            tr_json_close(&json);
    }
    if (flags.json)
        tr_json_end(&json);
    return well;
}

/* The picture's file is opened first, so that a bad path is refused before the suites run. */
static bool run_and_draw(const request *wanted, tr_cli_flags flags)
{
    tr_output output;
    if (!tr_output_open(wanted->svg_path, -1, &output))
        return false;
    output.durable = wanted->durable;
    tr_svg svg;
    bool well = tr_svg_open(&svg);
    if (well) {
        well = run_suites(wanted, flags, &svg) && tr_svg_save(&svg, &output);
        tr_svg_close(&svg);
    }
    tr_output_close(&output);
    return well;
}

int tr_bench_main(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"quick", KEY_QUICK, NULL, 0, "Fewer and smaller cases, in a few seconds", 0},
        {"managed", KEY_MANAGED, NULL, 0, "Also use managed memory, which can stall a shared GPU",
         0},
        {"svg", KEY_SVG, "FILE", 0, "Also draw the results, as an SVG picture", 0},
        {"durable", KEY_DURABLE, NULL, 0, "End only when that picture is on the disk", 0},
        {0},
    };
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .args_doc = "[SUITE...]",
        .doc = "Measures Tailrace beside its rivals. The suites are copy, pack, memory, transpose, "
               "overlap, frames, load and sort; without any, all run.\v"
               "Example:\n  tailrace bench copy --quick",
    };
    request wanted = {0};
    tr_cli_flags flags = tr_cli_parse(&argp, argc, argv, &wanted);

    bool well = wanted.svg_path ? run_and_draw(&wanted, flags) : run_suites(&wanted, flags, NULL);
    return well ? TR_EXIT_DONE : TR_EXIT_FAILED;
}

/* tailrace bench sort: times the whole `tailrace sort` process, from file to file. It is compared
 * with the floor: the reading and writing that any sort must do. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/options.h"
#include "base/size.h"
#include "base/team.h"
#include "base/thread.h"
#include "file/file.h"
#include "tool/bench/apart.h"
#include "tool/bench/race.h"
#include "tool/bench/sort_floor.h"
#include "tool/bench/storage.h"
#include "tool/bench/suite.h"
#include "tool/common/cli.h"

#define FULL_BYTES (2 * TR_GIB)
#define QUICK_BYTES (16 * TR_MIB)
#define PIECE_BYTES (256 * TR_MIB)
#define FILE_PER_BUDGET 8
#define WARM_ROUNDS 3

typedef enum way {
    WAY_SORT,
    WAY_BUDGET,
    WAY_HOST,
    WAY_READ, /* from here on, the floor's parts */
    WAY_WRITE,
    WAY_MAPPED,
    WAYS,
} way;

static const struct {
    const char *name;
    const char *label;
} ways[WAYS] = {
    {"sort", "tailrace sort"},       {"budget", "with device memory for an eighth"},
    {"host", "with --backend host"}, {"start-and-read", "floor: start, read and exit"},
    {"write", "floor: write()"},     {"mapped-write", "floor: write through a mapping"},
};

/* All work is done in other processes, so that this one has neither threads nor CUDA. */
typedef struct contest {
    size_t bytes;
    const char *folder;
    const char *backend;
    tailrace_file *input;
    uint64_t digest;
    char output_path[PATH_MAX];
    tailrace_file *output; /* of the turn under way */
    way way;
    bool cold;
    tr_timing timings[2][TR_RACE_MAX_WAYS]; /* warm, and cold */
} contest;

typedef struct survey {
    const uint64_t *keys;
    _Atomic uint64_t digest; /* the same for the same keys in any order */
    atomic_bool unsorted;
} survey;

static void survey_huge_page(void *context, size_t index)
{
    survey *all = context;
    const size_t count = TR_HUGE_PAGE / sizeof(uint64_t);
    uint64_t digest = 0;
    bool unsorted = false;
    for (size_t i = index * count; i < (index + 1) * count; i++) {
        const uint64_t mixed = (all->keys[i] ^ all->keys[i] >> 31) * 0x9e3779b97f4a7c15U;
        digest += mixed ^ mixed >> 29;
        unsorted |= i > 0 && all->keys[i - 1] > all->keys[i];
    }
    atomic_fetch_add(&all->digest, digest);
    if (unsorted)
        atomic_store(&all->unsorted, true);
}

static bool survey_file(const tailrace_file *file, size_t bytes, survey *all)
{
    uint64_t size;
    if (!tr_cli_check(NULL, tr_file_size(file, &size)))
        return false;
    *all = (survey){.keys = mmap(NULL, bytes, PROT_READ, MAP_SHARED, file->fd, 0)};
    if (size != bytes || all->keys == MAP_FAILED)
        return TR_CLI_FAIL(file->name, "has the wrong size, or cannot be mapped");
    tr_team_run(survey_huge_page, all, bytes / TR_HUGE_PAGE, TR_MAX_THREADS);
    return true;
}

/* It is on the disk before any turn, so that none pays for writing it back. */
static bool make_input(void *state)
{
    contest *c = state;
    const size_t piece = tr_min(c->bytes, PIECE_BYTES);
    void *keys = malloc(piece);
    bool well = keys || TR_CLI_FAIL(NULL, "no memory for the keys");
    for (size_t at = 0; well && at < c->bytes; at += piece) {
        tr_bench_fill_random(keys, piece, at / piece + 1, TR_MAX_THREADS);
        well = tr_cli_check(NULL, tr_file_write_host(c->input, at, keys, piece));
        sync_file_range(c->input->fd, (off_t)at, (off_t)piece, SYNC_FILE_RANGE_WRITE);
    }
    free(keys);
    survey all;
    if (!well || !survey_file(c->input, c->bytes, &all))
        return false;
    c->digest = atomic_load(&all.digest);
    return tr_cli_check(NULL, tailrace_file_commit(c->input, true));
}

static bool check_output(void *state)
{
    const contest *c = state;
    survey all;
    return survey_file(c->output, c->bytes, &all) &&
           ((!atomic_load(&all.unsorted) && atomic_load(&all.digest) == c->digest) ||
            TR_CLI_FAIL(NULL, "wrong bytes after \"%s\"", ways[c->way].label));
}

static bool become_sort(const contest *c)
{
    char budget[48];
    char device[32];
    snprintf(budget, sizeof budget, "--device-memory=%zu", c->bytes / FILE_PER_BUDGET);
    snprintf(device, sizeof device, "--device=%zu",
             c->way == WAY_HOST ? 0 : tr_options_get()->device);
    const int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (sink >= 0 && dup2(sink, STDOUT_FILENO) >= 0 && dup2(c->input->fd, STDIN_FILENO) >= 0)
        execl("/proc/self/exe", "tailrace", "sort", "--dtype=uint64", device, "--backend",
              c->way == WAY_HOST ? "host" : c->backend, "-", c->output_path,
              c->way == WAY_BUDGET ? budget : NULL, NULL);
    return TR_CLI_FAIL(NULL, "cannot start the sort: %s", strerror(errno));
}

static bool take_turn(void *state)
{
    const contest *c = state;
    if (c->way < WAY_READ)
        return become_sort(c);
    if (c->way == WAY_READ)
        return tr_floor_start_and_read(tr_file_path_of(c->input->fd).text, c->bytes);
    return tr_floor_write(c->output->fd, c->bytes, c->way == WAY_MAPPED);
}

static bool prepare_turn(void *context, unsigned which)
{
    contest *c = context;
    c->way = which;
    if (which > WAY_READ)
        return tr_cli_check(NULL, tailrace_file_create_scratch(c->folder, &c->output));
    return !c->cold || tr_bench_evict(c->input) ||
           TR_CLI_FAIL(NULL, "the keys stayed in the page cache");
}

static bool run_turn(void *context, unsigned which)
{
    (void)which;
    return tr_apart_run((tr_apart){0}, take_turn, context, 0);
}

static bool check_turn(void *context, unsigned which)
{
    contest *c = context;
    bool well = true;
    if (which < WAY_READ) {
        well = tr_cli_check(NULL, tailrace_file_open(c->output_path, &c->output));
        unlink(c->output_path);
        well = well && tr_apart_run((tr_apart){0}, check_output, c, 0);
    }
    tailrace_file_close(c->output);
    c->output = NULL;
    return well;
}

/* Cold turns are slow, so each runs once. Writing takes as long warm as cold. */
static bool race(contest *c, const tr_bench_settings *settings)
{
    const bool on_host = settings->machine.device.backend == TAILRACE_BACKEND_HOST;
    const unsigned entrants = ((1U << WAYS) - 1) & ~(on_host ? 1U << WAY_HOST : 0);
    tr_race turns = {c, prepare_turn, run_turn, check_turn, entrants, WARM_ROUNDS, 1};
    if (settings->quick)
        turns.rounds = 1;
    if (!tr_race_run(&turns, c->timings[0]))
        return false;
    c->cold = tr_bench_evict(c->input);
    turns.ways &= ~(1U << WAY_WRITE | 1U << WAY_MAPPED);
    turns.rounds = 1;
    return !c->cold || tr_race_run(&turns, c->timings[1]);
}

static double floor_seconds(const contest *c, size_t cold)
{
    const double plain = c->timings[0][WAY_WRITE].median;
    const double mapped = c->timings[0][WAY_MAPPED].median;
    return c->timings[cold][WAY_READ].median + (mapped < plain ? mapped : plain);
}

static void add_cells(tr_table *table, const contest *c, size_t which, size_t cold)
{
    const tr_timing timing = c->timings[cold][which];
    if (timing.median == 0)
        tr_table_cell(table, "-");
    else if (cold)
        tr_table_cell(table, "%.3f", timing.median);
    else
        tr_table_cell(table, "%.3f +-%2.0f%%", timing.median, tr_timing_spread(timing));
    if (timing.median > 0 && which < WAY_READ)
        tr_table_cell(table, "%.2f", floor_seconds(c, cold) / timing.median);
    else
        tr_table_cell(table, "-");
}

static void print_table(const contest *c, const char *title)
{
    tr_table table = {.align = "lrrrr"};
    tr_table_row(&table, "%s\twarm, s\tshare of the floor\tcold, s\tshare of the floor", title);
    for (size_t i = 0; i < WAYS; i++) {
        if (c->timings[0][i].median == 0)
            continue;
        tr_table_row(&table, "%s", ways[i].label);
        add_cells(&table, c, i, 0);
        add_cells(&table, c, i, 1);
    }
    putchar('\n');
    tr_table_print(&table, stdout);
    const tr_timing *warm = c->timings[0];
    printf(
        "The floor is the start, the read and the faster write, which is %.0f%% of it when warm.\n"
        "With %s of device memory the sort keeps %.2f of its warm speed.\n",
        100 - 100 * warm[WAY_READ].median / floor_seconds(c, 0),
        tr_format_size(c->bytes / FILE_PER_BUDGET).text,
        warm[WAY_SORT].median / warm[WAY_BUDGET].median);
    if (!c->cold)
        puts("Nothing was cold: set TMPDIR to a folder on a disk.");
}

static void write_json(const contest *c, tr_json *json)
{
    for (size_t cold = 0; cold < 2; cold++) {
        for (size_t i = 0; i < WAYS; i++) {
            tr_timing timing = c->timings[cold][i];
            if (timing.median == 0)
                continue;
            timing.cpu = NAN; /* it was spent in another process */
            tr_json_object(json, NULL);
            tr_json_string(json, "way", ways[i].name);
            tr_json_bool(json, "cold", cold);
            tr_json_count(json, "bytes", c->bytes);
            tr_timing_json(json, timing, c->bytes);
            if (i < WAY_READ)
                tr_json_number(json, "share_of_floor", floor_seconds(c, cold) / timing.median);
            tr_json_close(json);
        }
    }
}

static void draw(const contest *c, const char *title, tr_svg *svg)
{
    tr_svg_bar bars[WAY_READ + 1] = {[WAY_READ] = {"the floor", floor_seconds(c, 0), false}};
    for (size_t i = 0; i < WAY_READ; i++)
        bars[i] = (tr_svg_bar){ways[i].label, c->timings[0][i].median, true};
    tr_svg_bars(svg, title, "s", bars, TR_COUNT_OF(bars));
}

/* The host back end has the keys twice in memory, and the page cache has both files. */
static size_t choose_size(const tr_bench_settings *settings)
{
    size_t bytes = settings->quick || settings->machine.simulated ? QUICK_BYTES : FULL_BYTES;
    while (bytes > QUICK_BYTES && bytes > settings->machine.memory_bytes / 4)
        bytes /= 2;
    return bytes;
}

bool tr_bench_sort(const tr_bench_settings *settings)
{
    contest c = {.bytes = choose_size(settings),
                 .folder = tr_bench_folder(),
                 .backend = tr_cli_backend_name(settings->machine.device.backend)};
    snprintf(c.output_path, sizeof c.output_path, "%s/tailrace-bench-%d-%jx", c.folder, getpid(),
             (uintmax_t)tr_now_ns());
    const bool well = tr_cli_check(NULL, tailrace_file_create_scratch(c.folder, &c.input)) &&
                      tr_apart_run((tr_apart){0}, make_input, &c, sizeof c) && race(&c, settings);
    tailrace_file_close(c.output);
    tailrace_file_close(c.input);
    if (!well)
        return false;

    char title[64];
    snprintf(title, sizeof title, "Sort %s of uint64, whole process", tr_format_size(c.bytes).text);
    if (settings->svg)
        draw(&c, title, settings->svg);
    if (settings->json)
        write_json(&c, settings->json);
    else
        print_table(&c, title);
    return true;
}

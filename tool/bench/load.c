/* tailrace bench load: a safetensors model onto the device, from the page cache and from storage.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/size.h"
#include "tool/bench/apart.h"
#include "tool/bench/direct_read.h"
#include "tool/bench/model_file.h"
#include "tool/bench/race.h"
#include "tool/bench/rival.h"
#include "tool/bench/storage.h"
#include "tool/bench/suite.h"
#include "tool/common/cli.h"

#define COLD_ROUNDS 3

typedef enum way {
    WAY_PINNED,
    WAY_WARM,
    WAY_FIRST,
    WAY_DRIVER,
    WAY_DIRECT,
    WAY_COLD,
    WAYS,
} way;

static const struct {
    const char *name;
    const char *label;
    way ceiling;
    bool ours;
} ways[WAYS] = {
    {"pinned", "pinned memory, no file", WAY_PINNED, false},
    {"warm", "warm: Tailrace", WAY_PINNED, true},
    {"warm-first", "warm: Tailrace, a process's first load", WAY_PINNED, true},
    {"warm-driver", "warm: mmap and the driver", WAY_PINNED, false},
    {"direct", "the best direct reads, no device", WAY_DIRECT, false},
    {"cold", "cold: Tailrace", WAY_DIRECT, true},
};

/* Its memory is left to the end of the process. */
typedef struct contest {
    tr_model_file model;
    size_t tensors, bytes;
    size_t rounds;
    bool device_is_host; /* so that its memory counts as the process's */

    tr_timing timings[TR_RACE_MAX_WAYS];
    size_t added_bytes; /* of host memory, at the first load's peak */
    tr_direct_read direct;

    char *layer; /* pinned: the first layer's bytes */
    char *got, *wanted;
    tailrace_buffer *buffer;
    void *addresses[TR_MODEL_MAX_TENSORS];
} contest;

static bool allocate(contest *c)
{
    c->buffer = tr_bench_buffer(TAILRACE_MEMORY_DEVICE, c->bytes);
    char *next = c->buffer ? tailrace_buffer_device_address(c->buffer) : NULL;
    for (size_t i = 0; c->buffer && i < c->tensors; next += tr_model_tensor_bytes(&c->model, i++))
        c->addresses[i] = next;
    return c->buffer;
}

static bool load_by_tailrace(contest *c)
{
    tailrace_tensors *file = NULL;
    const bool loaded = tr_cli_check(NULL, tailrace_tensors_open(c->model.path.text, &file)) &&
                        tr_cli_check(NULL, tailrace_tensors_load(file, NULL, c->tensors, NULL,
                                                                 c->addresses, &c->buffer));
    tailrace_tensors_close(file);
    return loaded;
}

static bool load_by_driver(contest *c)
{
    const size_t bytes = c->model.header_bytes + c->bytes;
    char *file = mmap(NULL, bytes, PROT_READ, MAP_SHARED, c->model.file->fd, 0);
    if (file == MAP_FAILED)
        return TR_CLI_FAIL(NULL, "cannot map the model: %s", strerror(errno));
    bool well = allocate(c);
    const char *next = file + c->model.header_bytes;
    for (size_t i = 0; well && i < c->tensors; next += tr_model_tensor_bytes(&c->model, i++))
        well = tr_rival_copy(c->addresses[i], next, tr_model_tensor_bytes(&c->model, i));
    munmap(file, bytes);
    return well && tr_cli_check(NULL, tailrace_stream_wait(NULL));
}

static bool copy_pinned(const contest *c)
{
    for (size_t i = 0; i < c->tensors; i += TR_MODEL_TENSORS_PER_LAYER) {
        if (!tr_rival_copy(c->addresses[i], c->layer, tr_model_layer_bytes(&c->model)))
            return false;
    }
    return tr_cli_check(NULL, tailrace_stream_wait(NULL));
}

/* Every way allocates its device memory while it is timed, except the one that shows the
 * ceiling. */
static bool prepare_turn(void *context, unsigned which)
{
    contest *c = context;
    if (ways[which].ceiling == WAY_DIRECT && !tr_bench_evict(c->model.file))
        return TR_CLI_FAIL(NULL, "the model stayed in the page cache");
    return (which != WAY_PINNED || allocate(c)) && tr_cli_check(NULL, tailrace_device_wait());
}

static bool run_turn(void *context, unsigned which)
{
    contest *c = context;
    if (which == WAY_DIRECT)
        return tr_direct_read_run(c->direct, c->model.path.text, c->bytes);
    if (which == WAY_PINNED)
        return copy_pinned(c);
    return which == WAY_DRIVER ? load_by_driver(c) : load_by_tailrace(c);
}

static size_t resident_bytes(void)
{
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    if (file) {
        if (!fgets(line, sizeof line, file))
            *line = '\0';
        fclose(file);
    }
    return strtoull(line + strcspn(line, " "), NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

static size_t peak_resident_bytes(void)
{
    struct rusage used = {0};
    getrusage(RUSAGE_SELF, &used);
    return (size_t)used.ru_maxrss * TR_KIB;
}

static char *allocate_on_host(tailrace_memory_kind kind, size_t bytes)
{
    const tailrace_buffer *buffer = tr_bench_buffer(kind, bytes);
    return buffer ? tailrace_buffer_host_address(buffer) : NULL;
}

/* Clears the memory and gives it back to the driver, so that the next turn has to do everything. */
static bool check_turn(void *context, unsigned which)
{
    contest *c = context;
    if (which == WAY_DIRECT)
        return true;
    if (which == WAY_FIRST) /* until now, `added_bytes` held the earlier resident size */
        c->added_bytes =
            tr_minus(peak_resident_bytes(), c->added_bytes + (c->device_is_host ? c->bytes : 0));
    if (!c->got) {
        c->got = allocate_on_host(TAILRACE_MEMORY_PINNED, tr_model_largest_bytes(&c->model));
        c->wanted = allocate_on_host(TAILRACE_MEMORY_PAGEABLE, tr_model_largest_bytes(&c->model));
    }
    if (!c->got || !c->wanted)
        return false;
    for (size_t i = 0; i < c->tensors; i++) {
        const size_t bytes = tr_model_tensor_bytes(&c->model, i);
        tr_model_tensor_fill(&c->model, which == WAY_PINNED ? i % TR_MODEL_TENSORS_PER_LAYER : i,
                             c->wanted);
        if (!tr_rival_copy(c->got, c->addresses[i], bytes))
            return false;
        if (!tr_bench_equal(c->got, c->wanted, bytes))
            return TR_CLI_FAIL(NULL, "wrong bytes in tensor %zu after \"%s\"", i,
                               ways[which].label);
    }
    const tailrace_window all = {.buffer = c->buffer};
    const bool cleared =
        tr_cli_check(NULL, tailrace_memset_3d(&all, 0, 1, (tailrace_extent){c->bytes, 1, 1})) &&
        tr_cli_check(NULL, tailrace_device_wait());
    tailrace_buffer_destroy(c->buffer);
    return cleared && tr_cli_check(NULL, tailrace_pool_trim(TAILRACE_POOL_DEVICE, 0));
}

/* Keeps the timings of earlier races, and adds these. */
static bool race(contest *c, unsigned entrants, size_t rounds)
{
    tr_timing timings[TR_RACE_MAX_WAYS];
    if (!tr_race_run(&(tr_race){c, prepare_turn, run_turn, check_turn, entrants, rounds, 1},
                     timings))
        return false;
    for (size_t i = 0; i < WAYS; i++) {
        if (entrants >> i & 1)
            c->timings[i] = timings[i];
    }
    return true;
}

static bool race_warm(contest *c)
{
    c->layer = allocate_on_host(TAILRACE_MEMORY_PINNED, tr_model_layer_bytes(&c->model));
    if (!c->layer)
        return false;
    char *next = c->layer;
    for (size_t i = 0; i < TR_MODEL_TENSORS_PER_LAYER;
         next += tr_model_tensor_bytes(&c->model, i++))
        tr_model_tensor_fill(&c->model, i, next);
    return race(c, 1U << WAY_PINNED | 1U << WAY_WARM | 1U << WAY_DRIVER, c->rounds);
}

static bool race_cold(contest *c)
{
    const char *path = c->model.path.text;
    if (!tr_direct_read_works(path) || !tr_bench_evict(c->model.file))
        return true;
    return tr_direct_read_find_best(path, c->bytes, &c->direct) &&
           race(c, 1U << WAY_DIRECT | 1U << WAY_COLD, tr_min(c->rounds, COLD_ROUNDS));
}

static bool race_all(void *state)
{
    contest *c = state;
    tailrace_device_info device;
    if (!tr_rival_start(&device) || !tr_cli_check(NULL, tailrace_device_wait()))
        return false;
    c->added_bytes = resident_bytes();
    return race(c, 1U << WAY_FIRST, 1) && race_warm(c) && race_cold(c);
}

static bool took_part(const contest *c, size_t which)
{
    return c->timings[which].median > 0;
}

static double share_of_ceiling(const contest *c, size_t which)
{
    return c->timings[ways[which].ceiling].median / c->timings[which].median;
}

static void print_table(const contest *c, const char *title)
{
    tr_table table = {.align = "lrr"};
    tr_table_row(&table, "%s\tGB/s\tshare of the ceiling", title);
    for (size_t i = 0; i < WAYS; i++) {
        if (!took_part(c, i))
            continue;
        tr_table_row(&table, "%s", ways[i].label);
        tr_timing_cell(&table, c->timings[i], c->bytes);
        tr_table_cell(&table, "%.2f", share_of_ceiling(c, i));
    }
    putchar('\n');
    tr_table_print(&table, stdout);
    printf("The first load added %s of host memory. ", tr_format_size(c->added_bytes).text);
    if (took_part(c, WAY_DIRECT))
        printf("Direct reads were best as %zu x %s.\n", c->direct.threads,
               tr_format_size(c->direct.block_bytes).text);
    else
        puts("Nothing was cold: set TMPDIR to a folder on a disk.");
}

static void write_json(const contest *c, tr_json *json)
{
    for (size_t i = 0; i < WAYS; i++) {
        if (!took_part(c, i))
            continue;
        tr_json_object(json, NULL);
        tr_json_string(json, "way", ways[i].name);
        tr_json_count(json, "tensors", c->tensors);
        tr_json_count(json, "bytes", c->bytes);
        tr_timing_json(json, c->timings[i], c->bytes);
        tr_json_number(json, "share_of_ceiling", share_of_ceiling(c, i));
        if (i == WAY_FIRST)
            tr_json_count(json, "added_host_bytes", c->added_bytes);
        tr_json_close(json);
    }
}

static void draw(const contest *c, const char *title, tr_svg *svg)
{
    tr_svg_bar bars[WAYS];
    for (size_t i = 0; i < WAYS; i++) {
        const double rate = took_part(c, i) ? tr_timing_rate(c->timings[i], c->bytes) : 0;
        bars[i] = (tr_svg_bar){ways[i].label, rate, ways[i].ours};
    }
    tr_svg_bars(svg, title, "GB/s", bars, WAYS);
}

/* The page cache must hold the model too, so it takes at most half of what there is. */
static tr_model_file choose_model(const tr_bench_settings *settings)
{
    tr_model_file model = {.width = settings->quick ? 768 : 4096};
    if (settings->machine.simulated)
        model.width = 256;
    model.layers = tr_clamp(settings->machine.memory_bytes / 2 / tr_model_layer_bytes(&model), 1,
                            TR_MODEL_MAX_LAYERS);
    return model;
}

bool tr_bench_load(const tr_bench_settings *settings)
{
    const tr_bench_machine *machine = &settings->machine;
    contest c = {
        .model = choose_model(settings),
        .rounds = settings->quick ? 1 : 5,
        .device_is_host = machine->device.backend == TAILRACE_BACKEND_HOST || machine->simulated,
    };
    c.tensors = c.model.layers * TR_MODEL_TENSORS_PER_LAYER;
    c.bytes = c.model.layers * tr_model_layer_bytes(&c.model);
    const bool well = tr_model_file_create(&c.model, tr_bench_folder()) &&
                      tr_apart_run((tr_apart){0}, race_all, &c, sizeof c);
    tailrace_file_close(c.model.file);
    if (!well)
        return false;

    char title[96];
    snprintf(title, sizeof title, "Load a model of %s, %zu tensors", tr_format_size(c.bytes).text,
             c.tensors);
    if (settings->svg)
        draw(&c, title, settings->svg);
    if (settings->json)
        write_json(&c, settings->json);
    else
        print_table(&c, title);
    return true;
}

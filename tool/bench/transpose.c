/* tailrace bench transpose: a square matrix of floats, from host to host by each way. */
#include <stdio.h>
#include <string.h>

#include "base/thread.h"
#include "tool/bench/apart.h"
#include "tool/bench/by_hand.h"
#include "tool/bench/race.h"
#include "tool/bench/rival.h"
#include "tool/bench/suite.h"
#include "tool/common/cli.h"
#include "tool/common/table.h"
#include "tool/ops/transpose.h"

/* The hand-written bands try this grid, a few times each, under every schedule. */
#define FEWEST_BANDS 4
#define MOST_BANDS 32
#define TRIES 3

typedef enum way {
    WAY_DRIVER,
    WAY_STANDARD,
    WAY_AUTO,
    WAY_STANDARD_PINNED,
    WAY_AUTO_PINNED,
    WAY_ZERO_COPY,
    WAY_HAND_BANDS,
    WAY_HAND_ZERO_COPY,
    WAY_DEVICE_KERNEL,
    WAY_DEVICE_COPY,
    WAYS,
} way;

static const struct {
    const char *name;
    const char *label;
    tailrace_memory_kind kind;
    bool ours; /* the pipeline, under `schedule` */
    tailrace_schedule schedule;
} ways[WAYS] = {
    {"driver", "standard, pageable, without Tailrace", .kind = TAILRACE_MEMORY_PAGEABLE},
    {"standard", "standard, pageable", TAILRACE_MEMORY_PAGEABLE, true,
     TAILRACE_SCHEDULE_SEQUENTIAL},
    {"auto", "auto, pageable", TAILRACE_MEMORY_PAGEABLE, true, TAILRACE_SCHEDULE_AUTO},
    {"standard-pinned", "standard, pinned", TAILRACE_MEMORY_PINNED, true,
     TAILRACE_SCHEDULE_SEQUENTIAL},
    {"auto-pinned", "auto, pinned", TAILRACE_MEMORY_PINNED, true, TAILRACE_SCHEDULE_AUTO},
    {"zero-copy", "zero-copy, mapped", TAILRACE_MEMORY_MAPPED, true, TAILRACE_SCHEDULE_ZERO_COPY},
    {"by-hand-bands", "by hand: the best bands, pinned", .kind = TAILRACE_MEMORY_PINNED},
    {"by-hand-zero-copy", "by hand: zero-copy, mapped", .kind = TAILRACE_MEMORY_MAPPED},
    {"device-kernel", "device to device: the kernel", .kind = TAILRACE_MEMORY_DEVICE},
    {"device-copy", "device to device: a plain copy", .kind = TAILRACE_MEMORY_DEVICE},
};

/* Each way has a source and a result of its own, so the others' turns push them out of the cache.
 * All of it is left to the end of the process. */
typedef struct contest {
    size_t side;
    size_t bytes;
    size_t rounds;
    tr_timing timings[TR_RACE_MAX_WAYS];

    uint32_t *matrix;
    uint32_t *transposed;
    uint32_t *scratch;
    tailrace_buffer *src[WAYS];
    tailrace_buffer *dst[WAYS];
    tr_transpose *pipelines[WAYS];
    tr_transpose_kernel *kernel;
    char *device_src; /* for the rivals */
    char *device_dst;
    tr_by_hand hand;
    tailrace_schedule hand_schedule;
    size_t bands;
} contest;

/* Where a copy reaches the buffer. */
static char *address_of(const tailrace_buffer *buffer)
{
    void *host = tailrace_buffer_host_address(buffer);
    return host ? host : tailrace_buffer_device_address(buffer);
}

static void *allocate(tailrace_memory_kind kind, size_t bytes)
{
    return address_of(tr_bench_buffer(kind, bytes));
}

static bool make_matrices(contest *c)
{
    c->matrix = allocate(TAILRACE_MEMORY_PAGEABLE, 3 * c->bytes);
    if (!c->matrix)
        return false;
    c->transposed = c->matrix + c->side * c->side;
    c->scratch = c->transposed + c->side * c->side;
    tr_bench_fill_random(c->matrix, c->bytes, 1, 1);
    for (size_t row = 0; row < c->side; row++) {
        for (size_t column = 0; column < c->side; column++)
            c->transposed[column * c->side + row] = c->matrix[row * c->side + column];
    }
    return true;
}

static bool set_up(contest *c)
{
    tr_transpose_shape shape = {c->side, c->side, sizeof(float)};
    c->device_src = allocate(TAILRACE_MEMORY_DEVICE, 2 * c->bytes);
    if (!c->device_src || !make_matrices(c) ||
        !tr_cli_check(NULL, tr_transpose_kernel_create(shape, &c->kernel)))
        return false;
    c->device_dst = c->device_src + c->bytes;
    for (size_t i = 0; i < WAYS; i++) {
        c->src[i] = tr_bench_buffer(ways[i].kind, c->bytes);
        c->dst[i] = tr_bench_buffer(ways[i].kind, c->bytes);
        if (!c->src[i] || !c->dst[i] ||
            !tr_cli_check(NULL, tailrace_memcpy(address_of(c->src[i]), c->matrix, c->bytes)) ||
            (ways[i].ours && !tr_cli_check(NULL, tr_transpose_create(shape, ways[i].schedule, 0,
                                                                     &c->pipelines[i]))))
            return false;
    }
    return true;
}

static bool run_kernel(const contest *c, void *dst, const void *src)
{
    return tr_cli_check(NULL, tr_transpose_kernel_enqueue(c->kernel, dst, src, NULL)) &&
           tr_cli_check(NULL, tailrace_stream_wait(NULL));
}

static bool upload_band(void *context, size_t band, tailrace_stream *stream)
{
    const contest *c = context;
    const size_t bytes = c->bytes / c->bands;
    return tr_by_hand_copy(c->device_src + band * bytes, 0,
                           address_of(c->src[WAY_HAND_BANDS]) + band * bytes, 0, bytes, 1, stream);
}

static bool transpose_band(void *context, size_t band, tailrace_stream *stream)
{
    const contest *c = context;
    const size_t offset = band * c->bytes / c->bands;
    const size_t rows = c->side / c->bands;
    const tr_transpose_band part = {
        c->device_dst + offset, c->device_src + offset,  rows, c->side,
        rows * sizeof(float),   c->side * sizeof(float),
    };
    return tr_cli_check(NULL, tr_transpose_kernel_enqueue_band(c->kernel, &part, stream));
}

static bool download_band(void *context, size_t band, tailrace_stream *stream)
{
    const contest *c = context;
    const size_t width = c->side / c->bands * sizeof(float);
    return tr_by_hand_copy(address_of(c->dst[WAY_HAND_BANDS]) + band * width,
                           c->side * sizeof(float), c->device_dst + band * c->bytes / c->bands,
                           width, width, c->side, stream);
}

static bool find_best_bands(contest *c)
{
    c->hand = (tr_by_hand){upload_band, transpose_band, download_band, .context = c};
    if (!tr_by_hand_open(&c->hand) || !run_kernel(c, c->device_dst, c->device_src))
        return false;
    uint64_t best = UINT64_MAX;
    size_t best_bands = 0;
    for (tailrace_schedule schedule = TAILRACE_SCHEDULE_DEPTH_FIRST;
         schedule <= TAILRACE_SCHEDULE_PER_ENGINE; schedule++) {
        for (c->bands = FEWEST_BANDS; c->bands <= MOST_BANDS; c->bands *= 2) {
            const uint64_t start = tr_now_ns();
            for (size_t i = 0; i < (tr_rival_is_simulated() ? 1 : TRIES); i++) {
                if (!tr_by_hand_run(&c->hand, schedule, c->bands))
                    return false;
            }
            if (tr_now_ns() - start < best) {
                best = tr_now_ns() - start;
                best_bands = c->bands;
                c->hand_schedule = schedule;
            }
        }
    }
    c->bands = best_bands;
    return true;
}

static bool prepare_turn(void *context, unsigned which)
{
    (void)context;
    (void)which;
    return tr_cli_check(NULL, tailrace_device_wait());
}

static bool run_turn(void *context, unsigned which)
{
    const contest *c = context;
    void *dst = address_of(c->dst[which]);
    const void *src = address_of(c->src[which]);
    switch (which) {
    case WAY_DRIVER:
        return tr_rival_copy(c->device_src, src, c->bytes) &&
               run_kernel(c, c->device_dst, c->device_src) &&
               tr_rival_copy(dst, c->device_dst, c->bytes);
    case WAY_HAND_BANDS:
        return tr_by_hand_run(&c->hand, c->hand_schedule, c->bands);
    case WAY_HAND_ZERO_COPY:
    case WAY_DEVICE_KERNEL:
        return run_kernel(c, tailrace_buffer_device_address(c->dst[which]),
                          tailrace_buffer_device_address(c->src[which]));
    case WAY_DEVICE_COPY:
        return tr_rival_copy(dst, src, c->bytes) && tr_cli_check(NULL, tailrace_stream_wait(NULL));
    default:
        return tr_cli_check(NULL, tr_transpose_run(c->pipelines[which], dst, src));
    }
}

/* Leaves a wrong answer behind, so that the next turn has to write every element. */
static bool check_turn(void *context, unsigned which)
{
    const contest *c = context;
    bool copies = which == WAY_DEVICE_COPY;
    if (!tr_rival_copy(c->scratch, address_of(c->dst[which]), c->bytes))
        return false;
    if (!tr_bench_equal(c->scratch, copies ? c->matrix : c->transposed, c->bytes))
        return TR_CLI_FAIL(NULL, "wrong bytes after the transpose \"%s\"", ways[which].label);
    return tr_rival_copy(address_of(c->dst[which]), copies ? c->transposed : c->matrix, c->bytes);
}

static bool race_ways(void *state)
{
    contest *c = state;
    tailrace_device_info device;
    if (!tr_rival_start(&device) || !set_up(c))
        return false;
    const bool has_streams = device.backend == TAILRACE_BACKEND_CUDA;
    tr_race race = {c, prepare_turn, run_turn, check_turn, (1U << WAYS) - 1, 1, 1};
    if (!has_streams)
        race.ways &= ~(1U << WAY_HAND_BANDS);
    /* The first round loads the kernel and touches the pages. */
    if ((has_streams && !find_best_bands(c)) || !tr_race_run(&race, c->timings))
        return false;
    race.rounds = c->rounds;
    return tr_race_run(&race, c->timings);
}

static bool took_part(const contest *c, size_t which)
{
    return c->timings[which].median > 0;
}

static void print_table(const contest *c)
{
    tr_table table = {.align = "lrrr"};
    tr_table_row(&table, "Transpose, %zu x %zu floats\tms\tGB/s\tx the first", c->side, c->side);
    for (size_t i = 0; i < WAYS; i++) {
        tr_timing timing = c->timings[i];
        if (!took_part(c, i))
            continue;
        tr_table_row(&table, "%s\t%.3f +-%2.0f%%\t%.1f\t%.1f", ways[i].label, timing.median * 1e3,
                     tr_timing_spread(timing), tr_timing_rate(timing, c->bytes),
                     c->timings[WAY_DRIVER].median / timing.median);
    }
    putchar('\n');
    tr_table_print(&table, stdout);
}

static void write_json(const contest *c, tr_json *json)
{
    for (size_t i = 0; i < WAYS; i++) {
        if (!took_part(c, i))
            continue;
        tr_json_object(json, NULL);
        tr_json_string(json, "way", ways[i].name);
        tr_json_count(json, "rows", c->side);
        tr_json_count(json, "columns", c->side);
        tr_json_count(json, "bytes", c->bytes);
        tr_json_count(json, "rounds", c->rounds);
        tr_timing_json(json, c->timings[i], c->bytes);
        tr_json_close(json);
    }
}

static void draw(const contest *c, tr_svg *svg)
{
    tr_svg_bar bars[WAY_DEVICE_KERNEL]; /* the device's own rates would dwarf the others */
    for (size_t i = 0; i < TR_COUNT_OF(bars); i++) {
        const double rate = took_part(c, i) ? tr_timing_rate(c->timings[i], c->bytes) : 0;
        bars[i] = (tr_svg_bar){ways[i].label, rate, ways[i].ours};
    }
    char title[64];
    snprintf(title, sizeof title, "Transpose, %zu x %zu floats", c->side, c->side);
    tr_svg_bars(svg, title, "GB/s", bars, TR_COUNT_OF(bars));
}

bool tr_bench_transpose(const tr_bench_settings *settings)
{
    contest c = {.side = settings->quick ? 2048 : 4096, .rounds = settings->quick ? 3 : 15};
    if (settings->machine.simulated)
        c.side = 512;
    c.bytes = c.side * c.side * sizeof(float);
    if (!tr_apart_run((tr_apart){0}, race_ways, &c, sizeof c))
        return false;
    if (settings->svg)
        draw(&c, settings->svg);
    if (settings->json)
        write_json(&c, settings->json);
    else
        print_table(&c);
    return true;
}

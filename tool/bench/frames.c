/* tailrace bench frames: RGBA frames through the gray filter, flat out and then at a camera's pace.
 * In every way one thread writes each input in full, and one reads each output in full. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/thread.h"
#include "frames/latency.h"
#include "tool/bench/apart.h"
#include "tool/bench/race.h"
#include "tool/bench/rival.h"
#include "tool/bench/suite.h"
#include "tool/common/cli.h"
#include "tool/common/table.h"
#include "tool/ops/filter.h"

#define DEPTH 4
/* This does not divide the ring's depth, so a stale output fails the check. */
#define SOURCES 5
#define PACE 60 /* frames a second */
#define NS_PER_SECOND 1000000000U

typedef enum way {
    WAY_STANDARD,
    WAY_THREADS,
    WAY_PINNED,
    WAY_RING,
    WAY_ZERO_COPY,
    WAY_CPU_ALONE,
    WAYS,
} way;

static const struct {
    const char *name;
    const char *label;
} ways[WAYS] = {
    {"standard", "the standard pageable loop"},
    {"standard-threads", "the same, with a writer and a reader thread"},
    {"standard-pinned", "the standard loop on pinned memory"},
    {"ring", "Tailrace's ring"},
    {"ring-zero-copy", "the ring with zero_copy"},
    {"cpu-alone", "limit: writing and reading, with no GPU"},
};

typedef struct latency {
    double p50, p99, max;
} latency;

/* All of its memory is left to the end of the process. */
typedef struct contest {
    tr_picture picture;
    size_t bytes;
    size_t rounds;
    size_t frames_per_round;
    size_t paced_frames;
    tr_timing timings[TR_RACE_MAX_WAYS];
    latency latencies[WAYS];

    char *sources[SOURCES];
    uint64_t source_sums[SOURCES];
    uint64_t gray_sums[SOURCES];
    char *inputs[DEPTH];
    char *outputs[DEPTH];
    char *pinned[2];
    tailrace_plane device_input;
    tailrace_plane device_output;
    tr_filter *filter;
    tailrace_frames *rings[WAYS];

    /* The state of the current turn. */
    way turn;
    size_t frames;
    uint64_t pace_start_ns; /* 0 for full speed */
    size_t right_frames;
    tr_latencies *turn_latencies;
    sem_t empty, written, filtered;
} contest;

/* Reads every byte, and depends on their order. */
static uint64_t checksum(const char *frame, size_t bytes)
{
    uint64_t sums[4] = {0};
    uint64_t weighted[4] = {0};
    for (size_t at = 0; at < bytes; at += sizeof sums) {
#pragma GCC unroll 4
        for (size_t k = 0; k < 4; k++) {
            uint64_t word;
            memcpy(&word, frame + at + k * sizeof word, sizeof word);
            sums[k] += word;
            weighted[k] += sums[k];
        }
    }
    uint64_t all = 0;
    for (size_t k = 0; k < 4; k++)
        all = (all * 31 + sums[k]) * 31 + weighted[k];
    return all;
}

static void plain_gray(unsigned char *dst, const unsigned char *src, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += 4) {
        memset(dst + at, (77 * src[at] + 150 * src[at + 1] + 29 * src[at + 2] + 128) / 256, 3);
        dst[at + 3] = src[at + 3];
    }
}

static void write_input(const contest *c, size_t frame, void *dst)
{
    if (c->pace_start_ns) {
        const uint64_t due = c->pace_start_ns + frame * NS_PER_SECOND / PACE;
        const struct timespec time = {(time_t)(due / NS_PER_SECOND), (long)(due % NS_PER_SECOND)};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
    }
    memcpy(dst, c->sources[frame % SOURCES], c->bytes);
}

static void read_output(contest *c, size_t frame, const void *src)
{
    const uint64_t *sums = c->turn == WAY_CPU_ALONE ? c->source_sums : c->gray_sums;
    c->right_frames += checksum(src, c->bytes) == sums[frame % SOURCES];
}

static bool filter_by_driver(const contest *c, void *dst, const void *src)
{
    return tr_rival_copy(c->device_input.address, src, c->bytes) &&
           tr_cli_check(NULL,
                        tr_filter_enqueue(c->filter, &c->device_output, &c->device_input, NULL)) &&
           tr_cli_check(NULL, tailrace_stream_wait(NULL)) &&
           tr_rival_copy(dst, c->device_output.address, c->bytes);
}

static bool run_standard(contest *c, char *input, char *output)
{
    for (size_t frame = 0; frame < c->frames; frame++) {
        write_input(c, frame, input);
        const uint64_t submitted = tr_now_ns();
        if (!filter_by_driver(c, output, input))
            return false;
        tr_latencies_add(c->turn_latencies, tr_now_ns() - submitted);
        read_output(c, frame, output);
    }
    return true;
}

static void *write_pageable(void *context)
{
    contest *c = context;
    for (size_t frame = 0; frame < c->frames; frame++) {
        sem_wait(&c->empty);
        write_input(c, frame, c->inputs[frame % DEPTH]);
        sem_post(&c->written);
    }
    return NULL;
}

static void *read_pageable(void *context)
{
    contest *c = context;
    for (size_t frame = 0; frame < c->frames; frame++) {
        sem_wait(&c->filtered);
        read_output(c, frame, (c->turn == WAY_CPU_ALONE ? c->inputs : c->outputs)[frame % DEPTH]);
        sem_post(&c->empty);
    }
    return NULL;
}

/* After a failure the process ends, and takes its threads with it. */
static bool start(void *(*run)(void *), contest *c, pthread_t *thread)
{
    return pthread_create(thread, NULL, run, c) == 0 || TR_CLI_FAIL(NULL, "cannot start a thread");
}

static bool run_threads(contest *c)
{
    pthread_t writer;
    pthread_t reader;
    if (!start(write_pageable, c, &writer) || !start(read_pageable, c, &reader))
        return false;
    for (size_t frame = 0; frame < c->frames; frame++) {
        sem_wait(&c->written);
        if (c->turn != WAY_CPU_ALONE &&
            !filter_by_driver(c, c->outputs[frame % DEPTH], c->inputs[frame % DEPTH]))
            return false;
        sem_post(&c->filtered);
    }
    pthread_join(writer, NULL);
    pthread_join(reader, NULL);
    return true;
}

/* A failure of the ring reaches the reader too, which reports it. */
static void *write_ring(void *context)
{
    const contest *c = context;
    tailrace_frames *ring = c->rings[c->turn];
    tailrace_frame *input;
    for (size_t frame = 0; frame < c->frames; frame++) {
        if (tailrace_frames_acquire(ring, -1, &input) != TAILRACE_OK)
            break;
        write_input(c, frame, input->planes[0].address);
        input->timestamp = (int64_t)tr_now_ns();
        tailrace_frames_submit(ring, input);
    }
    return NULL;
}

static bool run_ring(contest *c)
{
    tailrace_frames *ring = c->rings[c->turn];
    pthread_t writer;
    if (!start(write_ring, c, &writer))
        return false;
    for (size_t frame = 0; frame < c->frames; frame++) {
        const tailrace_frame *output;
        if (!tr_cli_check(NULL, tailrace_frames_receive(ring, -1, &output)))
            return false;
        tr_latencies_add(c->turn_latencies, tr_now_ns() - (uint64_t)output->timestamp);
        read_output(c, frame, output->planes[0].address);
        tailrace_frames_release(ring, output);
    }
    pthread_join(writer, NULL);
    return true;
}

static bool prepare_turn(void *context, unsigned which)
{
    contest *c = context;
    c->turn = which;
    c->right_frames = 0;
    memset(c->turn_latencies, 0, sizeof *c->turn_latencies);
    return true;
}

static bool run_turn(void *context, unsigned which)
{
    contest *c = context;
    if (which == WAY_STANDARD)
        return run_standard(c, c->inputs[0], c->outputs[0]);
    if (which == WAY_PINNED)
        return run_standard(c, c->pinned[0], c->pinned[1]);
    return c->rings[which] ? run_ring(c) : run_threads(c);
}

static bool check_turn(void *context, unsigned which)
{
    const contest *c = context;
    return c->right_frames == c->frames ||
           TR_CLI_FAIL(NULL, "wrong bytes in %zu frames of \"%s\"", c->frames - c->right_frames,
                       ways[which].label);
}

static bool allocate_host(tailrace_memory_kind kind, size_t bytes, size_t count, char **frames)
{
    for (size_t i = 0; i < count; i++) {
        frames[i] = tailrace_buffer_host_address(tr_bench_buffer(kind, bytes));
        if (!frames[i])
            return false;
    }
    return true;
}

static bool allocate_device(const contest *c, tailrace_plane *plane)
{
    plane->address =
        tailrace_buffer_device_address(tr_bench_buffer(TAILRACE_MEMORY_DEVICE, c->bytes));
    plane->pitch = tr_picture_row_bytes(&c->picture, 0);
    return plane->address;
}

static bool set_up(contest *c)
{
    static tr_latencies latencies;
    c->turn_latencies = &latencies;
    sem_init(&c->empty, 0, DEPTH);
    sem_init(&c->written, 0, 0);
    sem_init(&c->filtered, 0, 0);
    if (!allocate_host(TAILRACE_MEMORY_PAGEABLE, c->bytes, SOURCES, c->sources) ||
        !allocate_host(TAILRACE_MEMORY_PAGEABLE, c->bytes, DEPTH, c->inputs) ||
        !allocate_host(TAILRACE_MEMORY_PAGEABLE, c->bytes, DEPTH, c->outputs) ||
        !allocate_host(TAILRACE_MEMORY_PINNED, c->bytes, 2, c->pinned) ||
        !allocate_device(c, &c->device_input) || !allocate_device(c, &c->device_output) ||
        !tr_cli_check(NULL, tr_filter_create(TR_FILTER_GRAY, &c->picture, &c->filter)))
        return false;
    for (size_t i = 0; i < SOURCES; i++) {
        tr_bench_fill_random(c->sources[i], c->bytes, i, 1);
        plain_gray((unsigned char *)c->inputs[0], (unsigned char *)c->sources[i], c->bytes);
        c->source_sums[i] = checksum(c->sources[i], c->bytes);
        c->gray_sums[i] = checksum(c->inputs[0], c->bytes);
    }

    tailrace_frames_options options = tr_filter_ring_options(c->filter);
    options.depth = DEPTH;
    if (!tr_cli_check(NULL, tailrace_frames_create(&options, &c->rings[WAY_RING])))
        return false;
    options.zero_copy = true;
    return tr_cli_check(NULL, tailrace_frames_create(&options, &c->rings[WAY_ZERO_COPY]));
}

static bool has_latency(size_t which)
{
    return which != WAY_THREADS && which != WAY_CPU_ALONE;
}

static bool run_paced(contest *c, way which)
{
    c->frames = c->paced_frames;
    c->pace_start_ns = tr_now_ns();
    if (!prepare_turn(c, which) || !run_turn(c, which) || !check_turn(c, which))
        return false;
    c->latencies[which] = (latency){tr_latencies_percentile(c->turn_latencies, 50),
                                    tr_latencies_percentile(c->turn_latencies, 99),
                                    tr_latencies_percentile(c->turn_latencies, 100)};
    return true;
}

static bool race_ways(void *state)
{
    contest *c = state;
    tailrace_device_info device;
    tr_race race = {c, prepare_turn, run_turn, check_turn, (1U << WAYS) - 1, 1, 1};
    /* The first round loads the kernel and touches the pages. */
    c->frames = (size_t)2 * DEPTH;
    if (!tr_rival_start(&device) || !set_up(c) || !tr_race_run(&race, c->timings))
        return false;
    race.rounds = c->rounds;
    race.repetitions = c->frames = c->frames_per_round;
    bool well = tr_race_run(&race, c->timings);
    for (way which = 0; which < WAYS && well; which++)
        well = !has_latency(which) || run_paced(c, which);
    return well;
}

static void print_table(const contest *c)
{
    tr_table table = {.align = "lrrrrr"};
    tr_table_row(&table,
                 "Frames, %zux%zu RGBA, gray\ta second\tx the first\tms at %d/s: p50\tp99\tmax",
                 c->picture.width, c->picture.height, PACE);
    for (size_t i = 0; i < WAYS; i++) {
        const tr_timing timing = c->timings[i];
        const latency *paced = &c->latencies[i];
        tr_table_row(&table, "%s\t%.0f +-%2.0f%%\t%.1f", ways[i].label, 1 / timing.median,
                     tr_timing_spread(timing), c->timings[WAY_STANDARD].median / timing.median);
        if (has_latency(i))
            tr_table_cell(&table, "%.2f\t%.2f\t%.2f", paced->p50 * 1e3, paced->p99 * 1e3,
                          paced->max * 1e3);
    }
    putchar('\n');
    tr_table_print(&table, stdout);
}

static void write_json(const contest *c, tr_json *json)
{
    for (size_t i = 0; i < WAYS; i++) {
        tr_json_object(json, NULL);
        tr_json_string(json, "way", ways[i].name);
        tr_json_count(json, "width", c->picture.width);
        tr_json_count(json, "height", c->picture.height);
        tr_json_count(json, "bytes", c->bytes);
        tr_json_count(json, "rounds", c->rounds);
        tr_timing_json(json, c->timings[i], c->bytes);
        tr_json_number(json, "frames_per_second", 1 / c->timings[i].median);
        if (has_latency(i)) {
            tr_json_count(json, "paced_frames", c->paced_frames);
            tr_json_number(json, "latency_p50_seconds", c->latencies[i].p50);
            tr_json_number(json, "latency_p99_seconds", c->latencies[i].p99);
            tr_json_number(json, "latency_max_seconds", c->latencies[i].max);
        }
        tr_json_close(json);
    }
}

static void draw(const contest *c, tr_svg *svg)
{
    tr_svg_bar rates[WAYS];
    tr_svg_bar latencies[WAYS];
    for (size_t i = 0; i < WAYS; i++) {
        const bool ours = i == WAY_RING || i == WAY_ZERO_COPY;
        rates[i] = (tr_svg_bar){ways[i].label, 1 / c->timings[i].median, ours};
        latencies[i] = (tr_svg_bar){ways[i].label, c->latencies[i].p99 * 1e3, ours};
    }
    char title[80];
    snprintf(title, sizeof title, "Frames of %zux%zu RGBA through the gray filter",
             c->picture.width, c->picture.height);
    tr_svg_bars(svg, title, "frames/s", rates, WAYS);
    tr_svg_bars(svg, "The same at " TR_STRINGIFY(PACE) " a second: p99 latency, less is better",
                                                 "ms", latencies, WAYS);
}

bool tr_bench_frames(const tr_bench_settings *settings)
{
    const bool quick = settings->quick;
    const bool twins_run =
        settings->machine.simulated || settings->machine.device.backend == TAILRACE_BACKEND_HOST;
    const size_t quick_shrink = twins_run ? 12 : 3;
    const size_t shrink = quick ? quick_shrink : 1;
    contest c = {
        .picture = {.width = 3840 / shrink, .height = 2160 / shrink},
        .rounds = 3,
        .frames_per_round = quick ? 8 : 48,
        .paced_frames = quick ? 5 : 120,
    };
    tr_pixel_format_find("rgba", &c.picture.format);
    c.bytes = tr_picture_bytes(&c.picture);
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

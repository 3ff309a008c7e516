#include "tool/bench/overlap_race.h"

#include "base/options.h"
#include "base/thread.h"
#include "pipeline/observe.h"
#include "tool/bench/by_hand.h"
#include "tool/bench/churn.h"
#include "tool/bench/rival.h"
#include "tool/common/cli.h"

#define WEIGHED_BYTES (256 * TR_MIB)
#define WEIGHINGS 10
#define MAX_ROUNDS 1000000
#define SETTLING_RUNS 7

/* All of it is left to the end of the process. */
typedef struct contest {
    tr_overlap *all;
    tr_overlap_case *now;
    tr_churn churn;
    tr_by_hand hand;
    tailrace_pipeline *pipeline;

    tailrace_buffer *pinned[2]; /* source and result */
    tailrace_buffer *pageable[2];
    char *device_src;
    char *device_dst;
    char *src; /* of the present case */
    char *dst;
    size_t chunk_bytes; /* of the present hand-written run */
} contest;

static size_t length_of(const contest *c, size_t chunk)
{
    return tr_min(c->chunk_bytes, c->now->bytes - chunk * c->chunk_bytes);
}

/* Under a budget, every chunk has the same place on the device. */
static size_t place_of(const contest *c, size_t chunk)
{
    return c->now->device_memory ? 0 : chunk * c->chunk_bytes;
}

static bool upload(void *context, size_t chunk, tailrace_stream *stream)
{
    const contest *c = context;
    return tr_by_hand_copy(c->device_src + place_of(c, chunk), 0, c->src + chunk * c->chunk_bytes,
                           0, length_of(c, chunk), 1, stream);
}

static bool compute(void *context, size_t chunk, tailrace_stream *stream)
{
    const contest *c = context;
    return tr_cli_check(NULL, tr_churn_enqueue(&c->churn, c->device_dst + place_of(c, chunk),
                                               c->device_src + place_of(c, chunk),
                                               length_of(c, chunk), stream));
}

static bool download(void *context, size_t chunk, tailrace_stream *stream)
{
    const contest *c = context;
    return tr_by_hand_copy(c->dst + chunk * c->chunk_bytes, 0, c->device_dst + place_of(c, chunk),
                           0, length_of(c, chunk), 1, stream);
}

static int launch(const tailrace_chunk *chunk, void *churn)
{
    return (int)tr_churn_enqueue(churn, chunk->outputs[0], chunk->inputs[0],
                                 chunk->count * TR_CHURN_BYTES, chunk->stream);
}

static bool run_pipeline(contest *c, size_t bytes)
{
    const tailrace_job job = {
        .struct_size = sizeof job,
        .count = bytes / TR_CHURN_BYTES,
        .inputs = {c->src},
        .outputs = {c->dst},
        .user = &c->churn,
    };
    return tr_cli_check(NULL, tailrace_pipeline_run(c->pipeline, &job));
}

static bool run_kernel(const contest *c, void *dst, const void *src, size_t bytes)
{
    return tr_cli_check(NULL, tr_churn_enqueue(&c->churn, dst, src, bytes, NULL)) &&
           tr_cli_check(NULL, tailrace_stream_wait(NULL));
}

static bool prepare_turn(void *context, unsigned way)
{
    contest *c = context;
    c->churn.term += 2;
    c->chunk_bytes = c->now->chunk_bytes[way];
    return true;
}

static bool run_turn(void *context, unsigned way)
{
    contest *c = context;
    if (way == TAILRACE_SCHEDULE_AUTO)
        return run_pipeline(c, c->now->bytes);
    if (way == TAILRACE_SCHEDULE_ZERO_COPY)
        return run_kernel(c, tailrace_buffer_device_address(c->pinned[1]),
                          tailrace_buffer_device_address(c->pinned[0]), c->now->bytes);
    return tr_by_hand_run(&c->hand, way, tr_divide_up(c->now->bytes, c->chunk_bytes));
}

static bool check_turn(void *context, unsigned way)
{
    const contest *c = context;
    return tr_churn_check(&c->churn, c->dst, c->src, c->now->bytes) ||
           TR_CLI_FAIL(NULL, "wrong bytes after the schedule %s", tailrace_schedule_name(way));
}

/* Sets the kernel's rounds, so that its time over an upload's time is the case's weight. */
static bool weigh_kernel(contest *c)
{
    const size_t bytes = tr_min(c->all->bytes, WEIGHED_BYTES);
    double fastest_upload = 0;
    double weight = c->now->weight;
    c->churn.rounds = 1;
    for (size_t i = 0; i < WEIGHINGS; i++) {
        if (!tr_rival_is_simulated())
            c->churn.rounds = (uint32_t)tr_clamp(
                (size_t)(c->churn.rounds * c->now->weight / weight + 0.5), 1, MAX_ROUNDS);
        uint64_t start = tr_now_ns();
        if (!tr_rival_copy(c->device_src, tailrace_buffer_host_address(c->pinned[0]), bytes))
            return false;
        if (i == 0 || tr_seconds_since(start) < fastest_upload)
            fastest_upload = tr_seconds_since(start);
        start = tr_now_ns();
        if (!run_kernel(c, c->device_dst, c->device_src, bytes))
            return false;
        weight = tr_seconds_since(start) / fastest_upload;
    }
    c->now->weight = weight;
    return true;
}

/* One run at each size. The winner runs again in the race, where its bytes are checked. */
static bool find_best_chunk(contest *c, tailrace_schedule way)
{
    double best = 0;
    for (size_t chunks = c->all->fewest_chunks; chunks <= c->all->most_chunks; chunks *= 2) {
        c->chunk_bytes = c->now->bytes / chunks;
        const uint64_t start = tr_now_ns();
        if (!run_turn(c, way))
            return false;
        if (best == 0 || tr_seconds_since(start) < best) {
            best = tr_seconds_since(start);
            c->now->chunk_bytes[way] = c->chunk_bytes;
        }
    }
    return true;
}

static bool open_pipeline(contest *c)
{
    const tailrace_pipeline_options options = {
        .struct_size = sizeof options,
        .launch = launch,
        .inputs = {{.element_bytes = TR_CHURN_BYTES}},
        .outputs = {{.element_bytes = TR_CHURN_BYTES}},
        .device_memory = c->now->device_memory,
        .touches_once = true,
    };
    tailrace_pipeline_destroy(c->pipeline);
    c->pipeline = NULL;
    bool well = tr_cli_check(NULL, tailrace_pipeline_create(&options, &c->pipeline));
    /* The first runs allocate and time the schedules, as the rivals have done already. */
    for (size_t i = 0; well && i < (tr_rival_is_simulated() ? 1 : SETTLING_RUNS); i++)
        well = run_pipeline(c, c->now->bytes);
    return well;
}

static bool race_case(contest *c)
{
    tr_overlap_case *now = c->now;
    tailrace_buffer *const *host = now->pageable ? c->pageable : c->pinned;
    c->src = tailrace_buffer_host_address(host[0]);
    c->dst = tailrace_buffer_host_address(host[1]);
    if (!weigh_kernel(c) || !open_pipeline(c))
        return false;

    tr_race race = {
        c, prepare_turn, run_turn, check_turn, .rounds = c->all->rounds, .repetitions = 1};
    race.ways = 1U << TAILRACE_SCHEDULE_AUTO | 1U << TAILRACE_SCHEDULE_SEQUENTIAL;
    now->chunk_bytes[TAILRACE_SCHEDULE_SEQUENTIAL] =
        now->device_memory ? now->device_memory / 2 : now->bytes;
    if (!now->pageable) {
        race.ways = (1U << TR_OVERLAP_WAYS) - 1;
        now->chunk_bytes[TAILRACE_SCHEDULE_ZERO_COPY] = now->bytes;
        if (!find_best_chunk(c, TAILRACE_SCHEDULE_DEPTH_FIRST) ||
            !find_best_chunk(c, TAILRACE_SCHEDULE_BREADTH_FIRST) ||
            !find_best_chunk(c, TAILRACE_SCHEDULE_PER_ENGINE))
            return false;
    }
    now->report.struct_size = sizeof now->report;
    if (!tr_race_run(&race, now->timings) ||
        !tr_cli_check(NULL, tailrace_pipeline_describe(c->pipeline, &now->report)))
        return false;
    now->chunk_bytes[TAILRACE_SCHEDULE_AUTO] = now->report.chunk_elements * TR_CHURN_BYTES;
    return true;
}

static void note_spans(void *context, size_t chunk, const tr_chunk_times *times)
{
    tr_overlap *all = context;
    for (size_t stage = 0; stage < TR_STAGES && all->span_count < TR_OVERLAP_MAX_SPANS; stage++)
        all->spans[all->span_count++] =
            (tr_svg_span){stage, chunk, times->began[stage], times->ended[stage]};
}

static bool record_timeline(contest *c)
{
    tr_pipeline_observe(c->pipeline, note_spans, c->all);
    return run_pipeline(c, c->all->timeline_bytes);
}

static bool allocate_pair(tailrace_memory_kind kind, size_t bytes, tailrace_buffer *pair[2])
{
    pair[0] = tr_bench_buffer(kind, bytes);
    pair[1] = pair[0] ? tr_bench_buffer(kind, bytes) : NULL;
    for (size_t i = 0; pair[1] && kind != TAILRACE_MEMORY_DEVICE && i < 2; i++)
        tr_bench_fill_random(tailrace_buffer_host_address(pair[i]), bytes, i, TR_MAX_THREADS);
    return pair[1];
}

bool tr_overlap_measure(void *overlap)
{
    contest c = {.all = overlap,
                 .churn = {.rounds = 1, .term = 1},
                 .hand = {upload, compute, download, .context = &c}};
    tailrace_device_info device;
    tailrace_buffer *on_device[2];
    if (!tr_rival_start(&device) || !tr_by_hand_open(&c.hand) ||
        !allocate_pair(TAILRACE_MEMORY_MAPPED, c.all->bytes, c.pinned) ||
        !allocate_pair(TAILRACE_MEMORY_PAGEABLE, c.all->bytes, c.pageable) ||
        !allocate_pair(TAILRACE_MEMORY_DEVICE, c.all->bytes, on_device))
        return false;
    c.device_src = tailrace_buffer_device_address(on_device[0]);
    c.device_dst = tailrace_buffer_device_address(on_device[1]);

    for (size_t i = 0; i < TR_OVERLAP_CASES; i++) {
        c.now = &c.all->cases[i];
        if (!race_case(&c) || (i == TR_OVERLAP_BALANCED && !record_timeline(&c)))
            return false;
    }
    return true;
}

/* tailrace bench overlap: a kernel over a large array, by the pipeline and by hand. */
#include <stdio.h>

#include "base/size.h"
#include "tool/bench/apart.h"
#include "tool/bench/churn_argument.h"
#include "tool/bench/overlap_race.h"
#include "tool/bench/suite.h"
#include "tool/common/cli.h"
#include "tool/common/table.h"

#define OURS TAILRACE_SCHEDULE_AUTO

/* There are six copies of the data, and on a Jetson they all share one memory. */
#define MEMORY_SHARE 6

typedef struct line {
    char text[128];
} line;

static tr_overlap set_out(const tr_bench_settings *settings)
{
    size_t bytes = settings->quick ? 256 * TR_MIB : TR_GIB;
    if (settings->machine.simulated)
        bytes = 4 * TR_MIB;
    while (bytes > TR_MIB && bytes > settings->machine.memory_bytes / MEMORY_SHARE)
        bytes /= 2;
    const size_t tenth = bytes / 10 / TR_CHURN_BYTES * TR_CHURN_BYTES;
    const size_t budget = bytes / 4;
    return (tr_overlap){
        .bytes = bytes,
        .rounds = 3,
        .fewest_chunks = 16,
        .most_chunks = bytes < TR_GIB ? 64 : 256,
        .timeline_bytes = tr_min(bytes, 256 * TR_MIB),
        .cases =
            {
                [TR_OVERLAP_LIGHT] = {"light", 0.1, .bytes = bytes},
                [TR_OVERLAP_BALANCED] = {"balanced", 1, .bytes = bytes},
                [TR_OVERLAP_HEAVY] = {"heavy", 4, .bytes = bytes},
                [TR_OVERLAP_PAGEABLE] = {"light", 0.1, true, bytes, .device_memory = budget},
                [TR_OVERLAP_PAGEABLE_TENTH] = {"light", 0.1, true, tenth, .device_memory = budget},
            },
    };
}

static bool took_part(const tr_overlap_case *result, tailrace_schedule way)
{
    return result->timings[way].median > 0;
}

static double best_by_hand(const tr_overlap_case *result)
{
    double best = result->timings[TAILRACE_SCHEDULE_SEQUENTIAL].median;
    for (tailrace_schedule way = OURS + 1; way < TR_OVERLAP_WAYS; way++) {
        if (took_part(result, way) && result->timings[way].median < best)
            best = result->timings[way].median;
    }
    return best;
}

static line title_of(const tr_overlap_case *result)
{
    line title;
    snprintf(title.text, sizeof title.text, "%s %s, %s kernel (%.2f uploads)",
             result->pageable ? "Pageable" : "Pinned", tr_format_size(result->bytes).text,
             result->kernel, result->weight);
    return title;
}

static line label_of(const tr_overlap_case *result, tailrace_schedule way)
{
    line label;
    if (way == OURS)
        snprintf(label.text, sizeof label.text, "Tailrace: %s, in %s",
                 tailrace_schedule_name(result->report.schedule),
                 tr_format_size(result->report.memory_bytes).text);
    else
        snprintf(label.text, sizeof label.text, "by hand: %s", tailrace_schedule_name(way));
    return label;
}

static void add_rows(const tr_overlap_case *result, tr_table *table)
{
    tr_table_row(table, "%s\tchunk\tms\tGB/s\tx sequential\tx best by hand", title_of(result).text);
    for (tailrace_schedule way = 0; way < TR_OVERLAP_WAYS; way++) {
        const tr_timing timing = result->timings[way];
        if (took_part(result, way))
            tr_table_row(table, "  %s\t%s\t%.1f +-%2.0f%%\t%.1f\t%.2f\t%.2f",
                         label_of(result, way).text, tr_format_size(result->chunk_bytes[way]).text,
                         timing.median * 1e3, tr_timing_spread(timing),
                         tr_timing_rate(timing, result->bytes),
                         result->timings[TAILRACE_SCHEDULE_SEQUENTIAL].median / timing.median,
                         best_by_hand(result) / timing.median);
    }
}

static void write_json(const tr_overlap_case *result, size_t rounds, tr_json *json)
{
    for (tailrace_schedule way = 0; way < TR_OVERLAP_WAYS; way++) {
        if (!took_part(result, way))
            continue;
        tr_json_object(json, NULL);
        tr_json_string(json, "way", way == OURS ? "tailrace" : "by-hand");
        tr_json_string(json, "schedule",
                       tailrace_schedule_name(way == OURS ? result->report.schedule : way));
        tr_json_string(json, "memory", result->pageable ? "pageable" : "pinned");
        tr_json_string(json, "kernel", result->kernel);
        tr_json_number(json, "kernel_weight", result->weight);
        tr_json_count(json, "bytes", result->bytes);
        tr_json_count(json, "chunk_bytes", result->chunk_bytes[way]);
        if (way == OURS)
            tr_json_count(json, "device_memory_bytes", result->report.memory_bytes);
        tr_json_count(json, "rounds", rounds);
        tr_timing_json(json, result->timings[way], result->bytes);
        tr_json_close(json);
    }
}

static void draw_rates(const tr_overlap_case *result, tr_svg *svg)
{
    line labels[TR_OVERLAP_WAYS];
    tr_svg_bar bars[TR_OVERLAP_WAYS];
    for (tailrace_schedule way = 0; way < TR_OVERLAP_WAYS; way++) {
        labels[way] = label_of(result, way);
        const double rate =
            took_part(result, way) ? tr_timing_rate(result->timings[way], result->bytes) : 0;
        bars[way] = (tr_svg_bar){labels[way].text, rate, way == OURS};
    }
    tr_svg_bars(svg, title_of(result).text, "GB/s", bars, TR_OVERLAP_WAYS);
}

static void draw_timeline(const tr_overlap *all, tr_svg *svg)
{
    static const char *const stages[TR_STAGES] = {"upload", "kernel", "download"};
    line title;
    snprintf(title.text, sizeof title.text,
             "Tailrace's chunks on each engine: pinned %s, balanced kernel",
             tr_format_size(all->timeline_bytes).text);
    tr_svg_timeline(svg, title.text, stages, TR_STAGES, all->spans, all->span_count);
}

bool tr_bench_overlap(const tr_bench_settings *settings)
{
    if (settings->machine.device.backend == TAILRACE_BACKEND_HOST) {
        tr_cli_error(NULL, "skipped the overlap suite: without a GPU there is no copy to hide");
        return true;
    }
    tr_overlap all = set_out(settings);
    if (!tr_apart_run((tr_apart){0}, tr_overlap_measure, &all, sizeof all))
        return false;

    tr_table table = {.align = "lrrrrr"};
    for (const tr_overlap_case *result = all.cases; result < all.cases + TR_OVERLAP_CASES;
         result++) {
        if (settings->json)
            write_json(result, all.rounds, settings->json);
        else
            add_rows(result, &table);
        if (settings->svg)
            draw_rates(result, settings->svg);
    }
    if (settings->svg)
        draw_timeline(&all, settings->svg);
    if (!settings->json) {
        putchar('\n');
        tr_table_print(&table, stdout);
    }
    return true;
}

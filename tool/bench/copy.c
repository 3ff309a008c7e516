/* tailrace bench copy: which copies are timed, and how they are shown. */
#include <stdio.h>

#include "base/size.h"
#include "engine/ring.h"
#include "tool/bench/apart.h"
#include "tool/bench/copy_race.h"
#include "tool/bench/suite.h"
#include "tool/common/table.h"

#define MAX_CASES 64
#define WAY(name) (1U << TR_WAY_##name)
#define BOTH_WAYS (WAY(TAILRACE) | WAY(DRIVER))

/* Three arenas of the largest size, and room to spare. */
#define MEMORY_FOR_LARGEST (4 * TR_GIB)

/* Cases that run together in the same processes. */
typedef struct group {
    tr_apart apart;
    size_t count;
    tr_copy_case cases[MAX_CASES];
} group;

typedef struct report {
    const tr_bench_settings *settings;
    tr_table table;
} report;

static bool on_gpu(const tr_bench_settings *settings)
{
    return settings->machine.device.backend == TAILRACE_BACKEND_CUDA;
}

static void add_case(group *all, tr_copy_case test)
{
    if (test.rounds == 0)
        test.rounds = 11; /* the tuner spends a few of them on trials */
    all->cases[all->count++] = test;
}

static void add_up_and_down(group *all, tr_copy_case test)
{
    test.upload = true;
    add_case(all, test);
    test.upload = false;
    add_case(all, test);
}

static void print_case(tr_table *table, const tr_copy_case *test, size_t bytes, bool gpu)
{
    const tr_timing *timings = test->timings;
    tr_timing ours = timings[TR_WAY_TAILRACE];
    const char *direction = test->upload ? "up" : "down";
    tr_table_row(table, "%s\t%s\t%s", test->condition, tr_format_size(test->bytes).text,
                 gpu ? direction : "");
    for (size_t way = 0; way < (gpu ? TR_COPY_WAYS : TR_WAY_PINNED); way++) {
        if (test->rounds == 1 && test->ways >> way & 1)
            tr_table_cell(table, "%.1f ms", timings[way].median * 1e3);
        else
            tr_timing_cell(table, timings[way], bytes);
    }
    tr_table_cell(table, "%.2f", timings[TR_WAY_DRIVER].median / ours.median);
    if (test->ways & WAY(PINNED))
        tr_table_cell(table, "%.2f", timings[TR_WAY_PINNED].median / ours.median);
    else if (gpu)
        tr_table_cell(table, "-");
    double gib = (double)test->bytes / (double)TR_GIB;
    tr_table_cell(table, "%.2f / %.2f", ours.cpu / gib, timings[TR_WAY_DRIVER].cpu / gib);
}

static bool race_group(void *state)
{
    group *all = state;
    return tr_copy_race(all->cases, all->count);
}

static bool run_group(report *out, group *all)
{
    if (!tr_apart_run(all->apart, race_group, all, sizeof *all))
        return false;
    unsigned processes = all->apart.processes ? all->apart.processes : 1;
    for (const tr_copy_case *test = all->cases; test < all->cases + all->count; test++) {
        if (out->settings->json)
            tr_copy_case_json(out->settings->json, test, processes);
        else
            print_case(&out->table, test, test->bytes * processes, on_gpu(out->settings));
    }
    return true;
}

static unsigned all_ways(const tr_bench_settings *settings)
{
    bool registers = settings->machine.device.registers_memory;
    return on_gpu(settings) ? BOTH_WAYS | WAY(PINNED) | (registers ? WAY(REGISTER) : 0) : BOTH_WAYS;
}

static bool run_short(report *out, size_t largest)
{
    const size_t sizes[] = {TR_MIB, 16 * TR_MIB, largest};
    group all = {0};
    for (size_t i = 0; i < TR_COUNT_OF(sizes); i++) {
        tr_copy_case test = {"small pages", sizes[i], .ways = all_ways(out->settings), .rounds = 3};
        (on_gpu(out->settings) ? add_up_and_down : add_case)(&all, test);
    }
    return run_group(out, &all);
}

static bool run_one_process(report *out, size_t largest)
{
    const size_t sizes[] = {TR_KIB,     64 * TR_KIB, 256 * TR_KIB, TR_MIB,
                            4 * TR_MIB, 16 * TR_MIB, 64 * TR_MIB,  largest};
    const size_t few_sizes[] = {TR_MIB, 16 * TR_MIB, largest};
    const unsigned ways = all_ways(out->settings);
    group all = {0};

    for (size_t i = 0; i < TR_COUNT_OF(sizes); i++)
        add_up_and_down(&all, (tr_copy_case){"small pages", sizes[i], .ways = ways});
    for (size_t i = 0; i < TR_COUNT_OF(few_sizes); i++)
        add_up_and_down(&all,
                        (tr_copy_case){"huge pages", few_sizes[i], .memory = TR_HOST_HUGE_PAGES,
                                       .ways = ways, .rounds = 3});
    add_case(&all, (tr_copy_case){"untouched pages", largest, .memory = TR_HOST_UNTOUCHED,
                                  .ways = BOTH_WAYS, .rounds = 3});
    for (size_t bytes = TR_KIB; bytes <= 16 * TR_MIB; bytes *= 128) {
        add_up_and_down(
            &all, (tr_copy_case){"async call", bytes, .pace = TR_PACE_ASYNC, .ways = BOTH_WAYS});
        add_up_and_down(&all, (tr_copy_case){"pinned memory", bytes, .memory = TR_HOST_PINNED,
                                             .ways = BOTH_WAYS});
    }
    for (size_t bytes = 256 * TR_KIB; bytes <= 4 * TR_MIB; bytes *= 4)
        add_up_and_down(&all, (tr_copy_case){"after 50 ms idle", bytes, .pace = TR_PACE_AFTER_REST,
                                             .ways = BOTH_WAYS, .rounds = 5});
    return run_group(out, &all);
}

static bool run_constrained(report *out, const char *condition, tr_apart apart, size_t bytes)
{
    group all = {.apart = apart};
    add_up_and_down(&all, (tr_copy_case){condition, bytes, .ways = BOTH_WAYS, .rounds = 5});
    return run_group(out, &all);
}

static bool run_first_call(report *out)
{
    group all = {0};
    add_case(&all, (tr_copy_case){"first call", TR_RING_PAYBACK_BYTES, true, .pace = TR_PACE_FIRST,
                                  .ways = BOTH_WAYS, .rounds = 1});
    return run_group(out, &all);
}

static bool run_groups(report *out)
{
    const tr_bench_machine *machine = &out->settings->machine;
    size_t largest = machine->memory_bytes >= MEMORY_FOR_LARGEST ? TR_GIB : 256 * TR_MIB;
    if (out->settings->quick || !on_gpu(out->settings))
        return run_short(out, out->settings->quick ? 64 * TR_MIB : largest);
    return run_one_process(out, largest) && run_first_call(out) &&
           run_constrained(out, "1 core", (tr_apart){.cores = 1}, 64 * TR_MIB) &&
           (machine->threads < 2 ||
            run_constrained(out, "2 cores", (tr_apart){.cores = 2}, largest)) &&
           (machine->threads < 4 ||
            run_constrained(out, "4 cores", (tr_apart){.cores = 4}, largest)) &&
           (machine->memory_bytes < 2 * MEMORY_FOR_LARGEST ||
            run_constrained(out, "8 processes", (tr_apart){.processes = 8}, 16 * TR_MIB));
}

bool tr_bench_copy(const tr_bench_settings *settings)
{
    report out = {settings, {.align = "lrlrrrrrrr"}};
    if (settings->json)
        return run_groups(&out);

    tr_table_row(&out.table, "Copy, GB/s\tsize\t\tTailrace\t%s\tCPU s/GiB",
                 on_gpu(settings) ? "driver\tpinned\tregister\tx driver\tof pinned"
                                  : "memcpy\tx memcpy");
    bool well = run_groups(&out);
    putchar('\n');
    tr_table_print(&out.table, stdout);
    return well;
}

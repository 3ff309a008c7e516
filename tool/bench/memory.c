/* tailrace bench memory: each kind by itself, then allocation and strided copies beside the driver.
 */
#include <stdio.h>

#include "base/size.h"
#include "memory/kind.h"
#include "tool/bench/apart.h"
#include "tool/bench/copy_race.h"
#include "tool/bench/kind_race.h"
#include "tool/bench/rival.h"
#include "tool/bench/suite.h"
#include "tool/common/cli.h"
#include "tool/common/table.h"

#define BOTH_WAYS (1U << TR_WAY_TAILRACE | 1U << TR_WAY_DRIVER)
#define WINDOWS 4

/* Getting pinned memory: one new buffer, or many in turn from a warm pool. */
typedef struct pin_case {
    const char *label;
    size_t bytes;
    size_t repetitions; /* above 1, freeing is timed too */
    tr_timing timings[TR_RACE_MAX_WAYS];
    void *held;
} pin_case;

typedef struct results {
    bool on_gpu;
    size_t rounds;
    size_t kind_count;
    tr_kind_case kinds[TAILRACE_MEMORY_MANAGED];
    pin_case pins[2];
    tr_copy_case windows[WINDOWS];
} results;

static bool take_pinned(pin_case *test, unsigned way)
{
    test->held = way == TR_WAY_TAILRACE ? tr_bench_buffer(TAILRACE_MEMORY_PINNED, test->bytes)
                                        : tr_rival_pin(test->bytes);
    return test->held;
}

static void drop_pinned(const pin_case *test, unsigned way)
{
    if (way == TR_WAY_TAILRACE)
        tailrace_buffer_destroy(test->held);
    else
        tr_rival_unpin(test->held);
}

static bool prepare_pin(void *context, unsigned way)
{
    pin_case *test = context;
    if (test->repetitions == 1)
        return tr_bench_trim_pools();
    if (!take_pinned(test, way))
        return false;
    drop_pinned(test, way);
    return true;
}

static bool run_pin(void *context, unsigned way)
{
    pin_case *test = context;
    for (size_t i = 0; i < test->repetitions; i++) {
        if (!take_pinned(test, way))
            return false;
        if (test->repetitions > 1)
            drop_pinned(test, way);
    }
    return true;
}

/* The driver must know the memory as pinned, from its first byte to its last. */
static bool check_pin(void *context, unsigned way)
{
    pin_case *test = context;
    if (test->repetitions > 1 && !take_pinned(test, way))
        return false;
    char *memory = way == TR_WAY_TAILRACE ? tailrace_buffer_host_address(test->held) : test->held;
    bool pinned = tr_rival_is_pinned(memory) && tr_rival_is_pinned(memory + test->bytes - 1);
    drop_pinned(test, way);
    return pinned || TR_CLI_FAIL(NULL, "memory that should be pinned is not");
}

static bool measure(void *state)
{
    results *all = state;
    tailrace_device_info device;
    if (!tr_rival_start(&device))
        return false;
    for (size_t i = 0; i < all->kind_count; i++) {
        if (!tr_kind_race(&device, &all->kinds[i]))
            return false;
    }
    if (!all->on_gpu)
        return true;
    for (pin_case *test = all->pins; test < all->pins + TR_COUNT_OF(all->pins); test++) {
        tr_race race = {test,      prepare_pin, run_pin,          check_pin,
                        BOTH_WAYS, all->rounds, test->repetitions};
        if (!tr_race_run(&race, test->timings))
            return false;
    }
    return tr_copy_race(all->windows, WINDOWS);
}

static size_t bytes_of(const tr_kind_case *test, size_t task)
{
    return task == TR_TASK_CPU_READ ? test->cpu_read_bytes : test->bytes;
}

static void print_kinds(const results *all)
{
    static const tr_kind_task columns[] = {TR_TASK_CPU_READ, TR_TASK_CPU_WRITE, TR_TASK_GPU_READ,
                                           TR_TASK_GPU_WRITE};
    tr_table table = {.align = "lrrrrr"};
    tr_table_row(&table, "Memory, %s, GB/s\tallocate, ms\tCPU read\tCPU write\tGPU read\tGPU write",
                 tr_format_size(all->kinds[0].bytes).text);
    for (const tr_kind_case *test = all->kinds; test < all->kinds + all->kind_count; test++) {
        tr_timing cost = test->timings[TR_TASK_ALLOCATE];
        tr_table_row(&table, "%s\t%.2f +-%2.0f%%", tailrace_memory_kind_name(test->kind),
                     cost.median * 1e3, tr_timing_spread(cost));
        for (size_t i = 0; i < TR_COUNT_OF(columns); i++)
            tr_timing_cell(&table, test->timings[columns[i]], bytes_of(test, columns[i]));
    }
    putchar('\n');
    tr_table_print(&table, stdout);
}

static void print_duel(tr_table *table, const tr_timing *timings)
{
    for (size_t way = TR_WAY_TAILRACE; way <= TR_WAY_DRIVER; way++)
        tr_table_cell(table, "%.3g +-%2.0f%%", timings[way].median * 1e3,
                      tr_timing_spread(timings[way]));
    tr_table_cell(table, "%.1f", timings[TR_WAY_DRIVER].median / timings[TR_WAY_TAILRACE].median);
}

static void print_duels(const results *all)
{
    tr_table table = {.align = "lrlrrr"};
    tr_table_row(&table, "Beside the driver, ms\tsize\t\tTailrace\tdriver\tx driver");
    for (const pin_case *test = all->pins; test < all->pins + TR_COUNT_OF(all->pins); test++) {
        tr_table_row(&table, "%s\t%s\t", test->label, tr_format_size(test->bytes).text);
        print_duel(&table, test->timings);
    }
    for (const tr_copy_case *test = all->windows; test < all->windows + WINDOWS; test++) {
        tr_table_row(&table, "%s\t%s\t%s", test->condition, tr_format_size(test->bytes).text,
                     test->upload ? "up" : "down");
        print_duel(&table, test->timings);
    }
    putchar('\n');
    tr_table_print(&table, stdout);
}

static void write_results(tr_json *json, const results *all)
{
    static const char *const tasks[TR_KIND_TASKS] = {"allocate", "cpu_write", "gpu_read",
                                                     "gpu_write", "cpu_read"};
    for (const tr_kind_case *test = all->kinds; test < all->kinds + all->kind_count; test++) {
        tr_json_object(json, NULL);
        tr_json_string(json, "kind", tailrace_memory_kind_name(test->kind));
        tr_json_count(json, "bytes", test->bytes);
        for (size_t task = 0; task < TR_KIND_TASKS; task++)
            tr_timing_member(json, tasks[task], test->timings[task], bytes_of(test, task));
        tr_json_close(json);
    }
    if (!all->on_gpu)
        return;
    for (const pin_case *test = all->pins; test < all->pins + TR_COUNT_OF(all->pins); test++) {
        tr_json_object(json, NULL);
        tr_json_string(json, "condition", test->label);
        tr_json_count(json, "bytes", test->bytes);
        tr_timing_member(json, "tailrace", test->timings[TR_WAY_TAILRACE], test->bytes);
        tr_timing_member(json, "driver", test->timings[TR_WAY_DRIVER], test->bytes);
        tr_json_close(json);
    }
    for (size_t i = 0; i < WINDOWS; i++)
        tr_copy_case_json(json, &all->windows[i], 1);
}

bool tr_bench_memory(const tr_bench_settings *settings)
{
    const tr_bench_machine *machine = &settings->machine;
    size_t bytes = settings->quick ? 4 * TR_MIB : 256 * TR_MIB;
    results all = {
        .on_gpu = machine->device.backend == TAILRACE_BACKEND_CUDA,
        .rounds = settings->quick ? 3 : 5,
        .pins = {{"new pinned buffer", tr_min(4 * bytes, machine->memory_bytes / 2),
                  .repetitions = 1},
                 {"allocate and free, pinned, warm", TR_MIB,
                  .repetitions = settings->quick ? 10 : 200}},
    };
    for (tailrace_memory_kind kind = 1; tailrace_memory_kind_name(kind); kind++) {
        if (!tr_kind_lacking(&machine->device, kind) &&
            (kind != TAILRACE_MEMORY_MANAGED || settings->managed))
            all.kinds[all.kind_count++] = (tr_kind_case){kind, bytes, .rounds = all.rounds};
    }
    for (size_t i = 0; i < WINDOWS; i++)
        all.windows[i] = (tr_copy_case){
            .condition = i < 2 ? "window, rows of 4 KiB" : "window, rows of 64 B",
            .bytes = bytes,
            .upload = i % 2 == 0,
            .ways = BOTH_WAYS,
            .rounds = all.rounds,
            .row_bytes = i < 2 ? 4 * TR_KIB : 64,
        };

    if (!tr_apart_run((tr_apart){0}, measure, &all, sizeof all))
        return false;
    if (settings->json) {
        write_results(settings->json, &all);
        return true;
    }
    print_kinds(&all);
    if (all.on_gpu)
        print_duels(&all);
    return true;
}

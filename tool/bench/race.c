#include "tool/bench/race.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/options.h"
#include "base/team.h"
#include "base/thread.h"

#define TASK_BYTES TR_HUGE_PAGE

static double cpu_seconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool take_turn(const tr_race *race, unsigned way, double *seconds, double *cpu)
{
    if (!race->prepare(race->context, way))
        return false;
    double cpu_before = cpu_seconds();
    uint64_t start = tr_now_ns();
    if (!race->run(race->context, way))
        return false;
    *seconds = tr_seconds_since(start) / (double)race->repetitions;
    *cpu = (cpu_seconds() - cpu_before) / (double)race->repetitions;
    return race->check(race->context, way);
}

bool tr_race_run(const tr_race *race, tr_timing timings[TR_RACE_MAX_WAYS])
{
    double seconds[TR_RACE_MAX_WAYS][TR_RACE_MAX_ROUNDS] = {{0}};
    double cpu[TR_RACE_MAX_WAYS][TR_RACE_MAX_ROUNDS] = {{0}};
    size_t rounds = tr_clamp(race->rounds, 1, TR_RACE_MAX_ROUNDS);
    for (size_t round = 0; round < rounds; round++) {
        for (unsigned way = 0; way < TR_RACE_MAX_WAYS; way++) {
            if (race->ways >> way & 1 &&
                !take_turn(race, way, &seconds[way][round], &cpu[way][round]))
                return false;
        }
    }
    for (unsigned way = 0; way < TR_RACE_MAX_WAYS; way++) {
        qsort(seconds[way], rounds, sizeof(double), ascending);
        qsort(cpu[way], rounds, sizeof(double), ascending);
        timings[way] = (tr_timing){seconds[way][rounds / 2], seconds[way][0],
                                   seconds[way][rounds - 1], cpu[way][rounds / 2]};
    }
    return true;
}

double tr_timing_rate(tr_timing timing, size_t bytes)
{
    return (double)bytes / timing.median / 1e9;
}

double tr_timing_spread(tr_timing timing)
{
    return (timing.slowest - timing.fastest) / timing.median * 50;
}

void tr_timing_json(tr_json *json, tr_timing timing, size_t bytes)
{
    tr_json_number(json, "seconds", timing.median);
    tr_json_number(json, "fastest_seconds", timing.fastest);
    tr_json_number(json, "slowest_seconds", timing.slowest);
    tr_json_number(json, "cpu_seconds", timing.cpu);
    tr_json_number(json, "bytes_per_second", (double)bytes / timing.median);
}

void tr_timing_member(tr_json *json, const char *key, tr_timing timing, size_t bytes)
{
    if (timing.median > 0) {
        tr_json_object(json, key);
        tr_timing_json(json, timing, bytes);
        tr_json_close(json);
    }
}

void tr_timing_cell(tr_table *table, tr_timing timing, size_t bytes)
{
    if (timing.median > 0) {
        double rate = tr_timing_rate(timing, bytes);
        tr_table_cell(table, "%.*f +-%2.0f%%", rate < 1 ? 2 : 1, rate, tr_timing_spread(timing));
    } else {
        tr_table_cell(table, "-");
    }
}

typedef struct filling {
    char *memory;
    size_t bytes;
    uint64_t seed;
} filling;

/* Each word is a hash of its position, so that misplaced bytes fail the check. */
static void fill_part(void *context, size_t part)
{
    const filling *fill = context;
    size_t end = tr_min((part + 1) * TASK_BYTES, fill->bytes);
    for (size_t at = part * TASK_BYTES; at + sizeof(uint64_t) <= end; at += sizeof(uint64_t)) {
        uint64_t word = (at + (fill->seed << 48) + 1) * 0x9e3779b97f4a7c15U;
        word = (word ^ word >> 32) * 0xd1342543de82ef95U;
        word ^= word >> 29;
        memcpy(fill->memory + at, &word, sizeof word);
    }
}

void tr_bench_fill_random(void *memory, size_t bytes, uint64_t seed, size_t threads)
{
    tr_team_run(fill_part, &(filling){memory, bytes, seed}, tr_divide_up(bytes, TASK_BYTES),
                threads);
}

typedef struct comparison {
    const char *a;
    const char *b;
    size_t bytes;
    atomic_bool differ;
} comparison;

static void compare_part(void *context, size_t part)
{
    comparison *compare = context;
    size_t at = part * TASK_BYTES;
    if (memcmp(compare->a + at, compare->b + at, tr_min(compare->bytes - at, TASK_BYTES)) != 0)
        atomic_store(&compare->differ, true);
}

bool tr_bench_equal(const void *a, const void *b, size_t bytes)
{
    comparison compare = {a, b, bytes, false};
    tr_team_run(compare_part, &compare, tr_divide_up(bytes, TASK_BYTES), TR_MAX_THREADS);
    return !atomic_load(&compare.differ);
}

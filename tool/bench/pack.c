/* tailrace bench pack: uploads in which fewer bytes cross the link. */
#include <stdio.h>

#include "base/size.h"
#include "tool/bench/apart.h"
#include "tool/bench/pack_race.h"
#include "tool/bench/suite.h"

#define WAY(name) (1U << TR_PACK_WAY_##name)
#define ON_AND_OFF (WAY(PINNED) | WAY(WEIGHTS) | WAY(WEIGHTS_PACKING))

/* A case holds eight arrays of its size on the host. */
#define ARRAYS 8

static const struct {
    const char *key;
    const char *text;
} names[TR_PACK_WAYS] = {
    {"pinned", "the driver, pinned memory"},
    {"team", "the team, with no GPU"},
    {"random", "random bytes"},
    {"random_packing", "random bytes, packing on"},
    {"weights", "bfloat16"},
    {"weights_packing", "bfloat16, packing on"},
    {"packed_pinned", "bfloat16 packed before, pinned"},
    {"packed_pageable", "bfloat16 packed before, pageable"},
    {"float32", "float32 as bfloat16"},
    {"float64", "float64 as float32"},
};

static void add_json(tr_json *json, const tr_pack_case *test)
{
    tr_json_object(json, NULL);
    tr_json_string(json, "condition", test->condition);
    tr_json_count(json, "bytes", test->bytes);
    if (test->stored_bytes > 0)
        tr_json_count(json, "stored_bytes", test->stored_bytes);
    for (size_t way = 0; way < TR_PACK_WAYS; way++)
        tr_timing_member(json, names[way].key, test->timings[way], test->bytes);
    tr_json_close(json);
}

static void add_rows(tr_table *table, const tr_pack_case *test)
{
    const tr_timing *timings = test->timings;
    for (size_t way = 0; way < TR_PACK_WAYS; way++) {
        if (!(test->ways >> way & 1))
            continue;
        tr_table_row(table, "%s\t%s", way == 0 ? test->condition : "", names[way].text);
        tr_timing_cell(table, timings[way], test->bytes);
        tr_table_cell(table, "%.2f", timings[TR_PACK_WAY_PINNED].median / timings[way].median);
        if (way == TR_PACK_WAY_RANDOM_PACKING || way == TR_PACK_WAY_WEIGHTS_PACKING)
            tr_table_cell(table, "%.2f x packing off",
                          timings[way - 1].median / timings[way].median);
        if (way == TR_PACK_WAY_PACKED_PINNED)
            tr_table_cell(table, "%.3f of the size",
                          (double)test->stored_bytes / (double)test->bytes);
    }
}

bool tr_bench_pack(const tr_bench_settings *settings)
{
    const tr_bench_machine *machine = &settings->machine;
    const size_t bytes = settings->quick                            ? 16 * TR_MIB
                         : machine->memory_bytes >= ARRAYS * TR_GIB ? TR_GIB
                                                                    : 128 * TR_MIB;
    tr_pack_case cases[] = {
        {"all cores", .ways = (1U << TR_PACK_WAYS) - 1, .rounds = settings->quick ? 3 : 11},
        {"GPU full", ON_AND_OFF, .gpu_is_full = true, .rounds = 9},
        {"4 cores", ON_AND_OFF, .cores = 4, .rounds = 9},
        {"2 cores", WAY(PINNED) | WAY(PACKED_PINNED), .cores = 2, .rounds = 3},
    };
    const bool only_first = settings->quick || machine->device.backend != TAILRACE_BACKEND_CUDA;
    tr_table table = {.align = "llrrl"};
    if (!settings->json)
        tr_table_row(&table, "Fewer bytes\t%s up\tsource GB/s\tx pinned",
                     tr_format_size(bytes).text);
    bool well = true;
    for (tr_pack_case *test = cases; well && test < cases + (only_first ? 1 : TR_COUNT_OF(cases));
         test++) {
        test->bytes = bytes;
        if (test->cores > machine->threads)
            continue;
        well = tr_apart_run((tr_apart){.cores = test->cores}, tr_pack_race, test, sizeof *test);
        if (well && settings->json)
            add_json(settings->json, test);
        else if (well)
            add_rows(&table, test);
    }
    if (!settings->json) {
        putchar('\n');
        tr_table_print(&table, stdout);
    }
    return well;
}

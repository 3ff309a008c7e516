/* A suite of `tailrace bench`. It measures in processes of its own, and then reports. */
#ifndef TR_TOOL_BENCH_SUITE_H
#define TR_TOOL_BENCH_SUITE_H

#include <stdbool.h>
#include <stddef.h>

#include <tailrace/device.h>

#include "base/error.h"
#include "tool/bench/svg.h"
#include "tool/common/json.h"

typedef struct tr_bench_machine {
    tailrace_device_info device;
    size_t threads;
    size_t memory_bytes; /* that the benchmark may pin, and allocate on the device */
    bool simulated;
    char host_reason[TR_ERROR_MAX]; /* why there is no GPU; or empty */
} tr_bench_machine;

typedef struct tr_bench_settings {
    tr_bench_machine machine;
    bool quick;
    bool managed;  /* may use managed memory, which can stall a GPU that others share */
    tr_json *json; /* with the suite's array open; NULL for tables */
    tr_svg *svg;   /* for the suite's charts; NULL for none */
} tr_bench_settings;

/* Each reports its own failure. */
bool tr_bench_copy(const tr_bench_settings *settings);
bool tr_bench_frames(const tr_bench_settings *settings);
bool tr_bench_load(const tr_bench_settings *settings);
bool tr_bench_memory(const tr_bench_settings *settings);
bool tr_bench_overlap(const tr_bench_settings *settings);
bool tr_bench_pack(const tr_bench_settings *settings);
bool tr_bench_sort(const tr_bench_settings *settings);
bool tr_bench_transpose(const tr_bench_settings *settings);

#endif

#include "tool/commands/info_memory.h"

#include "base/meminfo.h"
#include "base/size.h"
#include "memory/budget.h"
#include "memory/kind.h"
#include "tool/common/table.h"

#define UP (TAILRACE_USAGE_CPU_WRITES | TAILRACE_USAGE_GPU_READS)

static const struct {
    unsigned usage;
    const char *label;
} usages[] = {
    {UP, "CPU writes, GPU reads once"},
    {UP | TAILRACE_USAGE_GPU_REUSES, "CPU writes, GPU reads many times"},
    {UP | TAILRACE_USAGE_GPU_SCATTERED, "CPU writes, GPU reads parts"},
    {TAILRACE_USAGE_GPU_WRITES | TAILRACE_USAGE_CPU_READS, "GPU writes, CPU reads"},
};

static const char *const caching_names[] = {
    [TR_NO_ACCESS] = "no access",
    [TR_UNCACHED] = "uncached",
    [TR_CACHED] = "cached",
};

/* SIZE_MAX where there is none. */
static size_t nvidia_estimate(const tailrace_device_info *gpu)
{
    tr_meminfo memory = tr_meminfo_read();
    return gpu->integrated ? tr_meminfo_tegra_estimate(&memory) : SIZE_MAX;
}

static void print_budget(const tailrace_device_info *gpu)
{
    tr_table table = {.indent = 2};
    size_t estimate = nvidia_estimate(gpu);
    tr_table_row(&table, "budget\t%s\twhat Tailrace allocates at most%s",
                 tr_format_size(tr_budget_device_limit(gpu, tr_host_get())).text,
                 gpu->integrated ? ", pinned memory included" : "");
    if (estimate != SIZE_MAX)
        tr_table_row(&table, "allocatable\t%s\tNVIDIA's estimate, which counts on swap",
                     tr_format_size(estimate).text);
    else if (gpu->integrated)
        tr_table_row(
            &table,
            "allocatable\tunknown\tNVIDIA's estimate needs nvmap's total, which root can read");
    tr_table_print(&table, stdout);
}

void tr_info_print_memory(const tailrace_device_info *gpu)
{
    putchar('\n');
    print_budget(gpu);

    tr_table table = {.indent = 2};
    tr_table_row(&table, "kind of memory\tCPU\tGPU");
    for (tailrace_memory_kind kind = 1; tailrace_memory_kind_name(kind); kind++) {
        tr_table_row(&table, "%s", tailrace_memory_kind_name(kind));
        if (tr_kind_lacking(gpu, kind))
            tr_table_cell(&table, "-\t-");
        else
            tr_table_cell(&table, "%s\t%s", caching_names[tr_kind_cpu_caching(gpu, kind)],
                          caching_names[tr_kind_gpu_caching(gpu, kind)]);
    }
    putchar('\n');
    tr_table_print(&table, stdout);

    tr_table_row(&table, "usage\tautomatic kind");
    for (size_t i = 0; i < TR_COUNT_OF(usages); i++) {
        tr_kind_choice choice = tr_kind_choose(gpu, usages[i].usage);
        tr_table_row(&table, "%s\t%s\t%s", usages[i].label, tailrace_memory_kind_name(choice.kind),
                     choice.reason);
    }
    putchar('\n');
    tr_table_print(&table, stdout);
}

void tr_info_write_memory(tr_json *json, const tailrace_device_info *gpu)
{
    size_t estimate = nvidia_estimate(gpu);
    tr_json_count(json, "budget_bytes", tr_budget_device_limit(gpu, tr_host_get()));
    if (estimate == SIZE_MAX)
        tr_json_null(json, "allocatable_estimate_bytes");
    else
        tr_json_count(json, "allocatable_estimate_bytes", estimate);

    tr_json_object(json, "kinds");
    for (tailrace_memory_kind kind = 1; tailrace_memory_kind_name(kind); kind++) {
        if (tr_kind_lacking(gpu, kind))
            continue;
        tr_json_object(json, tailrace_memory_kind_name(kind));
        tr_json_string(json, "cpu", caching_names[tr_kind_cpu_caching(gpu, kind)]);
        tr_json_string(json, "gpu", caching_names[tr_kind_gpu_caching(gpu, kind)]);
        tr_json_close(json);
    }
    tr_json_close(json);

    tr_json_array(json, "automatic_kinds");
    for (size_t i = 0; i < TR_COUNT_OF(usages); i++) {
        tr_kind_choice choice = tr_kind_choose(gpu, usages[i].usage);
        tr_json_object(json, NULL);
        tr_json_string(json, "usage", usages[i].label);
        tr_json_string(json, "kind", tailrace_memory_kind_name(choice.kind));
        tr_json_string(json, "reason", choice.reason);
        tr_json_close(json);
    }
    tr_json_close(json);
}

/* tailrace info */
#include <stddef.h>

#include <tailrace/version.h>

#include "backend/backend.h"
#include "base/copy_loop.h"
#include "base/host.h"
#include "base/size.h"
#include "engine/plan.h"
#include "tool/commands/commands.h"
#include "tool/commands/info_memory.h"
#include "tool/commands/strategy.h"
#include "tool/common/cli.h"
#include "tool/common/json.h"
#include "tool/common/link.h"
#include "tool/common/table.h"
#include "tool/common/text.h"

typedef struct capability {
    const char *key; /* in JSON, and in tailrace_device_info */
    size_t offset;
    const char *label;
    const char *meaning;
} capability;

#define FIELD(name) #name, offsetof(tailrace_device_info, name)
static const capability capabilities[] = {
    {FIELD(concurrent_kernels), "concurrent kernels", "kernels of several streams run at once"},
    {FIELD(integrated), "integrated", "shares the host's DRAM, as a Jetson does"},
    {FIELD(maps_host_memory), "mapped memory", "kernels use pinned memory in place (zero-copy)"},
    {FIELD(registers_memory), "registered memory", "memory that exists can be pinned"},
    {FIELD(managed_memory), "managed memory", "one pointer serves the CPU and the GPU"},
    {FIELD(concurrent_managed), "concurrent managed", "the CPU may touch it while a kernel runs"},
    {FIELD(pageable_access), "pageable access", "kernels can use malloc memory"},
    {FIELD(host_page_tables), "host page tables", "they do so over a coherent link"},
    {FIELD(host_atomics), "host atomics", "atomics on pinned memory hold against the CPU"},
    {FIELD(managed_atomics), "managed atomics", "system-wide atomics on managed memory do"},
    {FIELD(memory_pools), "memory pools", "the driver allocates in stream order"},
};

static const tr_copy_request examples[] = {
    {.src = TR_SPACE_PAGEABLE, .dst = TR_SPACE_DEVICE, .bytes = 64 * TR_KIB},
    {.src = TR_SPACE_PAGEABLE, .dst = TR_SPACE_DEVICE, .bytes = 16 * TR_MIB},
    {.src = TR_SPACE_PAGEABLE, .dst = TR_SPACE_DEVICE, .bytes = TR_GIB},
    {.src = TR_SPACE_DEVICE, .dst = TR_SPACE_PAGEABLE, .bytes = TR_GIB},
    {.src = TR_SPACE_PINNED, .dst = TR_SPACE_DEVICE, .bytes = TR_GIB},
};

static const char *const space_names[] = {
    [TR_SPACE_PAGEABLE] = "pageable",
    [TR_SPACE_PINNED] = "pinned",
    [TR_SPACE_DEVICE] = "device",
    [TR_SPACE_MANAGED] = "managed",
};

typedef struct machine {
    const tr_host *host;
    const tailrace_device_info *gpus;
    int gpu_count;
    int device_number; /* where work goes */
    tailrace_device_info device;
} machine;

static bool has(const tailrace_device_info *gpu, const capability *wanted)
{
    return *(const bool *)((const char *)gpu + wanted->offset);
}

static tr_copy_plan plan_example(const machine *here, tr_copy_request request)
{
    /* The host back end knows all memory as pageable. */
    if (here->gpu_count == 0)
        request.src = request.dst = TR_SPACE_PAGEABLE;
    return tr_plan_copy(&here->device, here->host->threads, &request);
}

static const char *transpose_choice(const machine *here)
{
    return tr_strategy_name(tr_strategy_choose(&here->device));
}

typedef struct version_text {
    char text[24];
} version_text;

static version_text format_version(int major, int minor)
{
    version_text version;
    snprintf(version.text, sizeof version.text, "%d.%d", major, minor);
    return version;
}

static version_text driver_version(const tailrace_device_info *gpu)
{
    return format_version(gpu->driver_version / 1000, gpu->driver_version % 1000 / 10);
}

/* For people. */

static void add_link_state(tr_table *table, const char *label, tr_link_state state,
                           const char *note)
{
    if (state.generation == TR_LINK_UNKNOWN || state.lanes == TR_LINK_UNKNOWN)
        tr_table_row(table, "%s\tunknown", label);
    else
        tr_table_row(table, "%s\tPCIe %zu x%zu\t%s", label, state.generation, state.lanes, note);
}

static void add_link(tr_table *table, const tailrace_device_info *gpu)
{
    if (gpu->integrated) {
        tr_table_row(table, "link\tnone");
        return;
    }
    const tr_link link = tr_link_read(gpu->pci_address);
    char ceiling[64];
    snprintf(ceiling, sizeof ceiling, "a ceiling of %.1f GB/s each way",
             (double)link.ceiling * 1e-9);
    tr_table_row(table, "PCI address\t%s", *gpu->pci_address ? gpu->pci_address : "unknown");
    add_link_state(table, "link at most", link.maximum,
                   gpu->host_page_tables ? "data takes the coherent link instead" : ceiling);
    add_link_state(table, "link now", link.current, "an idle link shifts down");
    if (link.numa_node == TR_LINK_UNKNOWN)
        tr_table_row(table, "NUMA node\tunknown");
    else
        tr_table_row(table, "NUMA node\t%zu", link.numa_node);
}

static void print_gpu(int number, const tailrace_device_info *gpu)
{
    static const char *const overlap[] = {"no copy overlaps a kernel",
                                          "a copy overlaps a kernel, one way at a time",
                                          "copies overlap a kernel, both ways at once"};
    printf("\nGPU %d: ", number);
    tr_text_print(gpu->name, stdout);
    putchar('\n');

    tr_table table = {.indent = 2};
    tr_table_row(&table, "compute capability\t%d.%d", gpu->compute_major, gpu->compute_minor);
    tr_table_row(&table, "multiprocessors\t%d", gpu->multiprocessors);
    tr_table_row(&table, "memory\t%s", tr_format_size(gpu->memory_bytes).text);
    tr_table_row(&table, "driver\tCUDA %s", driver_version(gpu).text);
    add_link(&table, gpu);
    tr_table_row(&table, "copy engines\t%d\t%s", gpu->copy_engines,
                 overlap[tr_min((size_t)gpu->copy_engines, 2)]);
    for (size_t i = 0; i < TR_COUNT_OF(capabilities); i++)
        tr_table_row(&table, "%s\t%s\t%s", capabilities[i].label,
                     has(gpu, &capabilities[i]) ? "yes" : "no", capabilities[i].meaning);
    tr_table_print(&table, stdout);
    tr_info_print_memory(gpu);
}

static void print_host(const tr_host *host)
{
    tr_table table = {.indent = 2};
    tr_table_row(&table, "cores\t%d\tin the affinity mask", CPU_COUNT(&host->affinity));
    if (host->cpu_quota == SIZE_MAX)
        tr_table_row(&table, "CPU quota\tnone");
    else
        tr_table_row(&table, "CPU quota\t%g\tcores", (double)host->cpu_quota / 1000);
    tr_table_row(&table, "ranks\t%zu", host->ranks.count);
    if (host->ranks.variable)
        tr_table_cell(&table, "share this host, says %s", host->ranks.variable);
    tr_table_row(&table, "threads\t%zu\tmay copy at once", host->threads);
    tr_table_row(&table, "memory\t%s", tr_format_size(host->memory_total).text);
    tr_table_row(&table, "memory limit\t%s",
                 host->memory_limit == SIZE_MAX ? "none" : tr_format_size(host->memory_limit).text);
    tr_table_row(&table, "pinned budget\t%s", tr_format_size(host->pinned_max).text);
    tr_table_row(&table, "copy loop\t%s", tr_copy_loop_best()->name);
    puts("\nHost");
    tr_table_print(&table, stdout);
}

static void print_choices(const machine *here)
{
    tr_table table = {.indent = 2};
    for (size_t i = 0; i < TR_COUNT_OF(examples); i++) {
        const tr_copy_plan plan = plan_example(here, examples[i]);
        tr_table_row(&table, "%s, %s to %s\t%s", tr_format_size(examples[i].bytes).text,
                     space_names[examples[i].src], space_names[examples[i].dst],
                     tr_plan_describe(&plan).text);
    }
    tr_table_row(&table, "transpose\t%s", transpose_choice(here));
    puts("\nWhat Tailrace would choose");
    tr_table_print(&table, stdout);
}

static void print_machine(const machine *here)
{
    if (here->gpu_count > 0) {
        printf("Back end: cuda, on GPU %d\n", here->device_number);
    } else {
        fputs("Back end: host, as ", stdout);
        tr_text_print(tr_backend_host_reason(), stdout);
        putchar('\n');
    }
    for (int i = 0; i < here->gpu_count; i++)
        print_gpu(i, &here->gpus[i]);
    print_host(here->host);
    print_choices(here);
}

/* For programs. */

/* SIZE_MAX stands for "unknown" in a link, and for "no limit" in the host. */
static void write_count_or_null(tr_json *json, const char *key, size_t value)
{
    if (value == SIZE_MAX)
        tr_json_null(json, key);
    else
        tr_json_count(json, key, value);
}

static void write_gpu(tr_json *json, int number, const tailrace_device_info *gpu)
{
    const tr_link link = tr_link_read(gpu->pci_address);
    tr_json_object(json, NULL);
    tr_json_count(json, "device", (uint64_t)number);
    tr_json_string(json, "name", gpu->name);
    tr_json_string(json, "compute_capability",
                   format_version(gpu->compute_major, gpu->compute_minor).text);
    tr_json_count(json, "multiprocessors", (uint64_t)gpu->multiprocessors);
    tr_json_count(json, "memory_bytes", gpu->memory_bytes);
    tr_json_string(json, "driver_version", driver_version(gpu).text);
    tr_json_string(json, "pci_address", *gpu->pci_address ? gpu->pci_address : NULL);
    write_count_or_null(json, "numa_node", link.numa_node);
    tr_json_object(json, "link");
    write_count_or_null(json, "generation", link.current.generation);
    write_count_or_null(json, "lanes", link.current.lanes);
    write_count_or_null(json, "max_generation", link.maximum.generation);
    write_count_or_null(json, "max_lanes", link.maximum.lanes);
    write_count_or_null(json, "max_bytes_per_second", link.ceiling);
    tr_json_close(json);
    tr_json_count(json, "copy_engines", (uint64_t)gpu->copy_engines);
    for (size_t i = 0; i < TR_COUNT_OF(capabilities); i++)
        tr_json_bool(json, capabilities[i].key, has(gpu, &capabilities[i]));
    tr_info_write_memory(json, gpu);
    tr_json_close(json);
}

static void write_host(tr_json *json, const tr_host *host)
{
    tr_json_object(json, "host");
    tr_json_count(json, "cores", (uint64_t)CPU_COUNT(&host->affinity));
    if (host->cpu_quota == SIZE_MAX)
        tr_json_null(json, "cpu_quota");
    else
        tr_json_number(json, "cpu_quota", (double)host->cpu_quota / 1000);
    tr_json_count(json, "ranks", host->ranks.count);
    tr_json_count(json, "threads", host->threads);
    write_count_or_null(json, "memory_bytes", host->memory_total);
    write_count_or_null(json, "memory_limit_bytes", host->memory_limit);
    tr_json_count(json, "pinned_max_bytes", host->pinned_max);
    tr_json_string(json, "copy_loop", tr_copy_loop_best()->name);
    tr_json_close(json);
}

static void write_choices(tr_json *json, const machine *here)
{
    tr_json_array(json, "copies");
    for (size_t i = 0; i < TR_COUNT_OF(examples); i++) {
        const tr_copy_plan plan = plan_example(here, examples[i]);
        tr_json_object(json, NULL);
        tr_json_string(json, "from", space_names[examples[i].src]);
        tr_json_string(json, "to", space_names[examples[i].dst]);
        tr_json_count(json, "bytes", examples[i].bytes);
        tr_json_string(json, "route", tailrace_route_name(plan.route));
        tr_json_string(json, "description", tr_plan_describe(&plan).text);
        tr_json_close(json);
    }
    tr_json_close(json);
    tr_json_string(json, "transpose_strategy", transpose_choice(here));
}

static void write_machine(const machine *here)
{
    tr_json json = tr_json_begin(stdout);
    tr_json_string(&json, "version", tailrace_version());
    tr_json_string(&json, "backend", tr_cli_backend_name(here->device.backend));
    tr_json_string(&json, "host_reason", here->gpu_count == 0 ? tr_backend_host_reason() : NULL);
    tr_json_count(&json, "device", (uint64_t)here->device_number);
    tr_json_array(&json, "gpus");
    for (int i = 0; i < here->gpu_count; i++)
        write_gpu(&json, i, &here->gpus[i]);
    tr_json_close(&json);
    write_host(&json, here->host);
    write_choices(&json, here);
    tr_json_end(&json);
}

int tr_info_main(int argc, char **argv)
{
    static const struct argp argp = {
        .doc = "Show the GPUs, their links and the host, and what Tailrace would choose on them.\v"
               "Example:\n"
               "  tailrace info --json",
    };
    const tr_cli_flags flags = tr_cli_parse(&argp, argc, argv, NULL);

    machine here = {.host = tr_host_get()};
    const tr_backend *backend;
    if (!tr_cli_device(&here.device_number, &here.device) ||
        !tr_cli_check(NULL, tr_backend_get(&backend)))
        return TR_EXIT_FAILED;
    if (backend->id == TAILRACE_BACKEND_CUDA) {
        here.gpus = backend->devices;
        here.gpu_count = backend->device_count;
    }
    (flags.json ? write_machine : print_machine)(&here);
    return TR_EXIT_DONE;
}

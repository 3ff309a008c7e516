#include <stdarg.h>
#include <string.h>

#include "base/size.h"
#include "tool/common/text.h"
#include "tool/doctor/machine/machine.h"
#include "tool/doctor/report/words.h"

#define SLOW_LINK_SHARE                                                                            \
    0.55 /* of the ceiling. A healthy link gives 0.7 to 0.9, a halved one under 0.5 */
#define MIN_PINNED (512 * TR_MIB)

TR_PRINTF(3) static tr_check say(tr_verdict verdict, const char *fix, const char *format, ...)
{
    tr_check check = {.verdict = verdict, .fix = verdict == TR_VERDICT_WARNING ? fix : NULL};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(check.detail, sizeof check.detail, format, arguments);
    va_end(arguments);
    return check;
}

static tr_verdict warn_if(bool is_wrong)
{
    return is_wrong ? TR_VERDICT_WARNING : TR_VERDICT_OK;
}

/* The measured speed decides. Sysfs only explains it, since it may show an idle or a virtual link.
 */
static tr_check judge_link(const tr_machine *machine)
{
    const tr_link *link = &machine->link;
    const double rate = machine->upload_rate * 1e-9;
    if (machine->device.backend == TAILRACE_BACKEND_CUDA && machine->device.integrated)
        return say(TR_VERDICT_OK, NULL, "none: the GPU shares the host's memory");
    if (rate == 0)
        return say(TR_VERDICT_UNKNOWN, NULL, "not measured: %s", machine->unmeasured);
    if (machine->device.host_page_tables)
        return say(TR_VERDICT_OK, NULL, "%.1f GB/s up, over a coherent link", rate);
    if (link->ceiling == TR_LINK_UNKNOWN)
        return say(TR_VERDICT_UNKNOWN, NULL,
                   "%.1f GB/s up; sysfs does not say what the link can do", rate);

    const double ceiling = (double)link->ceiling * 1e-9;
    const bool is_slow = rate < SLOW_LINK_SHARE * ceiling;
    const bool is_narrow = link->current.lanes < link->maximum.lanes;
    const bool is_reduced = is_narrow || link->current.generation < link->maximum.generation;
    if (is_slow && is_reduced && link->current.lanes != TR_LINK_UNKNOWN &&
        link->current.generation != TR_LINK_UNKNOWN)
        return say(
            TR_VERDICT_WARNING,
            is_narrow
                ? "Reseat the card, or move it to a slot whose lanes are all wired and not shared."
                : "Check the slot's speed in the firmware's settings, and any riser.",
            "%.1f GB/s up: under load it runs as PCIe %zu x%zu, and could be PCIe %zu x%zu", rate,
            link->current.generation, link->current.lanes, link->maximum.generation,
            link->maximum.lanes);
    return say(
        warn_if(is_slow),
        "Look for other users of this GPU or its PCIe switch, and for memory on a far NUMA node.",
        "%.1f GB/s up, of the %.1f GB/s of PCIe %zu x%zu", rate, ceiling, link->maximum.generation,
        link->maximum.lanes);
}

static tr_check judge_numa(const tr_machine *machine)
{
    if (machine->numa_nodes == 1)
        return say(TR_VERDICT_OK, NULL, "the machine has one node");
    if (machine->near_cpus == SIZE_MAX)
        return say(TR_VERDICT_UNKNOWN, NULL, "the GPU's node is not known");
    return say(warn_if(machine->near_cpus == 0),
               "Run on the GPU's node: numactl --cpunodebind=NODE --preferred=NODE COMMAND.",
               "%zu of this process's %d CPUs are on the GPU's node, %zu; the farthest is at "
               "distance %zu, where 10 is local",
               machine->near_cpus, CPU_COUNT(&machine->host.affinity), machine->link.numa_node,
               machine->numa_distance);
}

static tr_check judge_cpu_quota(const tr_machine *machine)
{
    const int cores = CPU_COUNT(&machine->host.affinity);
    if (machine->host.cpu_quota == SIZE_MAX)
        return say(TR_VERDICT_OK, NULL, "none, on %d CPUs", cores);
    const double quota = (double)machine->host.cpu_quota / 1000;
    return say(
        warn_if(2 * quota <= cores),
        "Thread pools that size themselves by the CPUs use the quota up, and the thread that "
        "feeds the GPU is then stopped with them. Set OMP_NUM_THREADS and the loaders' "
        "workers to the quota, or raise it.",
        "%g cores, with %d CPUs visible", quota, cores);
}

static tr_sentence format_limit(size_t bytes)
{
    tr_sentence limit;
    snprintf(limit.text, sizeof limit.text, "%s",
             bytes == SIZE_MAX ? "none" : tr_format_size(bytes).text);
    return limit;
}

static tr_check judge_pinning(const tr_machine *machine)
{
    return say(
        warn_if(machine->host.pinned_max < MIN_PINNED),
        "Raise the container's memory limit, or TAILRACE_PINNED_MAX.",
        "Tailrace may pin %s. Memory limit: %s. ulimit -l, which binds RDMA but not CUDA: %s",
        tr_format_size(machine->host.pinned_max).text,
        format_limit(machine->host.memory_limit).text, format_limit(machine->locked_limit).text);
}

static tr_check judge_huge_pages(const tr_machine *machine)
{
    if (!*machine->huge_pages)
        return say(TR_VERDICT_UNKNOWN, NULL, "the kernel does not say");
    return say(warn_if(strcmp(machine->huge_pages, "never") == 0),
               "Pinning, and the first touch of new memory, are slower on small pages. Write "
               "madvise to /sys/kernel/mm/transparent_hugepage/enabled.",
               "transparent huge pages are set to %s", machine->huge_pages);
}

tr_checks tr_machine_judge(const tr_machine *machine)
{
    static const struct {
        const char *id;
        tr_check (*judge)(const tr_machine *machine);
    } judges[] = {
        [TR_CHECK_LINK] = {"link", judge_link},
        [TR_CHECK_NUMA] = {"numa", judge_numa},
        [TR_CHECK_CPU_QUOTA] = {"cpu-quota", judge_cpu_quota},
        [TR_CHECK_PINNING] = {"pinning", judge_pinning},
        [TR_CHECK_HUGE_PAGES] = {"huge-pages", judge_huge_pages},
    };
    tr_checks checks;
    for (size_t i = 0; i < TR_CHECK_COUNT; i++) {
        checks.all[i] = judges[i].judge(machine);
        checks.all[i].id = judges[i].id;
    }
    return checks;
}

static const char *const verdict_names[] = {
    [TR_VERDICT_OK] = "ok",
    [TR_VERDICT_UNKNOWN] = "unknown",
    [TR_VERDICT_WARNING] = "warning",
};

static const char *gpu_name(const tr_machine *machine)
{
    return machine->device.backend == TAILRACE_BACKEND_CUDA ? machine->device.name : NULL;
}

void tr_machine_print(const tr_machine *machine, FILE *stream)
{
    const tr_checks checks = tr_machine_judge(machine);
    size_t warnings = 0;
    for (size_t i = 0; i < TR_CHECK_COUNT; i++)
        warnings += checks.all[i].verdict == TR_VERDICT_WARNING;
    fputs("This machine, with ", stream);
    tr_text_print(gpu_name(machine) ? gpu_name(machine) : "no GPU in use", stream);
    fputs(warnings ? ":\n\n" : ": nothing found\n\n", stream);
    for (const tr_check *check = checks.all; check < checks.all + TR_CHECK_COUNT; check++) {
        char text[sizeof check->detail + 32];
        snprintf(text, sizeof text, "%s: %s", check->id, check->detail);
        tr_words_print_paragraph(verdict_names[check->verdict], text, stream);
        if (check->fix)
            tr_words_print_paragraph("", check->fix, stream);
    }
}

void tr_machine_write(const tr_machine *machine, tr_json *json)
{
    const tr_checks checks = tr_machine_judge(machine);
    tr_json_string(json, "gpu", gpu_name(machine));
    tr_json_array(json, "checks");
    for (const tr_check *check = checks.all; check < checks.all + TR_CHECK_COUNT; check++) {
        tr_json_object(json, NULL);
        tr_json_string(json, "check", check->id);
        tr_json_string(json, "verdict", verdict_names[check->verdict]);
        tr_json_string(json, "description", check->detail);
        tr_json_string(json, "fix", check->fix);
        tr_json_close(json);
    }
    tr_json_close(json);
}

#include "memory/kind.h"

#include "base/util.h"

#define CPU_USES (TAILRACE_USAGE_CPU_READS | TAILRACE_USAGE_CPU_WRITES)
#define GPU_USES (TAILRACE_USAGE_GPU_READS | TAILRACE_USAGE_GPU_WRITES)

const char *tailrace_memory_kind_name(tailrace_memory_kind kind)
{
    static const char *const names[] = {
        [TAILRACE_MEMORY_AUTO] = "auto",
        [TAILRACE_MEMORY_DEVICE] = "device",
        [TAILRACE_MEMORY_PAGEABLE] = "pageable",
        [TAILRACE_MEMORY_PINNED] = "pinned",
        [TAILRACE_MEMORY_MAPPED] = "mapped",
        [TAILRACE_MEMORY_PITCHED] = "pitched",
        [TAILRACE_MEMORY_WRITE_COMBINED] = "write-combined",
        [TAILRACE_MEMORY_MANAGED] = "managed",
    };
    return (size_t)kind < TR_COUNT_OF(names) ? names[kind] : NULL;
}

tailrace_memory_kind tr_kind_of_space(tr_space space)
{
    static const tailrace_memory_kind kinds[] = {
        [TR_SPACE_PAGEABLE] = TAILRACE_MEMORY_PAGEABLE,
        [TR_SPACE_PINNED] = TAILRACE_MEMORY_PINNED,
        [TR_SPACE_DEVICE] = TAILRACE_MEMORY_DEVICE,
        [TR_SPACE_MANAGED] = TAILRACE_MEMORY_MANAGED,
    };
    return kinds[space];
}

static tr_kind_choice choose_on_shared_memory(const tailrace_device_info *device, unsigned usage)
{
    if (device->pageable_access)
        return (tr_kind_choice){
            TAILRACE_MEMORY_PAGEABLE,
            "The GPU shares the host's memory, and both sides cache ordinary memory."};

    bool cpu_would_crawl = usage & TAILRACE_USAGE_CPU_READS && tr_device_lacks_io_coherence(device);
    bool gpu_would_crawl = usage & TAILRACE_USAGE_GPU_REUSES;
    if (!cpu_would_crawl && !gpu_would_crawl && device->maps_host_memory)
        return (tr_kind_choice){TAILRACE_MEMORY_MAPPED,
                                "The GPU shares the host's memory and passes over it once, so it "
                                "needs neither a copy nor its cache."};
    if (!device->managed_memory)
        return (tr_kind_choice){TAILRACE_MEMORY_PAGEABLE,
                                "No kind is cached by both sides here, so each side gets a copy."};
    if (cpu_would_crawl)
        return (tr_kind_choice){TAILRACE_MEMORY_MANAGED,
                                "The CPU reads it, and below compute capability 7.2 caches managed "
                                "memory but not mapped."};
    return (tr_kind_choice){TAILRACE_MEMORY_MANAGED,
                            "The GPU shares the host's memory and reuses it, and caches managed "
                            "memory but not mapped."};
}

/* Never managed memory: too much of it can stall a GPU that others share. */
static tr_kind_choice choose_on_discrete(const tailrace_device_info *device, unsigned usage)
{
    if (usage & TAILRACE_USAGE_GPU_REUSES)
        return (tr_kind_choice){TAILRACE_MEMORY_PINNED,
                                "The GPU reuses it, so it gets a copy in its own memory."};
    if (device->host_page_tables)
        return (tr_kind_choice){
            TAILRACE_MEMORY_PAGEABLE,
            "The link is coherent, so the GPU passes over ordinary memory in place."};
    if (usage & TAILRACE_USAGE_GPU_SCATTERED && device->maps_host_memory)
        return (tr_kind_choice){
            TAILRACE_MEMORY_MAPPED,
            "The GPU touches only parts of it, so only those should cross the link."};
    return (tr_kind_choice){
        TAILRACE_MEMORY_PINNED,
        "The GPU uses all of it, and a copy from pinned memory crosses the link fastest."};
}

tr_kind_choice tr_kind_choose(const tailrace_device_info *device, unsigned usage)
{
    if (!(usage & (CPU_USES | GPU_USES)))
        usage |= CPU_USES | GPU_USES;
    if (usage & (TAILRACE_USAGE_GPU_REUSES | TAILRACE_USAGE_GPU_SCATTERED))
        usage |= TAILRACE_USAGE_GPU_READS;
    if (device->backend == TAILRACE_BACKEND_HOST)
        return (tr_kind_choice){TAILRACE_MEMORY_PAGEABLE, "The CPU is the device."};
    if (!(usage & CPU_USES))
        return (tr_kind_choice){TAILRACE_MEMORY_DEVICE, "Only the GPU uses it."};
    if (!(usage & GPU_USES))
        return (tr_kind_choice){TAILRACE_MEMORY_PAGEABLE, "Only the CPU uses it."};
    return device->integrated ? choose_on_shared_memory(device, usage)
                              : choose_on_discrete(device, usage);
}

const char *tr_kind_lacking(const tailrace_device_info *device, tailrace_memory_kind kind)
{
    if (kind == TAILRACE_MEMORY_MAPPED && !device->maps_host_memory)
        return "this GPU cannot map host memory";
    if (kind == TAILRACE_MEMORY_MANAGED && !device->managed_memory)
        return "this GPU has no managed memory; a discrete GPU on a Tegra never has";
    return NULL;
}

bool tr_kind_gpu_works_in_place(const tailrace_device_info *device, tailrace_memory_kind kind)
{
    if (kind == TAILRACE_MEMORY_PAGEABLE)
        return device->pageable_access && (device->integrated || device->host_page_tables);
    if (kind == TAILRACE_MEMORY_PINNED || kind == TAILRACE_MEMORY_WRITE_COMBINED)
        return device->integrated;
    return true;
}

tr_caching tr_kind_cpu_caching(const tailrace_device_info *device, tailrace_memory_kind kind)
{
    if (kind == TAILRACE_MEMORY_DEVICE || kind == TAILRACE_MEMORY_PITCHED)
        return TR_NO_ACCESS;
    if (kind == TAILRACE_MEMORY_PINNED || kind == TAILRACE_MEMORY_MAPPED)
        return tr_device_lacks_io_coherence(device) ? TR_UNCACHED : TR_CACHED;
    return kind == TAILRACE_MEMORY_WRITE_COMBINED ? TR_UNCACHED : TR_CACHED;
}

/* Our pinned memory is registered where that is possible, and from Thor on the GPU caches that. */
tr_caching tr_kind_gpu_caching(const tailrace_device_info *device, tailrace_memory_kind kind)
{
    switch (kind) {
    case TAILRACE_MEMORY_PAGEABLE:
        return device->pageable_access ? TR_CACHED : TR_NO_ACCESS;
    case TAILRACE_MEMORY_PINNED:
    case TAILRACE_MEMORY_MAPPED:
        return device->integrated && device->pageable_access ? TR_CACHED : TR_UNCACHED;
    case TAILRACE_MEMORY_WRITE_COMBINED:
        return TR_UNCACHED;
    case TAILRACE_MEMORY_MANAGED:
        return device->integrated && device->concurrent_managed ? TR_UNCACHED : TR_CACHED;
    default:
        return TR_CACHED;
    }
}

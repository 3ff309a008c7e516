#include "base/host.h"

#include <pthread.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/meminfo.h"
#include "base/options.h"
#include "base/sysfs.h"

static void read_affinity(cpu_set_t *cpus)
{
    char status[8192];
    tr_sysfs_read(status, sizeof status, "/proc/self/status");
    if (!tr_sysfs_cpu_list(tr_sysfs_field(status, "Cpus_allowed_list"), cpus))
        sched_getaffinity(getpid(), sizeof *cpus, cpus);
}

/* Ranks bound to CPUs of their own keep them all; ranks whose masks overlap split them. Both come
 * to an equal share of the launcher's CPUs, within this rank's mask. The quota is always shared. */
static size_t choose_threads(const tr_host *host)
{
    size_t own = (size_t)CPU_COUNT(&host->affinity);
    size_t share = tr_max(own, host->ranks.launcher_cpus) / host->ranks.count;
    size_t quota = host->cpu_quota / 1000 / host->ranks.count;
    return tr_clamp(tr_min(tr_min(own, share), quota), 1, TR_MAX_THREADS);
}

/* Pinned pages cannot be reclaimed, so half of the memory stays free of them. */
static size_t choose_pinned_max(const tr_host *host)
{
    return tr_min(host->memory_total, host->memory_limit) / 2 / host->ranks.count;
}

/* Another copy of the library may have set an option since the last call. */
static void follow_option(atomic_size_t *chosen, size_t option)
{
    if (option != TR_OPTION_AUTO && option != *chosen)
        *chosen = option;
}

static void follow_options(tr_host *host)
{
    const tr_options *options = tr_options_get();
    follow_option(&host->threads, options->threads);
    follow_option(&host->pinned_max, options->pinned_max);
}

tr_host tr_host_read(void)
{
    tr_meminfo memory = tr_meminfo_read();
    tr_host host = {
        .cpu_quota = tr_cgroup_cpu_quota(),
        .ranks = tr_ranks_detect(),
        .memory_total = memory.total,
        .memory_available = memory.available,
        .memory_limit = tr_cgroup_memory_limit(),
    };
    read_affinity(&host.affinity);

    host.threads = choose_threads(&host);
    host.pinned_max = choose_pinned_max(&host);
    follow_options(&host);
    return host;
}

static tr_host first_seen;

static void look(void)
{
    first_seen = tr_host_read();
}

const tr_host *tr_host_get(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, look);
    follow_options(&first_seen);
    return &first_seen;
}

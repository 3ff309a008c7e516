#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include <tailrace/tailrace.h>

#include "backend/backend.h"
#include "base/error.h"
#include "base/sysfs.h"
#include "base/thread.h"
#include "tool/common/cli.h"
#include "tool/doctor/machine/machine.h"

#define LOAD_BYTES (32 * TR_MIB)
#define LOAD_BATCH 4
#define LOAD_NS 300000000 /* a link takes some tens of milliseconds to shift up */

static size_t better_of(size_t seen, size_t now)
{
    return seen == TR_LINK_UNKNOWN || (now != TR_LINK_UNKNOWN && now > seen) ? now : seen;
}

/* Reads the link's state while copies are in flight, since an idle one shifts down. */
static tailrace_status load_link(tr_machine *machine, void *device, const void *host, size_t bytes)
{
    const uint64_t began = tr_now_ns();
    for (uint64_t start = began; start - began < LOAD_NS; start = tr_now_ns()) {
        for (size_t i = 0; i < LOAD_BATCH; i++)
            TR_TRY(tailrace_memcpy_async(device, host, bytes, NULL));
        const tr_link_state seen = machine->link.current;
        machine->link = tr_link_read(machine->device.pci_address);
        machine->link.current.generation =
            better_of(seen.generation, machine->link.current.generation);
        machine->link.current.lanes = better_of(seen.lanes, machine->link.current.lanes);
        TR_TRY(tailrace_stream_wait(NULL));

        /* Timed apart, as reading sysfs can take longer than the copies. */
        start = tr_now_ns();
        TR_TRY(tailrace_memcpy(device, host, bytes));
        const double rate = (double)bytes * 1e9 / (double)(tr_now_ns() - start + 1);
        if (rate > machine->upload_rate)
            machine->upload_rate = rate;
    }
    return TAILRACE_OK;
}

static void measure_link(tr_machine *machine)
{
    tailrace_buffer_options options = {
        .struct_size = sizeof options, .bytes = LOAD_BYTES, .kind = TAILRACE_MEMORY_PINNED};
    tailrace_buffer *host = NULL, *device = NULL;
    tailrace_status status = tailrace_buffer_create(&options, &host);
    options.kind = TAILRACE_MEMORY_DEVICE;
    if (status == TAILRACE_OK)
        status = tailrace_buffer_create(&options, &device);
    if (status == TAILRACE_OK) {
        memset(tailrace_buffer_host_address(host), 0x5a, LOAD_BYTES);
        status = load_link(machine, tailrace_buffer_device_address(device),
                           tailrace_buffer_host_address(host), LOAD_BYTES);
    }
    if (status != TAILRACE_OK) {
        snprintf(machine->unmeasured, sizeof machine->unmeasured, "%s", tailrace_last_error());
        machine->upload_rate = 0;
        tailrace_stream_wait(NULL);
    }
    tailrace_buffer_destroy(device);
    tailrace_buffer_destroy(host);
}

static void read_numa(tr_machine *machine)
{
    char text[4096], distances[4096];
    cpu_set_t nodes, cpus;
    const size_t home = machine->link.numa_node;
    tr_sysfs_read(text, sizeof text, "/sys/devices/system/node/online");
    if (!tr_sysfs_cpu_list(text, &nodes))
        return;
    machine->numa_nodes = (size_t)CPU_COUNT(&nodes);
    if (home == TR_LINK_UNKNOWN ||
        !tr_sysfs_read(distances, sizeof distances, "/sys/devices/system/node/node%zu/distance",
                       home))
        return;

    machine->near_cpus = machine->numa_distance = 0;
    char *next = distances;
    for (size_t node = 0; node < CPU_SETSIZE; node++) {
        if (!CPU_ISSET(node, &nodes))
            continue;
        const size_t distance = strtoul(next, &next, 10);
        tr_sysfs_read(text, sizeof text, "/sys/devices/system/node/node%zu/cpulist", node);
        if (!tr_sysfs_cpu_list(text, &cpus))
            continue;
        CPU_AND(&cpus, &cpus, &machine->host.affinity);
        if (CPU_COUNT(&cpus) > 0)
            machine->numa_distance = tr_max(machine->numa_distance, distance);
        if (node == home)
            machine->near_cpus = (size_t)CPU_COUNT(&cpus);
    }
}

/* The file reads "always [madvise] never". */
static void read_huge_pages(tr_machine *machine)
{
    char text[64];
    tr_sysfs_read(text, sizeof text, "/sys/kernel/mm/transparent_hugepage/enabled");
    const char *chosen = strchr(text, '[');
    if (chosen)
        snprintf(machine->huge_pages, sizeof machine->huge_pages, "%.*s",
                 (int)strcspn(chosen + 1, "]"), chosen + 1);
}

bool tr_machine_survey(tr_machine *machine)
{
    *machine = (tr_machine){
        .host = *tr_host_get(),
        .numa_nodes = SIZE_MAX,
        .near_cpus = SIZE_MAX,
        .numa_distance = SIZE_MAX,
        .locked_limit = SIZE_MAX,
    };
    int number;
    if (!tr_cli_device(&number, &machine->device))
        return false;
    machine->link = tr_link_read(machine->device.pci_address);
    if (machine->device.backend == TAILRACE_BACKEND_HOST)
        snprintf(machine->unmeasured, sizeof machine->unmeasured, "%s", tr_backend_host_reason());
    else if (!machine->device.integrated)
        measure_link(machine);

    read_numa(machine);
    read_huge_pages(machine);
    struct rlimit locked;
    if (getrlimit(RLIMIT_MEMLOCK, &locked) == 0 && locked.rlim_cur != RLIM_INFINITY)
        machine->locked_limit = locked.rlim_cur;
    return true;
}

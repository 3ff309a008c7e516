#include "base/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/sysfs.h"

/* Reads one group's limit from its folder: SIZE_MAX if it has none. */
typedef size_t limit_reader(const char *folder);

static size_t read_number(const char *folder, const char *file)
{
    char text[64];
    tr_sysfs_read(text, sizeof text, "%s/%s", folder, file);
    return tr_sysfs_number(text, SIZE_MAX);
}

static size_t read_cpu_quota(const char *folder)
{
    char text[64];
    size_t quota;
    size_t period;
    if (tr_sysfs_read(text, sizeof text, "%s/cpu.max", folder)) {
        const char *space = strchr(text, ' ');
        quota = tr_sysfs_number(text, SIZE_MAX);
        period = tr_sysfs_number(space ? space + 1 : NULL, 0);
    } else {
        quota = read_number(folder, "cpu.cfs_quota_us");
        period = read_number(folder, "cpu.cfs_period_us");
    }
    if (quota > SIZE_MAX / 1000 || period == 0 || period == SIZE_MAX)
        return SIZE_MAX;
    return quota * 1000 / period;
}

static size_t read_memory_limit(const char *folder)
{
    /* Past memory.high the kernel throttles until it has reclaimed, which pinned pages forbid. */
    size_t limit = tr_min(read_number(folder, "memory.max"), read_number(folder, "memory.high"));
    limit = tr_min(limit, read_number(folder, "memory.limit_in_bytes"));
    return limit > SIZE_MAX / 4 ? SIZE_MAX : limit; /* version 1 writes "none" as nearly 2^63 */
}

/* Version 1 has each name twice, and the one that starts with "total_" covers the children. */
static size_t read_statistic(const char *statistics, const char *name)
{
    char key[32];
    snprintf(key, sizeof key, "\ntotal_%s ", name);
    if (!strstr(statistics, key))
        snprintf(key, sizeof key, "\n%s ", name);
    const char *line = strstr(statistics, key);
    return tr_sysfs_number(line ? line + strlen(key) : NULL, 0);
}

static size_t read_memory_headroom(const char *folder)
{
    size_t limit = read_memory_limit(folder);
    if (limit == SIZE_MAX)
        return limit;
    size_t used =
        tr_min(read_number(folder, "memory.current"), read_number(folder, "memory.usage_in_bytes"));
    char statistics[4096];
    tr_sysfs_read(statistics, sizeof statistics, "%s/memory.stat", folder);
    size_t cache = read_statistic(statistics, "inactive_file") +
                   read_statistic(statistics, "active_file") +
                   read_statistic(statistics, "slab_reclaimable");
    return used == SIZE_MAX ? limit : tr_minus(limit, tr_minus(used, cache));
}

/* A container may see only the top of `path`, so folders that are missing are passed over. */
static size_t tightest_along(const char *mount, char *path, limit_reader *read_limit)
{
    size_t limit = SIZE_MAX;
    for (;;) {
        char folder[PATH_MAX];
        if ((size_t)snprintf(folder, sizeof folder, "/sys/fs/cgroup%s%s", mount, path) <
            sizeof folder)
            limit = tr_min(limit, read_limit(folder));
        char *slash = strrchr(path, '/');
        if (!slash)
            return limit;
        *slash = '\0';
    }
}

static bool lists(char *controllers, const char *wanted)
{
    for (char *name; (name = strsep(&controllers, ","));) {
        if (strcmp(name, wanted) == 0)
            return true;
    }
    return false;
}

/* `v1_mount` is "/" and the controller's name. */
static size_t tightest(const char *v1_mount, limit_reader *read_limit)
{
    char text[8192];
    tr_sysfs_read(text, sizeof text, "/proc/self/cgroup");

    size_t limit = SIZE_MAX;
    char *rest = text;
    for (char *line; (line = strsep(&rest, "\n"));) { /* id:controllers:path */
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (!line)
            continue;
        if (!*controllers)
            limit = tr_min(limit, tightest_along("", line, read_limit));
        else if (lists(controllers, v1_mount + 1))
            limit = tr_min(limit, tightest_along(v1_mount, line, read_limit));
    }
    return limit;
}

size_t tr_cgroup_cpu_quota(void)
{
    return tightest("/cpu", read_cpu_quota);
}

size_t tr_cgroup_memory_limit(void)
{
    return tightest("/memory", read_memory_limit);
}

size_t tr_cgroup_memory_headroom(void)
{
    return tightest("/memory", read_memory_headroom);
}

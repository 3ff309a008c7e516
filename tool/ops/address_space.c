#include "tool/ops/address_space.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/sysfs.h"

/* `field` is the line of /proc/self/status that counts against the limit, in KiB. */
static size_t left_under(rlim_t limit, const char *field)
{
    if (limit == RLIM_INFINITY)
        return SIZE_MAX;
    char status[4096];
    tr_sysfs_read(status, sizeof status, "/proc/self/status");
    const char *line = strstr(status, field);
    return tr_minus(limit, line ? strtoul(line + strlen(field), NULL, 10) * TR_KIB : 0);
}

size_t tr_address_space_left(void)
{
    struct rlimit all = {RLIM_INFINITY, RLIM_INFINITY};
    struct rlimit data = all;
    getrlimit(RLIMIT_AS, &all);
    getrlimit(RLIMIT_DATA, &data);
    return tr_min(left_under(all.rlim_cur, "VmSize:"), left_under(data.rlim_cur, "VmData:"));
}

#include "tool/ops/address_space.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/sysfs.h"

/* `field` is the line of /proc/self/status that counts against the limit, in KiB. */
static size_t left_under(int resource, const char *field)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return SIZE_MAX;
    char status[4096];
    tr_sysfs_read(status, sizeof status, "/proc/self/status");
    const char *line = strstr(status, field);
    return tr_minus(limit.rlim_cur, line ? strtoul(line + strlen(field), NULL, 10) * TR_KIB : 0);
}

size_t tr_address_space_left(void)
{
    return tr_min(left_under(RLIMIT_AS, "VmSize:"), left_under(RLIMIT_DATA, "VmData:"));
}

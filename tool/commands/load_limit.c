/* What held a load back. */
#include <tailrace/copy.h>
#include <tailrace/stream.h>

#include "base/thread.h"
#include "base/util.h"
#include "tool/commands/load.h"

/* Storage is some twenty times slower than the page cache, so this share takes half of the time. */
#define COLD_SHARE 0.05
#define LINK_SHARE 0.85

#define PROBE_BYTES (32 * TR_MIB)
#define PROBE_TRIES 3

tr_load_limit tr_load_judge(const tr_load_facts *facts)
{
    const double bytes = (double)facts->bytes;
    if ((double)facts->pipe_bytes > COLD_SHARE * bytes)
        return TR_LOAD_LIMIT_PIPE;
    if ((double)facts->cold_bytes > COLD_SHARE * bytes)
        return TR_LOAD_LIMIT_STORAGE;
    if (facts->steady_rate == 0 || bytes / facts->steady_rate < facts->seconds / 2)
        return TR_LOAD_LIMIT_SET_UP;
    const bool fills_link =
        facts->link_rate > 0 && facts->steady_rate >= LINK_SHARE * facts->link_rate;
    return fills_link ? TR_LOAD_LIMIT_LINK : TR_LOAD_LIMIT_CPU;
}

static tailrace_buffer *probe_buffer(tailrace_memory_kind kind)
{
    tailrace_buffer *buffer = NULL;
    const tailrace_buffer_options options = {sizeof options, .bytes = PROBE_BYTES, .kind = kind};
    return tailrace_buffer_create(&options, &buffer) == TAILRACE_OK ? buffer : NULL;
}

double tr_load_probe_link(void)
{
    tailrace_buffer *pinned = probe_buffer(TAILRACE_MEMORY_PINNED);
    tailrace_buffer *device = probe_buffer(TAILRACE_MEMORY_DEVICE);
    uint64_t best_ns = UINT64_MAX;
    for (size_t i = 0; pinned && device && i < PROBE_TRIES; i++) {
        const uint64_t start = tr_now_ns();
        if (tailrace_memcpy(tailrace_buffer_device_address(device),
                            tailrace_buffer_host_address(pinned), PROBE_BYTES) == TAILRACE_OK &&
            tailrace_stream_wait(NULL) == TAILRACE_OK)
            best_ns = tr_min(best_ns, tr_now_ns() - start);
    }
    tailrace_buffer_destroy(device);
    tailrace_buffer_destroy(pinned);
    return best_ns == UINT64_MAX ? 0 : (double)PROBE_BYTES * 1e9 / (double)best_ns;
}

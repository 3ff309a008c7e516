#include "base/sized.h"

#include <string.h>

#include "base/error.h"

/* Far above any real struct: a larger size was never set. */
#define MAX_SIZE 4096

/* The size of each struct in the first release that had it. These never change. A newer struct
 * needs a row only once it grows. */
static const struct {
    const char *type;
    size_t bytes;
} first_sizes[] = {
    {"tailrace_batch_options", 32},
    {"tailrace_buffer_info", 72},
    {"tailrace_buffer_options", 48},
    {"tailrace_comparison", 272},
    {"tailrace_event_options", 16},
    {"tailrace_file_info", 56},
    {"tailrace_frames_options", 304},
    {"tailrace_frames_stats", 80},
    {"tailrace_job", 808},
    {"tailrace_kernel_options", 40},
    {"tailrace_launch", 56},
    {"tailrace_pipeline_options", 856},
    {"tailrace_pipeline_report", 64},
    {"tailrace_pool_stats", 64},
    {"tailrace_route_stats", 24},
    {"tailrace_stream_options", 16},
    {"tailrace_tensor", 64},
    {"tailrace_tensors_info", 80},
    /* tailrace_device_describe promises to fill as many bytes as it is given. */
    {"tailrace_device_info", sizeof(size_t)},
};

static bool is_earlier_size(const char *type, size_t size)
{
    for (size_t i = 0; i < TR_COUNT_OF(first_sizes); i++) {
        if (strcmp(type, first_sizes[i].type) == 0)
            return size >= first_sizes[i].bytes;
    }
    return false;
}

static size_t size_of(const void *theirs)
{
    size_t size;
    memcpy(&size, theirs, sizeof size);
    return size;
}

tailrace_status tr_sized_check(const void *theirs, const char *type, size_t our_size)
{
    const size_t size = size_of(theirs);
    if (size > MAX_SIZE || (size < our_size && !is_earlier_size(type, size)))
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "%s.struct_size is %zu: set it to sizeof(%s)", type, size, type);
    return TAILRACE_OK;
}

tailrace_status tr_sized_read(const void *theirs, const char *type, size_t our_size, void *ours)
{
    memset(ours, 0, our_size);
    if (theirs) {
        TR_TRY(tr_sized_check(theirs, type, our_size));
        const size_t size = size_of(theirs);
        for (size_t i = our_size; i < size; i++) {
            if (((const char *)theirs)[i] != 0)
                return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED,
                               "%s sets a field that this version of Tailrace lacks", type);
        }
        memcpy(ours, theirs, tr_min(size, our_size));
    }
    memcpy(ours, &our_size, sizeof our_size);
    return TAILRACE_OK;
}

tailrace_status tr_sized_write(const void *ours, const char *type, size_t our_size, void *theirs)
{
    TR_TRY(tr_sized_check(theirs, type, our_size));
    const size_t size = size_of(theirs);
    memset(theirs, 0, size);
    memcpy(theirs, ours, tr_min(size, our_size));
    memcpy(theirs, &size, sizeof size);
    return TAILRACE_OK;
}

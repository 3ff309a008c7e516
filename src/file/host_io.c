#include "file/host_io.h"

#include "file/access.h"
#include "file/check.h"
#include "file/handle.h"
#include "file/move.h"

static tr_file_access access_to(tailrace_file_range range, tr_meter *meter)
{
    return (tr_file_access){range.file, range.offset, range.address, range.bytes, .meter = meter};
}

static tailrace_status move_by_team(tailrace_file_range range, bool reading)
{
    return tr_file_batch_move(&(tr_file_batch){.reading = reading},
                              &(tr_located_range){.range = range}, 1);
}

tailrace_status tr_file_read_watched(tailrace_file_range range, tr_meter *meter, size_t *got)
{
    TR_TRY(tr_file_clamp(range.file, range.offset, &range.bytes));
    if (range.bytes > 0 && !range.file->seekable) {
        TR_TRY(tr_file_check(range, true));
        return tr_file_get(access_to(range, meter), got);
    }
    if (range.bytes > 0)
        TR_TRY(move_by_team(range, true));
    *got = range.bytes;
    return TAILRACE_OK;
}

tailrace_status tr_file_write_watched(tailrace_file_range range, tr_meter *meter)
{
    if (range.bytes == 0)
        return TAILRACE_OK;
    if (range.file->seekable)
        return move_by_team(range, false);
    TR_TRY(tr_file_check(range, false));
    const tailrace_status status = tr_file_put(access_to(range, meter));
    if (status != TAILRACE_OK)
        tr_file_mark_failed(range.file);
    return status;
}

tailrace_status tr_file_read_host(tailrace_file *file, uint64_t offset, void *dst, size_t bytes,
                                  size_t *got)
{
    return tr_file_read_watched((tailrace_file_range){file, offset, dst, bytes}, NULL, got);
}

tailrace_status tr_file_write_host(tailrace_file *file, uint64_t offset, const void *src,
                                   size_t bytes)
{
    return tr_file_write_watched((tailrace_file_range){file, offset, (void *)src, bytes}, NULL);
}

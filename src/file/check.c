#include "file/check.h"

#include <inttypes.h>

#include "file/handle.h"

tailrace_status tr_file_check_next(tailrace_file_range range, bool reading,
                                   const tailrace_file_range *before, uint64_t *size)
{
    const tailrace_file *file = range.file;
    const tailrace_status invalid = TAILRACE_ERROR_INVALID_ARGUMENT;
    if (!(reading ? file->readable : file->writable))
        return TR_FAIL(invalid, "%s: not open for %s", file->name, reading ? "reading" : "writing");
    if (!reading && atomic_load(&file->committed))
        return TR_FAIL(invalid, "%s: is committed, and takes no more writes", file->name);
    if (range.bytes > INT64_MAX - file->base || range.offset > INT64_MAX - file->base - range.bytes)
        return TR_FAIL(invalid, "%s: no file has %zu bytes at byte %" PRIu64, file->name,
                       range.bytes, range.offset);

    const uint64_t next = before ? before->offset + before->bytes : file->passed;
    if (!file->seekable && (reading ? range.offset < next : range.offset != next))
        return TR_FAIL(invalid, "%s: is a pipe, and cannot go from byte %" PRIu64 " to %" PRIu64,
                       file->name, next, range.offset);
    if (!reading && range.offset < next)
        return TR_FAIL(invalid, "%s: two writes overlap at byte %" PRIu64, file->name,
                       range.offset);
    if (!reading || !file->seekable)
        return TAILRACE_OK;
    if (!before)
        TR_TRY(tr_file_size(file, size));
    if (range.offset + range.bytes <= *size)
        return TAILRACE_OK;
    tr_error_set("%s: has %" PRIu64 " bytes, too few for %zu at byte %" PRIu64, file->name, *size,
                 range.bytes, range.offset);
    tr_error_set_path(file->name);
    return TAILRACE_ERROR_BAD_FILE;
}

tailrace_status tr_file_check(tailrace_file_range range, bool reading)
{
    uint64_t size = 0;
    return tr_file_check_next(range, reading, NULL, &size);
}

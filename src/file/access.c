#include "file/access.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

#include "file/direct.h"
#include "file/handle.h"
#include "file/pipe.h"

#define SKIP_BYTES (16 * TR_KIB)

/* Whoever may write through the descriptor may have truncated the file on purpose. */
static bool has_shrunk_to(const tailrace_file *file, uint64_t end)
{
    return end < file->opening_bytes && !file->writable;
}

static tailrace_status refuse_early_end(const tailrace_file *file, uint64_t end)
{
    tr_error_set("%s: %s byte %" PRIu64, file->name,
                 file->seekable ? "cut off while it was being read, before" : "ends too soon, at",
                 end);
    tr_error_set_path(file->name);
    return TAILRACE_ERROR_BAD_FILE;
}

tailrace_status tr_file_clamp(const tailrace_file *file, uint64_t offset, size_t *bytes)
{
    if (!file->seekable)
        return TAILRACE_OK;
    uint64_t size;
    TR_TRY(tr_file_size(file, &size));
    if (*bytes > tr_minus(size, offset) && has_shrunk_to(file, size))
        return refuse_early_end(file, size);
    *bytes = tr_min(*bytes, tr_minus(size, offset));
    return TAILRACE_OK;
}

/* A read of a FIFO that has had no writer yet would report its end. */
static tailrace_status await_pipe(const tr_file_access *access, short event)
{
    tailrace_file *file = access->file;
    if (file->seekable || !(tr_pipe_is_watched(access->meter) || file->awaits_writer))
        return TAILRACE_OK;
    TR_TRY(tr_pipe_await(file, event, access->meter));
    file->awaits_writer = false;
    return TAILRACE_OK;
}

/* After a call that moved nothing: fails unless it is to be made again. */
static tailrace_status retry(const tr_file_access *access, short event, uint64_t offset)
{
    if (errno == EAGAIN)
        return tr_pipe_await(access->file, event, access->file->seekable ? NULL : access->meter);
    if (errno == EINTR)
        return TAILRACE_OK;
    return tr_fail_file(errno, access->file->name, "cannot %s at byte %" PRIu64,
                        event == POLLIN ? "read" : "write", offset);
}

static tailrace_status read_until_end(tr_file_access access, size_t *done)
{
    tailrace_file *file = access.file;
    const int fd = access.descriptor ? access.descriptor->fd : file->fd;
    while (*done < access.bytes) {
        TR_TRY(await_pipe(&access, POLLIN));
        char *to = access.address + *done;
        const size_t left = access.bytes - *done;
        const uint64_t offset = access.offset + *done;
        const ssize_t count = file->seekable ? pread(fd, to, left, (off_t)(file->base + offset))
                                             : read(file->fd, to, left);
        if (count == 0)
            break;
        if (count < 0) {
            TR_TRY(retry(&access, POLLIN, offset));
            continue;
        }
        *done += (size_t)count;
        if (!file->seekable)
            file->passed += (size_t)count;
    }
    return TAILRACE_OK;
}

/* Stops short of the offset if the pipe ends. */
static tailrace_status skip_ahead(tr_file_access access)
{
    tailrace_file *file = access.file;
    char skipped[SKIP_BYTES];
    for (size_t done = 1; file->passed < access.offset && done > 0;) {
        const size_t bytes = tr_min(access.offset - file->passed, sizeof skipped);
        done = 0;
        TR_TRY(read_until_end(
            (tr_file_access){file, file->passed, skipped, bytes, .meter = access.meter}, &done));
    }
    return TAILRACE_OK;
}

/* The first `*done` bytes are there already. */
static tailrace_status read_rest(tr_file_access access, bool may_end, size_t *done)
{
    tailrace_file *file = access.file;
    if (!file->seekable)
        TR_TRY(skip_ahead(access));
    if (file->seekable || file->passed == access.offset)
        TR_TRY(read_until_end(access, done));
    const uint64_t end = file->seekable ? access.offset + *done : file->passed;
    if (*done < access.bytes && (!may_end || has_shrunk_to(file, end)))
        return refuse_early_end(file, end);
    return TAILRACE_OK;
}

void tr_file_count(tailrace_file *file, tr_file_tally tally)
{
    if (file->seekable)
        atomic_fetch_add(tally.cold ? &file->cold_bytes : &file->warm_bytes, tally.bytes);
}

tailrace_status tr_file_get(tr_file_access access, size_t *got)
{
    tailrace_file *file = access.file;
    const bool cold = tr_file_is_cold(file, access.offset + access.bytes / 2);
    const tailrace_file_range range = {file, access.offset, access.address, access.bytes};
    size_t done = cold && access.may_be_direct ? tr_file_read_direct(range, access.padded) : 0;
    if (done > 0)
        atomic_fetch_add(&file->direct_bytes, done);
    const tailrace_status status = read_rest(access, got != NULL, &done);
    tr_file_count(file, (tr_file_tally){done, cold});
    if (got && status == TAILRACE_OK)
        *got = done;
    return status;
}

tailrace_status tr_file_get_tallied(tr_file_access access, tr_file_tally *tally)
{
    if (tally->bytes == 0)
        tally->cold = tr_file_is_cold(access.file, access.offset + access.bytes / 2);
    tally->bytes += access.bytes;
    return read_rest(access, false, &(size_t){0});
}

/* Whatever the one call leaves is read piece by piece, which meets the same error if there was one.
 */
tailrace_status tr_file_scatter(tailrace_file *file, uint64_t offset, const struct iovec *pieces,
                                size_t count)
{
    tr_file_tally tally = {.cold = tr_file_is_cold(file, offset)};
    const ssize_t got = preadv(file->fd, pieces, (int)count, (off_t)(file->base + offset));
    for (const struct iovec *piece = pieces; piece < pieces + count; piece++) {
        const tr_file_access access = {file, offset + tally.bytes, piece->iov_base,
                                       .bytes = piece->iov_len};
        size_t done = tr_min(tr_minus(got < 0 ? 0 : (size_t)got, tally.bytes), access.bytes);
        TR_TRY(read_rest(access, false, &done));
        tally.bytes += done;
    }
    tr_file_count(file, tally);
    return TAILRACE_OK;
}

tailrace_status tr_file_put(tr_file_access access)
{
    tailrace_file *file = access.file;
    for (size_t done = 0; done < access.bytes;) {
        TR_TRY(await_pipe(&access, POLLOUT));
        const char *from = access.address + done;
        const size_t left = access.bytes - done;
        const uint64_t offset = access.offset + done;
        errno = ENOSPC; /* for a device that takes nothing and does not say why */
        const ssize_t count = file->seekable
                                  ? pwrite(file->fd, from, left, (off_t)(file->base + offset))
                                  : tr_pipe_write(file, from, left, access.meter);
        if (count <= 0) {
            TR_TRY(retry(&access, POLLOUT, offset));
            continue;
        }
        done += (size_t)count;
        if (!file->seekable)
            file->passed += (size_t)count;
    }
    tr_file_start_writeback(file, access.offset, access.bytes);
    return TAILRACE_OK;
}

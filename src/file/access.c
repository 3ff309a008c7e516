/* One thread's reads and writes: every byte, or an error with the offset. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/host.h"
#include "base/options.h"
#include "base/thread.h"
#include "file/file.h"

/* In place of `direct_fd`: this file cannot be read directly. */
#define NO_DIRECT_FD (-2)

/* A smaller read gains more from the kernel's reading ahead. */
#define MIN_DIRECT (64 * TR_KIB)

#define NEARBY_BYTES (512 * TR_KIB) /* half of the smallest cold block */
#define SKIP_BYTES (16 * TR_KIB)
#define PATIENCE_MS 100

/* Second best: not every file system answers, and the question fetches the page. So that the next
 * load is not misled by that, it is put to any page nearby, except for `read_lately`. */
static bool read_would_wait(const tailrace_file *file, uint64_t position)
{
    if (position + 1 < file->view_bytes)
        position = tr_minus(position, tr_now_ns() % NEARBY_BYTES);
    char byte;
    return preadv2(file->fd, &(struct iovec){&byte, 1}, 1, (off_t)position, RWF_NOWAIT) < 0 &&
           errno == EAGAIN;
}

bool tr_file_is_cold(const tailrace_file *file, uint64_t offset)
{
    const uint64_t position = file->base + offset;
    if (position >= file->view_bytes)
        return false;
    if (file->view_is_blind)
        return read_would_wait(file, position);
    const uint64_t page = position - position % (uint64_t)sysconf(_SC_PAGESIZE);
    unsigned char resident;
    return mincore(file->view + page, 1, &resident) == 0 && !(resident & 1);
}

static bool is_watched(const tr_file_access *access)
{
    return !access->file->seekable && access->meter && access->meter->progress;
}

/* A pipe can block or trickle for ever, so a program that watches is asked now and then whether to
 * go on. */
static tailrace_status await_pipe(const tr_file_access *access, short event)
{
    struct pollfd wanted = {.fd = access->file->fd, .events = event};
    if (!is_watched(access)) {
        poll(&wanted, 1, -1);
        return TAILRACE_OK;
    }
    for (bool ready = poll(&wanted, 1, 0) > 0; !ready;) {
        ready = poll(&wanted, 1, PATIENCE_MS) > 0;
        const uint64_t now = tr_now_ns();
        if (!ready || (now - access->file->asked_ns) / 1000000 >= PATIENCE_MS) {
            access->file->asked_ns = now;
            TR_TRY(tr_meter_report(access->meter, access->meter->reported));
        }
    }
    return TAILRACE_OK;
}

/* After a call that moved nothing: fails unless it is to be made again. */
static tailrace_status retry(const tr_file_access *access, short event, uint64_t offset)
{
    if (errno == EAGAIN) /* whoever shares the pipe has made it non-blocking */
        return await_pipe(access, event);
    if (errno == EINTR)
        return TAILRACE_OK;
    return tr_fail_file(errno, access->file->name, "cannot %s at byte %" PRIu64,
                        event == POLLIN ? "read" : "write", offset);
}

static tailrace_status read_until_end(tr_file_access access, size_t *done)
{
    tailrace_file *file = access.file;
    while (*done < access.bytes) {
        if (is_watched(&access))
            TR_TRY(await_pipe(&access, POLLIN));
        char *to = access.address + *done;
        const size_t left = access.bytes - *done;
        const uint64_t offset = access.offset + *done;
        const ssize_t count = file->seekable
                                  ? pread(file->fd, to, left, (off_t)(file->base + offset))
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
    char bin[SKIP_BYTES];
    for (size_t done = 1; file->passed < access.offset && done > 0;) {
        const size_t bytes = tr_min(access.offset - file->passed, sizeof bin);
        done = 0;
        TR_TRY(read_until_end((tr_file_access){file, file->passed, bin, bytes, false, access.meter},
                              &done));
    }
    return TAILRACE_OK;
}

static int direct_descriptor(tailrace_file *file)
{
    int known = atomic_load(&file->direct_fd);
    if (known != -1)
        return known;
    int fd = open(tr_file_path_of(file->fd).text, O_RDONLY | O_DIRECT | O_CLOEXEC);
    fd = fd < 0 ? NO_DIRECT_FD : fd;
    posix_fadvise(file->fd, (off_t)file->view_bytes - 1, 1,
                  POSIX_FADV_WILLNEED); /* for next time */
    if (atomic_compare_exchange_strong(&file->direct_fd, &known, fd))
        return fd;
    if (fd >= 0)
        close(fd);
    return known;
}

/* Direct reads are faster, but leave the file as cold as it was. So they are for a file that is
 * read once: not by several ranks, and not again, as its last page tells. */
static bool wants_direct(const tailrace_file *file)
{
    const size_t option = tr_options_get()->direct_io;
    if (option != TR_DIRECT_IO_AUTO)
        return option == TR_DIRECT_IO_ON;
    const tr_host *host = tr_host_get();
    const bool would_stay =
        file->view_bytes <= tr_min(host->memory_available, host->memory_limit) / 2;
    return host->ranks.count <= 1 && !(file->read_lately && would_stay);
}

/* Returns the bytes read, of which there may be none. The ordinary read of the rest then meets
 * whatever was wrong, unless that was direct I/O itself. */
static size_t read_direct(tr_file_access access)
{
    const uint64_t position = access.file->base + access.offset;
    const size_t before = position % TR_FILE_SECTOR;
    if (access.bytes < MIN_DIRECT || (uintptr_t)access.address % TR_FILE_SECTOR != before ||
        (before > 0 && !access.padded) || !wants_direct(access.file))
        return 0;
    const size_t length = access.padded ? tr_round_up(before + access.bytes, TR_FILE_SECTOR)
                                        : access.bytes - access.bytes % TR_FILE_SECTOR;
    const int fd = direct_descriptor(access.file);
    const ssize_t count =
        fd < 0 ? 0 : pread(fd, access.address - before, length, (off_t)(position - before));
    return count < 0 ? 0 : tr_min(tr_minus((size_t)count, before), access.bytes);
}

tailrace_status tr_file_get(tr_file_access access, size_t *got)
{
    tailrace_file *file = access.file;
    const bool cold = tr_file_is_cold(file, access.offset + access.bytes / 2);
    size_t done = cold ? read_direct(access) : 0;
    if (done > 0)
        atomic_fetch_add(&file->direct_bytes, done);

    if (!file->seekable)
        TR_TRY(skip_ahead(access));
    if (file->seekable || file->passed == access.offset)
        TR_TRY(read_until_end(access, &done));
    if (file->seekable)
        atomic_fetch_add(cold ? &file->cold_bytes : &file->warm_bytes, done);

    if (got)
        *got = done;
    else if (done < access.bytes)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "%s: %s byte %" PRIu64, file->name,
                       file->seekable ? "cut off while it was being read, before"
                                      : "ends too soon, at",
                       file->seekable ? access.offset + done : file->passed);
    return TAILRACE_OK;
}

/* That a pipe is ready means room for PIPE_BUF bytes, and a larger write may wait for ever. */
static size_t sure_room(int fd)
{
    int queued;
    const int capacity =
        ioctl(fd, FIONREAD, &queued) == 0 && queued == 0 ? fcntl(fd, F_GETPIPE_SZ) : 0;
    return capacity > 0 ? (size_t)capacity : PIPE_BUF;
}

static ssize_t write_next(const tr_file_access *access, const char *from, size_t bytes)
{
    const tailrace_file *file = access->file;
    if (is_watched(access) && S_ISSOCK(file->mode))
        return send(file->fd, from, bytes, MSG_DONTWAIT);
    if (is_watched(access) && S_ISFIFO(file->mode))
        bytes = tr_min(bytes, sure_room(file->fd));
    return write(file->fd, from, bytes);
}

tailrace_status tr_file_put(tr_file_access access)
{
    tailrace_file *file = access.file;
    for (size_t done = 0; done < access.bytes;) {
        if (is_watched(&access))
            TR_TRY(await_pipe(&access, POLLOUT));
        const char *from = access.address + done;
        const size_t left = access.bytes - done;
        const uint64_t offset = access.offset + done;
        errno = ENOSPC; /* for a device that takes nothing and does not say why */
        const ssize_t count = file->seekable
                                  ? pwrite(file->fd, from, left, (off_t)(file->base + offset))
                                  : write_next(&access, from, left);
        if (count <= 0) {
            TR_TRY(retry(&access, POLLOUT, offset));
            continue;
        }
        done += (size_t)count;
        if (!file->seekable)
            file->passed += (size_t)count;
    }
    return TAILRACE_OK;
}

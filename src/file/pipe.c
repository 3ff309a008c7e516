#include "file/pipe.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/thread.h"
#include "file/handle.h"

#define ASK_EVERY_MS 100
#define REOPEN_EVERY_MS 10

/* A pipe that trickles never lets a poll time out, so the clock decides too. */
static tailrace_status ask_if_due(tailrace_file *file, tr_meter *meter, bool at_once)
{
    const uint64_t now = tr_now_ns();
    if (!at_once && (now - file->asked_ns) / 1000000 < ASK_EVERY_MS)
        return TAILRACE_OK;
    file->asked_ns = now;
    return tr_meter_report(meter, meter->reported);
}

tailrace_status tr_pipe_await(tailrace_file *file, short event, tr_meter *meter)
{
    const bool watched = tr_pipe_is_watched(meter);
    struct pollfd wanted = {.fd = file->fd, .events = event};
    for (int ready = poll(&wanted, 1, 0); ready <= 0;) {
        ready = poll(&wanted, 1, watched ? ASK_EVERY_MS : -1);
        if (ready < 0 && errno != EINTR)
            return tr_fail_file(errno, file->name, "cannot wait for it");
        if (watched)
            TR_TRY(ask_if_due(file, meter, ready <= 0));
    }
    return TAILRACE_OK;
}

/* A pipe that is ready has room for PIPE_BUF bytes, or for its whole capacity if it is empty. */
static size_t sure_room(int fd)
{
    int queued;
    const int capacity =
        ioctl(fd, FIONREAD, &queued) == 0 && queued == 0 ? fcntl(fd, F_GETPIPE_SZ) : 0;
    return capacity > 0 ? (size_t)capacity : PIPE_BUF;
}

/* O_NONBLOCK cannot be set for this, since other processes may share the descriptor's flags. */
ssize_t tr_pipe_write(const tailrace_file *file, const void *src, size_t bytes,
                      const tr_meter *meter)
{
    if (!tr_pipe_is_watched(meter))
        return write(file->fd, src, bytes);
    if (S_ISSOCK(file->mode))
        return send(file->fd, src, bytes, MSG_DONTWAIT);
    if (S_ISFIFO(file->mode)) {
        const ssize_t count =
            pwritev2(file->fd, &(struct iovec){(void *)src, bytes}, 1, -1, RWF_NOWAIT);
        if (count >= 0 || errno != EOPNOTSUPP) /* as it is for a FIFO, and before Linux 6.4 */
            return count;
        bytes = tr_min(bytes, sure_room(file->fd));
    }
    /* A terminal that is ready promises room for one byte. */
    return write(file->fd, src, file->is_terminal ? 1 : bytes);
}

/* Nothing can be polled for a reader's arrival, so a watched open tries again and again. */
tailrace_status tr_pipe_open_to_write(tailrace_file *file, tr_meter *meter)
{
    const bool watched = tr_pipe_is_watched(meter);
    for (;;) {
        file->fd = open(file->name, O_WRONLY | O_CLOEXEC | (watched ? O_NONBLOCK : 0));
        if (file->fd >= 0)
            return TAILRACE_OK;
        if (errno != EINTR && !(watched && errno == ENXIO))
            return tr_fail_file(errno, file->name, "cannot write");
        if (watched)
            TR_TRY(ask_if_due(file, meter, poll(NULL, 0, REOPEN_EVERY_MS) < 0));
    }
}

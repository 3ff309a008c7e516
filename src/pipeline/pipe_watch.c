#include "pipeline/pipe_watch.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/error.h"
#include "base/thread.h"
#include "file/file.h"

#define SLEEP_MS 100

/* A reader that is only slow still gets the chunks that were launched before the run ended. */
#define STALLED_SECONDS 1.0

tailrace_status tr_pipe_watch_open(tr_pipe_watch *watch)
{
    atomic_init(&watch->ending, false);
    watch->descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (watch->descriptor < 0)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no descriptor to watch a pipe with: %s",
                       strerror(errno));
    return TAILRACE_OK;
}

void tr_pipe_watch_close(const tr_pipe_watch *watch)
{
    close(watch->descriptor);
}

void tr_pipe_watch_wake(const tr_pipe_watch *watch)
{
    eventfd_write(watch->descriptor, 1);
}

bool tr_pipe_watch_sleep(const tr_pipe_watch *watch)
{
    eventfd_t wakes;
    return poll(&(struct pollfd){.fd = watch->descriptor, .events = POLLIN}, 1, SLEEP_MS) > 0 &&
           eventfd_read(watch->descriptor, &wakes) == 0;
}

typedef struct pipe_move {
    const tr_pipe_watch *watch;
    const tailrace_file *pipe;
    bool reading;
    uint64_t passed;    /* the bytes through the pipe when it last moved */
    uint64_t passed_ns; /* when that was */
} pipe_move;

/* It is called on the thread that serves the pipe, so it may read `passed`. */
static bool should_go_on(size_t done, size_t count, void *user)
{
    pipe_move *move = user;
    if (move->pipe->passed != move->passed) {
        move->passed = move->pipe->passed;
        move->passed_ns = tr_now_ns();
    }
    if (done == count || !atomic_load(&move->watch->ending))
        return true;
    return !move->reading && tr_seconds_since(move->passed_ns) < STALLED_SECONDS;
}

tailrace_status tr_pipe_watch_move(const tr_pipe_watch *watch, tailrace_file_range range,
                                   bool reading, void *stream)
{
    pipe_move move = {watch, range.file, reading, range.file->passed, tr_now_ns()};
    const tailrace_batch_options options = {
        .struct_size = sizeof options, .stream = stream, .progress = should_go_on, .user = &move};
    return (reading ? tailrace_file_read_batch : tailrace_file_write_batch)(&range, 1, &options);
}

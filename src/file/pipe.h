/* Waiting for pipes, FIFOs, sockets and terminals, which can block for ever.
 *
 * If the meter has a callback, that is asked ten times a second, and after each signal, whether to
 * go on. The meter may be NULL. A signal alone ends no wait. */
#ifndef TR_FILE_PIPE_H
#define TR_FILE_PIPE_H

#include <sys/types.h>

#include <tailrace/file.h>

#include "engine/transfer.h"

static inline bool tr_pipe_is_watched(const tr_meter *meter)
{
    return meter && meter->progress;
}

/* Waits until the file is ready for `event`, which is POLLIN or POLLOUT, or has an error. */
tailrace_status tr_pipe_await(tailrace_file *file, short event, tr_meter *meter);

/* As write(), after tr_pipe_await. If it is watched, it writes no more than fits at once. */
ssize_t tr_pipe_write(const tailrace_file *file, const void *src, size_t bytes,
                      const tr_meter *meter);

/* Opens the FIFO that `file` names for writing, once it has a reader. */
tailrace_status tr_pipe_open_to_write(tailrace_file *file, tr_meter *meter);

#endif

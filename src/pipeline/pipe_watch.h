/* A pipe can block for ever. So I/O threads read and write a run's pipes, while the thread that
 * runs the job watches for a reason to give up. This is what the two sides share. */
#ifndef TR_PIPELINE_PIPE_WATCH_H
#define TR_PIPELINE_PIPE_WATCH_H

#include <stdatomic.h>

#include <tailrace/file.h>

typedef struct tr_pipe_watch {
    int descriptor;     /* an eventfd that wakes the thread that runs the job */
    atomic_bool ending; /* the run has failed, or was cancelled */
} tr_pipe_watch;

tailrace_status tr_pipe_watch_open(tr_pipe_watch *watch);
void tr_pipe_watch_close(const tr_pipe_watch *watch);

void tr_pipe_watch_wake(const tr_pipe_watch *watch);

/* Returns true when woken, and false after a signal or a tenth of a second. */
bool tr_pipe_watch_sleep(const tr_pipe_watch *watch);

/* Reads or writes a range of a pipe. Once the run is ending, it fails with TAILRACE_ERROR_CANCELLED
 * if a read has to wait, or if a write gets no further for a second. */
tailrace_status tr_pipe_watch_move(const tr_pipe_watch *watch, tailrace_file_range range,
                                   bool reading, void *stream);

#endif

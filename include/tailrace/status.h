/* How calls report failure. The library never aborts, and prints only when asked to log. */
#ifndef TAILRACE_STATUS_H
#define TAILRACE_STATUS_H

#ifdef __cplusplus
extern "C" {
#endif

/* Later versions may add values: treat any other than TAILRACE_OK as a failure. */
typedef enum tailrace_status {
    TAILRACE_OK = 0,
    TAILRACE_ERROR_INVALID_ARGUMENT = 1, /* also a bad value in a TAILRACE_* variable */
    TAILRACE_ERROR_OUT_OF_MEMORY = 2,    /* memory, threads or a stated limit ran out */
    TAILRACE_ERROR_UNSUPPORTED = 3,      /* this platform or this build cannot do it */
    TAILRACE_ERROR_NO_DEVICE = 4,        /* a GPU was asked for, and there is no such one */
    TAILRACE_ERROR_DRIVER = 5,           /* CUDA failed; the message has its error's name */
    TAILRACE_ERROR_CONTEXT_LOST = 6,     /* the object's context was reset or destroyed */
    TAILRACE_ERROR_FORKED = 7,           /* CUDA was started before this process was forked */
    TAILRACE_ERROR_CANCELLED = 8,        /* a progress callback asked to stop */
    TAILRACE_ERROR_CALLBACK = 9,         /* the program's own callback failed */
    TAILRACE_ERROR_TIMEOUT = 10,         /* the time ran out; the call may be tried again */
    TAILRACE_ERROR_CLOSED = 11,          /* a stream of frames has ended */
    TAILRACE_ERROR_IO = 12,              /* the system refused to open, read or write a file */
    TAILRACE_ERROR_BAD_FILE = 13,        /* a file is too short, or its contents are malformed */
    TAILRACE_ERROR_BAD_INDEX = 14,       /* an index is out of range; the message names it */
} tailrace_status;

/* A few words for the status, such as "out of memory". Never NULL. */
const char *tailrace_status_name(tailrace_status status);

/* One line on the cause of the calling thread's latest failed call. Read it right after that call:
 * the thread's next call may replace it. Never NULL. */
const char *tailrace_last_error(void);

/* The errno behind that call's TAILRACE_ERROR_IO, such as ENOENT. 0 after any other failure. */
int tailrace_last_errno(void);

#ifdef __cplusplus
}
#endif

#endif

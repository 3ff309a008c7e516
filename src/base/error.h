/* The message behind tailrace_last_error. Set it once, where the cause is first known. */
#ifndef TR_BASE_ERROR_H
#define TR_BASE_ERROR_H

#include <stdbool.h>

#include <tailrace/status.h>

#include "base/util.h"

#define TR_ERROR_MAX 512
#define TR_ERROR_PATH_MAX 1024 /* errors are copied, so this is less than PATH_MAX */

/* The arguments may include tailrace_last_error(), to add to what a callee said. */
void tr_error_set(const char *format, ...) TR_PRINTF(1);

/* Sets the message to "FORMAT: strerror(number)", and yields TAILRACE_ERROR_IO. */
tailrace_status tr_fail_io(int number, const char *format, ...) TR_PRINTF(2);

/* The same for a file: the message starts with "PATH: ", and the error records the path. */
tailrace_status tr_fail_file(int number, const char *path, const char *format, ...) TR_PRINTF(3);

/* Records the file that the error just set is about. A path past the limit is left out. */
void tr_error_set_path(const char *path);

/* That file, byte for byte as it was named; NULL if the error has none. */
const char *tr_error_path(void);

/* Puts "FORMAT: " before the message, and keeps its errno and path. */
void tr_error_prefix(const char *format, ...) TR_PRINTF(1);

typedef struct tr_error_text {
    char text[TR_ERROR_MAX];
    int number; /* for tailrace_last_errno */
    bool has_path;
    char path[TR_ERROR_PATH_MAX];
} tr_error_text;

/* The message, to put back after a clean-up that may fail too, or on another thread. */
tr_error_text tr_error_save(void);
void tr_error_restore(const tr_error_text *saved);

/* Sets the message and yields the status: `return TR_FAIL(status, "why", ...)`. */
#define TR_FAIL(status, ...) (tr_error_set(__VA_ARGS__), (tailrace_status)(status))

static inline tailrace_status tr_fail_as(tailrace_status status, const tr_error_text *saved)
{
    tr_error_restore(saved);
    return status;
}

/* Returns a callee's failure. Only for where there is nothing to undo. */
#define TR_TRY(call)                                                                               \
    do {                                                                                           \
        tailrace_status tried_ = (call);                                                           \
        if (tried_ != TAILRACE_OK)                                                                 \
            return tried_;                                                                         \
    } while (0)

/* Refuses a NULL argument of a public function, by name. */
#define TR_REQUIRE(argument)                                                                       \
    do {                                                                                           \
        if (!(argument))                                                                           \
            return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "%s: %s is NULL", __func__,            \
                           #argument);                                                             \
    } while (0)

#endif

/* The line that long work shows on a terminal: "Sorting 40 GiB: 35%, 1 min 20 s left".
 *
 * It goes to standard error, and only while that is a terminal with this process in its foreground.
 * Work that ends within half a second shows nothing. The process has one such line, and any thread
 * may call. */
#ifndef TR_TOOL_COMMON_PROGRESS_H
#define TR_TOOL_COMMON_PROGRESS_H

#include <stdbool.h>
#include <stddef.h>

#include "base/util.h"

/* Starts the clock. The label is printable ASCII, so never a name from a file. */
void tr_progress_begin(const char *label_format, ...) TR_PRINTF(1);

/* `done` and `total` are in any one unit. A total of 0 is not known: then `done` counts bytes, and
 * they are shown with their rate. Cheap enough to call for every piece.
 *
 * This is a tailrace_progress that ignores `user` and always goes on. */
bool tr_progress_update(size_t done, size_t total, void *user);

/* Erases the line. Call it before a report; tr_cli_error does so itself. */
void tr_progress_end(void);

/* What follows the label, once the work has run for `seconds`. */
typedef struct tr_progress_text {
    char text[64];
} tr_progress_text;

tr_progress_text tr_progress_describe(size_t done, size_t total, double seconds);

#endif

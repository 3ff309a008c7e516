/* The text of a trace, piece by piece, from a file or a pipe. Gzip, a byte order mark and UTF-16
 * are undone on the way. */
#ifndef TR_TOOL_DOCTOR_TRACE_SOURCE_H
#define TR_TOOL_DOCTOR_TRACE_SOURCE_H

#include <stdbool.h>
#include <stddef.h>

typedef struct tr_source tr_source;

/* "-" is standard input. Reports a failure, and returns NULL. */
tr_source *tr_source_open(const char *path);
void tr_source_close(tr_source *source);

/* The next piece, followed by a NUL and valid until the next call. Empty at the end. */
const char *tr_source_next(tr_source *source, size_t *length);

/* Why the text ended early, or NULL. */
const char *tr_source_problem(const tr_source *source);

/* Whether that was because a read failed or the file shrank, and not because of what it holds. */
bool tr_source_has_failed(const tr_source *source);

/* For messages. */
const char *tr_source_name(const tr_source *source);

#endif

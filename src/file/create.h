/* Starting new files. They get their names in commit.c. */
#ifndef TR_FILE_CREATE_H
#define TR_FILE_CREATE_H

#include <tailrace/file.h>

#include "file/temporary.h"

/* As tailrace_file_create, for a command. `source` is the descriptor that the file is made from, or
 * -1: it is never truncated. `temporary` may be NULL. */
tailrace_status tr_file_create(const char *path, int source, tr_temporary *temporary,
                               tailrace_file **file);

/* As tailrace_file_create. While a FIFO has no reader, `progress` is asked ten times a second
 * whether to go on, with counts of 0. It may be NULL.
 *
 * tailrace_file_open needs no such form, as it never waits: the first read does. */
tailrace_status tr_file_create_watched(const char *path, tailrace_progress *progress, void *user,
                                       tailrace_file **file);

#endif

/* Opening files for reading, and wrapping descriptors. */
#ifndef TR_FILE_OPEN_H
#define TR_FILE_OPEN_H

#include <tailrace/file.h>

/* As tailrace_file_open, for a caller that hands the descriptor to other code. It waits for a
 * FIFO's writer, and leaves the descriptor blocking. */
tailrace_status tr_file_open_blocking(const char *path, tailrace_file **file);

#endif

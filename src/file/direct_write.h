/* Writes that bypass the page cache. For a file that will be flushed anyway they save a copy, and
 * leave in the cache what the program reads. */
#ifndef TR_FILE_DIRECT_WRITE_H
#define TR_FILE_DIRECT_WRITE_H

#include <tailrace/file.h>

/* Whether the range is large enough, aligned, and of a file that was made here. */
bool tr_file_may_write_direct(tailrace_file_range range);

/* For such a range, in host memory that no stream is using. What the file system refuses to take
 * directly is written in the ordinary way. */
tailrace_status tr_file_write_direct(tailrace_file_range range);

#endif

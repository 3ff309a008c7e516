/* Whether a range of a file could be read or written now. Its address plays no part. */
#ifndef TR_FILE_CHECK_H
#define TR_FILE_CHECK_H

#include <tailrace/file.h>

tailrace_status tr_file_check(tailrace_file_range range, bool reading);

/* For the sorted ranges of one file. `before` is the previous range. For the first it is NULL, and
 * that call fills in `size` for the others. */
tailrace_status tr_file_check_next(tailrace_file_range range, bool reading,
                                   const tailrace_file_range *before, uint64_t *size);

#endif

/* Reads that bypass the page cache. */
#ifndef TR_FILE_DIRECT_H
#define TR_FILE_DIRECT_H

#include <tailrace/file.h>

#include "base/util.h"

/* Offsets, sizes and addresses of direct I/O are multiples of this. */
#define TR_FILE_SECTOR (4 * TR_KIB)

/* Reads the start of a cold range, if that is possible and worth it, and returns how many bytes
 * that was. It reports no error: the ordinary read of the rest meets the same one. With `padded`,
 * the rest of the sectors that the memory touches may be overwritten. */
size_t tr_file_read_direct(tailrace_file_range range, bool padded);

#endif

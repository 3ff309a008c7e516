/* Writing ranges that follow each other in one file, by copying them to host memory that is laid
 * out as the file is: a mapping of it, or chunks that go straight to the disk. */
#ifndef TR_FILE_ADJACENT_H
#define TR_FILE_ADJACENT_H

#include <tailrace/file.h>

#include "engine/transfer.h"

/* Writes as much of the range's start as a mapping can take, which may be nothing. The stream's
 * earlier work is complete. */
tailrace_status tr_file_write_mapped(tailrace_file_range range, void *stream, tr_meter *meter,
                                     size_t *written);

/* For ranges with no gaps between them, however small each is, and behind the stream's work. Unless
 * they are `done`, all of them must be written in another way. */
tailrace_status tr_file_write_adjacent(const tailrace_file_range *ranges, size_t count,
                                       void *stream, tr_meter *meter, bool *done);

#endif

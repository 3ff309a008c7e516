/* Reads and writes by the team, for memory that is known to be the host's and that no stream is
 * using. */
#ifndef TR_FILE_HOST_IO_H
#define TR_FILE_HOST_IO_H

#include <tailrace/file.h>

#include "engine/transfer.h"

/* As tailrace_file_read_up_to and tailrace_file_write. */
tailrace_status tr_file_read_host(tailrace_file *file, uint64_t offset, void *dst, size_t bytes,
                                  size_t *got);
tailrace_status tr_file_write_host(tailrace_file *file, uint64_t offset, const void *src,
                                   size_t bytes);

/* The same, but the meter is asked whether to go on while a pipe keeps them waiting. It counts none
 * of these bytes, and may be NULL. */
tailrace_status tr_file_read_watched(tailrace_file_range range, tr_meter *meter, size_t *got);
tailrace_status tr_file_write_watched(tailrace_file_range range, tr_meter *meter);

#endif

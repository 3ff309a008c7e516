/* One thread's reads and writes: every byte, or an error with the offset. */
#ifndef TR_FILE_ACCESS_H
#define TR_FILE_ACCESS_H

#include <tailrace/file.h>

#include "engine/transfer.h"

typedef struct tr_file_access {
    tailrace_file *file;
    uint64_t offset;
    char *address;
    size_t bytes;
    bool may_be_direct; /* deciding on that reads the options, which fixes them */
    bool padded;        /* a read may overwrite the rest of the sectors that `address` touches */
    tr_meter *meter;    /* asked whether to go on while a pipe keeps it waiting; may be NULL */
} tr_file_access;

/* With `got`, the file may end early, unless that is because it has shrunk. */
tailrace_status tr_file_get(tr_file_access access, size_t *got);
tailrace_status tr_file_put(tr_file_access access);

/* Shortens a read so that it stops at the end of a seekable file. Fails if it would have gone
 * further before the file shrank. */
tailrace_status tr_file_clamp(const tailrace_file *file, uint64_t offset, size_t *bytes);

#endif

/* One thread's reads and writes: every byte, or an error with the offset. */
#ifndef TR_FILE_ACCESS_H
#define TR_FILE_ACCESS_H

#include <sys/uio.h>

#include <tailrace/file.h>

#include "engine/transfer.h"
#include "file/descriptors.h"

typedef struct tr_file_access {
    tailrace_file *file;
    uint64_t offset;
    char *address;
    size_t bytes;
    bool may_be_direct; /* deciding on that reads the options, which fixes them */
    bool padded;        /* a read may overwrite the rest of the sectors that `address` touches */
    tr_meter *meter;    /* asked whether to go on while a pipe keeps it waiting; may be NULL */
    const tr_descriptor *descriptor; /* to read through in place of the file's; may be NULL */
} tr_file_access;

/* With `got`, the file may end early, unless that is because it has shrunk. */
tailrace_status tr_file_get(tr_file_access access, size_t *got);
tailrace_status tr_file_put(tr_file_access access);

/* Many small reads, of which only the first asks whether the file is cached. It starts as zero. */
typedef struct tr_file_tally {
    size_t bytes;
    bool cold;
} tr_file_tally;

/* As tr_file_get with no `got`, and never direct. The file's counts wait for tr_file_count. */
tailrace_status tr_file_get_tallied(tr_file_access access, tr_file_tally *tally);
void tr_file_count(tailrace_file *file, tr_file_tally tally);

/* Fills the pieces, at most IOV_MAX, from the bytes that start at `offset` in a seekable file. */
tailrace_status tr_file_scatter(tailrace_file *file, uint64_t offset, const struct iovec *pieces,
                                size_t count);

/* Shortens a read so that it stops at the end of a seekable file. Fails if it would have gone
 * further before the file shrank. */
tailrace_status tr_file_clamp(const tailrace_file *file, uint64_t offset, size_t *bytes);

#endif

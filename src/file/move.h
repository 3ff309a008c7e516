/* Ranges of files as transfers: the team reads or writes, and the link sees the staging area. */
#ifndef TR_FILE_MOVE_H
#define TR_FILE_MOVE_H

#include <tailrace/file.h>

#include "engine/segments.h"
#include "engine/transfer.h"

typedef struct tr_located_range {
    tailrace_file_range range;
    bool on_device; /* or managed: only the driver touches it */
    size_t extent;
} tr_located_range;

typedef struct tr_file_batch {
    const tr_scope *scope; /* NULL if all memory is known to be the host's */
    void *stream;
    bool reading;
    tr_meter meter;

    tr_segment_list in_files; /* these two describe the transfer under way */
    tr_segment_list in_memory;
} tr_file_batch;

/* Sorts the ranges, checks them against their files, and moves them. None is empty, and the stream
 * has reached them. */
tailrace_status tr_file_batch_move(tr_file_batch *b, tr_located_range *ranges, size_t count);

#endif

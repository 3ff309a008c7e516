/* Reads what comes before the data in one file. It only moves forward, so that pipes work, and
 * takes JSON a piece at a time, so that no length in a file sizes an allocation. */
#ifndef TR_TENSORS_HEADER_H
#define TR_TENSORS_HEADER_H

#include <tailrace/file.h>

#include "engine/transfer.h"
#include "formats/catalog.h"
#include "formats/shard_index.h"

typedef enum tr_header_kind {
    TR_HEADER_NPY,
    TR_HEADER_SAFETENSORS,
    TR_HEADER_INDEX,
} tr_header_kind;

typedef struct tr_header {
    tr_header_kind kind;
    uint64_t bytes;
    tr_catalog catalog; /* indexed, with offsets in the file */
    size_t swap_unit;
    tr_shard_index index;
} tr_header;

/* Also checks that the data is all there, unless the file is a pipe. A message names the file.
 * The caller frees the header even on failure. The meter is as for tr_file_get. */
tailrace_status tr_header_read(tailrace_file *file, tr_meter *meter, tr_header *header);
void tr_header_free(tr_header *header);

#endif

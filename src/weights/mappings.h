/* What kind of mapping the process has at an address, which decides whether it may be pinned. */
#ifndef TR_WEIGHTS_MAPPINGS_H
#define TR_WEIGHTS_MAPPINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/list.h"

typedef enum tr_mapping_kind {
    TR_MAPPING_OTHER,
    TR_MAPPING_ANONYMOUS,
    TR_MAPPING_SHARED,
    /* A private mapping of a file that has never been written to. Pinning it would give it a copy
     * of every page, but a shared mapping of the same file has the same bytes. */
    TR_MAPPING_CLEAN_FILE,
} tr_mapping_kind;

typedef struct tr_mapping {
    uintptr_t start, end;
    tr_mapping_kind kind;
    char *path; /* of a clean file, as are the next two */
    uint64_t offset;
    uint64_t inode;
} tr_mapping;

/* By address. Anonymous neighbours are joined. */
typedef TR_LIST(tr_mapping) tr_mappings;

/* Leaves out what it cannot read or has no memory for. */
tr_mappings tr_mappings_read(void);
void tr_mappings_free(tr_mappings *mappings);

/* The one that holds the whole range, or NULL. */
const tr_mapping *tr_mappings_find(const tr_mappings *mappings, const void *address, size_t bytes);

#endif

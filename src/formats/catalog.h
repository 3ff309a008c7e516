/* The tensors and the metadata that headers tell of. A catalog starts as zero. */
#ifndef TR_FORMATS_CATALOG_H
#define TR_FORMATS_CATALOG_H

#include <tailrace/tensors.h>

#include "base/list.h"
#include "formats/strict_json.h"

#define TR_CATALOG_MAX_ENTRIES ((size_t)1 << 20) /* of tensors, and again of metadata */

/* How much of a name goes into a message. */
#define TR_NAME "\"%.120s\""

typedef struct tr_stored_tensor {
    tailrace_tensor tensor;
    size_t file;     /* which of a checkpoint's */
    uint64_t offset; /* in that file */
    void *memory;    /* of the shape and the texts */
} tr_stored_tensor;

/* Pairs of texts, sorted by key. */
typedef TR_LIST(tailrace_metadata) tr_pairs;

typedef struct tr_catalog {
    TR_LIST(tr_stored_tensor) tensors;
    tr_pairs metadata;
    const tr_stored_tensor **by_name; /* made by tr_catalog_index */
} tr_catalog;

/* Copies what the tensor points to. */
tailrace_status tr_catalog_add(tr_catalog *catalog, const tailrace_tensor *tensor, size_t file,
                               uint64_t offset);

/* Call it once the tensors are all there and in order. Refuses a name that is there twice. */
tailrace_status tr_catalog_index(tr_catalog *catalog);

/* Fills empty pairs from the object that comes next, which must hold strings, and no key twice. */
tailrace_status tr_pairs_read(tr_strict *in, tr_pairs *pairs);

/* Makes one list of pairs from many, and sorts only once. It starts as zero. */
typedef struct tr_merger {
    tr_pairs pairs;
    void *keys; /* a search tree */
} tr_merger;

/* Copies those of `more` whose keys are new. */
tailrace_status tr_merger_add(tr_merger *merger, const tr_pairs *more);

/* Ends the merger, also after a failure. The pairs are the caller's. */
tr_pairs tr_merger_finish(tr_merger *merger);

/* NULL for what is not there. The first needs the index. */
const tr_stored_tensor *tr_catalog_find(const tr_catalog *catalog, const char *name);
const char *tr_pairs_find(const tr_pairs *pairs, const char *key);

void tr_catalog_free(tr_catalog *catalog);
void tr_pairs_free(tr_pairs *pairs);

#endif

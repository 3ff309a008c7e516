/* The JSON index of a sharded checkpoint: its "weight_map" gives each tensor's file. */
#ifndef TR_FORMATS_SHARD_INDEX_H
#define TR_FORMATS_SHARD_INDEX_H

#include "formats/catalog.h"
#include "formats/scanner.h"

#define TR_INDEX_MAX_BYTES 100000000
#define TR_INDEX_MAX_SHARDS 10000

typedef struct tr_shard_index {
    tr_pairs weight_map; /* from a tensor's name to its shard's */
    /* Each once, in order. By their text they lie in the index's folder, or below it. */
    TR_LIST(const char *) shards;
} tr_shard_index;

/* Fills an index that starts as zero, and that the caller frees even on failure. */
tailrace_status tr_shard_index_parse(tr_scanner *json, tr_shard_index *index);
void tr_shard_index_free(tr_shard_index *index);

/* Whether a path that a model's file gives is relative and has no "..". Only the text counts: in a
 * hub's cache, every shard is a link that leads out of the folder. */
bool tr_stays_in_folder(const char *name);

#endif

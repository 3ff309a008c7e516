#include "formats/shard_index.h"

#include "base/error.h"
#include "formats/strict_json.h"

#define MAP_KEY "weight_map"

typedef struct document {
    tr_pairs *map;
    bool has_map;
} document;

/* The rest, "total_size" too, is ignored, as it is by the libraries that write it. */
static tailrace_status read_member(tr_strict *in, const char *key, void *context)
{
    document *found = context;
    if (strcmp(key, MAP_KEY) != 0)
        return tr_strict_skip(in);
    const tailrace_status status = found->has_map
                                       ? TR_FAIL(TAILRACE_ERROR_BAD_FILE, "it is there twice")
                                       : tr_pairs_read(in, found->map);
    found->has_map = true;
    if (status != TAILRACE_OK)
        tr_error_prefix("\"" MAP_KEY "\"");
    return status;
}

bool tr_stays_in_folder(const char *name)
{
    if (!*name || *name == '/')
        return false;
    for (const char *part = name; *part; part += strspn(part, "/")) {
        const size_t length = strcspn(part, "/");
        if (length == 2 && part[0] == '.' && part[1] == '.')
            return false;
        part += length;
    }
    return true;
}

/* Puts "part-2" before "part-10". */
static int compare_shards(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

static tailrace_status list_shards(tr_shard_index *index)
{
    const size_t count = index->weight_map.count;
    if (count == 0)
        return TAILRACE_OK;
    if (!TR_LIST_RESERVE(index->shards, count))
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for the list of shards");
    const char **names = index->shards.items;
    for (size_t i = 0; i < count; i++)
        names[i] = index->weight_map.items[i].value;
    qsort(names, count, sizeof *names, compare_shards);
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && strcmp(names[i], names[index->shards.count - 1]) == 0)
            continue;
        if (!tr_stays_in_folder(names[i]))
            return TR_FAIL(TAILRACE_ERROR_BAD_FILE,
                           "the shard " TR_NAME " is not inside the index's folder", names[i]);
        names[index->shards.count++] = names[i];
    }
    if (index->shards.count > TR_INDEX_MAX_SHARDS)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "%zu shards are past the limit of %d",
                       index->shards.count, TR_INDEX_MAX_SHARDS);
    return TAILRACE_OK;
}

tailrace_status tr_shard_index_parse(tr_scanner *json, tr_shard_index *index)
{
    document found = {.map = &index->weight_map};
    TR_TRY(tr_strict_document(json, read_member, &found));
    if (!found.has_map)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE,
                       "it is JSON, but not a checkpoint's index: it has no \"" MAP_KEY "\"");
    return list_shards(index);
}

void tr_shard_index_free(tr_shard_index *index)
{
    tr_pairs_free(&index->weight_map);
    free(index->shards.items);
    *index = (tr_shard_index){0};
}

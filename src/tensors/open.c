/* From a path to its tensors: one file's, or those of the shards that an index names. */
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/size.h"
#include "tensors/folder.h"
#include "tensors/header.h"
#include "tensors/tensors.h"

#define MAX_HEADER_BYTES (256 * TR_MIB) /* of all shards together */

/* Takes the file over, also on failure. */
static tailrace_status keep_file(tailrace_tensors *tensors, tailrace_file *file)
{
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers */
    if (TR_LIST_ADD(tensors->files, file))
        return TAILRACE_OK;
    tailrace_file_close(file);
    return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for the list of files");
}

typedef struct checkpoint {
    const char *path; /* of the index */
    const tr_shard_index *index;
    tailrace_tensors *tensors;
    uint64_t header_bytes;
    tr_merger metadata;
} checkpoint;

/* The index settles which shard a tensor comes from. One that it does not list is still there. */
static tailrace_status add_tensors(checkpoint *all, size_t shard, const tr_catalog *own)
{
    for (size_t i = 0; i < own->tensors.count; i++) {
        const tr_stored_tensor *stored = &own->tensors.items[i];
        const char *home = tr_pairs_find(&all->index->weight_map, stored->tensor.name);
        if (!home || strcmp(home, all->index->shards.items[shard]) == 0)
            TR_TRY(tr_catalog_add(&all->tensors->catalog, &stored->tensor, shard, stored->offset));
    }
    return TAILRACE_OK;
}

static tailrace_status add_header(checkpoint *all, size_t shard, const tr_header *header)
{
    if (header->kind != TR_HEADER_SAFETENSORS)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "the shard " TR_NAME " is not a safetensors file",
                       all->index->shards.items[shard]);
    all->header_bytes += header->bytes;
    if (all->header_bytes > MAX_HEADER_BYTES)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "the shards' headers are past the limit of %s",
                       tr_format_size(MAX_HEADER_BYTES).text);
    TR_TRY(add_tensors(all, shard, &header->catalog));
    return tr_merger_add(&all->metadata, &header->catalog.metadata);
}

/* Beside the index as it was named, not beside what that name may be a link to. */
static tailrace_status open_shard(const checkpoint *all, const char *name, tailrace_file **file)
{
    const char *slash = strrchr(all->path, '/');
    const int folder_length = slash ? (int)(slash + 1 - all->path) : 0;
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%.*s%s", folder_length, all->path, name) >= PATH_MAX)
        return tr_fail_file(ENAMETOOLONG, all->path, "cannot open the shard " TR_NAME, name);
    struct stat facts;
    if (TEMP_FAILURE_RETRY(stat(path, &facts)) != 0) {
        tr_fail_file(errno, all->path, "cannot open the shard " TR_NAME, name);
        tr_error_set_path(path);
        return TAILRACE_ERROR_IO;
    }
    if (!S_ISREG(facts.st_mode)) /* a FIFO could keep the load waiting for ever */
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "%s: the shard " TR_NAME " is not a plain file",
                       all->path, name);
    const tailrace_status status = tailrace_file_open(path, file);
    if (status != TAILRACE_OK && tailrace_last_errno() == EMFILE)
        return tr_fail_file(EMFILE, all->path, "`ulimit -n` is too low to keep its %zu shards open",
                            all->index->shards.count);
    return status;
}

static tailrace_status blame_index(const checkpoint *all, tailrace_status status)
{
    if (status != TAILRACE_OK)
        tr_error_prefix("%s", all->path);
    return status;
}

static tailrace_status add_shard(checkpoint *all, size_t shard)
{
    tailrace_file *file = NULL;
    TR_TRY(open_shard(all, all->index->shards.items[shard], &file));
    TR_TRY(keep_file(all->tensors, file));
    tr_header header;
    tailrace_status status = tr_header_read(file, NULL, &header);
    if (status == TAILRACE_OK)
        status = blame_index(all, add_header(all, shard, &header));
    tr_header_free(&header);
    return status;
}

static tailrace_status check_complete(const checkpoint *all)
{
    TR_TRY(tr_catalog_index(&all->tensors->catalog));
    for (size_t i = 0; i < all->index->weight_map.count; i++) {
        const tailrace_metadata *listed = &all->index->weight_map.items[i];
        if (!tr_catalog_find(&all->tensors->catalog, listed->key))
            return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "the shard " TR_NAME " has no tensor " TR_NAME,
                           listed->value, listed->key);
    }
    return TAILRACE_OK;
}

static tailrace_status open_checkpoint(checkpoint *all)
{
    tailrace_status status = TAILRACE_OK;
    for (size_t shard = 0; shard < all->index->shards.count && status == TAILRACE_OK; shard++)
        status = add_shard(all, shard);
    all->tensors->catalog.metadata = tr_merger_finish(&all->metadata);
    TR_TRY(status);
    return blame_index(all, check_complete(all));
}

static tailrace_status open_file(const char *path, tr_meter *meter, tailrace_tensors *tensors)
{
    tailrace_file *file;
    TR_TRY(tailrace_file_open(path, &file));
    TR_TRY(keep_file(tensors, file));
    tr_header header;
    tailrace_status status = tr_header_read(file, meter, &header);
    tensors->format =
        header.kind == TR_HEADER_NPY ? TAILRACE_FORMAT_NPY : TAILRACE_FORMAT_SAFETENSORS;
    if (status == TAILRACE_OK && header.kind == TR_HEADER_INDEX) {
        tailrace_file_close(file);
        tensors->files.count = 0;
        status = open_checkpoint(
            &(checkpoint){.path = path, .index = &header.index, .tensors = tensors});
    } else {
        tensors->swap_unit = header.swap_unit;
        tensors->catalog = header.catalog;
        header.catalog = (tr_catalog){0};
    }
    tr_header_free(&header);
    return status;
}

tailrace_status tr_tensors_open_watched(const char *path, tailrace_progress *progress, void *user,
                                        tailrace_tensors **tensors)
{
    char chosen[PATH_MAX];
    TR_TRY(tr_folder_resolve(&path, chosen));
    tailrace_tensors *made = calloc(1, sizeof *made);
    if (!made)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "%s: no memory to open it", path);
    const tailrace_status status =
        open_file(path, &(tr_meter){.progress = progress, .user = user}, made);
    if (status == TAILRACE_OK)
        *tensors = made;
    else
        tailrace_tensors_close(made);
    return status;
}

tailrace_status tailrace_tensors_open(const char *path, tailrace_tensors **tensors)
{
    TR_REQUIRE(path);
    TR_REQUIRE(tensors);
    return tr_tensors_open_watched(path, NULL, NULL, tensors);
}

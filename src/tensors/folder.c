#include "tensors/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

#define SHARD_PATTERN "*-[0-9]*-of-[0-9]*.safetensors"

/* The best first. The first two are what the transformers library looks for, in its order. */
static const char *const patterns[] = {
    "model.safetensors",
    "model.safetensors.index.json",
    "*.safetensors.index*.json",
    "*.safetensors",
    "*.npy",
};

typedef struct candidates {
    size_t rank; /* of the best pattern that has matched */
    size_t count;
    char names[2][NAME_MAX + 1];
} candidates;

static void consider(const char *name, candidates *best)
{
    size_t rank = 0;
    while (rank < TR_COUNT_OF(patterns) && fnmatch(patterns[rank], name, FNM_PERIOD) != 0)
        rank++;
    if (rank == TR_COUNT_OF(patterns) || rank > best->rank)
        return;
    if (rank < best->rank)
        *best = (candidates){.rank = rank};
    if (best->count < TR_COUNT_OF(best->names))
        snprintf(best->names[best->count], sizeof best->names[0], "%s", name);
    best->count++;
}

static tailrace_status survey(const char *folder, candidates *best)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return tr_fail_file(errno, folder, "cannot list");
    const struct dirent *entry;
    while (errno = 0, (entry = readdir(listing)))
        consider(entry->d_name, best);
    const int number = errno;
    closedir(listing);
    return number ? tr_fail_file(number, folder, "cannot list") : TAILRACE_OK;
}

tailrace_status tr_folder_choose(const char *folder, char path[PATH_MAX])
{
    candidates best = {.rank = TR_COUNT_OF(patterns)};
    TR_TRY(survey(folder, &best));
    if (best.count == 0)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE,
                       "%s: the folder has no .safetensors or .npy file, and no index", folder);
    if (fnmatch(SHARD_PATTERN, best.names[0], 0) == 0)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE,
                       "%s: the folder has the shard %s, but no index: fetch that, or name a file",
                       folder, best.names[0]);
    if (best.count > 1)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "%s: %zu files could be meant, such as %s and %s: name one", folder,
                       best.count, best.names[0], best.names[1]);
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    if (snprintf(path, PATH_MAX, "%s%s%s", folder, slash, best.names[0]) >= PATH_MAX)
        return tr_fail_io(ENAMETOOLONG, "cannot open %s", best.names[0]);
    return TAILRACE_OK;
}

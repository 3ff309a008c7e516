#include "tensors/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "tensors/header.h"
#include "tensors/model_config.h"

#define SHARD_PATTERN "*-[0-9]*-of-[0-9]*.*"
#define LISTED_BYTES 280 /* of a message */

typedef enum library {
    TRANSFORMERS,
    DIFFUSERS,
    LIBRARIES,
} library;

/* The names that each library reads, in its own order. Both prefer safetensors to pickles, and a
 * model comes before an adapter for it. A pickle is chosen although only Python reads it, because
 * any other file beside it would be the wrong one. */
static const char *const usual_names[][LIBRARIES][2] = {
    {{"model.safetensors", "model.safetensors.index.json"},
     {"diffusion_pytorch_model.safetensors.index.json", "diffusion_pytorch_model.safetensors"}},
    {{"pytorch_model.bin", "pytorch_model.bin.index.json"},
     {"diffusion_pytorch_model.bin.index.json", "diffusion_pytorch_model.bin"}},
    {{"adapter_model.safetensors", "adapter_model.bin"},
     {"pytorch_lora_weights.safetensors", "pytorch_lora_weights.bin"}},
};

/* Otherwise the first row that matches any file is taken. A row's first pattern is an index's. */
static const char *const other_names[][5] = {
    {"*.safetensors*.index*.json", "*.safetensors"},
    {NULL, "*.npy"},
    {"*.bin*.index*.json", "*.bin", "*.pt", "*.pth", "*.npz"},
};

typedef struct listing {
    const char *folder;
    struct dirent **entries; /* sorted by name */
    size_t count;
    bool *chosen; /* for each entry */
    tr_model_config config;
} listing;

static const char *name_at(const listing *all, size_t i)
{
    return all->entries[i]->d_name;
}

static bool matches(const char *pattern, const char *name)
{
    return pattern && fnmatch(pattern, name, FNM_PERIOD | FNM_CASEFOLD) == 0;
}

static tailrace_status join(const char *folder, const char *name, char path[PATH_MAX])
{
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    if (snprintf(path, PATH_MAX, "%s%s%s", folder, slash, name) < PATH_MAX)
        return TAILRACE_OK;
    return tr_fail_file(ENAMETOOLONG, folder, "cannot open " TR_NAME, name);
}

/* A link that leads nowhere counts as a file, so that the error names it. */
static bool choose_if_file(const listing *all, size_t i)
{
    char path[PATH_MAX];
    struct stat facts;
    all->chosen[i] = join(all->folder, name_at(all, i), path) != TAILRACE_OK ||
                     stat(path, &facts) != 0 || !S_ISDIR(facts.st_mode);
    return all->chosen[i];
}

static bool choose_named(const listing *all, const char *name,
                         int (*compare)(const char *, const char *))
{
    bool found = false;
    for (size_t i = 0; i < all->count; i++)
        found |= compare(name_at(all, i), name) == 0 && choose_if_file(all, i);
    return found;
}

static bool choose_matching(const listing *all, const char *pattern)
{
    bool found = false;
    for (size_t i = 0; i < all->count; i++)
        found |= matches(pattern, name_at(all, i)) && choose_if_file(all, i);
    return found;
}

/* Another case counts only where the exact spelling is absent. */
static bool choose_first_of(const listing *all, const char *const names[2])
{
    return choose_named(all, names[0], strcmp) || choose_named(all, names[1], strcmp) ||
           choose_named(all, names[0], strcasecmp) || choose_named(all, names[1], strcasecmp);
}

/* Where both libraries find a file, only the configuration can settle it. */
static bool choose_usual(const listing *all)
{
    const library first = all->config.for_diffusers ? DIFFUSERS : TRANSFORMERS;
    const library second = first == DIFFUSERS ? TRANSFORMERS : DIFFUSERS;
    const bool settled = all->config.for_diffusers || all->config.for_transformers;
    for (size_t kind = 0; kind < TR_COUNT_OF(usual_names); kind++) {
        const bool found = choose_first_of(all, usual_names[kind][first]);
        if ((found && settled) || choose_first_of(all, usual_names[kind][second]) || found)
            return true;
    }
    return false;
}

static int compare_with_entry(const void *name, const void *entry)
{
    return strverscmp(name, (*(struct dirent *const *)entry)->d_name);
}

/* An index stands for its shards, so they are no choices of their own. */
static tailrace_status drop_shards_of(const listing *all, const char *index_name)
{
    char path[PATH_MAX];
    tailrace_file *file;
    TR_TRY(join(all->folder, index_name, path));
    TR_TRY(tailrace_file_open(path, &file));
    tailrace_file_info info = {.struct_size = sizeof info};
    tr_header header = {0};
    tailrace_status status = tailrace_file_describe(file, &info);
    if (status == TAILRACE_OK && info.seekable)
        status = tr_header_read(file, NULL, &header);
    for (size_t i = 0; status == TAILRACE_OK && i < header.index.shards.count; i++) {
        const char *name = header.index.shards.items[i];
        while (strncmp(name, "./", 2) == 0)
            name += 2;
        struct dirent **shard =
            bsearch(name, all->entries, all->count, sizeof(struct dirent *), compare_with_entry);
        if (shard)
            all->chosen[shard - all->entries] = false;
    }
    tr_header_free(&header);
    tailrace_file_close(file);
    return status;
}

static tailrace_status choose_any(const listing *all)
{
    bool found = false;
    for (size_t row = 0; row < TR_COUNT_OF(other_names) && !found; row++) {
        for (size_t i = 0; i < TR_COUNT_OF(other_names[row]); i++)
            found |= choose_matching(all, other_names[row][i]);
        for (size_t i = 0; i < all->count; i++) {
            if (all->chosen[i] && matches(other_names[row][0], name_at(all, i)))
                TR_TRY(drop_shards_of(all, name_at(all, i)));
        }
    }
    return TAILRACE_OK;
}

static tailrace_status refuse_tie(const listing *all, size_t count)
{
    char names[LISTED_BYTES + NAME_MAX + sizeof ", "];
    size_t length = 0;
    size_t listed = 0;
    for (size_t i = 0; i < all->count && length < LISTED_BYTES; i++) {
        if (all->chosen[i])
            length += (size_t)snprintf(names + length, sizeof names - length, "%s%s",
                                       listed++ ? ", " : "", name_at(all, i));
    }
    return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                   "%s: %zu files could be meant, so name one: %s%s", all->folder, count, names,
                   listed < count ? ", ..." : "");
}

static tailrace_status take_the_choice(const listing *all, char path[PATH_MAX])
{
    const char *first = NULL;
    size_t count = 0;
    size_t shards = 0;
    for (size_t i = 0; i < all->count; i++) {
        if (all->chosen[i] && count++ == 0)
            first = name_at(all, i);
        shards += all->chosen[i] && matches(SHARD_PATTERN, name_at(all, i));
    }
    if (!first)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE,
                       "%s: the folder has no .safetensors or .npy file, no PyTorch or .npz file, "
                       "and no index",
                       all->folder);
    if (shards == count)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE,
                       "%s: the folder has the shard %s, but no index: fetch that, or name a file",
                       all->folder, first);
    return count > 1 ? refuse_tie(all, count) : join(all->folder, first, path);
}

static tailrace_status choose(listing *all, char path[PATH_MAX])
{
    TR_TRY(join(all->folder, "config.json", path));
    TR_TRY(tr_model_config_read(path, &all->config));
    const char *named = all->config.weights;
    if (*named && !tr_stays_in_folder(named))
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE,
                       "%s: the weights " TR_NAME " are not inside its folder", path, named);
    if (*named)
        return join(all->folder, named, path);
    if (!choose_usual(all))
        TR_TRY(choose_any(all));
    return take_the_choice(all, path);
}

static tailrace_status choose_in(const char *folder, char path[PATH_MAX])
{
    listing all = {.folder = folder};
    int count;
    do {
        count = scandir(folder, &all.entries, NULL, versionsort);
    } while (count < 0 && errno == EINTR);
    if (count < 0)
        return tr_fail_file(errno, folder, "cannot list");
    all.count = (size_t)count;
    all.chosen = calloc(all.count + 1, sizeof *all.chosen);
    const tailrace_status status =
        all.chosen ? choose(&all, path)
                   : TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "%s: no memory to list it", folder);
    free(all.chosen);
    for (size_t i = 0; i < all.count; i++)
        free(all.entries[i]);
    free(all.entries);
    return status;
}

tailrace_status tr_folder_resolve(const char **path, char chosen[PATH_MAX])
{
    struct stat facts;
    if (TEMP_FAILURE_RETRY(stat(*path, &facts)) != 0 || !S_ISDIR(facts.st_mode))
        return TAILRACE_OK;
    TR_TRY(choose_in(*path, chosen));
    *path = chosen;
    return TAILRACE_OK;
}

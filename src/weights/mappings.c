#include "weights/mappings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *next_field(char *text)
{
    text += strcspn(text, " ");
    return text + strspn(text, " ");
}

/* Such as "7f00-7f80 rw-p 00001000 fe:01 1234  /models/a". False for any other line. */
static bool parse_heading(char *line, tr_mapping *mapping)
{
    char *rest;
    *mapping = (tr_mapping){.start = strtoull(line, &rest, 16)};
    if (*rest != '-')
        return false;
    mapping->end = strtoull(rest + 1, NULL, 16);
    char *access = next_field(line);
    char *offset = next_field(access);
    char *inode = next_field(next_field(offset));
    char *path = next_field(inode);
    path[strcspn(path, "\n")] = '\0';
    mapping->offset = strtoull(offset, NULL, 16);
    mapping->inode = strtoull(inode, NULL, 10);
    if (strncmp(access, "r", 1) != 0 || strlen(access) < 4)
        return true;
    if (access[3] == 's')
        mapping->kind = TR_MAPPING_SHARED;
    else if (mapping->inode == 0 && access[1] == 'w')
        mapping->kind = TR_MAPPING_ANONYMOUS;
    else if (mapping->inode != 0)
        mapping->path = strdup(path);
    return true;
}

static bool counts_none(const char *line, const char *name)
{
    return strncmp(line, name, strlen(name)) == 0 && strtoull(line + strlen(name), NULL, 10) == 0;
}

static bool add(tr_mappings *all, tr_mapping mapping)
{
    tr_mapping *last = all->count > 0 ? &all->items[all->count - 1] : NULL;
    if (last && last->end == mapping.start && last->kind == TR_MAPPING_ANONYMOUS &&
        mapping.kind == TR_MAPPING_ANONYMOUS) {
        last->end = mapping.end;
        return true;
    }
    if (TR_LIST_ADD(*all, mapping))
        return true;
    free(mapping.path);
    return false;
}

/* A page that was written in a private mapping of a file is anonymous, or in the swap. */
tr_mappings tr_mappings_read(void)
{
    tr_mappings all = {0};
    FILE *file = fopen("/proc/self/smaps", "re");
    if (!file)
        return all;
    char *line = NULL;
    size_t line_capacity = 0;
    int zero_counts = 0;
    while (getline(&line, &line_capacity, file) > 0) {
        tr_mapping mapping;
        if (parse_heading(line, &mapping)) {
            if (!add(&all, mapping))
                break;
            zero_counts = 0;
        } else if (counts_none(line, "Anonymous:") || counts_none(line, "Swap:")) {
            if (++zero_counts == 2 && all.count > 0 && all.items[all.count - 1].path)
                all.items[all.count - 1].kind = TR_MAPPING_CLEAN_FILE;
        }
    }
    free(line);
    fclose(file);
    return all;
}

void tr_mappings_free(tr_mappings *mappings)
{
    for (size_t i = 0; i < mappings->count; i++)
        free(mappings->items[i].path);
    free(mappings->items);
}

static int by_address(const void *address, const void *item)
{
    const tr_mapping *mapping = item;
    return ((uintptr_t)address >= mapping->end) - ((uintptr_t)address < mapping->start);
}

const tr_mapping *tr_mappings_find(const tr_mappings *mappings, const void *address, size_t bytes)
{
    if (mappings->count == 0)
        return NULL;
    const tr_mapping *found =
        bsearch(address, mappings->items, mappings->count, sizeof *found, by_address);
    return found && bytes <= found->end - (uintptr_t)address ? found : NULL;
}

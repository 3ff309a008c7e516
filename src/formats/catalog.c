#include "formats/catalog.h"

#include <search.h>

#include "base/error.h"

static tailrace_status no_memory(void)
{
    return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for the header's contents");
}

static tailrace_status check_room(size_t count, const char *what)
{
    if (count < TR_CATALOG_MAX_ENTRIES)
        return TAILRACE_OK;
    return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "past the limit of %zu %s", TR_CATALOG_MAX_ENTRIES,
                   what);
}

tailrace_status tr_catalog_add(tr_catalog *catalog, const tailrace_tensor *tensor, size_t file,
                               uint64_t offset)
{
    TR_TRY(check_room(catalog->tensors.count, "tensors"));
    if (!TR_LIST_RESERVE(catalog->tensors, catalog->tensors.count + 1))
        return no_memory();
    const size_t shape_bytes = tensor->dimensions * sizeof *tensor->shape;
    const size_t name_bytes = strlen(tensor->name) + 1;
    const size_t descr_bytes = tensor->descr ? strlen(tensor->descr) + 1 : 0;
    char *memory = malloc(shape_bytes + name_bytes + descr_bytes);
    if (!memory)
        return no_memory();

    tailrace_tensor copy = *tensor;
    copy.struct_size = sizeof copy;
    copy.shape = memcpy(memory, tensor->shape, shape_bytes);
    copy.name = memcpy(memory + shape_bytes, tensor->name, name_bytes);
    if (tensor->descr)
        copy.descr = memcpy(memory + shape_bytes + name_bytes, tensor->descr, descr_bytes);
    catalog->tensors.items[catalog->tensors.count++] =
        (tr_stored_tensor){copy, file, offset, memory};
    return TAILRACE_OK;
}

/* A pair's value shares one allocation with its key. */
static tailrace_status add_pair(tr_pairs *pairs, const char *key, const char *value)
{
    TR_TRY(check_room(pairs->count, "entries"));
    const size_t key_bytes = strlen(key) + 1;
    const size_t value_bytes = strlen(value) + 1;
    char *memory =
        TR_LIST_RESERVE(*pairs, pairs->count + 1) ? malloc(key_bytes + value_bytes) : NULL;
    if (!memory)
        return no_memory();
    memcpy(memory, key, key_bytes);
    memcpy(memory + key_bytes, value, value_bytes);
    pairs->items[pairs->count++] = (tailrace_metadata){memory, memory + key_bytes};
    return TAILRACE_OK;
}

typedef const tr_stored_tensor *reference;

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(const reference *)a)->tensor.name, (*(const reference *)b)->tensor.name);
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const tailrace_metadata *)a)->key, ((const tailrace_metadata *)b)->key);
}

tailrace_status tr_catalog_index(tr_catalog *catalog)
{
    const size_t count = catalog->tensors.count;
    reference *sorted = calloc(count + 1, sizeof(reference));
    if (!sorted)
        return no_memory();
    catalog->by_name = sorted;
    for (size_t i = 0; i < count; i++)
        sorted[i] = &catalog->tensors.items[i];
    qsort(sorted, count, sizeof(reference), compare_names);
    for (size_t i = 1; i < count; i++) {
        if (compare_names(&sorted[i - 1], &sorted[i]) == 0)
            return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "there are two tensors named " TR_NAME,
                           sorted[i]->tensor.name);
    }
    return TAILRACE_OK;
}

static void sort_pairs(tr_pairs *pairs)
{
    if (pairs->count > 0)
        qsort(pairs->items, pairs->count, sizeof *pairs->items, compare_keys);
}

static tailrace_status check_keys_differ(const tr_pairs *pairs)
{
    for (size_t i = 1; i < pairs->count; i++) {
        if (compare_keys(&pairs->items[i - 1], &pairs->items[i]) == 0)
            return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "the key " TR_NAME " is there twice",
                           pairs->items[i].key);
    }
    return TAILRACE_OK;
}

static tailrace_status read_pair(tr_strict *in, const char *key, void *pairs)
{
    const char *value;
    TR_TRY(tr_strict_string(in, &value));
    return add_pair(pairs, key, value);
}

tailrace_status tr_pairs_read(tr_strict *in, tr_pairs *pairs)
{
    TR_TRY(tr_strict_object(in, read_pair, pairs));
    sort_pairs(pairs);
    return check_keys_differ(pairs);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(a, b);
}

tailrace_status tr_merger_add(tr_merger *merger, const tr_pairs *more)
{
    tr_pairs *pairs = &merger->pairs;
    for (size_t i = 0; i < more->count; i++) {
        if (tfind(more->items[i].key, &merger->keys, compare_texts))
            continue;
        TR_TRY(add_pair(pairs, more->items[i].key, more->items[i].value));
        if (!tsearch(pairs->items[pairs->count - 1].key, &merger->keys, compare_texts))
            return no_memory();
    }
    return TAILRACE_OK;
}

static void leave_to_its_pair(void *key)
{
    (void)key;
}

tr_pairs tr_merger_finish(tr_merger *merger)
{
    tdestroy(merger->keys, leave_to_its_pair);
    sort_pairs(&merger->pairs);
    return merger->pairs;
}

const tr_stored_tensor *tr_catalog_find(const tr_catalog *catalog, const char *name)
{
    reference wanted = &(tr_stored_tensor){.tensor.name = name};
    const reference *found = bsearch(&wanted, catalog->by_name, catalog->tensors.count,
                                     sizeof(reference), compare_names);
    return found ? *found : NULL;
}

const char *tr_pairs_find(const tr_pairs *pairs, const char *key)
{
    if (pairs->count == 0)
        return NULL;
    const tailrace_metadata *found = bsearch(&(tailrace_metadata){.key = key}, pairs->items,
                                             pairs->count, sizeof *pairs->items, compare_keys);
    return found ? found->value : NULL;
}

void tr_catalog_free(tr_catalog *catalog)
{
    for (size_t i = 0; i < catalog->tensors.count; i++)
        free(catalog->tensors.items[i].memory);
    free(catalog->tensors.items);
    free(catalog->by_name);
    tr_pairs_free(&catalog->metadata);
    *catalog = (tr_catalog){0};
}

void tr_pairs_free(tr_pairs *pairs)
{
    for (size_t i = 0; i < pairs->count; i++)
        free((char *)pairs->items[i].key);
    free(pairs->items);
    *pairs = (tr_pairs){0};
}

#include "weights/hold.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/log.h"
#include "file/file.h"
#include "memory/block.h"
#include "memory/pages.h"

/* One registration, which covers a run of neighbouring ranges. */
typedef struct tr_source_pin {
    struct tr_source_pin *next;
    tr_block *block;
    char *mapping; /* ours, of the block's size; or NULL */
    size_t bytes;
} pin;

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int by_place(const void *first, const void *second)
{
    const tr_source_range *a = *(tr_source_range *const *)first;
    const tr_source_range *b = *(tr_source_range *const *)second;
    return a->file != b->file ? compare((uintptr_t)a->file, (uintptr_t)b->file)
                              : compare(a->position, b->position);
}

/* Ranges that share a page are pinned as one, since the driver may refuse them apart. */
static size_t measure_run(tr_source_range *const *ranges, size_t count, uint64_t *end)
{
    const tr_source_range *first = ranges[0];
    *end = first->position;
    size_t length = 0;
    for (; length < count; length++) {
        const tr_source_range *next = ranges[length];
        if (next->file != first->file || next->pinning != first->pinning ||
            next->position > tr_round_up(*end, tr_page_bytes()))
            break;
        *end = tr_max(*end, next->position + next->given.bytes);
    }
    return length;
}

static void free_pin(pin *gone)
{
    tr_block_free(gone->block);
    if (gone->mapping)
        munmap(gone->mapping, gone->bytes);
    free(gone);
}

/* The user's memory is pinned to the byte: the driver refuses to copy an array that is pinned in
 * part, as a neighbour in the same page would be. A file's mapping is shared, so all the processes
 * that pin it use the same pages. */
static void pin_run(const tr_scope *scope, tr_source *source, tr_source_range *const *ranges,
                    size_t count, uint64_t end)
{
    const tr_source_range *first = ranges[0];
    const uint64_t start = first->position - (first->file ? first->position % tr_page_bytes() : 0);
    pin *made = malloc(sizeof *made);
    if (!made)
        return;
    *made = (pin){source->pins, .bytes = end - start};
    char *address = (char *)first->given.address;
    if (first->file) {
        address =
            mmap(NULL, made->bytes, PROT_READ, MAP_SHARED, first->file->file->fd, (off_t)start);
        made->mapping = address = address == MAP_FAILED ? NULL : address;
    }
    const bool read_only = first->pinning != TR_PIN_WRITABLE;
    if (!address ||
        tr_block_register(scope, address, made->bytes, read_only, &made->block) != TAILRACE_OK) {
        tr_log(TR_LOG_DEBUG, "%zu bytes of weights stay unpinned: %s", made->bytes,
               address ? tailrace_last_error() : "their file cannot be mapped");
        free_pin(made);
        return;
    }
    source->pins = made;
    source->pinned_bytes += made->bytes;
    for (size_t i = 0; i < count; i++)
        ranges[i]->pinned = address + (ranges[i]->position - start);
}

static bool lacks_pin(const tr_source_range *range)
{
    return !range->pinned && range->given.bytes > 0;
}

static void pin_groups(const tr_scope *scope, tr_source *source, tailrace_holding holding,
                       const tailrace_holding *holdings)
{
    tr_source_range **ranges = (tr_source_range **)calloc(source->range_count + 1, sizeof(void *));
    if (!ranges)
        return;
    size_t count = 0;
    for (size_t i = 0; i < source->count; i++) {
        for (size_t j = 0; holdings[i] == holding && j < source->groups[i].count; j++) {
            if (lacks_pin(&source->groups[i].ranges[j]))
                ranges[count++] = &source->groups[i].ranges[j];
        }
    }
    qsort((void *)ranges, count, sizeof(void *), by_place);
    for (size_t i = 0, length; i < count; i += length) {
        uint64_t end;
        length = measure_run(ranges + i, count - i, &end);
        pin_run(scope, source, ranges + i, length, end);
    }
    free((void *)ranges);
}

bool tr_hold_pinned(const tr_scope *scope, tr_source *source, tailrace_holding holding,
                    tailrace_holding *holdings)
{
    pin_groups(scope, source, holding, holdings);
    bool all = true;
    for (size_t i = 0; i < source->count; i++) {
        tr_source_group *group = &source->groups[i];
        if (holdings[i] != holding)
            continue;
        group->needs_cpu = false;
        for (size_t j = 0; j < group->count; j++)
            group->needs_cpu |= lacks_pin(&group->ranges[j]);
        if (group->needs_cpu) {
            holdings[i] =
                source->facts[i].in_file ? TAILRACE_HOLDING_FILE : TAILRACE_HOLDING_STAGED;
            source->facts[i].can_pin = all = false;
        }
    }
    return all;
}

static tailrace_status pack_range(tr_source_range *range, tailrace_memory_kind kind)
{
    const tailrace_weight_range given = range->given;
    tailrace_pack_options options = {sizeof options, given.address, given.bytes, given.dtype, kind};
    if (!given.file)
        return tailrace_pack(&options, &range->packed);
    void *copy;
    TR_TRY(tr_pages_map(given.bytes, &copy));
    options.src = copy;
    tailrace_status status = tailrace_file_read(given.file, given.offset, copy, given.bytes, NULL);
    if (status == TAILRACE_OK)
        status = tailrace_pack(&options, &range->packed);
    tr_pages_unmap(copy, given.bytes);
    return status;
}

static tailrace_status pack_group(tr_source *source, tr_source_group *group, size_t pinned_bytes)
{
    group->needs_cpu = false;
    for (tr_source_range *range = group->ranges; range < group->ranges + group->count; range++) {
        if (range->given.bytes == 0)
            continue;
        const bool fits = source->pinned_bytes + range->given.bytes <= pinned_bytes;
        TR_TRY(pack_range(range, fits ? TAILRACE_MEMORY_AUTO : TAILRACE_MEMORY_PAGEABLE));
        tailrace_packed_info info = {.struct_size = sizeof info};
        TR_TRY(tailrace_packed_describe(range->packed, &info));
        source->packed_bytes += info.stored_bytes;
        if (info.kind == TAILRACE_MEMORY_PINNED)
            source->pinned_bytes += info.stored_bytes;
        else
            group->needs_cpu = true;
    }
    return TAILRACE_OK;
}

tailrace_status tr_hold_packed(tr_source *source, const tailrace_holding *holdings,
                               size_t pinned_bytes)
{
    for (size_t i = 0; i < source->count; i++) {
        if (holdings[i] == TAILRACE_HOLDING_PACKED)
            TR_TRY(pack_group(source, &source->groups[i], pinned_bytes));
    }
    return TAILRACE_OK;
}

void tr_hold_end(tr_source *source)
{
    for (pin *next; source->pins; source->pins = next) {
        next = source->pins->next;
        free_pin(source->pins);
    }
    for (size_t i = 0; i < source->range_count; i++)
        tailrace_packed_destroy(source->ranges[i].packed);
}

#include "tool/ops/sort_runs.h"

#include <string.h>

#include <tailrace/copy.h>

#include "base/error.h"
#include "memory/pages.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a key is read into a word's low bytes");

tailrace_status tr_sort_runs_open(tr_sort_runs *runs, size_t memory_bytes, const char *folder)
{
    void *memory = NULL;
    if (memory_bytes > 0)
        TR_TRY(tr_pages_map(memory_bytes, &memory));
    *runs = (tr_sort_runs){.folder = folder,
                           .memory = memory,
                           .mapped_bytes = memory_bytes,
                           .memory_bytes = memory_bytes};
    return TAILRACE_OK;
}

void tr_sort_runs_limit(tr_sort_runs *runs, size_t memory_bytes)
{
    runs->memory_bytes = tr_min(runs->memory_bytes, memory_bytes);
}

void tr_sort_runs_rewind(tr_sort_runs *runs)
{
    runs->bytes = 0;
}

void tr_sort_runs_close(tr_sort_runs *runs)
{
    if (runs->memory)
        tr_pages_unmap(runs->memory, runs->mapped_bytes);
    tailrace_file_close(runs->spill);
    *runs = (tr_sort_runs){0};
}

static tailrace_status need_spill(tr_sort_runs *runs)
{
    return runs->spill ? TAILRACE_OK : tailrace_file_create_scratch(runs->folder, &runs->spill);
}

tailrace_status tr_sort_runs_reserve(tr_sort_runs *runs, size_t bytes)
{
    if (bytes <= runs->memory_bytes)
        return TAILRACE_OK;
    TR_TRY(need_spill(runs));
    return tailrace_file_reserve(runs->spill, bytes - runs->memory_bytes);
}

static size_t part_in_memory(const tr_sort_runs *runs, tr_sort_piece piece)
{
    return tr_min(piece.bytes, tr_minus(runs->memory_bytes, piece.offset));
}

tailrace_status tr_sort_runs_append(tr_sort_runs *runs, const void *src, size_t bytes)
{
    const size_t kept = part_in_memory(runs, (tr_sort_piece){runs->bytes, bytes});
    if (kept > 0)
        TR_TRY(tailrace_memcpy(runs->memory + runs->bytes, src, kept));
    if (kept < bytes) {
        TR_TRY(need_spill(runs));
        TR_TRY(tailrace_file_write(runs->spill, runs->bytes + kept - runs->memory_bytes,
                                   (const char *)src + kept, bytes - kept, NULL));
    }
    runs->bytes += bytes;
    return TAILRACE_OK;
}

tailrace_status tr_sort_runs_gather(const tr_sort_runs *runs, const tr_sort_piece *pieces,
                                    size_t count, void *dst)
{
    tailrace_copy_range copies[TR_SORT_MAX_WAYS];
    tailrace_file_range reads[TR_SORT_MAX_WAYS];
    size_t copy_count = 0;
    size_t read_count = 0;
    char *place = dst;
    for (const tr_sort_piece *piece = pieces; piece < pieces + count; piece++) {
        const size_t kept = part_in_memory(runs, *piece);
        if (kept > 0)
            copies[copy_count++] = (tailrace_copy_range){place, runs->memory + piece->offset, kept};
        if (kept < piece->bytes)
            reads[read_count++] =
                (tailrace_file_range){runs->spill, piece->offset + kept - runs->memory_bytes,
                                      place + kept, piece->bytes - kept};
        place += piece->bytes;
    }
    TR_TRY(tailrace_memcpy_batch(copies, copy_count, NULL));
    return tailrace_file_read_batch(reads, read_count, NULL);
}

tailrace_status tr_sort_runs_peek(const tr_sort_runs *runs, size_t offset, size_t key_bytes,
                                  uint64_t *key)
{
    *key = 0;
    if (offset + key_bytes > runs->memory_bytes)
        return tr_sort_runs_gather(runs, &(tr_sort_piece){offset, key_bytes}, 1, key);
    memcpy(key, runs->memory + offset, key_bytes);
    return TAILRACE_OK;
}

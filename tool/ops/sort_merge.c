#include "tool/ops/sort_merge.h"

#include <tailrace/copy.h>

#include "base/error.h"

/* Smaller blocks are slow to read. They are used only to reach MIN_WAYS, as more passes would be
 * slower still. */
#define MIN_BLOCK_BYTES (64 * TR_KIB)
#define MIN_WAYS 16

typedef struct cursor {
    size_t next;
    size_t end;
    uint64_t key; /* the one at `next` */
} cursor;

typedef struct merge {
    const tr_sort_runs *runs;
    size_t key_bytes;
    size_t block_bytes;
    size_t ways;
    cursor cursors[TR_SORT_MAX_WAYS];
} merge;

size_t tr_sort_merge_ways(const tr_sort_kernel *kernel)
{
    const size_t held_bytes =
        kernel->capacity / TR_SORT_BATCH_PER_HELD * kernel->argument.codec.bytes;
    return tr_clamp(held_bytes / MIN_BLOCK_BYTES, MIN_WAYS, TR_SORT_MAX_WAYS);
}

static tailrace_status move_cursor(const merge *state, cursor *run, size_t offset)
{
    run->next = offset;
    return offset < run->end ? tr_sort_runs_peek(state->runs, offset, state->key_bytes, &run->key)
                             : TAILRACE_OK;
}

/* NULL once all have ended. */
static cursor *lowest_run(merge *state)
{
    cursor *lowest = NULL;
    for (cursor *run = state->cursors; run < state->cursors + state->ways; run++) {
        if (run->next < run->end && (!lowest || run->key < lowest->key))
            lowest = run;
    }
    return lowest;
}

/* Loads the next blocks at `dst`, as many as fit in `room`. */
static tailrace_status load_blocks(merge *state, void *dst, size_t room, size_t *loaded)
{
    tr_sort_piece pieces[TR_SORT_MAX_WAYS] = {0};
    for (size_t i = 0; i < state->ways; i++)
        pieces[i].offset = state->cursors[i].next;
    *loaded = 0;
    for (cursor *run; room - *loaded >= state->block_bytes && (run = lowest_run(state));) {
        const size_t bytes = tr_min(state->block_bytes, run->end - run->next);
        pieces[run - state->cursors].bytes += bytes;
        *loaded += bytes;
        TR_TRY(move_cursor(state, run, run->next + bytes));
    }
    return tr_sort_runs_gather(state->runs, pieces, state->ways, dst);
}

tailrace_status tr_sort_merge(tr_sort_kernel *kernel, const tr_sort_runs *runs,
                              tr_sort_piece extent, size_t run_bytes, tr_sort_sink *sink,
                              void *context)
{
    const size_t width = kernel->argument.codec.bytes;
    const size_t ways = tr_divide_up(extent.bytes, run_bytes);
    const size_t block_keys = kernel->capacity / TR_SORT_BATCH_PER_HELD / ways;
    merge state = {
        .runs = runs, .key_bytes = width, .block_bytes = block_keys * width, .ways = ways};
    for (size_t i = 0; i < ways; i++) {
        state.cursors[i].end = extent.offset + tr_min((i + 1) * run_bytes, extent.bytes);
        TR_TRY(move_cursor(&state, &state.cursors[i], extent.offset + i * run_bytes));
    }

    for (size_t held = 0;;) {
        size_t loaded;
        TR_TRY(load_blocks(&state, tr_sort_kernel_key(kernel, held),
                           (kernel->capacity - held) * width, &loaded));
        const size_t count = held + loaded / width;
        TR_TRY(tr_sort_kernel_enqueue(kernel, TR_SORT_ORDER, count));
        if (!lowest_run(&state))
            return sink(context, count);
        held = ways * block_keys;
        TR_TRY(sink(context, count - held));
        TR_TRY(tailrace_memcpy(tr_sort_kernel_key(kernel, 0),
                               tr_sort_kernel_key(kernel, count - held), held * width));
    }
}

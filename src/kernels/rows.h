/* The two kernels of an indexed copy.
 *
 * The first reads each index once, checks it, and writes a list of moves. The second moves bytes by
 * that list alone, so that indices which change cannot lead it outside the arrays. */
#ifndef TR_KERNELS_ROWS_H
#define TR_KERNELS_ROWS_H

#include <tailrace/status.h>

#include "kernels/portable.h"

#define TR_ROWS_THREADS 512
#define TR_ROWS_MAX_UNIT 16

/* A thread loads this many units before it stores any, and a block so moves a tile at a time. */
#define TR_ROWS_UNITS_PER_THREAD 4
#define TR_ROWS_TILE ((size_t)TR_ROWS_THREADS * TR_ROWS_UNITS_PER_THREAD)

typedef struct tr_rows_end {
    char *start;
    size_t rows;
    size_t pitch;
    const void *indices; /* NULL for 0, 1, 2 and so on */
    size_t index_bytes;
} tr_rows_end;

/* The rows of a copy have positions, from 0 to `count` - 1. */
typedef struct tr_rows {
    tr_rows_end dst;
    tr_rows_end src;
    size_t width;
    size_t count;
} tr_rows;

/* The load is volatile so that the index that is checked is the index that is used. */
TR_ON_EITHER_SIDE int64_t tr_rows_index(const tr_rows_end *end, size_t position)
{
    if (!end->indices)
        return (int64_t)position;
    return end->index_bytes == sizeof(int32_t) ? ((const volatile int32_t *)end->indices)[position]
                                               : ((const volatile int64_t *)end->indices)[position];
}

/* An index out of range gives `end->rows` or more. */
TR_ON_EITHER_SIDE size_t tr_rows_row(const tr_rows_end *end, int64_t index)
{
    return (size_t)index + (index < 0 ? end->rows : 0);
}

/* An index out of range. A kernel writes it in one store, as many threads may have one to tell. */
typedef struct __attribute__((aligned(16))) tr_rows_fault {
    int64_t index;
    uint64_t array; /* 0 for no fault; else twice its rows plus 1 for a source, or 2 if not */
} tr_rows_fault;

TR_ON_EITHER_SIDE tr_rows_fault tr_rows_fault_of(const tr_rows *rows, bool source, int64_t index)
{
    const tr_rows_fault fault = {index, source ? 2 * rows->src.rows + 1 : 2 * rows->dst.rows + 2};
    return fault;
}

/* Where a row lies, in bytes from each array's start. */
typedef struct __attribute__((aligned(16))) tr_rows_move {
    size_t dst; /* or TR_ROWS_SKIPPED */
    size_t src;
} tr_rows_move;

#define TR_ROWS_SKIPPED SIZE_MAX

typedef struct tr_rows_resolve_argument {
    tr_rows rows;
    tr_rows_move *moves;
    tr_rows_fault *fault;
    /* Where the destination has indices: a zeroed hash set with room for twice the count. */
    uint64_t *claims;
    size_t claim_bits; /* it has 2 to this power of slots */
} tr_rows_resolve_argument;

/* True for exactly one of the callers that ask for a row. */
TR_ON_EITHER_SIDE bool tr_rows_claim(const tr_rows_resolve_argument *resolve, size_t row)
{
    const uint64_t key = row + 1;
    const size_t last = ((size_t)1 << resolve->claim_bits) - 1;
    for (size_t slot = key * 0x9e3779b97f4a7c15 >> (64 - resolve->claim_bits);; slot++) {
        const uint64_t held = __sync_val_compare_and_swap(&resolve->claims[slot & last], 0, key);
        if (held == 0 || held == key)
            return held == 0;
    }
}

/* Writes a position's move, and returns its fault, if any. */
TR_ON_EITHER_SIDE tr_rows_fault tr_rows_resolve_one(const tr_rows_resolve_argument *resolve,
                                                    size_t position)
{
    const tr_rows *rows = &resolve->rows;
    const int64_t dst_index = tr_rows_index(&rows->dst, position);
    const int64_t src_index = tr_rows_index(&rows->src, position);
    const size_t to = tr_rows_row(&rows->dst, dst_index);
    const size_t from = tr_rows_row(&rows->src, src_index);

    tr_rows_move move = {TR_ROWS_SKIPPED, from * rows->src.pitch};
    tr_rows_fault fault = {0, 0};
    if (to >= rows->dst.rows)
        fault = tr_rows_fault_of(rows, false, dst_index);
    else if (from >= rows->src.rows)
        fault = tr_rows_fault_of(rows, true, src_index);
    else if (!rows->dst.indices || tr_rows_claim(resolve, to))
        move.dst = to * rows->dst.pitch;
    resolve->moves[position] = move;
    return fault;
}

/* Rows are cut into units of 1, 2, 4, 8 or 16 bytes, to which every address is aligned. Units are
 * numbered in the order of positions, and those from `first_unit` up to `end_unit` move. */
typedef struct tr_rows_move_argument {
    /* These are numbers because an array of which only a part exists starts outside its memory. */
    uintptr_t dst;
    uintptr_t src;
    const tr_rows_move *moves;
    size_t unit_bytes;
    size_t row_units;
    size_t first_unit;
    size_t end_unit;
} tr_rows_move_argument;

/* These fail as tr_builtin_launch does. `over_link` says that an array is the host's. */
tailrace_status tr_rows_enqueue_resolve(const tr_rows_resolve_argument *resolve, void *stream);
tailrace_status tr_rows_enqueue_move(const tr_rows_move_argument *move, bool over_link,
                                     void *stream);

#endif

/* Where sorted runs wait to be merged: one row of bytes, whose start is in host memory and whose
 * rest is in a file that has no name. */
#ifndef TR_TOOL_OPS_SORT_RUNS_H
#define TR_TOOL_OPS_SORT_RUNS_H

#include <tailrace/file.h>

/* The most pieces in one read. */
#define TR_SORT_MAX_WAYS 512

typedef struct tr_sort_runs {
    const char *folder;
    char *memory;
    size_t mapped_bytes;
    size_t memory_bytes;  /* that may be used */
    tailrace_file *spill; /* made when it is first needed */
    size_t bytes;         /* so far */
} tr_sort_runs;

/* The memory is mapped, and not touched. */
tailrace_status tr_sort_runs_open(tr_sort_runs *runs, size_t memory_bytes, const char *folder);

/* Call before the first append. */
void tr_sort_runs_limit(tr_sort_runs *runs, size_t memory_bytes);

/* Drops the runs, and keeps their room for the next. */
void tr_sort_runs_rewind(tr_sort_runs *runs);

/* A struct that is all zero is ignored. */
void tr_sort_runs_close(tr_sort_runs *runs);

/* Reserves room on the disk for the part of `bytes` that does not fit in memory. */
tailrace_status tr_sort_runs_reserve(tr_sort_runs *runs, size_t bytes);

/* This and the next take memory of any kind, and follow the default stream. */
tailrace_status tr_sort_runs_append(tr_sort_runs *runs, const void *src, size_t bytes);

typedef struct tr_sort_piece {
    size_t offset;
    size_t bytes;
} tr_sort_piece;

/* Puts the pieces one after another at `dst`. */
tailrace_status tr_sort_runs_gather(const tr_sort_runs *runs, const tr_sort_piece *pieces,
                                    size_t count, void *dst);

/* Reads one key. */
tailrace_status tr_sort_runs_peek(const tr_sort_runs *runs, size_t offset, size_t key_bytes,
                                  uint64_t *key);

#endif

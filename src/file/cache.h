/* Tells which parts of a file the page cache holds. */
#ifndef TR_FILE_CACHE_H
#define TR_FILE_CACHE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A view that is all zero counts every byte as cached. */
typedef struct tr_cache_view {
    int fd;
    char *mapping; /* for mincore; never touched, so a file that shrinks raises no signal */
    size_t bytes;
    bool is_blind;    /* mincore shows every page as cached to a user who may not write the file */
    bool read_lately; /* the last page was cached when the view was opened */
} tr_cache_view;

/* Leaves the view as it is for a small file, and for one that cannot be mapped. */
void tr_cache_view_open(int fd, size_t bytes, tr_cache_view *view);
void tr_cache_view_close(const tr_cache_view *view);

bool tr_cache_is_cold(const tr_cache_view *view, uint64_t position);

/* Fetches the last page, so that the next view of the file finds it read lately. */
void tr_cache_mark_read(const tr_cache_view *view);

#endif

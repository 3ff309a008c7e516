/* Prefetching for the loops that stream through memory.
 *
 * The hardware's prefetcher starts anew at each 4 KiB page, and a core gets more from memory when
 * it reads several pages at once. So while a loop works through one group of pages, it asks for the
 * next group, a little from each page in turn. */
#ifndef TR_BASE_READ_AHEAD_H
#define TR_BASE_READ_AHEAD_H

#include <stdbool.h>

#include "base/util.h"

#define TR_READ_AHEAD_PAGE (4 * TR_KIB)
#define TR_READ_AHEAD_PAGES 4
#define TR_READ_AHEAD_GROUP (TR_READ_AHEAD_PAGES * TR_READ_AHEAD_PAGE)
#define TR_READ_AHEAD_TURN (2 * TR_CACHE_LINE)

static inline void tr_prefetch(uintptr_t address)
{
    __builtin_prefetch((const void *)address, 0, 2);
}

/* Shuffles the lines of each group into that order. */
static inline size_t tr_pages_in_turn(size_t at)
{
    const size_t turn = at % TR_READ_AHEAD_GROUP / TR_READ_AHEAD_TURN;
    return at - at % TR_READ_AHEAD_GROUP + turn % TR_READ_AHEAD_PAGES * TR_READ_AHEAD_PAGE +
           turn / TR_READ_AHEAD_PAGES * TR_READ_AHEAD_TURN + at % TR_READ_AHEAD_TURN;
}

/* Call it before a loop over `bytes`. The hardware alone serves the start of a short range. */
static inline void tr_read_ahead_begin(const void *start, size_t bytes)
{
    const bool whole = bytes >= TR_READ_AHEAD_GROUP;
    for (size_t at = whole ? 0 : TR_READ_AHEAD_PAGE / 2; at < tr_min(bytes, TR_READ_AHEAD_GROUP);
         at += TR_CACHE_LINE)
        tr_prefetch((uintptr_t)start + (whole ? tr_pages_in_turn(at) : at));
}

/* Call it for each line. It stops at the range's end: past it, the device may still be writing. */
static inline void tr_read_ahead(const void *start, size_t at, size_t bytes)
{
    const size_t ahead = tr_pages_in_turn(at + TR_READ_AHEAD_GROUP);
    if (ahead < bytes)
        tr_prefetch((uintptr_t)start + ahead);
}

#endif

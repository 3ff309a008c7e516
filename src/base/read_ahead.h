/* Prefetching for the loops that stream through memory.
 *
 * The hardware's prefetcher starts anew at each 4 KiB page, and a Xeon core gets more from memory
 * when it reads several pages at once. So while a loop works through one group of pages, it asks
 * for the next group, a little from each page in turn. */
#ifndef TR_BASE_READ_AHEAD_H
#define TR_BASE_READ_AHEAD_H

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

#endif

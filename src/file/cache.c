#include "file/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/thread.h"
#include "base/util.h"
#include "memory/pages.h"

/* A smaller file is read in the same way whether it is cold or not. */
#define MIN_VIEWED (4 * TR_MIB)

#define NEARBY_BYTES (512 * TR_KIB) /* half of the smallest cold block */

/* No page is cached this far past a file's end. A kernel that says so is hiding the cache. */
static bool hides_page_cache(int fd, size_t bytes)
{
    const size_t beyond = tr_round_up(bytes, TR_GIB) + TR_GIB;
    void *page = mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, (off_t)beyond);
    if (page == MAP_FAILED)
        return false;
    unsigned char resident;
    const bool hides = mincore(page, 1, &resident) == 0 && (resident & 1);
    munmap(page, 1);
    return hides;
}

void tr_cache_view_open(int fd, size_t bytes, tr_cache_view *view)
{
    void *mapping =
        bytes < MIN_VIEWED ? MAP_FAILED : mmap(NULL, bytes, PROT_NONE, MAP_SHARED, fd, 0);
    if (mapping == MAP_FAILED)
        return;
    *view = (tr_cache_view){fd, mapping, bytes, .is_blind = hides_page_cache(fd, bytes)};
    view->read_lately = !tr_cache_is_cold(view, bytes - 1);
}

void tr_cache_view_close(const tr_cache_view *view)
{
    if (view->mapping)
        munmap(view->mapping, view->bytes);
}

/* Not every file system answers this, and asking fetches the page. A random page nearby is asked
 * about, so that the next load does not find just that one cached. The last page is an exception,
 * because `read_lately` is about that very page. */
static bool read_would_wait(const tr_cache_view *view, uint64_t position)
{
    if (position + 1 < view->bytes)
        position = tr_minus(position, tr_now_ns() % NEARBY_BYTES);
    char byte;
    return preadv2(view->fd, &(struct iovec){&byte, 1}, 1, (off_t)position, RWF_NOWAIT) < 0 &&
           errno == EAGAIN;
}

bool tr_cache_is_cold(const tr_cache_view *view, uint64_t position)
{
    if (position >= view->bytes)
        return false;
    if (view->is_blind)
        return read_would_wait(view, position);
    const uint64_t page = position - position % tr_page_bytes();
    unsigned char resident;
    return mincore(view->mapping + page, 1, &resident) == 0 && !(resident & 1);
}

void tr_cache_mark_read(const tr_cache_view *view)
{
    posix_fadvise(view->fd, (off_t)view->bytes - 1, 1, POSIX_FADV_WILLNEED);
}

#include "memory/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/options.h"
#include "base/size.h"
#include "base/team.h"

#define SAMPLED_PAGES 3
#define MIN_SAMPLED_RANGE (8 * TR_MIB)

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

tailrace_status tr_pages_map(size_t bytes, void **address)
{
    size_t alignment = bytes >= TR_HUGE_PAGE ? TR_HUGE_PAGE : page_size();
    size_t length = tr_round_up(bytes, page_size());
    size_t slack = alignment - page_size();
    char *start = MAP_FAILED;
    if (bytes <= PTRDIFF_MAX)
        start =
            mmap(NULL, length + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "the host cannot map %s",
                       tr_format_size(bytes).text);

    size_t before = -(uintptr_t)start % alignment;
    if (before > 0)
        munmap(start, before);
    if (before < slack)
        munmap(start + before + length, slack - before);
    *address = start + before;
    tr_pages_prefer_huge(*address, length);
    return TAILRACE_OK;
}

void tr_pages_unmap(void *address, size_t bytes)
{
    munmap(address, bytes);
}

typedef struct range {
    volatile char *start;
    size_t bytes;
} range;

/* Each huge page gets one thread, since every thread that faulted on it would clear a page of its
 * own. Adding 0 atomically faults as a write does, but cannot undo what another thread writes. */
static void touch_huge_page(void *context, size_t index)
{
    const range *whole = context;
    size_t lead_in = (uintptr_t)whole->start % TR_HUGE_PAGE;
    size_t end = tr_min((index + 1) * TR_HUGE_PAGE - lead_in, whole->bytes);
    size_t step = page_size();
    for (size_t at = index == 0 ? 0 : index * TR_HUGE_PAGE - lead_in; at < end; at += step)
        __atomic_fetch_add(&whole->start[at], 0, __ATOMIC_RELAXED);
}

void tr_pages_populate(void *address, size_t bytes)
{
    size_t pages = tr_divide_up((uintptr_t)address % TR_HUGE_PAGE + bytes, TR_HUGE_PAGE);
    tr_team_run(touch_huge_page, &(range){address, bytes}, pages, TR_MAX_THREADS);
}

/* The ends are left out: an allocator keeps its own records there. */
bool tr_pages_absent(const void *address, size_t bytes)
{
    if (bytes < MIN_SAMPLED_RANGE)
        return false;
    for (size_t i = 1; i <= SAMPLED_PAGES; i++) {
        uintptr_t sample = (uintptr_t)address + bytes / (SAMPLED_PAGES + 1) * i;
        unsigned char resident;
        if (mincore((void *)(sample - sample % page_size()), 1, &resident) != 0 || (resident & 1))
            return false;
    }
    return true;
}

void tr_pages_prepare(void *address, size_t bytes)
{
    if (tr_pages_absent(address, bytes)) {
        tr_pages_prefer_huge(address, bytes);
        tr_pages_populate(address, bytes);
    }
}

void tr_pages_read_ahead(const void *address, size_t bytes)
{
    /* A fault starts the kernel's own read-ahead, which is faster where it covers the range. */
    (void)*(const volatile char *)address;
    const size_t before = (uintptr_t)address % page_size();
    madvise((char *)address - before, before + bytes, MADV_WILLNEED);
}

void tr_pages_prefer_huge(void *address, size_t bytes)
{
    size_t before = -(uintptr_t)address % TR_HUGE_PAGE;
    if (tr_options_get()->huge_pages && bytes >= before + TR_HUGE_PAGE)
        madvise((char *)address + before, (bytes - before) / TR_HUGE_PAGE * TR_HUGE_PAGE,
                MADV_HUGEPAGE);
}

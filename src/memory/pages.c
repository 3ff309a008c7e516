#include "memory/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/options.h"
#include "base/size.h"
#include "base/team.h"

#define SAMPLED_PAGES 3
#define MIN_SAMPLED_RANGE (8 * TR_MIB)

size_t tr_page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* Asks for huge pages wholly inside a range that is about to be overwritten, if the option allows.
 * No page outside the range is affected, so the process does not grow by it. */
static void prefer_huge(void *address, size_t bytes)
{
    size_t before = -(uintptr_t)address % TR_HUGE_PAGE;
    if (tr_options_get()->huge_pages && bytes >= before + TR_HUGE_PAGE)
        madvise((char *)address + before, (bytes - before) / TR_HUGE_PAGE * TR_HUGE_PAGE,
                MADV_HUGEPAGE);
}

tailrace_status tr_pages_map(size_t bytes, void **address)
{
    size_t alignment = bytes >= TR_HUGE_PAGE ? TR_HUGE_PAGE : tr_page_bytes();
    size_t length = tr_round_up(bytes, tr_page_bytes());
    size_t slack = alignment - tr_page_bytes();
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
    prefer_huge(*address, length);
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
    size_t step = tr_page_bytes();
    for (size_t at = index == 0 ? 0 : index * TR_HUGE_PAGE - lead_in; at < end; at += step)
        __atomic_fetch_add(&whole->start[at], 0, __ATOMIC_RELAXED);
}

void tr_pages_populate(void *address, size_t bytes)
{
    size_t pages = tr_divide_up((uintptr_t)address % TR_HUGE_PAGE + bytes, TR_HUGE_PAGE);
    tr_team_run(touch_huge_page, &(range){address, bytes}, pages, TR_MAX_THREADS);
}

bool tr_page_is_absent(const void *address)
{
    unsigned char resident;
    char *page = (char *)address - (uintptr_t)address % tr_page_bytes();
    return mincore(page, 1, &resident) == 0 && !(resident & 1);
}

/* The ends are left out: an allocator keeps its own records there. */
bool tr_pages_absent(const void *address, size_t bytes)
{
    if (bytes < MIN_SAMPLED_RANGE)
        return false;
    for (size_t i = 1; i <= SAMPLED_PAGES; i++) {
        if (!tr_page_is_absent((const char *)address + bytes / (SAMPLED_PAGES + 1) * i))
            return false;
    }
    return true;
}

void tr_pages_prepare(void *address, size_t bytes)
{
    if (tr_pages_absent(address, bytes)) {
        prefer_huge(address, bytes);
        tr_pages_populate(address, bytes);
    }
}

void tr_pages_read_ahead(const void *address, size_t bytes)
{
    /* A fault starts the kernel's own read-ahead, which is faster where it covers the range. */
    (void)*(const volatile char *)address;
    const size_t before = (uintptr_t)address % tr_page_bytes();
    madvise((char *)address - before, before + bytes, MADV_WILLNEED);
}

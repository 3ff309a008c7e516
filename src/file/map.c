#include "file/map.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/host.h"
#include "base/options.h"
#include "base/team.h"
#include "file/handle.h"
#include "memory/pages.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14; older ones refuse it */
#endif

#define MIN_THREADS 3

/* With small pages, the same range takes hundreds of faults. */
#define MAX_FAULTS_PER_HUGE_PAGE 8

typedef struct page_range {
    char *start;
    char *end;
    atomic_bool refused;
} page_range;

static char *round_down(char *address, size_t unit)
{
    return address - (uintptr_t)address % unit;
}

/* Each huge page is one task, so that no two threads wait for the same fault. */
static void populate_huge_page(void *context, size_t index)
{
    page_range *whole = context;
    char *page = round_down(whole->start, TR_HUGE_PAGE) + index * TR_HUGE_PAGE;
    char *start = index == 0 ? whole->start : page;
    const size_t bytes =
        tr_min((size_t)(whole->end - start), TR_HUGE_PAGE - (size_t)(start - page));
    if (madvise(start, bytes, MADV_POPULATE_WRITE) != 0)
        atomic_store(&whole->refused, true);
}

static page_range pages_of(const tr_file_map *map, size_t offset, size_t bytes)
{
    char *start = map->address + offset;
    return (page_range){round_down(start, tr_page_bytes()), start + bytes, false};
}

bool tr_file_map_populate(const tr_file_map *map, size_t offset, size_t bytes)
{
    page_range whole = pages_of(map, offset, bytes);
    const size_t bytes_from_start = (size_t)(whole.end - round_down(whole.start, TR_HUGE_PAGE));
    tr_team_run(populate_huge_page, &whole, tr_divide_up(bytes_from_start, TR_HUGE_PAGE),
                TR_MAX_THREADS);
    return !atomic_load(&whole.refused);
}

void tr_file_map_drop(const tr_file_map *map, size_t offset, size_t bytes)
{
    const page_range whole = pages_of(map, offset, bytes);
    madvise(whole.start, (size_t)(whole.end - whole.start), MADV_DONTNEED);
}

/* If the mapping ended inside a huge page, that would be faulted in as hundreds of small ones. */
static size_t mapped_bytes(const tr_file_map *map)
{
    return tr_round_up(map->lead_in + map->bytes, TR_HUGE_PAGE);
}

/* Other file systems may need new blocks for a page that is stored to, and then answer a full disk
 * with SIGBUS. */
static bool overwrites_in_place(const tailrace_file *file)
{
    struct statfs system;
    return fstatfs(file->fd, &system) == 0 &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
            system.f_type == TMPFS_MAGIC);
}

static long faults_so_far(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

/* This depends on the kernel, the file system and the free memory, so one page is tried. */
static bool gets_huge_pages(const tr_file_map *map)
{
    char *page = round_down(map->address + TR_HUGE_PAGE, TR_HUGE_PAGE);
    const long before = faults_so_far();
    if (madvise(map->address - map->lead_in, mapped_bytes(map), MADV_HUGEPAGE) != 0 ||
        madvise(page, TR_HUGE_PAGE, MADV_POPULATE_WRITE) != 0)
        return false;
    const long faults = faults_so_far() - before;
    return faults > 0 && faults <= MAX_FAULTS_PER_HUGE_PAGE;
}

bool tr_file_map_open(tailrace_file *file, uint64_t offset, size_t bytes, tr_file_map *map)
{
    *map = (tr_file_map){.bytes = bytes, .lead_in = offset % TR_HUGE_PAGE};
    if (bytes < TR_FILE_MAP_MIN_BYTES || !file->ours || !file->seekable ||
        tr_host_get()->threads < MIN_THREADS || !tr_options_get()->huge_pages ||
        !overwrites_in_place(file) || fallocate(file->fd, 0, (off_t)offset, (off_t)bytes) != 0)
        return false;
    char *start = mmap(NULL, mapped_bytes(map), PROT_READ | PROT_WRITE, MAP_SHARED, file->fd,
                       (off_t)(offset - map->lead_in));
    if (start == MAP_FAILED)
        return false;
    map->address = start + map->lead_in;
    if (!gets_huge_pages(map))
        tr_file_map_close(map);
    return map->address != NULL;
}

void tr_file_map_close(tr_file_map *map)
{
    if (map->address)
        munmap(map->address - map->lead_in, mapped_bytes(map));
    map->address = NULL;
}

/* A fault that has to make the page takes the lock on all of the process's mappings. The load does
 * that part, so that the slower fault of the store runs without the lock. The store is atomic and
 * changes nothing, because the byte may have been written already, or be written right now. */
void tr_file_map_prepare(const tr_file_map *map, size_t offset, size_t bytes)
{
    for (size_t at = offset; at < offset + bytes; at += TR_HUGE_PAGE) {
        volatile atomic_char *byte = (volatile atomic_char *)(map->address + at);
        (void)atomic_load_explicit(byte, memory_order_relaxed);
        atomic_fetch_or_explicit(byte, 0, memory_order_relaxed);
    }
    tr_file_map_drop(map, offset, bytes);
}

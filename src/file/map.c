#include "file/map.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <tailrace/copy.h>

#include "base/host.h"
#include "base/log.h"
#include "base/options.h"
#include "base/team.h"
#include "file/file.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14; older ones refuse it */
#endif

#define MIN_THREADS 3

/* Small pages take hundreds. */
#define MAX_FAULTS_PER_HUGE_PAGE 8

typedef struct window {
    char *start;
    char *end;
    atomic_bool refused;
} window;

static char *round_down(char *address, size_t unit)
{
    return address - (uintptr_t)address % unit;
}

/* One thread to a huge page. */
static void populate_huge_page(void *context, size_t index)
{
    window *whole = context;
    char *page = round_down(whole->start, TR_HUGE_PAGE) + index * TR_HUGE_PAGE;
    char *start = index == 0 ? whole->start : page;
    const size_t bytes =
        tr_min((size_t)(whole->end - start), TR_HUGE_PAGE - (size_t)(start - page));
    if (madvise(start, bytes, MADV_POPULATE_WRITE) != 0)
        atomic_store(&whole->refused, true);
}

static window window_on(const tr_file_map *map, size_t offset, size_t bytes)
{
    char *start = map->address + offset;
    return (window){round_down(start, (size_t)sysconf(_SC_PAGESIZE)), start + bytes, false};
}

static bool populate(const tr_file_map *map, size_t offset, size_t bytes)
{
    window whole = window_on(map, offset, bytes);
    const size_t span = (size_t)(whole.end - round_down(whole.start, TR_HUGE_PAGE));
    tr_team_run(populate_huge_page, &whole, tr_divide_up(span, TR_HUGE_PAGE), TR_MAX_THREADS);
    return !atomic_load(&whole.refused);
}

/* The page cache keeps the bytes. The team would be no faster at this than one thread. */
static void let_go(const tr_file_map *map, size_t offset, size_t bytes)
{
    const window whole = window_on(map, offset, bytes);
    madvise(whole.start, (size_t)(whole.end - whole.start), MADV_DONTNEED);
}

/* A huge page that the mapping's end cut would be faulted in as hundreds of small ones. */
static size_t mapped_bytes(const tr_file_map *map)
{
    return tr_round_up(map->lead_in + map->bytes, TR_HUGE_PAGE);
}

/* Others may need new blocks for a page that is stored to, and then answer a full disk with
 * SIGBUS. */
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

/* That depends on the kernel, the file system and the free memory, so it is tried. */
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
    if (bytes < TR_FILE_MAP_MIN_BYTES || !file->ours || tr_host_get()->threads < MIN_THREADS ||
        !tr_options_get()->huge_pages || !overwrites_in_place(file) ||
        fallocate(file->fd, 0, (off_t)offset, (off_t)bytes) != 0)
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

/* A fault that has to make the page falls back on the lock of all of the process's mappings. The
 * load gets that over with, so that the store's work is done without. */
void tr_file_map_prepare(const tr_file_map *map, size_t offset, size_t bytes)
{
    for (size_t at = offset; at < offset + bytes; at += TR_HUGE_PAGE) {
        volatile char *byte = map->address + at;
        (void)*byte;
        *byte = 0;
    }
    let_go(map, offset, bytes);
}

/* The pages are made first: in the copy itself, the whole team would wait for the same one. That
 * also turns a failure into a refusal, where a store would get SIGBUS. */
tailrace_status tr_file_write_mapped(tailrace_file_range range, void *stream, tr_meter *meter,
                                     size_t *written)
{
    tr_file_map map;
    *written = 0;
    if (!tr_file_map_open(range.file, range.offset, range.bytes, &map))
        return TAILRACE_OK;
    tr_log(TR_LOG_DEBUG, "%zu bytes are written through a mapping", range.bytes);
    tailrace_status status = TAILRACE_OK;
    for (size_t at = 0; at < range.bytes && status == TAILRACE_OK; at = *written) {
        const size_t bytes =
            tr_min(range.bytes - at, TR_FILE_MAP_RESIDENT_BYTES - (at ? 0 : map.lead_in));
        if (!populate(&map, at, bytes))
            break;
        status = tailrace_memcpy_async(map.address + at, (char *)range.address + at, bytes, stream);
        let_go(&map, at, bytes);
        *written += bytes;
        if (status == TAILRACE_OK)
            status = tr_meter_add(meter, bytes);
    }
    tr_file_map_close(&map);
    return status;
}

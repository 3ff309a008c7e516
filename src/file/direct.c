#include "file/direct.h"

#include <fcntl.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include "base/host.h"
#include "base/options.h"
#include "file/handle.h"

/* In place of `direct_fd`: this file cannot be read directly. */
#define NO_DIRECT_FD (-2)

/* A smaller read gains more from the kernel's reading ahead. */
#define MIN_DIRECT (64 * TR_KIB)

#define FORK_NAP_NS 100000

/* A fork makes private pages copy-on-write, and the device could then fill the child's copy instead
 * of ours (open(2), NOTES). So a fork waits for the direct reads under way, and reads that start
 * meanwhile are ordinary ones. */
static atomic_size_t forks_under_way;
static atomic_size_t reads_under_way;

static void before_fork(void)
{
    forks_under_way++;
    while (reads_under_way > 0)
        nanosleep(&(struct timespec){.tv_nsec = FORK_NAP_NS}, NULL);
}

static void after_fork_in_parent(void)
{
    forks_under_way--;
}

static void after_fork_in_child(void)
{
    forks_under_way = 0;
    reads_under_way = 0;
}

/* At load time, because a fork that has begun would miss handlers that the first read added. */
__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static int direct_descriptor(tailrace_file *file)
{
    int known = atomic_load(&file->direct_fd);
    if (known != -1)
        return known;
    int fd = open(tr_file_path_of(file->fd).text, O_RDONLY | O_DIRECT | O_CLOEXEC);
    fd = fd < 0 ? NO_DIRECT_FD : fd;
    tr_cache_mark_read(&file->cache);
    if (atomic_compare_exchange_strong(&file->direct_fd, &known, fd))
        return fd;
    if (fd >= 0)
        close(fd);
    return known;
}

/* Direct reads are faster, but leave the file cold. They suit a file that is read once. Several
 * ranks will each read it, and one that was read lately will probably be read again. */
static bool wants_direct(const tailrace_file *file)
{
    const size_t option = tr_options_get()->direct_io;
    if (option != TR_DIRECT_IO_AUTO)
        return option == TR_DIRECT_IO_ON;
    const tr_host *host = tr_host_get();
    const bool would_stay =
        file->cache.bytes <= tr_min(host->memory_available, host->memory_limit) / 2;
    return host->ranks.count <= 1 && !(file->cache.read_lately && would_stay);
}

size_t tr_file_read_direct(tailrace_file_range range, bool padded)
{
    const uint64_t position = range.file->base + range.offset;
    const size_t before = position % TR_FILE_SECTOR;
    if (range.bytes < MIN_DIRECT || (uintptr_t)range.address % TR_FILE_SECTOR != before ||
        (before > 0 && !padded) || !wants_direct(range.file))
        return 0;
    const size_t length = padded ? tr_round_up(before + range.bytes, TR_FILE_SECTOR)
                                 : range.bytes - range.bytes % TR_FILE_SECTOR;
    const int fd = direct_descriptor(range.file);
    if (fd < 0)
        return 0;
    reads_under_way++;
    const ssize_t count = forks_under_way > 0 ? 0
                                              : pread(fd, (char *)range.address - before, length,
                                                      (off_t)(position - before));
    reads_under_way--;
    return count < 0 ? 0 : tr_min(tr_minus((size_t)count, before), range.bytes);
}

#include "tool/bench/direct_read.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/thread.h"
#include "tool/common/cli.h"

#define MAX_THREADS 64

static const tr_direct_read grid[] = {
    {4, 4 * TR_MIB},           {16, TR_MIB}, {16, 4 * TR_MIB}, {MAX_THREADS, 256 * TR_KIB},
    {MAX_THREADS, 2 * TR_MIB},
};

typedef struct reading {
    int fd;
    size_t bytes, block_bytes;
    atomic_size_t next;
    atomic_int error;
} reading;

static void *read_blocks(void *context)
{
    reading *all = context;
    const size_t room = tr_round_up(all->block_bytes, TR_HUGE_PAGE);
    char *block = aligned_alloc(TR_HUGE_PAGE, room);
    if (!block) {
        all->error = ENOMEM;
        return NULL;
    }
    madvise(block, room, MADV_HUGEPAGE); /* so that a request is not cut into many pieces */
    for (size_t at; (at = atomic_fetch_add(&all->next, all->block_bytes)) < all->bytes;) {
        const ssize_t got = pread(all->fd, block, all->block_bytes, (off_t)at);
        if (got < (ssize_t)tr_min(all->block_bytes, all->bytes - at))
            all->error = got < 0 ? errno : EIO;
    }
    free(block);
    return NULL;
}

static int open_direct(const char *path)
{
    return open(path, O_RDONLY | O_DIRECT | O_CLOEXEC);
}

bool tr_direct_read_works(const char *path)
{
    const int fd = open_direct(path);
    return fd >= 0 && close(fd) == 0;
}

bool tr_direct_read_run(tr_direct_read way, const char *path, size_t bytes)
{
    reading all = {.fd = open_direct(path), .bytes = bytes, .block_bytes = way.block_bytes};
    if (all.fd < 0)
        return TR_CLI_FAIL(NULL, "cannot open the model for direct I/O: %s", strerror(errno));
    pthread_t threads[MAX_THREADS];
    size_t started = 0;
    for (; started < way.threads; started++) {
        const int error = pthread_create(&threads[started], NULL, read_blocks, &all);
        if (error) {
            all.error = error;
            break;
        }
    }
    while (started > 0)
        pthread_join(threads[--started], NULL);
    close(all.fd);
    return !all.error || TR_CLI_FAIL(NULL, "cannot read with direct I/O: %s", strerror(all.error));
}

/* Each try reads the whole file. A part might come from the storage's own cache, or at a burst rate
 * that does not last. */
bool tr_direct_read_find_best(const char *path, size_t bytes, tr_direct_read *best)
{
    uint64_t best_ns = UINT64_MAX;
    for (size_t i = 0; i < TR_COUNT_OF(grid); i++) {
        const uint64_t start = tr_now_ns();
        if (!tr_direct_read_run(grid[i], path, bytes))
            return false;
        const uint64_t ns = tr_now_ns() - start;
        if (ns < best_ns) {
            best_ns = ns;
            *best = grid[i];
        }
    }
    return true;
}

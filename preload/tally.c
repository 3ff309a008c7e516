#include "preload/tally.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC UINT64_C(0x32796c6c61547254) /* "TrTally2" */

_Static_assert(sizeof(tr_tally) == 3088, "another layout needs another magic number");

static tr_tally *map(int fd)
{
    void *page = mmap(NULL, sizeof(tr_tally), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return page == MAP_FAILED ? NULL : page;
}

/* Reached through /proc, the page leaves no file behind, and no descriptor in the program. */
tr_tally *tr_tally_create(tr_tally_path *path)
{
    int fd = memfd_create("tailrace-tally", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return NULL;
    /* If a process could shrink the page, the others would die of SIGBUS. */
    const bool sized = ftruncate(fd, sizeof(tr_tally)) == 0 &&
                       fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0;
    tr_tally *tally = sized ? map(fd) : NULL;
    if (!tally) {
        close(fd);
        return NULL;
    }
    tally->magic = MAGIC;
    snprintf(path->text, sizeof path->text, "/proc/%d/fd/%d", (int)getpid(), fd);
    return tally;
}

static bool has_tally_size(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && file.st_size == sizeof(tr_tally);
}

/* A process that outlives the tally's maker may find an unrelated file at the path. */
tr_tally *tr_tally_join(const char *path)
{
    int fd = has_tally_size(path) ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (fd < 0)
        return NULL;
    uint64_t magic = 0;
    bool genuine = read(fd, &magic, sizeof magic) == sizeof magic && magic == MAGIC;
    tr_tally *tally = genuine ? map(fd) : NULL;
    close(fd);
    if (tally)
        atomic_fetch_add(&tally->processes, 1);
    return tally;
}

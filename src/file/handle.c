/* Opening, describing and closing files. */
#include "file/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/sized.h"

/* Nothing would be read differently in a smaller file for knowing that it is cold. */
#define MIN_VIEWED (4 * TR_MIB)

tailrace_status tr_file_new(const char *name, tailrace_file **file)
{
    tailrace_file *made = calloc(1, sizeof *made + strlen(name) + 1);
    if (!made)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a file");
    made->fd = -1;
    made->folder = -1;
    made->temporary = &made->own_temporary;
    atomic_init(&made->direct_fd, -1);
    atomic_init(&made->own_temporary.folder, -1);
    memcpy(made->name, name, strlen(name) + 1);
    *file = made;
    return TAILRACE_OK;
}

/* The kernel's own files have sizes that mean nothing. */
static bool is_synthetic(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 &&
           (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC);
}

/* No page is cached this far past a file's end, so a kernel that says otherwise is not telling. */
static bool hides_page_cache(const tailrace_file *file)
{
    const size_t beyond = tr_round_up(file->view_bytes, TR_GIB) + TR_GIB;
    void *page = mmap(NULL, 1, PROT_NONE, MAP_SHARED, file->fd, (off_t)beyond);
    if (page == MAP_FAILED)
        return false;
    unsigned char resident;
    const bool hides = mincore(page, 1, &resident) == 0 && (resident & 1);
    munmap(page, 1);
    return hides;
}

tailrace_status tr_file_inspect(tailrace_file *file)
{
    struct stat facts;
    const int flags = fcntl(file->fd, F_GETFL);
    if (flags < 0 || fstat(file->fd, &facts) != 0)
        return tr_fail_file(errno, file->name, "cannot open");
    if (S_ISDIR(facts.st_mode))
        return tr_fail_file(EISDIR, file->name, "cannot read");
    file->mode = facts.st_mode;
    file->readable = (flags & O_ACCMODE) != O_WRONLY;
    file->writable = (flags & O_ACCMODE) != O_RDONLY;

    /* Where writes append, their offsets are ignored. */
    const off_t base = lseek(file->fd, 0, SEEK_CUR);
    file->seekable =
        S_ISREG(facts.st_mode) && base >= 0 && !(flags & O_APPEND) && !is_synthetic(file->fd);
    if (!file->seekable)
        return TAILRACE_OK;
    file->base = (uint64_t)base;
    if (file->readable && (size_t)facts.st_size >= MIN_VIEWED) {
        void *view = mmap(NULL, (size_t)facts.st_size, PROT_NONE, MAP_SHARED, file->fd, 0);
        if (view != MAP_FAILED) {
            file->view = view;
            file->view_bytes = (size_t)facts.st_size;
            file->view_is_blind = hides_page_cache(file);
            file->read_lately = !tr_file_is_cold(file, file->view_bytes - 1 - file->base);
        }
    }
    return TAILRACE_OK;
}

bool tr_is_same_file(const struct stat *facts, int fd)
{
    struct stat other;
    return fstat(fd, &other) == 0 && facts->st_dev == other.st_dev && facts->st_ino == other.st_ino;
}

tailrace_status tr_file_deliver(tailrace_file *made, tailrace_status status, tailrace_file **file)
{
    if (status == TAILRACE_OK)
        *file = made;
    else
        tailrace_file_close(made);
    return status;
}

static tailrace_status adopt(tailrace_file *made, int fd, tailrace_file **file)
{
    made->fd = fd;
    return tr_file_deliver(
        made, fd >= 0 ? tr_file_inspect(made) : tr_fail_file(errno, made->name, "cannot open"),
        file);
}

/* Standard input is not opened anew: a socket cannot be, another user's pipe may not be, and a
 * named pipe whose writer has finished would wait for the next. */
static int open_to_read(const char *path)
{
    struct stat facts;
    if (stat(path, &facts) == 0 && (S_ISFIFO(facts.st_mode) || S_ISSOCK(facts.st_mode)) &&
        tr_is_same_file(&facts, STDIN_FILENO))
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    return open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
}

tailrace_status tailrace_file_open(const char *path, tailrace_file **file)
{
    TR_REQUIRE(path);
    TR_REQUIRE(file);
    tailrace_file *made;
    TR_TRY(tr_file_new(path, &made));
    return adopt(made, open_to_read(path), file);
}

tailrace_status tailrace_file_wrap(int descriptor, const char *name, tailrace_file **file)
{
    TR_REQUIRE(name);
    TR_REQUIRE(file);
    tailrace_file *made;
    TR_TRY(tr_file_new(name, &made));
    return adopt(made, fcntl(descriptor, F_DUPFD_CLOEXEC, 0), file);
}

void tailrace_file_close(tailrace_file *file)
{
    if (!file)
        return;
    tr_temporary_remove(file->temporary);
    if (file->view)
        munmap(file->view, file->view_bytes);
    const int descriptors[] = {file->fd, atomic_load(&file->direct_fd), file->folder};
    for (size_t i = 0; i < TR_COUNT_OF(descriptors); i++) {
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    }
    free(file);
}

void tr_file_mark_failed(tailrace_file *file)
{
    atomic_store(&file->spoilt, true);
}

tr_fd_path tr_file_path_of(int fd)
{
    tr_fd_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

tailrace_status tr_file_size(const tailrace_file *file, uint64_t *bytes)
{
    struct stat facts;
    if (fstat(file->fd, &facts) != 0)
        return tr_fail_file(errno, file->name, "cannot read");
    *bytes = tr_minus((size_t)facts.st_size, file->base);
    return TAILRACE_OK;
}

tailrace_status tailrace_file_describe(const tailrace_file *file, tailrace_file_info *info)
{
    TR_REQUIRE(file);
    TR_REQUIRE(info);
    tailrace_file_info ours = {
        .name = file->name,
        .seekable = file->seekable,
        .bytes = file->passed,
        .warm_bytes = atomic_load(&file->warm_bytes),
        .cold_bytes = atomic_load(&file->cold_bytes),
        .direct_bytes = atomic_load(&file->direct_bytes),
    };
    if (file->seekable)
        TR_TRY(tr_file_size(file, &ours.bytes));
    return TR_SIZED_WRITE(tailrace_file_info, &ours, info);
}

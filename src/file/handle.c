#include "file/handle.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/sized.h"

/* A smaller write is likely to share its pages with a later one. */
#define MIN_WRITEBACK TR_MIB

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

tailrace_status tr_file_inspect(tailrace_file *file)
{
    struct stat facts;
    const int flags = fcntl(file->fd, F_GETFL);
    if (flags < 0 || TEMP_FAILURE_RETRY(fstat(file->fd, &facts)) != 0)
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
    file->is_terminal = S_ISCHR(facts.st_mode) && isatty(file->fd);
    if (!file->seekable)
        return TAILRACE_OK;
    file->base = (uint64_t)base;
    file->opening_bytes = tr_minus((size_t)facts.st_size, file->base);
    if (file->readable)
        tr_cache_view_open(file->fd, (size_t)facts.st_size, &file->cache);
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

void tailrace_file_close(tailrace_file *file)
{
    if (!file)
        return;
    tr_temporary_remove(file->temporary);
    tr_cache_view_close(&file->cache);
    const int descriptors[] = {file->fd, atomic_load(&file->direct_fd), file->folder};
    for (size_t i = 0; i < TR_COUNT_OF(descriptors); i++) {
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    }
    free(file);
}

void tr_file_mark_failed(tailrace_file *file)
{
    atomic_store(&file->failed, true);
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
    if (TEMP_FAILURE_RETRY(fstat(file->fd, &facts)) != 0)
        return tr_fail_file(errno, file->name, "cannot read");
    *bytes = tr_minus((size_t)facts.st_size, file->base);
    return TAILRACE_OK;
}

bool tr_file_is_cold(const tailrace_file *file, uint64_t offset)
{
    return tr_cache_is_cold(&file->cache, file->base + offset);
}

/* A failure shows in the flush. */
void tr_file_start_writeback(const tailrace_file *file, uint64_t offset, size_t bytes)
{
    if ((file->will_flush || file->replaces) && file->seekable && bytes >= MIN_WRITEBACK)
        sync_file_range(file->fd, (off_t)(file->base + offset), (off_t)bytes,
                        SYNC_FILE_RANGE_WRITE);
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

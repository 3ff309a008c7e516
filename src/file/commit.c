/* Giving a created file its name.
 *
 * A file is flushed before any rename. Otherwise the disk could get the new name before the new
 * bytes, and a power cut would lose both files. The helpers that return a bool set errno. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "file/handle.h"

/* EINVAL comes from what cannot be flushed, such as a pipe. */
static bool flush(int fd)
{
    return TEMP_FAILURE_RETRY(fsync(fd)) == 0 || errno == EINVAL;
}

/* Network file systems report a failed write only when a descriptor is closed. */
static bool check_late_errors(int fd)
{
    const int duplicate = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return duplicate >= 0 && (close(duplicate) == 0 || (errno == EINTR && flush(fd)));
}

/* The kernel reports a lost write only once, so a second commit would take the file for whole. */
static bool finish_writes(tailrace_file *file, bool to_disk)
{
    if ((!to_disk || flush(file->fd)) && check_late_errors(file->fd))
        return true;
    if (errno != EMFILE)
        tr_file_mark_failed(file);
    return false;
}

static bool link_as(const tailrace_file *file, const char *name)
{
    return TEMP_FAILURE_RETRY(linkat(AT_FDCWD, tr_file_path_of(file->fd).text, file->folder, name,
                                     AT_SYMLINK_FOLLOW)) == 0;
}

static bool rename_into_place(const tailrace_file *file)
{
    return TEMP_FAILURE_RETRY(
               renameat(file->folder, file->temporary->name, file->folder, file->leaf)) == 0;
}

static bool publish_unnamed(tailrace_file *file, bool durable)
{
    /* The old file may have been removed or have appeared since, so the link decides. */
    const bool flush_first = durable || file->will_flush || file->replaces;
    if (!finish_writes(file, flush_first))
        return false;
    if (link_as(file, file->leaf))
        return true;
    /* A link cannot replace a file; only a rename can. */
    if (errno != EEXIST || (!flush_first && !finish_writes(file, true)))
        return false;
    if (link_as(file, tr_temporary_choose(file->temporary, file->folder)))
        return rename_into_place(file);
    tr_temporary_forget(file->temporary);
    return false;
}

static bool publish(tailrace_file *file, bool durable)
{
    if (atomic_load(&file->temporary->folder) < 0)
        return publish_unnamed(file, durable);
    if (strcmp(file->temporary->name, file->leaf) == 0) /* it was written in place */
        return finish_writes(file, durable);
    return finish_writes(file, true) && rename_into_place(file);
}

/* The file is flushed again for its count of links. A folder that may not be read cannot be opened
 * to flush it, so then its whole file system is flushed. */
static bool flush_name(const tailrace_file *file)
{
    if (!flush(file->fd))
        return false;
    const int folder =
        (int)TEMP_FAILURE_RETRY(openat(file->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0));
    if (folder < 0)
        return syncfs(file->fd) == 0;
    const bool flushed = flush(folder);
    const int number = errno;
    close(folder);
    errno = number;
    return flushed;
}

static tailrace_status commit_created(tailrace_file *file, bool durable)
{
    if (!atomic_load(&file->committed)) {
        if (!publish(file, durable))
            return tr_fail_file(errno, file->name, "cannot write");
        tr_temporary_forget(file->temporary);
        atomic_store(&file->committed, true);
    }
    if (!durable || flush_name(file))
        return TAILRACE_OK;
    tr_file_mark_failed(file);
    return tr_fail_file(errno, file->name, "has its name, but could not be flushed");
}

tailrace_status tailrace_file_commit(tailrace_file *file, bool durable)
{
    TR_REQUIRE(file);
    if (atomic_load(&file->failed))
        return tr_fail_file(EIO, file->name, "%s, as the work on it has failed",
                            atomic_load(&file->committed) ? "not flushed" : "not kept");
    if (file->folder >= 0)
        return commit_created(file, durable);
    if (!finish_writes(file, durable))
        return tr_fail_file(errno, file->name, "cannot write");
    /* Writes at offsets left the descriptor behind, and whoever shares it writes next. */
    if (file->is_stdout && file->seekable)
        lseek(file->fd, 0, SEEK_END);
    return TAILRACE_OK;
}

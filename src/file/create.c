/* New files, which get their name only when whole, or never. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/thread.h"
#include "file/file.h"

#define MAX_LINKS 40 /* as in the kernel */
#define NEW_FILE_MODE 0666
#define SCRATCH_MODE 0600

void tr_temporary_remove(tr_temporary *temporary)
{
    const int folder = atomic_load(&temporary->folder);
    if (folder >= 0)
        unlinkat(folder, temporary->name, 0);
    atomic_store(&temporary->folder, -1);
}

/* Call before the name is made, so that no signal falls in between. */
static const char *choose_temporary_name(tailrace_file *file)
{
    tr_temporary *temporary = file->temporary;
    snprintf(temporary->name, sizeof temporary->name, ".tailrace-%ld-%jx", syscall(SYS_gettid),
             (uintmax_t)tr_now_ns());
    atomic_store(&temporary->folder, file->folder);
    return temporary->name;
}

static tailrace_status cannot_write(const tailrace_file *file)
{
    return tr_fail_file(errno, file->name, "cannot write");
}

/* The helpers that return a bool set errno. */

static void leave_folder(tailrace_file *file)
{
    if (file->folder >= 0)
        close(file->folder);
    file->folder = -1;
}

/* `path` may be relative to the file's folder so far. */
static bool enter_folder(tailrace_file *file, const char *path)
{
    const int folder =
        openat(file->folder < 0 ? AT_FDCWD : file->folder, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return false;
    leave_folder(file);
    file->folder = folder;
    return true;
}

static bool move_to(tailrace_file *file, const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *leaf = slash ? slash + 1 : path;
    char folder_path[PATH_MAX];
    if (strlen(path) >= sizeof folder_path - 1 || strlen(leaf) > NAME_MAX || !*leaf) {
        errno = *leaf ? ENAMETOOLONG : ENOENT;
        return false;
    }
    snprintf(folder_path, sizeof folder_path, "%.*s.", (int)(leaf - path), path);
    memcpy(file->leaf, leaf, strlen(leaf) + 1);
    return enter_folder(file, folder_path);
}

/* Finds the name to replace, which need not exist. A link in proc/, as /dev/fd/3 is, stands for an
 * open file and not for a name: then there is no folder. */
static bool follow_links(tailrace_file *file, const char *path)
{
    char target[PATH_MAX];
    for (int links = 0; links <= MAX_LINKS; links++) {
        if (!move_to(file, path))
            return false;
        struct statfs system;
        if (fstatfs(file->folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC) {
            leave_folder(file);
            return true;
        }
        const ssize_t length = readlinkat(file->folder, file->leaf, target, sizeof target - 1);
        if (length < 0)
            return errno == EINVAL || errno == ENOENT;
        target[length] = '\0';
        path = target;
    }
    errno = ELOOP;
    return false;
}

/* An unnamed file vanishes even after SIGKILL. Naming it later takes proc/. */
static bool create_hidden(tailrace_file *file, mode_t mode)
{
    file->ours = true;
    file->fd = openat(file->folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
    if (file->fd >= 0 && access(tr_file_path_of(file->fd).text, F_OK) == 0)
        return true;
    if (file->fd >= 0)
        close(file->fd);

    file->fd = openat(file->folder, choose_temporary_name(file),
                      O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
    if (file->fd < 0)
        atomic_store(&file->temporary->folder, -1);
    return file->fd >= 0;
}

static bool create_replacement(tailrace_file *file, const struct stat *old)
{
    /* Renaming would get past a file that its owner has made read-only. */
    if (faccessat(file->folder, file->leaf, W_OK, AT_EACCESS) != 0 ||
        !create_hidden(file, old->st_mode & S_IRWXU))
        return false;
    /* Only root may give a file away, and some file systems have neither owners nor modes. The
     * old group's rights do not pass to another. */
    const bool same_group = fchown(file->fd, old->st_uid, old->st_gid) == 0 ||
                            fchown(file->fd, (uid_t)-1, old->st_gid) == 0;
    fchmod(file->fd, old->st_mode & (same_group ? ACCESSPERMS : S_IRWXU | S_IRWXO));
    return true;
}

static bool create_at(tailrace_file *file, const char *path, int source)
{
    struct stat old;
    if (stat(path, &old) != 0) {
        if (errno != ENOENT || !follow_links(file, path))
            return false;
        errno = ENOENT;
        return file->folder >= 0 && create_hidden(file, NEW_FILE_MODE);
    }
    if (S_ISREG(old.st_mode) && !follow_links(file, path))
        return false;
    if (file->folder >= 0) {
        file->replaces_source = tr_is_same_file(&old, source);
        return create_replacement(file, &old);
    }
    /* Opened anew, a file that the shell appends to would be truncated. */
    file->is_stdout = !S_ISCHR(old.st_mode) && tr_is_same_file(&old, STDOUT_FILENO);
    if (file->is_stdout)
        file->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    else if (S_ISREG(old.st_mode) && tr_is_same_file(&old, source))
        errno = EBUSY;
    else
        file->fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOCTTY);
    return file->fd >= 0;
}

tailrace_status tr_file_create(const char *path, int source, tr_temporary *temporary,
                               tailrace_file **file)
{
    tailrace_file *made;
    TR_TRY(tr_file_new(path, &made));
    if (temporary)
        made->temporary = temporary;
    return tr_file_deliver(
        made, create_at(made, path, source) ? tr_file_inspect(made) : cannot_write(made), file);
}

tailrace_status tailrace_file_create(const char *path, tailrace_file **file)
{
    TR_REQUIRE(path);
    TR_REQUIRE(file);
    return tr_file_create(path, -1, NULL, file);
}

tailrace_status tailrace_file_create_scratch(const char *folder, tailrace_file **file)
{
    TR_REQUIRE(folder);
    TR_REQUIRE(file);
    char name[PATH_MAX];
    snprintf(name, sizeof name, "a temporary file in %s", folder);
    tailrace_file *made;
    TR_TRY(tr_file_new(name, &made));
    const bool created = enter_folder(made, folder) && create_hidden(made, SCRATCH_MODE);
    const tailrace_status status = created ? tr_file_inspect(made) : cannot_write(made);
    tr_temporary_remove(made->temporary);
    leave_folder(made);

    return tr_file_deliver(made, status, file);
}

tailrace_status tailrace_file_reserve(tailrace_file *file, uint64_t bytes)
{
    TR_REQUIRE(file);
    errno = EFBIG;
    if (bytes <= INT64_MAX && (!file->ours || bytes == 0 ||
                               fallocate(file->fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)bytes) == 0))
        return TAILRACE_OK;
    /* Any other error means that this file system cannot tell in advance. */
    return errno == ENOSPC || errno == EDQUOT || errno == EFBIG ? cannot_write(file) : TAILRACE_OK;
}

/* Network file systems report a failed write only when a descriptor is closed. */
static bool flush(const tailrace_file *file, bool durable)
{
    if (durable && fdatasync(file->fd) != 0 && errno != EINVAL)
        return false;
    const int twin = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
    return twin >= 0 && close(twin) == 0;
}

static bool link_as(const tailrace_file *file, const char *name)
{
    return linkat(AT_FDCWD, tr_file_path_of(file->fd).text, file->folder, name,
                  AT_SYMLINK_FOLLOW) == 0;
}

static bool publish(tailrace_file *file)
{
    tr_temporary *temporary = file->temporary;
    if (atomic_load(&temporary->folder) < 0) {
        if (link_as(file, file->leaf))
            return true;
        /* A link cannot replace a file; only a rename can. */
        if (errno != EEXIST)
            return false;
        if (!link_as(file, choose_temporary_name(file))) {
            atomic_store(&temporary->folder, -1);
            return false;
        }
    }
    if (renameat(file->folder, temporary->name, file->folder, file->leaf) != 0)
        return false;
    atomic_store(&temporary->folder, -1);
    return true;
}

tailrace_status tailrace_file_commit(tailrace_file *file, bool durable)
{
    TR_REQUIRE(file);
    if (atomic_load(&file->spoilt))
        return tr_fail_file(EIO, file->name, "not kept, as a write to it has failed");
    if (!flush(file, durable || file->replaces_source) || (file->folder >= 0 && !publish(file)))
        return cannot_write(file);
    leave_folder(file);
    /* Writes at offsets left the descriptor behind, and whoever shares it writes next. */
    if (file->is_stdout && file->seekable)
        lseek(file->fd, 0, SEEK_END);
    return TAILRACE_OK;
}

#include "file/create.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/size.h"
#include "file/handle.h"
#include "file/permissions.h"
#include "file/pipe.h"

#define MAX_LINKS 40 /* as in the kernel */
#define NEW_FILE_MODE 0666
#define PRIVATE_MODE 0600

static tailrace_status cannot_write(const tailrace_file *file)
{
    return tr_fail_file(errno, file->name, "cannot write");
}

/* The helpers that return a bool set errno. */

static int open_in(int folder, const char *path, int flags, mode_t mode)
{
    return (int)TEMP_FAILURE_RETRY(openat(folder, path, flags | O_CLOEXEC, mode));
}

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
        open_in(file->folder < 0 ? AT_FDCWD : file->folder, path, O_PATH | O_DIRECTORY, 0);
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

/* Finds the name to replace, which need not exist. A link in /proc, as /dev/fd/3 is, stands for an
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
        const ssize_t length =
            TEMP_FAILURE_RETRY(readlinkat(file->folder, file->leaf, target, sizeof target - 1));
        if (length < 0)
            return errno == EINVAL || errno == ENOENT;
        target[length] = '\0';
        path = target;
    }
    errno = ELOOP;
    return false;
}

/* An unnamed file vanishes even after SIGKILL. Naming it later takes /proc. */
static bool create_unnamed(tailrace_file *file, mode_t mode)
{
    file->fd = open_in(file->folder, ".", O_TMPFILE | O_RDWR, mode);
    if (file->fd >= 0 && access(tr_file_path_of(file->fd).text, F_OK) != 0) {
        close(file->fd);
        file->fd = -1;
    }
    return file->fd >= 0;
}

static bool create_under_temporary_name(tailrace_file *file, mode_t mode)
{
    const char *name = tr_temporary_choose(file->temporary, file->folder);
    file->fd = open_in(file->folder, name, O_CREAT | O_EXCL | O_RDWR, mode);
    if (file->fd < 0)
        tr_temporary_forget(file->temporary);
    return file->fd >= 0;
}

static bool create_private(tailrace_file *file)
{
    file->ours = true;
    return create_unnamed(file, PRIVATE_MODE) || create_under_temporary_name(file, PRIVATE_MODE);
}

/* For a mount that cannot rename. Those are object stores, which also take writes only in order. So
 * the file is opened to append, and is then written as a pipe is. */
static bool create_in_place(tailrace_file *file)
{
    file->fd =
        open_in(file->folder, file->leaf, O_CREAT | O_EXCL | O_WRONLY | O_APPEND, NEW_FILE_MODE);
    if (file->fd >= 0)
        tr_temporary_adopt(file->temporary, file->folder, file->leaf);
    return file->fd >= 0;
}

static bool create_new(tailrace_file *file)
{
    if (!follow_links(file, file->name))
        return false;
    errno = ENOENT;
    if (file->folder < 0)
        return false;
    file->ours = true;
    if (create_unnamed(file, NEW_FILE_MODE))
        return true;
    int refusal;
    return tr_temporary_try_rename(file->temporary, file->folder, &refusal) &&
           (refusal ? create_in_place(file) : create_under_temporary_name(file, NEW_FILE_MODE));
}

/* Returns -1 if it cannot be told. The device number would not do: a bind mount may share its
 * folder's, and a plain file on overlayfs may not. */
static long mount_of(int folder, const char *name)
{
    const int fd = open_in(folder, name, O_PATH, 0);
    if (fd < 0)
        return -1;
    char path[sizeof "/proc/self/fdinfo/-2147483648"];
    char text[256] = "";
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", fd);
    const int info = open_in(AT_FDCWD, path, O_RDONLY, 0);
    const char *field =
        info >= 0 && read(info, text, sizeof text - 1) > 0 ? strstr(text, "mnt_id:") : NULL;
    if (info >= 0)
        close(info);
    close(fd);
    return field ? strtol(field + strlen("mnt_id:"), NULL, 10) : -1;
}

static bool is_mount_point(const tailrace_file *file)
{
    const long own = mount_of(file->folder, file->leaf);
    const long folders = mount_of(file->folder, ".");
    return own >= 0 && folders >= 0 && own != folders;
}

/* Finds out before the work whether the rename at its end would be refused. Writing over the old
 * file instead would lose it in a crash, so that is left to the user. */
static tailrace_status check_replaceable(tailrace_file *file)
{
    /* Renaming would get past a file that its owner has made read-only. */
    if (TEMP_FAILURE_RETRY(faccessat(file->folder, file->leaf, W_OK, AT_EACCESS)) != 0)
        return cannot_write(file);
    if (is_mount_point(file))
        return tr_fail_file(
            EBUSY, file->name,
            "cannot safely replace a file that is a mount point; mount its folder instead");
    /* This cannot remove a file, but first checks the right to, as a rename does. */
    if (unlinkat(file->folder, file->leaf, AT_REMOVEDIR) != 0 && errno == EPERM)
        return tr_fail_file(
            EPERM, file->name,
            "cannot replace a file that is append-only, or another user's in a sticky folder");
    int refusal;
    if (!tr_temporary_try_rename(file->temporary, file->folder, &refusal))
        return cannot_write(file);
    if (refusal)
        return tr_fail_file(refusal, file->name,
                            "cannot safely replace a file where there is no rename; remove it "
                            "first, or use another name");
    return TAILRACE_OK;
}

static tailrace_status create_replacement(tailrace_file *file, const struct stat *old)
{
    TR_TRY(check_replaceable(file));
    file->replaces = true;
    return create_private(file) && tr_permissions_copy(file->name, old, file->fd)
               ? TAILRACE_OK
               : cannot_write(file);
}

/* Whether the path led to one of our descriptors that appends, as /dev/fd/3 does after `3>>log`. */
static bool is_appended_to(const tailrace_file *file, const struct stat *old)
{
    size_t fd;
    return tr_parse_count(file->leaf, &fd) && fd <= INT_MAX && tr_is_same_file(old, (int)fd) &&
           fcntl((int)fd, F_GETFL) & O_APPEND;
}

/* For a pipe, a device, or a file that is named by its descriptor. */
static tailrace_status open_existing(tailrace_file *file, const struct stat *old, int source,
                                     tr_meter *meter)
{
    /* Opened anew, a file that the shell appends to would be truncated. */
    file->is_stdout = !S_ISCHR(old->st_mode) && tr_is_same_file(old, STDOUT_FILENO);
    if (file->is_stdout)
        file->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    else if (S_ISFIFO(old->st_mode))
        return tr_pipe_open_to_write(file, meter);
    else if (S_ISREG(old->st_mode) && tr_is_same_file(old, source))
        errno = EBUSY;
    else if (is_appended_to(file, old))
        file->fd = open_in(AT_FDCWD, file->name, O_WRONLY | O_APPEND, 0);
    else
        file->fd =
            open_in(AT_FDCWD, file->name,
                    O_WRONLY | O_TRUNC | O_NOCTTY | (S_ISCHR(old->st_mode) ? O_NONBLOCK : 0), 0);
    return file->fd >= 0 ? TAILRACE_OK : cannot_write(file);
}

static tailrace_status open_descriptor(tailrace_file *file, int source, tr_meter *meter)
{
    struct stat old;
    if (TEMP_FAILURE_RETRY(stat(file->name, &old)) != 0)
        return errno == ENOENT && create_new(file) ? TAILRACE_OK : cannot_write(file);
    if (S_ISREG(old.st_mode) && !follow_links(file, file->name))
        return cannot_write(file);
    if (file->folder < 0)
        return open_existing(file, &old, source, meter);
    file->replaces_source = tr_is_same_file(&old, source);
    return create_replacement(file, &old);
}

static tailrace_status create(const char *path, int source, tr_temporary *temporary,
                              tr_meter *meter, tailrace_file **file)
{
    tailrace_file *made;
    TR_TRY(tr_file_new(path, &made));
    if (temporary)
        made->temporary = temporary;
    const tailrace_status status = open_descriptor(made, source, meter);
    return tr_file_deliver(made, status == TAILRACE_OK ? tr_file_inspect(made) : status, file);
}

tailrace_status tr_file_create(const char *path, int source, tr_temporary *temporary,
                               tailrace_file **file)
{
    return create(path, source, temporary, NULL, file);
}

tailrace_status tr_file_create_watched(const char *path, tailrace_progress *progress, void *user,
                                       tailrace_file **file)
{
    return create(path, -1, NULL, &(tr_meter){.progress = progress, .user = user}, file);
}

tailrace_status tailrace_file_create(const char *path, tailrace_file **file)
{
    TR_REQUIRE(path);
    TR_REQUIRE(file);
    return create(path, -1, NULL, NULL, file);
}

tailrace_status tailrace_file_create_scratch(const char *folder, tailrace_file **file)
{
    TR_REQUIRE(folder);
    TR_REQUIRE(file);
    char name[PATH_MAX];
    snprintf(name, sizeof name, "a temporary file in %s", folder);
    tailrace_file *made;
    TR_TRY(tr_file_new(name, &made));
    const bool created = enter_folder(made, folder) && create_private(made);
    const tailrace_status status = created ? tr_file_inspect(made) : cannot_write(made);
    tr_temporary_remove(made->temporary);
    leave_folder(made);

    return tr_file_deliver(made, status, file);
}

tailrace_status tailrace_file_reserve(tailrace_file *file, uint64_t bytes)
{
    TR_REQUIRE(file);
    errno = EFBIG;
    if (bytes <= INT64_MAX && (!file->ours || atomic_load(&file->committed) || bytes == 0 ||
                               fallocate(file->fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)bytes) == 0))
        return TAILRACE_OK;
    /* Any other error means that this file system cannot tell in advance. */
    return errno == ENOSPC || errno == EDQUOT || errno == EFBIG ? cannot_write(file) : TAILRACE_OK;
}

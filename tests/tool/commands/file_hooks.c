/* Preloaded into the command, this cuts the file SHRINK_FILE to SHRINK_TO bytes just before the
 * first read that would go past them. It also notes each flush on standard error. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static void shrink_before_read(int fd, off_t offset, size_t bytes)
{
    const char *path = getenv("SHRINK_FILE");
    const char *size = getenv("SHRINK_TO");
    struct stat opened;
    struct stat named;
    if (path && size && fstat(fd, &opened) == 0 && stat(path, &named) == 0 &&
        opened.st_dev == named.st_dev && opened.st_ino == named.st_ino) {
        const off_t end = strtol(size, NULL, 10);
        if (offset + (off_t)bytes > end && truncate(path, end) != 0)
            abort();
    }
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
ssize_t pread(int fd, void *dst, size_t bytes, off_t offset)
{
    shrink_before_read(fd, offset, bytes);
    return syscall(SYS_pread64, fd, dst, bytes, offset);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): as above */
ssize_t read(int fd, void *dst, size_t bytes)
{
    shrink_before_read(fd, lseek(fd, 0, SEEK_CUR), bytes);
    return syscall(SYS_read, fd, dst, bytes);
}

int fsync(int fd)
{
    (void)fputs("flush\n", stderr);
    return (int)syscall(SYS_fsync, fd);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): as above */
int fdatasync(int fd)
{
    return fsync(fd);
}

#include "file/open.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "file/handle.h"

static tailrace_status adopt(tailrace_file *made, int fd, tailrace_file **file)
{
    made->fd = fd;
    return tr_file_deliver(
        made, fd >= 0 ? tr_file_inspect(made) : tr_fail_file(errno, made->name, "cannot open"),
        file);
}

static int open_to_read(tailrace_file *file, bool blocking)
{
    struct stat facts;
    if (TEMP_FAILURE_RETRY(stat(file->name, &facts)) != 0)
        return -1;
    /* Standard input is not opened anew: a socket cannot be, another user's pipe may not be, and a
     * FIFO whose writer has finished would wait for the next. */
    if ((S_ISFIFO(facts.st_mode) || S_ISSOCK(facts.st_mode)) &&
        tr_is_same_file(&facts, STDIN_FILENO))
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);

    /* The first read waits for a FIFO's writer instead, where a callback can end the wait. */
    const bool may_wait = S_ISFIFO(facts.st_mode) || S_ISCHR(facts.st_mode);
    const int flags = may_wait && !blocking ? O_NONBLOCK : 0;
    file->awaits_writer = S_ISFIFO(facts.st_mode) && !blocking;
    return (int)TEMP_FAILURE_RETRY(open(file->name, flags | O_RDONLY | O_CLOEXEC | O_NOCTTY));
}

tailrace_status tailrace_file_open(const char *path, tailrace_file **file)
{
    TR_REQUIRE(path);
    TR_REQUIRE(file);
    tailrace_file *made;
    TR_TRY(tr_file_new(path, &made));
    return adopt(made, open_to_read(made, false), file);
}

tailrace_status tr_file_open_blocking(const char *path, tailrace_file **file)
{
    tailrace_file *made;
    TR_TRY(tr_file_new(path, &made));
    return adopt(made, open_to_read(made, true), file);
}

tailrace_status tailrace_file_wrap(int descriptor, const char *name, tailrace_file **file)
{
    TR_REQUIRE(name);
    TR_REQUIRE(file);
    tailrace_file *made;
    TR_TRY(tr_file_new(name, &made));
    return adopt(made, fcntl(descriptor, F_DUPFD_CLOEXEC, 0), file);
}

#include "file/temporary.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/thread.h"

static void make_name(char *name, size_t capacity, const char *suffix)
{
    snprintf(name, capacity, ".tailrace-%ld-%jx%s", syscall(SYS_gettid), (uintmax_t)tr_now_ns(),
             suffix);
}

const char *tr_temporary_choose(tr_temporary *temporary, int folder)
{
    make_name(temporary->name, sizeof temporary->name, "");
    atomic_store(&temporary->folder, folder);
    return temporary->name;
}

void tr_temporary_adopt(tr_temporary *temporary, int folder, const char *name)
{
    snprintf(temporary->name, sizeof temporary->name, "%s", name);
    atomic_store(&temporary->folder, folder);
}

void tr_temporary_forget(tr_temporary *temporary)
{
    atomic_store(&temporary->folder, -1);
    temporary->trial_name[0] = '\0';
}

void tr_temporary_remove(tr_temporary *temporary)
{
    const int folder = atomic_load(&temporary->folder);
    if (folder >= 0 && temporary->trial_name[0])
        TEMP_FAILURE_RETRY(unlinkat(folder, temporary->trial_name, 0));
    if (folder >= 0)
        TEMP_FAILURE_RETRY(unlinkat(folder, temporary->name, 0));
    tr_temporary_forget(temporary);
}

/* The file is closed first: on some object stores, an open file does not survive a rename. */
bool tr_temporary_try_rename(tr_temporary *temporary, int folder, int *refusal)
{
    make_name(temporary->trial_name, sizeof temporary->trial_name, "-trial");
    const char *name = tr_temporary_choose(temporary, folder);
    const int fd = (int)TEMP_FAILURE_RETRY(openat(
        folder, temporary->trial_name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (fd < 0) {
        tr_temporary_forget(temporary);
        return false;
    }
    close(fd);
    *refusal =
        TEMP_FAILURE_RETRY(renameat(folder, temporary->trial_name, folder, name)) ? errno : 0;
    tr_temporary_remove(temporary);
    return true;
}

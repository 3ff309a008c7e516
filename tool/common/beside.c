#include "tool/common/beside.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tool/common/cli.h"

/* From the command's folder: where cmake/Layout.cmake says, and as in the build tree. */
static const char *const library_folders[] = {TR_LIBDIR_FROM_BINDIR, "../lib"};

bool tr_beside_find(const char *name, char path[PATH_MAX])
{
    char folder[PATH_MAX];
    if (!realpath("/proc/self/exe", folder))
        return TR_CLI_FAIL(name, "cannot be found without /proc/self/exe: %s", strerror(errno));
    *strrchr(folder, '/') = '\0';

    for (size_t i = 0; i < TR_COUNT_OF(library_folders); i++) {
        char guess[PATH_MAX];
        int length = snprintf(guess, sizeof guess, "%s/%s/%s", folder, library_folders[i], name);
        if (length < (int)sizeof guess && realpath(guess, path))
            return true;
    }
    return TR_CLI_FAIL(name, "is not installed in %s/%s", folder, library_folders[0]);
}

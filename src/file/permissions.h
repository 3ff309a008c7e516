/* Gives a new file the owner, mode, ACL and extended attributes of the one that it replaces. */
#ifndef TR_FILE_PERMISSIONS_H
#define TR_FILE_PERMISSIONS_H

#include <stdbool.h>
#include <sys/stat.h>

/* The new file must be open to its owner alone so far. What cannot be kept is left out in such a
 * way that nobody gains access. Returns false, with errno, only for want of memory. */
bool tr_permissions_copy(const char *old_path, const struct stat *old, int fd);

#endif

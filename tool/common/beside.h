/* Files that are installed with the command, wherever the tree has been put or moved. */
#ifndef TR_TOOL_COMMON_BESIDE_H
#define TR_TOOL_COMMON_BESIDE_H

#include <limits.h>
#include <stdbool.h>

/* Gives the absolute path of `name`, which is relative to the folder of libraries: lib/ in the
 * build tree, CMAKE_INSTALL_LIBDIR once installed. Reports a failure. */
bool tr_beside_find(const char *name, char path[PATH_MAX]);

#endif

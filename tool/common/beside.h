/* Files that are installed with the command, wherever the tree has been put or moved. */
#ifndef TR_TOOL_COMMON_BESIDE_H
#define TR_TOOL_COMMON_BESIDE_H

#include <limits.h>
#include <stdbool.h>

/* Gives the absolute path of `name` in the command's folder of libraries. Reports a failure. */
bool tr_beside_find(const char *name, char path[PATH_MAX]);

#endif

#ifndef TR_TENSORS_FOLDER_H
#define TR_TENSORS_FOLDER_H

#include <limits.h>

#include <tailrace/status.h>

/* If `*path` is a folder, points it at `chosen`: the file that transformers or diffusers would load
 * from there, or else its only file of tensors. A tie is refused, with a list of the choices. */
tailrace_status tr_folder_resolve(const char **path, char chosen[PATH_MAX]);

#endif

#ifndef TR_TENSORS_FOLDER_H
#define TR_TENSORS_FOLDER_H

#include <limits.h>

#include <tailrace/status.h>

/* The path of the file that transformers or diffusers would load from a folder, or else of its only
 * file of tensors. A tie is refused, with a list of the choices. */
tailrace_status tr_folder_choose(const char *folder, char path[PATH_MAX]);

#endif

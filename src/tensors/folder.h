#ifndef TR_TENSORS_FOLDER_H
#define TR_TENSORS_FOLDER_H

#include <limits.h>

#include <tailrace/status.h>

/* The path of the file that stands for a model's folder. Where that would be a guess, refuses. */
tailrace_status tr_folder_choose(const char *folder, char path[PATH_MAX]);

#endif

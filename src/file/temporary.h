/* The name that a created file has before it is committed. A signal handler may remove it. */
#ifndef TR_FILE_TEMPORARY_H
#define TR_FILE_TEMPORARY_H

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef struct tr_temporary {
    atomic_int folder; /* -1 while there is no such name */
    char name[NAME_MAX + 1];
    char trial_name[64]; /* empty, except during tr_temporary_try_rename */
} tr_temporary;

/* Returns a new, hidden name. Call it before the name is made, so that no signal falls between. */
const char *tr_temporary_choose(tr_temporary *temporary, int folder);

/* Takes on a name that exists. */
void tr_temporary_adopt(tr_temporary *temporary, int folder, const char *name);

/* For a name that could not be made, or that is to stay. */
void tr_temporary_forget(tr_temporary *temporary);

/* Safe in a signal handler. */
void tr_temporary_remove(tr_temporary *temporary);

/* Renames an empty file in the folder, and removes it. Returns false, with errno, if the file could
 * not be made. Otherwise `refusal` is the errno of the rename, or 0. */
bool tr_temporary_try_rename(tr_temporary *temporary, int folder, int *refusal);

#endif

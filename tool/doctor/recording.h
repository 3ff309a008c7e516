/* Runs a command, and all that it starts, under the recorder. */
#ifndef TR_TOOL_DOCTOR_RECORDING_H
#define TR_TOOL_DOCTOR_RECORDING_H

#include <limits.h>

#include "tool/common/child.h"

typedef struct tr_recording {
    tr_child_end end;
    char folder[PATH_MAX]; /* new, and removed again if it stays empty */
    char **traces;         /* their paths */
    size_t trace_count;
} tr_recording;

/* With `spare_stdout`, what the command prints there goes to standard error. False if the command
 * was not started, with the cause reported and `end.status` set. */
bool tr_recording_run(char *const *command, bool spare_stdout, tr_recording *recording);

void tr_recording_free(tr_recording *recording);

#endif

/* Runs a user's command so that whoever started `tailrace` sees no difference: the same streams,
 * signals and exit status. */
#ifndef TR_TOOL_COMMON_CHILD_H
#define TR_TOOL_COMMON_CHILD_H

#include <stdbool.h>
#include <stddef.h>

/* As shells have them. */
enum {
    TR_EXIT_CANNOT_RUN = 126,
    TR_EXIT_NOT_FOUND = 127,
};

typedef struct tr_child_variable {
    const char *name;
    const char *value;
} tr_child_variable;

typedef struct tr_child {
    char *const *argv;                  /* ends with NULL; argv[0] is looked up in PATH */
    const tr_child_variable *variables; /* set on top of this process's environment */
    size_t variable_count;
} tr_child;

typedef struct tr_child_end {
    bool started; /* if not, the cause has been reported */
    int status;   /* as a shell would give it: 128 plus the signal, if one ended the command */
    int signal;   /* or 0 */
} tr_child_end;

/* Turns this process into the command. Returns only if that fails, with the cause reported and the
 * status to exit with. */
int tr_child_become(const tr_child *child);

/* Runs the command to its end, passing on the signals that this process is sent. If this process is
 * killed outright, so is the command. The caller must have no other thread. */
tr_child_end tr_child_run(const tr_child *child);

/* The last step of a subcommand: flushes the streams and dies of the signal that ended the command,
 * or else returns the status to exit with. */
int tr_child_end_alike(tr_child_end end);

#endif

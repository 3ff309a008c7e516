/* A file that appears under its name only when whole. Until then an older one stays as it was,
 * whatever ends the process. Pipes and devices cannot be replaced, and are written directly.
 *
 * One output may be open at a time. A call that returns false has said why, unless the reader of
 * a pipe has left. */
#ifndef TR_TOOL_COMMON_OUTPUT_H
#define TR_TOOL_COMMON_OUTPUT_H

#include <tailrace/file.h>

typedef struct tr_output {
    const char *name; /* for messages */
    tailrace_file *file;
    uint64_t offset; /* where tr_output_write goes on */
    bool is_stdout;  /* so that a report must go elsewhere */
    bool durable;    /* the commit waits until the file and its name are on the disk */
} tr_output;

/* "-" is standard output. Otherwise it is as tailrace_file_create.
 * `input_fd` is what the output is made from, or -1. */
bool tr_output_open(const char *path, int input_fd, tr_output *output);

/* Claims room for the whole file, so that a full disk shows before the work and not after. */
bool tr_output_reserve(tr_output *output, size_t bytes);

bool tr_output_write(tr_output *output, const void *data, size_t bytes);

/* As tr_cli_check, for a call whose message names its file. */
bool tr_output_check(tailrace_status status);

/* Gives the file its name. */
bool tr_output_commit(tr_output *output);

/* Drops a file that was not committed. */
void tr_output_close(tr_output *output);

#endif

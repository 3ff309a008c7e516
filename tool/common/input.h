/* A file or a pipe that is read from start to end. A call that returns false has said why. */
#ifndef TR_TOOL_COMMON_INPUT_H
#define TR_TOOL_COMMON_INPUT_H

#include <tailrace/file.h>

typedef struct tr_input {
    const char *name; /* for messages */
    tailrace_file *file;
    int fd;       /* the file's */
    bool is_file; /* its size is known, and it can be read at any offset */
    bool spooled; /* it was a pipe, which may have had more than `size` */
    size_t size;
    size_t offset;
} tr_input;

/* "-" is standard input. */
bool tr_input_open(const char *path, tr_input *input);
void tr_input_close(tr_input *input);

/* Reads the next `bytes`, or fewer if the input ends. A file that has shrunk is an error. */
bool tr_input_read(tr_input *input, void *dst, size_t bytes, size_t *got);

/* Replaces a pipe by a file with no name that holds its rest, as far as one byte past `expected`.
 * The file is in `folder`, or in memory if that is NULL, and grows only as data comes. */
bool tr_input_spool(tr_input *input, size_t expected, const char *folder, size_t memory_bytes);

#endif

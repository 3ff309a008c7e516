/* A file or a pipe that is read from start to end. A call that returns false has said why. */
#ifndef TR_CLI_INPUT_H
#define TR_CLI_INPUT_H

#include <tailrace/file.h>

typedef struct tr_input {
    const char *name; /* for messages */
    tailrace_file *file;
    int fd;       /* the file's */
    bool is_file; /* its size is known, and it can be read at any offset */
    size_t size;
    size_t offset;

    size_t rest_bytes;
    char *memory; /* a mapping that holds the rest, or NULL */
    size_t memory_bytes;
} tr_input;

/* "-" is standard input. */
bool tr_input_open(const char *path, tr_input *input);
void tr_input_close(tr_input *input);

/* Reads the next `bytes`, or fewer if the input ends. */
bool tr_input_read(tr_input *input, void *dst, size_t bytes, size_t *got);

/* Sets `rest_bytes` to how much is left. A pipe must be read to tell: it is kept in memory that
 * grows only as data comes, and is read no further than one byte past `expected`. */
bool tr_input_measure_rest(tr_input *input, size_t expected);

/* Brings what was measured into memory: into `place` unless that is NULL, or else into memory
 * that lasts until the input is closed, and that the caller may change. */
bool tr_input_load_rest(tr_input *input, void *place, void **rest);

#endif

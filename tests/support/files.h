/* Files for tests, in a folder that is the working directory and goes with the process. */
#ifndef TR_TESTS_FILES_H
#define TR_TESTS_FILES_H

#include "support/support.h"

void enter_scratch_folder(void);

void write_file(const char *path, const void *data, size_t bytes);
void assert_file_holds(const char *path, const void *expected, size_t bytes);

tailrace_file *open_file(const char *path);
tailrace_file *create_file(const char *path);
tailrace_file_info describe_file(const tailrace_file *file);

/* The reading end of a pipe that a thread fills with a copy of the data, and then closes. */
tailrace_file *pipe_of(const void *data, size_t bytes);

/* A pipe that a thread drains, until it is closed. */
typedef struct drain drain;
drain *drain_open(size_t capacity, tailrace_file **writing_end);
void assert_drained(drain *closed, const void *expected, size_t bytes);

#endif

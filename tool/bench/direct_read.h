/* What the storage can do: threads that read a file with O_DIRECT, and throw the bytes away. */
#ifndef TR_TOOL_BENCH_DIRECT_READ_H
#define TR_TOOL_BENCH_DIRECT_READ_H

#include <stdbool.h>
#include <stddef.h>

typedef struct tr_direct_read {
    size_t threads;
    size_t block_bytes;
} tr_direct_read;

/* Whether the file's file system has direct I/O. */
bool tr_direct_read_works(const char *path);

/* Both read the first `bytes` of the file, and report their failure. */
bool tr_direct_read_run(tr_direct_read way, const char *path, size_t bytes);
bool tr_direct_read_find_best(const char *path, size_t bytes, tr_direct_read *best);

#endif

/* What any sort of a file on a GPU must do, each in the fastest way that we know. These are for a
 * process that then ends, and report their own failures. */
#ifndef TR_TOOL_BENCH_SORT_FLOOR_H
#define TR_TOOL_BENCH_SORT_FLOOR_H

#include <stdbool.h>
#include <stddef.h>

/* Starts CUDA, and reads the file onto the device. */
bool tr_floor_start_and_read(const char *path, size_t bytes);

/* Fills an empty file by write() or, with every thread, through a mapping. Neither waits for the
 * disk. `bytes` is a whole number of huge pages. */
bool tr_floor_write(int fd, size_t bytes, bool mapped);

#endif

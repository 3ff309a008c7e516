/* What the suites that use files share. */
#ifndef TR_TOOL_BENCH_STORAGE_H
#define TR_TOOL_BENCH_STORAGE_H

#include <tailrace/file.h>

/* Where their files go. */
const char *tr_bench_folder(void);

/* Drops a file that is on the disk from the page cache. False if it stays there. */
bool tr_bench_evict(const tailrace_file *file);

#endif

/* A snapshot of any file, for the library's own fronts. */
#ifndef TR_SNAPSHOT_SNAPSHOT_H
#define TR_SNAPSHOT_SNAPSHOT_H

#include <tailrace/snapshot.h>

#include "snapshot/capture.h"

/* As tailrace_snapshot_start, for a file that is the parts' elements in C order, end to end. */
tailrace_status tr_snapshot_start(const char *path, const tr_snapshot_part *parts, size_t count,
                                  const tailrace_snapshot_options *options,
                                  tailrace_snapshot **snapshot);

#endif

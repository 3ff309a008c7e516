/* An open file of tensors, or a checkpoint's shards. Only reading and loading start CUDA. */
#ifndef TR_TENSORS_TENSORS_H
#define TR_TENSORS_TENSORS_H

#include <tailrace/file.h>
#include <tailrace/tensors.h>

#include "file/arrays.h"
#include "formats/catalog.h"

struct tailrace_tensors {
    tailrace_format format;
    TR_LIST(tailrace_file *) files;
    tr_catalog catalog;
    size_t swap_unit; /* of a big-endian .npy file: see tr_npy_swap_unit */
};

/* As tailrace_tensors_open. While a pipe keeps it waiting, `progress` is asked ten times a second
 * whether to go on, with counts of 0. It may be NULL. */
tailrace_status tr_tensors_open_watched(const char *path, tailrace_progress *progress, void *user,
                                        tailrace_tensors **tensors);

/* Refuses an index past the last tensor. */
tailrace_status tr_tensors_at(const tailrace_tensors *tensors, size_t index,
                              const tr_stored_tensor **stored);

/* Where the tensor lies: its file, which is open as long as `tensors` is, and its offset there. The
 * result reads all of it to `dst`, as one element. */
tr_file_array tr_tensors_whole(const tailrace_tensors *tensors, const tr_stored_tensor *stored,
                               void *dst);

/* How much of a tensor to take at a time when it must pass through host memory. No element that
 * needs swapping straddles two such parts. */
#define TR_TENSORS_PART_BYTES ((size_t)24 << 20)

/* Reads one such part into ordinary memory, in the byte order that callers get. */
tailrace_status tr_tensors_read_part(const tailrace_tensors *tensors,
                                     const tr_stored_tensor *stored, size_t offset, void *dst,
                                     size_t bytes);

#endif

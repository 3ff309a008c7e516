/* Sorts as many keys as fit on the device at once: with CUB on a GPU, and elsewhere as its twin. */
#ifndef TR_TOOL_OPS_SORT_KERNEL_H
#define TR_TOOL_OPS_SORT_KERNEL_H

#include <tailrace/buffer.h>
#include <tailrace/kernel.h>

#include "tool/ops/sort_keys.h"

/* NumPy has no kind for bfloat16. */
#define TR_SORT_BFLOAT 'E'

/* `kind` is NumPy's dtype.kind. A type that cannot be sorted gives TAILRACE_ERROR_UNSUPPORTED. */
tailrace_status tr_sort_codec_find(char kind, size_t bytes, bool big_endian, tr_sort_codec *codec);

typedef struct tr_sort_kernel {
    tailrace_kernel *code;
    tr_sort_scratch_query *query; /* NULL for the twin */
    tailrace_buffer *memory;
    size_t memory_bytes;
    size_t capacity; /* in keys */
    tr_sort_argument argument;
} tr_sort_kernel;

/* Makes room on the current device for `count` keys, or for as many as `budget` bytes and the
 * device's free memory allow. Close the kernel after a failure too. */
tailrace_status tr_sort_kernel_open(tr_sort_kernel *kernel, tr_sort_codec codec, size_t count,
                                    size_t budget);

/* Waits for its work. One that is all zero is ignored. */
void tr_sort_kernel_close(tr_sort_kernel *kernel);

/* The device address of a key. */
static inline char *tr_sort_kernel_key(const tr_sort_kernel *kernel, size_t index)
{
    return (char *)kernel->argument.keys + index * kernel->argument.codec.bytes;
}

/* Enqueues a step for the first `count` keys, on the default stream. */
tailrace_status tr_sort_kernel_enqueue(tr_sort_kernel *kernel, tr_sort_step step, size_t count);

#endif

/* Bad indices that a kernel met after its call of tailrace_memcpy_rows had returned. */
#ifndef TR_COPY_ROWS_FAULT_H
#define TR_COPY_ROWS_FAULT_H

#include <tailrace/status.h>

/* Fails with TAILRACE_ERROR_BAD_INDEX, once, if a kernel has met one. It never waits for a GPU, and
 * costs one load in a process that has enqueued no copy with indices on a GPU. */
tailrace_status tr_rows_take_fault(void);

#endif

/* Indices out of range, and above all those that a kernel meets after its call has returned. */
#ifndef TR_COPY_ROWS_FAULT_H
#define TR_COPY_ROWS_FAULT_H

#include "backend/backend.h"
#include "kernels/rows.h"

/* Sets the message that names the index, and yields TAILRACE_ERROR_BAD_INDEX. */
tailrace_status tr_rows_fail(tr_rows_fault fault);

/* Where kernels in the scope's context leave a fault for tr_rows_take_fault. */
tailrace_status tr_rows_pending_fault(const tr_scope *scope, tr_rows_fault **device_address);

/* Fails with TAILRACE_ERROR_BAD_INDEX, once, if a kernel has left a fault. It never waits for a
 * GPU, and costs one load in a process that has enqueued no copy with indices on a GPU. */
tailrace_status tr_rows_take_fault(void);

#endif

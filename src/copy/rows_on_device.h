/* Indexed copies with an end on the scope's device. They work through the rows in parts, so that
 * their scratch memory is bounded. */
#ifndef TR_COPY_ROWS_ON_DEVICE_H
#define TR_COPY_ROWS_ON_DEVICE_H

#include "copy/rows_call.h"

/* Both starts are addresses for the device. `over_link` says that one is of pinned memory. */
tailrace_status tr_rows_move_by_kernel(const tr_rows_call *call, const tr_rows *rows,
                                       bool over_link);

/* The team moves the `host` end through the ring. All indices are on the host. Unless the device's
 * rows are dense, they pass through scratch memory there, a slab at a time. */
tailrace_status tr_rows_cross(const tr_rows_call *call, const tr_rows *rows, tr_end host);

#endif

/* The team's share of an indexed copy. The indices that it uses are on the host. */
#ifndef TR_COPY_ROWS_ON_HOST_H
#define TR_COPY_ROWS_ON_HOST_H

#include "copy/rows_call.h"

/* Fails for the end's first index that is out of range. */
tailrace_status tr_rows_check_indices(tr_rows rows, tr_end end);

/* Both arrays are the host's, and the stream has reached the copy. */
tailrace_status tr_rows_move_on_host(const tr_rows_call *call, const tr_rows *rows);

/* Where indices send rows to one place on the host, marks all but the last of them, in a bit for
 * each position. The bits are from malloc, and NULL if the destination has no indices. */
tailrace_status tr_rows_find_repeats(const tr_rows *rows, uint64_t **repeats);

/* Moves a section between the `host` end and `section.staged`, which is memory of the device. */
tailrace_status tr_rows_stage(const tr_rows_call *call, const tr_rows *rows, tr_end host,
                              const uint64_t *repeats, tr_section section);

#endif

#ifndef TR_FILE_BATCH_H
#define TR_FILE_BATCH_H

#include "file/move.h"

/* Waits for the batch's stream, if it has a scope, and moves the ranges. It adds their bytes to the
 * meter's total. */
tailrace_status tr_file_batch_run(tr_file_batch *b, const tailrace_file_range *ranges,
                                  size_t count);

#endif

/* Memory that one call needs while its stream works. */
#ifndef TR_MEMORY_SCRATCH_H
#define TR_MEMORY_SCRATCH_H

#include <tailrace/buffer.h>

/* Device memory from the pool, for use in the stream's order. */
tailrace_status tr_scratch_take(size_t bytes, void *stream, tailrace_buffer **scratch);

/* Frees a buffer in the stream's order, and passes `status` on with its message. */
tailrace_status tr_scratch_drop(tailrace_buffer *scratch, void *stream, tailrace_status status);

#endif

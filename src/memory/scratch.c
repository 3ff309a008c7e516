#include "memory/scratch.h"

#include "base/error.h"
#include "memory/buffer.h"

tailrace_status tr_scratch_take(size_t bytes, void *stream, tailrace_buffer **scratch)
{
    const tailrace_buffer_options options = {sizeof options, bytes, .kind = TAILRACE_MEMORY_DEVICE};
    return tailrace_buffer_create_async(&options, stream, scratch);
}

tailrace_status tr_scratch_drop(tailrace_buffer *scratch, void *stream, tailrace_status status)
{
    const tr_error_text cause = tr_error_save();
    if (tailrace_buffer_destroy_async(scratch, stream) != TAILRACE_OK)
        tr_buffer_discard(scratch); /* which waits for the device */
    return tr_fail_as(status, &cause);
}

/* The background job, for the library's own fronts. */
#ifndef TR_ASYNC_ASYNC_H
#define TR_ASYNC_ASYNC_H

#include <tailrace/async.h>

#include "async/side_stream.h"

/* As tailrace_async_start, in the scope of `options->stream`, which is the back end's handle.
 * Copies of one `kind` behind one stream form a queue. The work of TR_SIDE_ENQUEUED_* only
 * enqueues, and so runs in this call. */
tailrace_status tr_async_start(const tr_scope *scope, const tailrace_async_options *options,
                               tr_side_kind kind, tailrace_async **job);

#endif

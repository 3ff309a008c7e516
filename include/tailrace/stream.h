/* Streams run work in order; events mark a point in a stream. Both behave as CUDA's do.
 *
 * A NULL stream is the default stream (CUDA's legacy one) wherever a stream is taken.
 * After its context is reset, an object gives TAILRACE_ERROR_CONTEXT_LOST and can only be
 * destroyed.
 */
#ifndef TAILRACE_STREAM_H
#define TAILRACE_STREAM_H

#include <stdbool.h>
#include <stddef.h>

#include <tailrace/status.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tailrace_stream tailrace_stream;
typedef struct tailrace_event tailrace_event;

typedef struct tailrace_stream_options {
    size_t struct_size;
    /* As in CUDA, 0 is the default and lower numbers run first. Clamped to the device's range. */
    int priority;
    /* Unless set, the stream and the default stream wait for each other's earlier work. */
    bool non_blocking;
} tailrace_stream_options;

/* Creates a stream on the current device. `options` may be NULL.
 * In a green context it belongs to the primary context: it outlives the green one, and its kernels
 * may use the whole GPU. To stay within the green context, wrap one of its streams.
 * Up to 65536 streams, created or wrapped, can exist at once. */
tailrace_status tailrace_stream_create(const tailrace_stream_options *options,
                                       tailrace_stream **stream);

/* Wraps a cudaStream_t, a CUstream or the result of tailrace_stream_handle, which stays the
 * caller's and must outlive the wrapper. CUDA's default-stream handles keep their meaning: they
 * name a stream of whichever thread and context uses them. */
tailrace_status tailrace_stream_wrap(void *handle, tailrace_stream **stream);

/* Does not wait: work already enqueued still runs. NULL is ignored. */
void tailrace_stream_destroy(tailrace_stream *stream);

/* The cudaStream_t, for CUDA calls and <<<>>> launches. On the host back end, an opaque value. */
void *tailrace_stream_handle(const tailrace_stream *stream);

/* The priority that the stream really has. */
tailrace_status tailrace_stream_priority(tailrace_stream *stream, int *priority);

/* Whether all work enqueued so far has finished. Does not block. */
tailrace_status tailrace_stream_query(tailrace_stream *stream, bool *done);

/* Blocks until all work enqueued so far has finished. */
tailrace_status tailrace_stream_wait(tailrace_stream *stream);

/* Holds the stream's later work back until the event's latest record, as of this call, is reached.
 * The event may be of another device. */
tailrace_status tailrace_stream_wait_event(tailrace_stream *stream, tailrace_event *event);

typedef struct tailrace_event_options {
    size_t struct_size;
    bool untimed; /* cheaper, but of no use to tailrace_event_elapsed */
} tailrace_event_options;

/* Creates an event on the current device. `options` may be NULL. Until it is recorded, an event
 * counts as reached. */
tailrace_status tailrace_event_create(const tailrace_event_options *options,
                                      tailrace_event **event);

/* Does not wait, and does not disturb streams that wait for the event. NULL is ignored. */
void tailrace_event_destroy(tailrace_event *event);

/* Marks the end of the stream's work so far, in place of any earlier record. The event and the
 * stream must be of one device. */
tailrace_status tailrace_event_record(tailrace_event *event, tailrace_stream *stream);

/* Whether the latest record has been reached. Does not block. */
tailrace_status tailrace_event_query(tailrace_event *event, bool *done);

/* Blocks until the latest record has been reached. */
tailrace_status tailrace_event_wait(tailrace_event *event);

/* The time from `start` to `end`. Both must be timed, recorded and reached, or the result is
 * TAILRACE_ERROR_INVALID_ARGUMENT. */
tailrace_status tailrace_event_elapsed(tailrace_event *start, tailrace_event *end, double *seconds);

#ifdef __cplusplus
}
#endif

#endif

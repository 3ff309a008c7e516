/* Contexts, streams, and the work queued in them.
 *
 * No object is ever freed, so that a stale handle is always recognised. Streams and events come and
 * go all the time, so theirs are used again, under a new handle.
 */
#ifndef TR_SIM_WORK_H
#define TR_SIM_WORK_H

#include "call.h"

typedef enum tr_sim_object_kind {
    SIM_STREAM = 0x51AC0DE0,
    SIM_EVENT,
    SIM_MODULE,
    SIM_GRAPH,
    SIM_EXECUTABLE,
    SIM_HOST_POOL,
} tr_sim_object_kind;

typedef struct tr_sim_context tr_sim_context;
typedef struct tr_sim_stream tr_sim_stream;
typedef struct tr_sim_graph tr_sim_graph;
typedef struct tr_sim_work tr_sim_work;

/* The start of whatever a handle stands for. */
typedef struct tr_sim_object {
    tr_sim_object_kind kind;
    bool alive;
    tr_sim_context *context; /* it dies with this, if not NULL */
    uint64_t *counter;       /* of live ones, if not NULL */
    unsigned life;           /* how often it was used before */
    struct tr_sim_object *next;
    struct tr_sim_object *next_spare;
} tr_sim_object;

struct tr_sim_context {
    int device;
    bool alive;
    unsigned retains;
    unsigned peers; /* a bit for each device that it was given access to */
    uint64_t id;
    tr_sim_stream *default_streams; /* the legacy one, then each thread's */
    /* Of a green context, which owns nothing but its streams; otherwise NULL. */
    tr_sim_context *primary;
    tr_sim_context *next;
};

struct tr_sim_stream {
    tr_sim_object object;
    unsigned flags;
    int priority;
    tr_sim_context *green; /* that it was made in, or NULL */
    uint64_t thread;       /* whose default stream this is, or 0 */
    tr_sim_stream *next_default;

    tr_sim_work *head, *tail;
    uint64_t awaited; /* someone has asked for the work up to this serial */
    unsigned managed_users;
    tr_sim_stream *next_busy;

    tr_sim_graph *capture;
    uint64_t captured; /* counts what was captured here */
    bool unjoined;     /* no other stream of the capture has waited for the last of that */
    tr_sim_stream *next_capturing;
};

/* The work of `stream` up to `serial`. With no stream, nothing. */
typedef struct tr_sim_mark {
    tr_sim_stream *stream;
    uint64_t serial;
} tr_sim_mark;

typedef struct tr_sim_event {
    tr_sim_object object;
    unsigned flags;
    tr_sim_mark mark;
    uint64_t reached_at;
    tr_sim_graph
        *capture; /* if last recorded in one; `mark.serial` is then the stream's `captured` */
} tr_sim_event;

typedef enum tr_sim_work_kind {
    SIM_MARKER,      /* takes no time: ends once nothing holds it back */
    SIM_BOOKKEEPING, /* runs under the lock, after a sticky error too */
    SIM_TRANSFER,
    SIM_TWIN,
    SIM_HOST_FUNCTION,
} tr_sim_work_kind;

/* Memory that a transfer touches. */
typedef struct tr_sim_range {
    tr_cu_address address;
    size_t bytes;
    uint64_t buffer_id; /* 0 for pageable memory */
} tr_sim_range;

struct tr_sim_work {
    tr_sim_work_kind kind;
    void (*run)(void *data); /* may be NULL for a marker */
    tr_sim_mark after;
    tr_sim_range read, written;
    bool uses_managed; /* closes managed memory to the CPU where access is not concurrent */

    tr_sim_stream *stream;
    uint64_t serial; /* rises in the order of enqueueing, over all streams */
    uint64_t due;
    bool pushy; /* may start ahead of earlier work that nothing orders it with */
    bool running;
    tr_sim_work *next;

    size_t bytes;
    _Alignas(64) unsigned char data[];
};

/* context.c */
/* The top of the thread's stack, which may be a green context. */
tr_sim_context *tr_sim_current_handle(void);
/* The same, but the primary context in place of a green one. */
tr_sim_context *tr_sim_current_context(void);
tr_cu_result tr_sim_context_check(const tr_sim_context *context);

/* object.c */
extern tr_sim_object *tr_sim_objects; /* the dead ones too */
void *tr_sim_object_create(tr_sim_object_kind kind, size_t bytes, tr_sim_context *context,
                           uint64_t *counter);
/* It is the object's address, unless its kind is recycled. */
void *tr_sim_object_handle(const tr_sim_object *object);
/* Gives the object. Aborts unless `handle` is that of a live one of this kind. */
void *tr_sim_object_check(void *handle, tr_sim_object_kind kind);
void tr_sim_object_destroy(tr_sim_object *object);
/* Destroys a stream or an event, which a later one may then take the place of. A mark of the old
 * stream stays done, as the new one's work has higher serials. */
void tr_sim_object_recycle(tr_sim_object *object);

/* stream.c */
/* `handle` is not 0: SIM_OR_DEFAULT has replaced that. */
tr_cu_result tr_sim_stream_resolve(void *handle, tr_sim_stream **stream);
/* The same, for a use that a capture can forbid. */
tr_cu_result tr_sim_stream_use(void *handle, tr_sim_stream **stream);
tr_sim_stream *tr_sim_legacy_stream(tr_sim_context *context);
bool tr_sim_stream_is_legacy(const tr_sim_stream *stream);

/* launch.c */
/* Enqueues `twin` as a kernel, with its own copy of the `bytes` at `data`. */
tr_cu_result tr_sim_launch_twin(void *handle, void (*twin)(void *), const void *data, size_t bytes);

/* scheduler.c */
extern tr_sim_stream *tr_sim_busy_streams;
/* With a copy of the `bytes` at `data`, unless that is NULL. */
tr_sim_work *tr_sim_work_create(tr_sim_work_kind kind, void (*run)(void *), const void *data,
                                size_t bytes);
/* Takes `work` over. If the stream is capturing, the work goes to the graph and the mark is empty.
 */
tr_sim_mark tr_sim_enqueue(tr_sim_stream *stream, tr_sim_work *work);
tr_sim_mark tr_sim_enqueue_marker(tr_sim_stream *stream, tr_sim_mark after);
bool tr_sim_is_done(tr_sim_mark mark);
/* NOT_READY while the work is pending, which it then will not be for long. */
tr_cu_result tr_sim_poll(tr_sim_mark mark);
tr_cu_result tr_sim_wait(tr_sim_mark mark);
/* Waits for all that is queued so far in the context, or in all of them if NULL, and counts that.
 */
tr_cu_result tr_sim_wait_for_device(const tr_sim_context *context);
void tr_sim_raise_sticky_error(tr_cu_result code);
void tr_sim_scheduler_start(void);
void tr_sim_scheduler_stop(void);

/* capture.c */
/* The next three invalidate the captures that make them refuse. */
tr_cu_result tr_sim_capture_check_thread(void);
tr_cu_result tr_sim_capture_check_context(const tr_sim_context *context);
tr_cu_result tr_sim_capture_check_stream(const tr_sim_stream *used);
/* Invalidates the capture and returns `code`. */
tr_cu_result tr_sim_capture_break(tr_sim_graph *capture, tr_cu_result code);
void tr_sim_capture_add(tr_sim_stream *stream, tr_sim_work *work);
tr_cu_result tr_sim_capture_wait(tr_sim_stream *stream, const tr_sim_event *event);
void tr_sim_capture_forget_dead_streams(void);

#endif

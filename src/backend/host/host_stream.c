/* Streams on the host. Each is a queue of operations and a thread that runs them. An event, and
 * any wait of one stream for another, is a reference to an operation. One lock guards them all. */
#include <pthread.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "backend/host/host_backend.h"
#include "base/error.h"
#include "base/process.h"
#include "base/thread.h"

typedef enum op_state {
    OP_PENDING,
    OP_DONE,
    OP_LOST, /* was pending in the parent when this process was forked */
} op_state;

typedef struct operation {
    struct operation *next;
    struct operation *after; /* of another stream: must end first */
    void (*run)(void *data); /* NULL for a mark, which does no work */
    size_t references;
    op_state state;
    pthread_t enqueued_by;
    bool follows_lost; /* the one before it in the stream was lost to a fork */
    uint64_t done_ns;
    alignas(max_align_t) char data[];
} operation;

typedef struct host_stream {
    struct host_stream *next;
    operation *head; /* running, or next to run */
    operation *tail;
    pthread_cond_t wake;
    bool non_blocking;
    bool has_thread;
    bool destroyed; /* its thread frees it once it is empty */
    bool lost_work; /* to a fork; the next wait or query says so */
} host_stream;

typedef struct host_event {
    operation *mark; /* NULL until recorded */
} host_event;

typedef struct host_device {
    pthread_mutex_t lock;
    pthread_cond_t op_ended;
    host_stream default_stream; /* the head of the list of all streams */
} host_device;

static host_device *all;

static tailrace_status unlock(tailrace_status status)
{
    pthread_mutex_unlock(&all->lock);
    return status;
}

/* From here to the table's entries, functions are called with the lock held. */

static host_stream *stream_of(void *handle)
{
    return tr_stream_is_default(handle) ? &all->default_stream : handle;
}

static operation *hold(operation *op)
{
    if (op)
        op->references++;
    return op;
}

static void drop(operation *op)
{
    if (op && --op->references == 0)
        free(op);
}

static tailrace_status lost_to_fork(void)
{
    return TR_FAIL(TAILRACE_ERROR_FORKED,
                   "work that was unfinished when this process was forked never ran in it");
}

static tailrace_status await(operation *op)
{
    if (!hold(op))
        return TAILRACE_OK;
    while (op->state == OP_PENDING)
        pthread_cond_wait(&all->op_ended, &all->lock);
    bool lost = op->state == OP_LOST;
    drop(op);
    return lost ? lost_to_fork() : TAILRACE_OK;
}

static void end_head(host_stream *stream, op_state state)
{
    operation *op = stream->head;
    stream->head = op->next;
    if (!stream->head)
        stream->tail = NULL;
    op->state = state;
    op->done_ns = tr_now_ns();
    drop(op->after);
    drop(op);
}

static void free_stream(host_stream *stream)
{
    host_stream *before = &all->default_stream;
    while (before->next != stream)
        before = before->next;
    before->next = stream->next;
    pthread_cond_destroy(&stream->wake);
    free(stream);
}

static void *run_stream(void *argument)
{
    host_stream *stream = argument;
    pthread_mutex_lock(&all->lock);
    while (stream->head || !stream->destroyed) {
        operation *op = stream->head;
        if (!op) {
            pthread_cond_wait(&stream->wake, &all->lock);
            continue;
        }
        stream->lost_work |= await(op->after) != TAILRACE_OK;
        if (op->run) {
            pthread_mutex_unlock(&all->lock);
            op->run(op->data);
            pthread_mutex_lock(&all->lock);
        }
        end_head(stream, OP_DONE);
        pthread_cond_broadcast(&all->op_ended);
    }
    free_stream(stream);
    pthread_mutex_unlock(&all->lock);
    return NULL;
}

static tailrace_status append(host_stream *stream, operation *after, void (*run)(void *),
                              const void *data, size_t bytes)
{
    if (!stream->has_thread && !tr_thread_start("tailrace-stream", run_stream, stream))
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "cannot start a thread for a stream");
    stream->has_thread = true;

    operation *op = malloc(sizeof *op + bytes);
    if (!op)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory to enqueue work");
    *op = (operation){
        .after = hold(after), .run = run, .references = 1, .enqueued_by = pthread_self()};
    if (bytes > 0)
        memcpy(op->data, data, bytes);
    *(stream->tail ? &stream->tail->next : &stream->head) = op;
    stream->tail = op;
    pthread_cond_signal(&stream->wake);
    return TAILRACE_OK;
}

/* CUDA's rule for the legacy default stream: it and the blocking streams wait for each other. */
static bool orders_with(const host_stream *stream, const host_stream *other)
{
    return stream != other && (stream == &all->default_stream || other == &all->default_stream) &&
           !stream->non_blocking && !other->non_blocking;
}

/* Comes before each use of a stream. */
static tailrace_status follow_others(host_stream *stream)
{
    for (host_stream *other = &all->default_stream; other; other = other->next) {
        if (other->tail && orders_with(stream, other))
            TR_TRY(append(stream, other->tail, NULL, NULL, 0));
    }
    return TAILRACE_OK;
}

static tailrace_status enqueue(host_stream *stream, operation *after, void (*run)(void *),
                               const void *data, size_t bytes)
{
    TR_TRY(follow_others(stream));
    return append(stream, after, run, data, bytes);
}

static tailrace_status report_lost_work(host_stream *stream)
{
    bool lost = stream->lost_work;
    stream->lost_work = false;
    return lost ? lost_to_fork() : TAILRACE_OK;
}

static tailrace_status drain(host_stream *stream)
{
    TR_TRY(follow_others(stream));
    TR_TRY(await(stream->tail));
    return report_lost_work(stream);
}

static void before_fork(void)
{
    pthread_mutex_lock(&all->lock);
}

static void after_fork_in_parent(void)
{
    pthread_mutex_unlock(&all->lock);
}

/* Work cannot be run again in the child, since it may be half done. A mark is lost only if it comes
 * after such work. Returns whether any operation was ended. */
static bool drop_unblocked(host_stream *stream)
{
    bool dropped = false;
    for (operation *op; (op = stream->head) && !(op->after && op->after->state == OP_PENDING);) {
        const bool lost = op->run || op->follows_lost || (op->after && op->after->state == OP_LOST);
        if (op->next)
            op->next->follows_lost = lost;
        /* All threads share the default stream. What the others had in it is not the child's. */
        if (stream != &all->default_stream || pthread_equal(op->enqueued_by, pthread_self()))
            stream->lost_work |= lost && !stream->destroyed;
        end_head(stream, lost ? OP_LOST : OP_DONE);
        dropped = true;
    }
    return dropped;
}

static bool drop_in_all_streams(void)
{
    bool dropped = drop_unblocked(&all->default_stream);
    for (host_stream *stream = all->default_stream.next; stream; stream = stream->next)
        dropped |= drop_unblocked(stream);
    return dropped;
}

/* A fork can interrupt the opening of the back end, which then runs again in the child. */
static bool inherited_fork_handlers;

static void after_fork_in_child(void)
{
    inherited_fork_handlers = true;
    pthread_cond_init(&all->op_ended, NULL);
    for (host_stream *stream = &all->default_stream; stream; stream = stream->next) {
        pthread_cond_init(&stream->wake, NULL);
        stream->has_thread = false;
    }
    while (drop_in_all_streams())
        continue;
    pthread_mutex_unlock(&all->lock);
}

/* The table's entries. */

static tailrace_status stream_create(const tailrace_stream_options *options, void **handle)
{
    host_stream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a stream");
    stream->non_blocking = options->non_blocking;
    pthread_cond_init(&stream->wake, NULL);
    *handle = stream;

    pthread_mutex_lock(&all->lock);
    stream->next = all->default_stream.next;
    all->default_stream.next = stream;
    return unlock(TAILRACE_OK);
}

static void stream_destroy(void *handle)
{
    host_stream *stream = handle;
    pthread_mutex_lock(&all->lock);
    stream->destroyed = true;
    if (stream->has_thread)
        pthread_cond_signal(&stream->wake);
    else
        free_stream(stream);
    pthread_mutex_unlock(&all->lock);
}

/* The host's range of priorities holds only the default. */
static tailrace_status stream_priority(void *handle, int *priority)
{
    (void)handle;
    *priority = 0;
    return TAILRACE_OK;
}

static tailrace_status stream_query(void *handle, bool *done)
{
    pthread_mutex_lock(&all->lock);
    host_stream *stream = stream_of(handle);
    bool busy = stream->head;
    if (stream == &all->default_stream) {
        for (host_stream *other = stream->next; other; other = other->next)
            busy |= other->head && orders_with(stream, other);
    }
    tailrace_status status = report_lost_work(stream);
    if (status == TAILRACE_OK)
        *done = !busy;
    return unlock(status);
}

static tailrace_status stream_wait(void *handle)
{
    pthread_mutex_lock(&all->lock);
    return unlock(drain(stream_of(handle)));
}

static tailrace_status stream_wait_event(void *handle, void *event)
{
    pthread_mutex_lock(&all->lock);
    return unlock(enqueue(stream_of(handle), ((host_event *)event)->mark, NULL, NULL, 0));
}

static tailrace_status stream_is_capturing(void *handle, bool *capturing)
{
    (void)handle;
    *capturing = false;
    return TAILRACE_OK;
}

static tailrace_status launch_twin(void *handle, void (*run)(void *), const void *data,
                                   size_t bytes)
{
    pthread_mutex_lock(&all->lock);
    return unlock(enqueue(stream_of(handle), NULL, run, data, bytes));
}

/* The list may change during a wait, so the streams' last operations are noted first. */
static tailrace_status device_wait(void)
{
    pthread_mutex_lock(&all->lock);
    size_t count = 1;
    for (host_stream *stream = all->default_stream.next; stream; stream = stream->next)
        count++;
    operation **tails = (operation **)calloc(count, sizeof(operation *));
    if (!tails)
        return unlock(TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory to wait for the device"));

    tailrace_status status = TAILRACE_OK;
    operation **tail = tails;
    for (host_stream *stream = &all->default_stream; stream; stream = stream->next) {
        *tail++ = hold(stream->tail);
        if (report_lost_work(stream) != TAILRACE_OK)
            status = TAILRACE_ERROR_FORKED;
    }
    for (size_t i = 0; i < count; i++) {
        await(tails[i]);
        drop(tails[i]);
    }
    free((void *)tails);
    return unlock(status);
}

static tailrace_status event_create(unsigned flags, void **event)
{
    (void)flags;
    *event = calloc(1, sizeof(host_event));
    return *event ? TAILRACE_OK : TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for an event");
}

static void event_destroy(void *event)
{
    pthread_mutex_lock(&all->lock);
    drop(((host_event *)event)->mark);
    pthread_mutex_unlock(&all->lock);
    free(event);
}

static tailrace_status event_record(void *handle, void *stream_handle)
{
    host_event *event = handle;
    host_stream *stream = stream_of(stream_handle);
    pthread_mutex_lock(&all->lock);
    tailrace_status status = enqueue(stream, NULL, NULL, NULL, 0);
    if (status == TAILRACE_OK) {
        drop(event->mark);
        event->mark = hold(stream->tail);
    }
    return unlock(status);
}

static tailrace_status event_query(void *event, bool *done)
{
    pthread_mutex_lock(&all->lock);
    const operation *mark = ((host_event *)event)->mark;
    if (mark && mark->state == OP_LOST)
        return unlock(lost_to_fork());
    *done = !mark || mark->state == OP_DONE;
    return unlock(TAILRACE_OK);
}

static tailrace_status event_wait(void *event)
{
    pthread_mutex_lock(&all->lock);
    return unlock(await(((host_event *)event)->mark));
}

static tailrace_status event_elapsed(void *start, void *end, double *seconds)
{
    pthread_mutex_lock(&all->lock);
    uint64_t from = ((host_event *)start)->mark->done_ns;
    uint64_t to = ((host_event *)end)->mark->done_ns;
    *seconds = (double)(int64_t)(to - from) / 1e9;
    return unlock(TAILRACE_OK);
}

void tr_host_add_streams(tr_backend *backend)
{
    static host_device own = {
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, {.wake = PTHREAD_COND_INITIALIZER}};
    all = tr_process_share(TR_SHARED_HOST_STREAMS, &own);
    if (all == &own && !inherited_fork_handlers)
        pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    backend->device_wait = device_wait;
    backend->stream_create = stream_create;
    backend->stream_destroy = stream_destroy;
    backend->stream_priority = stream_priority;
    backend->stream_query = stream_query;
    backend->stream_wait = stream_wait;
    backend->stream_await_turn = stream_wait;
    backend->stream_wait_event = stream_wait_event;
    backend->stream_is_capturing = stream_is_capturing;
    backend->event_create = event_create;
    backend->event_destroy = event_destroy;
    backend->event_record = event_record;
    backend->event_query = event_query;
    backend->event_wait = event_wait;
    backend->event_elapsed = event_elapsed;
    backend->launch_twin = launch_twin;
}

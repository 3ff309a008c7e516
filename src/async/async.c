/* A job marks its turn in the caller's stream with an event. An I/O thread waits for that event,
 * runs the work on a side stream, and records a second event behind it. */
#include "async/async.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "async/io_thread.h"
#include "backend/stream.h"
#include "base/sized.h"
#include "base/thread.h"

/* A job that waits for its turn looks this often whether it has been cancelled. */
#define CANCEL_CHECK_NS 50000000

struct tailrace_async {
    tailrace_async_work *work;
    void *user;
    tr_side_stream *side;
    tailrace_event *turn;
    tailrace_event *finished; /* recorded by the time that `request` has ended well */
    tr_io_request request;
    atomic_bool cancelled;

    pthread_mutex_t lock; /* guards setting up the next two */
    int descriptor;       /* -1 until it is asked for */
    tr_io_request announcement;
};

static bool goes_on(size_t done, size_t count, void *job)
{
    (void)done;
    (void)count;
    return !atomic_load(&((tailrace_async *)job)->cancelled);
}

static tailrace_status run_work(tailrace_async *job)
{
    const tailrace_batch_options options = {.struct_size = sizeof options,
                                            .stream = tailrace_stream_handle(job->side->stream),
                                            .progress = goes_on,
                                            .user = job};
    tr_error_set("the job's work failed"); /* in case it fails by itself, and not in our calls */
    TR_TRY(job->work(&options, job->user));
    return tailrace_event_record(job->finished, job->side->stream);
}

static tailrace_status await_mark(tailrace_async *job)
{
    bool reached = false;
    for (uint64_t poll_ns = TR_IO_POLL_NS; !atomic_load(&job->cancelled); poll_ns = 0) {
        if (reached)
            return TAILRACE_OK;
        TR_TRY(tr_event_await_until(job->turn, poll_ns, tr_now_ns() + CANCEL_CHECK_NS, &reached));
    }
    return TR_FAIL(TAILRACE_ERROR_CANCELLED, "cancelled before it began");
}

/* The job before it in its queue may have left work in their side stream. */
static tailrace_status await_turn(tailrace_async *job)
{
    TR_TRY(await_mark(job));
    if (job->side->kind != TR_SIDE_QUEUE)
        return TAILRACE_OK;
    TR_TRY(tailrace_event_record(job->turn, job->side->stream));
    return await_mark(job);
}

/* Work that failed may have left copies in flight, with no event behind them. */
static tailrace_status run_in_turn(void *argument)
{
    tailrace_async *job = argument;
    TR_TRY(await_turn(job));
    const tailrace_status status = run_work(job);
    if (status == TAILRACE_OK)
        return TAILRACE_OK;
    const tr_error_text cause = tr_error_save();
    tailrace_stream_wait(job->side->stream);
    return tr_fail_as(status, &cause);
}

static tailrace_status mark_turn(tailrace_async *job, void *stream)
{
    TR_TRY(tr_event_create(0, &job->finished));
    TR_TRY(tr_event_create(0, &job->turn));
    return tailrace_event_record(job->turn, stream);
}

static tailrace_status begin(const tr_scope *scope, const tailrace_async_options *options,
                             tr_side_kind kind, tailrace_async *job)
{
    TR_TRY(tr_refuse_capture(scope, options->stream, "a background job"));
    TR_TRY(mark_turn(job, options->stream));
    const void *queue = options->queue ? options->queue : job;
    TR_TRY(tr_side_stream_take(scope, kind == TR_SIDE_QUEUE ? queue : options->stream, kind,
                               &job->side));
    if (kind == TR_SIDE_ENQUEUED_UP || kind == TR_SIDE_ENQUEUED_DOWN) {
        TR_TRY(tailrace_stream_wait_event(job->side->stream, job->turn));
        return run_work(job);
    }
    job->request = (tr_io_request){run_in_turn, job, .context = job->side->context};
    return tr_io_request_send(&job->request, kind == TR_SIDE_QUEUE ? queue : job->side);
}

static void discard(tailrace_async *job)
{
    tr_side_stream_drop(job->side);
    tailrace_event_destroy(job->turn);
    tailrace_event_destroy(job->finished);
    if (job->descriptor >= 0)
        close(job->descriptor);
    free(job);
}

tailrace_status tr_async_start(const tr_scope *scope, const tailrace_async_options *options,
                               tr_side_kind kind, tailrace_async **job)
{
    tailrace_async *made = malloc(sizeof *made);
    if (!made)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory to start a job");
    *made = (tailrace_async){options->work, options->user, .lock = PTHREAD_MUTEX_INITIALIZER,
                             .descriptor = -1};
    const tailrace_status status = begin(scope, options, kind, made);
    if (status == TAILRACE_OK) {
        *job = made;
        return TAILRACE_OK;
    }
    const tr_error_text cause = tr_error_save();
    discard(made);
    return tr_fail_as(status, &cause);
}

tailrace_status tailrace_async_start(const tailrace_async_options *options, tailrace_async **job)
{
    TR_REQUIRE(options);
    TR_REQUIRE(job);
    tailrace_async_options wanted;
    TR_TRY(TR_SIZED_READ(tailrace_async_options, options, &wanted));
    if (!wanted.work)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the job's work is NULL");
    tr_scope scope;
    TR_TRY(tr_stream_enter(wanted.stream, &scope, &wanted.stream));
    return tr_leave(&scope, tr_async_start(&scope, &wanted, TR_SIDE_QUEUE, job));
}

tailrace_status tailrace_async_query(tailrace_async *job, bool *done)
{
    TR_REQUIRE(job);
    TR_REQUIRE(done);
    if (!tr_io_request_has_ended(&job->request)) {
        *done = false;
        return TAILRACE_OK;
    }
    TR_TRY(tr_io_request_wait(&job->request));
    return tailrace_event_query(job->finished, done);
}

tailrace_status tailrace_async_wait(tailrace_async *job, int timeout_ms)
{
    TR_REQUIRE(job);
    if (timeout_ms < 0) {
        TR_TRY(tr_io_request_wait(&job->request));
        return tailrace_event_wait(job->finished);
    }
    const uint64_t deadline = tr_deadline_after(timeout_ms);
    bool done = false;
    if (tr_io_request_ends_by(&job->request, deadline)) {
        TR_TRY(tr_io_request_wait(&job->request));
        TR_TRY(tr_event_await_until(job->finished, TR_IO_POLL_NS, deadline, &done));
    }
    return done ? TAILRACE_OK
                : TR_FAIL(TAILRACE_ERROR_TIMEOUT, "the job is not done after %d ms", timeout_ms);
}

tailrace_status tailrace_async_precede(tailrace_async *job, void *stream)
{
    TR_REQUIRE(job);
    tr_scope scope;
    void *handle;
    TR_TRY(tr_stream_enter(stream, &scope, &handle));
    TR_TRY(tr_leave(&scope, tr_refuse_capture(&scope, handle, "a background job")));
    TR_TRY(tr_io_request_wait(&job->request));
    return tailrace_stream_wait_event(stream, job->finished);
}

tailrace_status tailrace_async_cancel(tailrace_async *job)
{
    TR_REQUIRE(job);
    atomic_store(&job->cancelled, true);
    tr_io_request_withdraw(&job->request);
    return TAILRACE_OK;
}

static tailrace_status announce_end(void *argument)
{
    tailrace_async *job = argument;
    if (tr_io_request_wait(&job->request) == TAILRACE_OK)
        tr_event_await(job->finished, TR_IO_POLL_NS);
    eventfd_write(job->descriptor, 1);
    return TAILRACE_OK;
}

/* A host function in the stream would not do: after a sticky error it is never called. */
static tailrace_status open_descriptor(tailrace_async *job)
{
    job->descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (job->descriptor < 0)
        return tr_fail_io(errno, "cannot make a descriptor for the job");
    job->announcement = (tr_io_request){.run = announce_end, .argument = job};
    const tailrace_status status = tr_io_request_send(&job->announcement, &job->announcement);
    if (status != TAILRACE_OK) {
        close(job->descriptor);
        job->descriptor = -1;
    }
    return status;
}

tailrace_status tailrace_async_descriptor(tailrace_async *job, int *descriptor)
{
    TR_REQUIRE(job);
    TR_REQUIRE(descriptor);
    pthread_mutex_lock(&job->lock);
    const tailrace_status status = job->descriptor < 0 ? open_descriptor(job) : TAILRACE_OK;
    if (status == TAILRACE_OK)
        *descriptor = job->descriptor;
    pthread_mutex_unlock(&job->lock);
    return status;
}

void tailrace_async_destroy(tailrace_async *job)
{
    if (!job)
        return;
    const tr_error_text earlier = tr_error_save();
    tailrace_async_wait(job, -1);
    tr_io_request_wait(&job->announcement);
    discard(job);
    tr_error_restore(&earlier);
}

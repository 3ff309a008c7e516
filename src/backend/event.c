#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "backend/stream.h"
#include "base/error.h"
#include "base/sized.h"
#include "base/thread.h"

/* A wait sleeps for this fraction of the time it has lasted, so it ends at most that much late. */
#define NAP_SHARE 16
#define MAX_NAP_NS 1000000

struct tailrace_event {
    void *handle;
    tr_context context;
    bool timed;
    bool sleeps;
    atomic_bool recorded;
};

tailrace_status tr_event_create(unsigned flags, tailrace_event **event)
{
    tr_scope scope;
    TR_TRY(tr_enter(NULL, &scope));
    tailrace_event *made = calloc(1, sizeof *made);
    if (!made)
        return tr_leave(&scope, TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for an event"));
    made->timed = flags & TR_EVENT_TIMED;
    made->sleeps = flags & TR_EVENT_SLEEPS;
    tailrace_status status = scope.backend->context_of(&scope, &made->context);
    if (status == TAILRACE_OK)
        status = scope.backend->event_create(flags, &made->handle);
    if (status == TAILRACE_OK)
        *event = made;
    else
        free(made);
    return tr_leave(&scope, status);
}

tailrace_status tailrace_event_create(const tailrace_event_options *options, tailrace_event **event)
{
    TR_REQUIRE(event);
    tailrace_event_options settings;
    TR_TRY(TR_SIZED_READ(tailrace_event_options, options, &settings));
    return tr_event_create(settings.untimed ? 0 : TR_EVENT_TIMED, event);
}

void tailrace_event_destroy(tailrace_event *event)
{
    tr_scope scope;
    if (event && tr_enter_context(&event->context, &scope) == TAILRACE_OK) {
        scope.backend->event_destroy(event->handle);
        tr_leave(&scope, TAILRACE_OK);
    }
    free(event);
}

tailrace_status tailrace_event_record(tailrace_event *event, tailrace_stream *stream)
{
    TR_REQUIRE(event);
    TR_TRY(tr_context_check(&event->context));
    tr_scope scope;
    void *handle;
    TR_TRY(tr_stream_enter(stream, &scope, &handle));
    tailrace_status status = tr_scope_require(&scope, &event->context, "event");
    if (status == TAILRACE_OK)
        status = scope.backend->event_record(event->handle, handle);
    if (status == TAILRACE_OK)
        atomic_store(&event->recorded, true);
    return tr_leave(&scope, status);
}

tailrace_status tailrace_stream_wait_event(tailrace_stream *stream, tailrace_event *event)
{
    TR_REQUIRE(event);
    TR_TRY(tr_context_check(&event->context));
    tr_scope scope;
    void *handle;
    TR_TRY(tr_stream_enter(stream, &scope, &handle));
    return tr_leave(&scope, scope.backend->stream_wait_event(handle, event->handle));
}

tailrace_status tailrace_event_query(tailrace_event *event, bool *done)
{
    TR_REQUIRE(event);
    TR_REQUIRE(done);
    tr_scope scope;
    TR_TRY(tr_enter_context(&event->context, &scope));
    return tr_leave(&scope, scope.backend->event_query(event->handle, done));
}

tailrace_status tailrace_event_wait(tailrace_event *event)
{
    TR_REQUIRE(event);
    tr_scope scope;
    TR_TRY(tr_enter_context(&event->context, &scope));
    return tr_leave(&scope, scope.backend->event_wait(event->handle));
}

tailrace_status tr_event_await_until(tailrace_event *event, uint64_t poll_ns, uint64_t deadline_ns,
                                     bool *reached)
{
    const uint64_t start = tr_now_ns();
    for (unsigned turns = 0;;) {
        TR_TRY(tailrace_event_query(event, reached));
        const uint64_t now = tr_now_ns();
        if (*reached || now >= deadline_ns)
            return TAILRACE_OK;
        if (now - start < poll_ns)
            tr_spin(&turns);
        else
            nanosleep(&(struct timespec){0, (long)tr_min((now - start) / NAP_SHARE, MAX_NAP_NS)},
                      NULL);
    }
}

tailrace_status tr_event_await(tailrace_event *event, uint64_t poll_ns)
{
    bool reached;
    TR_TRY(tr_event_await_until(event, poll_ns, event->sleeps ? tr_now_ns() + poll_ns : UINT64_MAX,
                                &reached));
    return reached ? TAILRACE_OK : tailrace_event_wait(event);
}

static tailrace_status check_has_time(tailrace_event *event, const char *role)
{
    bool reached = false;
    TR_TRY(tailrace_event_query(event, &reached));
    const char *fault = NULL;
    if (!event->timed)
        fault = "is untimed";
    else if (!atomic_load(&event->recorded))
        fault = "was never recorded";
    else if (!reached)
        fault = "has not been reached: wait for it first";
    return fault ? TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the %s event %s", role, fault)
                 : TAILRACE_OK;
}

tailrace_status tailrace_event_elapsed(tailrace_event *start, tailrace_event *end, double *seconds)
{
    TR_REQUIRE(start);
    TR_REQUIRE(end);
    TR_REQUIRE(seconds);
    TR_TRY(check_has_time(start, "start"));
    TR_TRY(check_has_time(end, "end"));
    tr_scope scope;
    TR_TRY(tr_enter_context(&start->context, &scope));
    return tr_leave(&scope, scope.backend->event_elapsed(start->handle, end->handle, seconds));
}

#include "async/side_stream.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/process.h"

#define MAX_IDLE 8

typedef struct side_streams {
    pthread_once_t once;
    pthread_mutex_t lock;
    tr_side_stream *first; /* the newest */
} side_streams;

static side_streams *shared_streams(void)
{
    static side_streams own = {PTHREAD_ONCE_INIT, PTHREAD_MUTEX_INITIALIZER, NULL};
    return tr_process_share(TR_SHARED_SIDE_STREAMS, &own);
}

static void lock_list(void)
{
    pthread_mutex_lock(&shared_streams()->lock);
}

static void unlock_list(void)
{
    pthread_mutex_unlock(&shared_streams()->lock);
}

/* The streams may have lost work to the fork, so a child shares none of them. */
static void forget_in_child(void)
{
    shared_streams()->first = NULL;
    unlock_list();
}

static void watch_for_fork(void)
{
    pthread_atfork(lock_list, unlock_list, forget_in_child);
}

/* Finds the stream that serves the same work, or else an idle one of the same context. A stream
 * whose copies were only enqueued may still wait for their turn after a failure, so it serves no
 * other work. */
static tr_side_stream *share(const tr_side_stream *wanted)
{
    tr_side_stream *found = NULL;
    lock_list();
    for (tr_side_stream *each = shared_streams()->first; each; each = each->next) {
        if (!tr_context_equal(&each->context, &wanted->context) || each->kind != wanted->kind)
            continue;
        if (each->follows == wanted->follows) {
            found = each;
            break;
        }
        if (each->users == 0 && each->kind < TR_SIDE_ENQUEUED_UP)
            found = each;
    }
    if (found) {
        found->follows = wanted->follows;
        found->users++;
    }
    unlock_list();
    return found;
}

/* Two threads may each add one for the same work, which does no harm. */
static tailrace_status add(tr_side_stream wanted, tr_side_stream **side)
{
    const tailrace_stream_options apart = {.struct_size = sizeof apart, .non_blocking = true};
    TR_TRY(tailrace_stream_create(&apart, &wanted.stream));
    *side = malloc(sizeof **side);
    if (!*side) {
        tailrace_stream_destroy(wanted.stream);
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a stream");
    }
    lock_list();
    wanted.next = shared_streams()->first;
    **side = wanted;
    shared_streams()->first = *side;
    unlock_list();
    return TAILRACE_OK;
}

tailrace_status tr_side_stream_take(const tr_scope *scope, const void *follows, tr_side_kind kind,
                                    tr_side_stream **side)
{
    pthread_once(&shared_streams()->once, watch_for_fork);
    tr_side_stream wanted = {
        .follows = follows == TR_STREAM_PER_THREAD ? (uintptr_t)pthread_self() : (uintptr_t)follows,
        .kind = kind,
        .users = 1,
    };
    TR_TRY(scope->backend->context_of(scope, &wanted.context));
    *side = share(&wanted);
    return *side ? TAILRACE_OK : add(wanted, side);
}

/* Takes the oldest idle stream off the list, if there are too many. */
static tr_side_stream *take_surplus(void)
{
    tr_side_stream **link = &shared_streams()->first;
    for (size_t idle = 0; *link; link = &(*link)->next) {
        if ((*link)->users == 0 && ++idle > MAX_IDLE)
            break;
    }
    tr_side_stream *surplus = *link;
    if (surplus)
        *link = surplus->next;
    return surplus;
}

void tr_side_stream_drop(tr_side_stream *side)
{
    if (!side)
        return;
    lock_list();
    tr_side_stream *surplus = --side->users == 0 ? take_surplus() : NULL;
    unlock_list();
    if (surplus)
        tailrace_stream_destroy(surplus->stream);
    free(surplus);
}

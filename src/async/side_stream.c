#include "async/side_stream.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/error.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static tr_side_stream *in_use;

static void lock_list(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_list(void)
{
    pthread_mutex_unlock(&lock);
}

static void watch_for_fork(void)
{
    pthread_atfork(lock_list, unlock_list, unlock_list);
}

static bool serve_alike(const tr_side_stream *a, const tr_side_stream *b)
{
    return tr_context_equal(&a->context, &b->context) && a->follows == b->follows &&
           a->kind == b->kind;
}

static tr_side_stream *share(const tr_side_stream *wanted)
{
    lock_list();
    tr_side_stream *found = in_use;
    while (found && !serve_alike(found, wanted))
        found = found->next;
    if (found)
        found->users++;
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
    wanted.next = in_use;
    **side = wanted;
    in_use = *side;
    unlock_list();
    return TAILRACE_OK;
}

tailrace_status tr_side_stream_take(const tr_scope *scope, void *stream, unsigned kind,
                                    tr_side_stream **side)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_fork);

    tr_side_stream wanted = {
        .follows = stream == TR_STREAM_PER_THREAD ? (uintptr_t)pthread_self() : (uintptr_t)stream,
        .kind = kind,
        .users = 1,
    };
    TR_TRY(scope->backend->context_of(scope, &wanted.context));
    *side = share(&wanted);
    return *side ? TAILRACE_OK : add(wanted, side);
}

void tr_side_stream_drop(tr_side_stream *side)
{
    if (!side)
        return;
    lock_list();
    const bool last = --side->users == 0;
    if (last) {
        tr_side_stream **link = &in_use;
        while (*link != side)
            link = &(*link)->next;
        *link = side->next;
    }
    unlock_list();
    if (last) {
        tailrace_stream_destroy(side->stream);
        free(side);
    }
}

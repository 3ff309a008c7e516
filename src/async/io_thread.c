#include "async/io_thread.h"

#include <pthread.h>

#include "base/process.h"
#include "base/thread.h"

typedef struct io_thread {
    tr_io_request *head; /* running, or next to run; NULL while the thread is free */
    tr_io_request *tail;
    const void *key;
    pthread_cond_t wake;
} io_thread;

typedef struct io_threads {
    pthread_once_t once;
    pthread_mutex_t lock; /* guards the rest, and the results of requests */
    pthread_cond_t request_ended;
    size_t started;
    io_thread threads[TR_MAX_IO_THREADS];
} io_threads;

static io_threads *shared_threads(void)
{
    static io_threads own = {.once = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER};
    return tr_process_share(TR_SHARED_IO_THREADS, &own);
}

/* Takes the request that `link` points to off its thread's list. */
static void end_request(tr_io_request **link, tailrace_status status)
{
    tr_io_request *request = *link;
    *link = request->next;
    request->status = status;
    if (status != TAILRACE_OK)
        request->message = tr_error_save();
    request->pending = false;
    pthread_cond_broadcast(&shared_threads()->request_ended);
}

static tailrace_status run_in_context(const tr_io_request *request)
{
    if (!request->context.handle)
        return request->run(request->argument);
    tr_scope scope;
    TR_TRY(tr_enter_context(&request->context, &scope));
    return tr_leave(&scope, request->run(request->argument));
}

static void *serve(void *argument)
{
    io_thread *self = argument;
    pthread_mutex_t *lock = &shared_threads()->lock;
    pthread_mutex_lock(lock);
    for (;;) {
        while (!self->head)
            pthread_cond_wait(&self->wake, lock);
        const tr_io_request *request = self->head;
        pthread_mutex_unlock(lock);
        tailrace_status status = run_in_context(request);
        pthread_mutex_lock(lock);
        end_request(&self->head, status);
    }
    return NULL;
}

static void before_fork(void)
{
    pthread_mutex_lock(&shared_threads()->lock);
}

static void unlock_threads(void)
{
    pthread_mutex_unlock(&shared_threads()->lock);
}

static void after_fork_in_child(void)
{
    io_threads *all = shared_threads();
    tr_cond_init(&all->request_ended);
    for (io_thread *gone = all->threads; gone < all->threads + all->started; gone++) {
        while (gone->head)
            end_request(&gone->head, TR_FAIL(TAILRACE_ERROR_FORKED,
                                             "the job was under way when this process was forked"));
    }
    all->started = 0;
    unlock_threads();
}

static void set_up(void)
{
    tr_cond_init(&shared_threads()->request_ended);
    pthread_atfork(before_fork, unlock_threads, after_fork_in_child);
}

static io_threads *lock_threads(void)
{
    io_threads *all = shared_threads();
    pthread_once(&all->once, set_up);
    pthread_mutex_lock(&all->lock);
    return all;
}

static tailrace_status find_thread(io_threads *all, const void *key, io_thread **found)
{
    *found = NULL;
    for (io_thread *one = all->threads; one < all->threads + all->started; one++) {
        if (one->head && one->key == key) {
            *found = one;
            return TAILRACE_OK;
        }
        if (!one->head && !*found)
            *found = one;
    }
    if (*found)
        return TAILRACE_OK;
    if (all->started == TR_MAX_IO_THREADS)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY,
                       "background work is under way on %d threads, which is the limit",
                       TR_MAX_IO_THREADS);

    *found = &all->threads[all->started];
    pthread_cond_init(&(*found)->wake, NULL);
    if (!tr_thread_start("tailrace-copy", serve, *found))
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "cannot start a thread for background work");
    all->started++;
    return TAILRACE_OK;
}

tailrace_status tr_io_request_send(tr_io_request *request, const void *key)
{
    io_thread *chosen;
    tailrace_status status = find_thread(lock_threads(), key, &chosen);
    if (status == TAILRACE_OK) {
        request->next = NULL;
        request->pending = true;
        *(chosen->head ? &chosen->tail->next : &chosen->head) = request;
        chosen->tail = request;
        chosen->key = key;
        pthread_cond_signal(&chosen->wake);
    }
    unlock_threads();
    return status;
}

void tr_io_request_withdraw(tr_io_request *request)
{
    io_threads *all = lock_threads();
    for (io_thread *one = all->threads; request->pending && one < all->threads + all->started;
         one++) {
        tr_io_request *before = one->head;
        while (before && before->next != request)
            before = before->next;
        if (!before)
            continue;
        if (one->tail == request)
            one->tail = before;
        end_request(&before->next, TR_FAIL(TAILRACE_ERROR_CANCELLED, "cancelled before it began"));
    }
    unlock_threads();
}

bool tr_io_request_ends_by(const tr_io_request *request, uint64_t deadline_ns)
{
    io_threads *all = lock_threads();
    while (request->pending && tr_now_ns() < deadline_ns)
        tr_cond_wait_until(&all->request_ended, &all->lock, deadline_ns);
    const bool ended = !request->pending;
    unlock_threads();
    return ended;
}

tailrace_status tr_io_request_wait(const tr_io_request *request)
{
    tr_io_request_ends_by(request, UINT64_MAX);
    return request->status == TAILRACE_OK ? TAILRACE_OK
                                          : tr_fail_as(request->status, &request->message);
}

#include "async/io_thread.h"

#include <pthread.h>

#include "base/thread.h"

typedef struct courier {
    tr_io_request *head; /* running, or next to run; NULL while the courier is free */
    tr_io_request *tail;
    const void *key;
    pthread_cond_t wake;
} courier;

/* One lock guards the couriers, and their errands' results. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t errand_ended = PTHREAD_COND_INITIALIZER;
static courier couriers[TR_MAX_IO_THREADS];
static size_t started;

static void end_head(courier *self, tailrace_status status)
{
    tr_io_request *errand = self->head;
    self->head = errand->next;
    errand->status = status;
    if (status != TAILRACE_OK)
        errand->message = tr_error_save();
    errand->pending = false;
}

static tailrace_status run_in_context(const tr_io_request *errand)
{
    tr_scope scope;
    TR_TRY(tr_enter_context(&errand->context, &scope));
    return tr_leave(&scope, errand->run(errand->argument));
}

static void *serve(void *argument)
{
    courier *self = argument;
    pthread_mutex_lock(&lock);
    for (;;) {
        while (!self->head)
            pthread_cond_wait(&self->wake, &lock);
        const tr_io_request *errand = self->head;
        pthread_mutex_unlock(&lock);
        tailrace_status status = run_in_context(errand);
        pthread_mutex_lock(&lock);
        end_head(self, status);
        pthread_cond_broadcast(&errand_ended);
    }
    return NULL;
}

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void after_fork_in_parent(void)
{
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void)
{
    for (courier *gone = couriers; gone < couriers + started; gone++) {
        while (gone->head)
            end_head(gone, TR_FAIL(TAILRACE_ERROR_FORKED,
                                   "the copy was unfinished when this process was forked"));
    }
    started = 0;
    pthread_cond_init(&errand_ended, NULL);
    pthread_mutex_unlock(&lock);
}

static void watch_for_fork(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static void lock_couriers(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_fork);
    pthread_mutex_lock(&lock);
}

static tailrace_status find_courier(const void *key, courier **found)
{
    *found = NULL;
    for (courier *one = couriers; one < couriers + started; one++) {
        if (one->head && one->key == key) {
            *found = one;
            return TAILRACE_OK;
        }
        if (!one->head && !*found)
            *found = one;
    }
    if (*found)
        return TAILRACE_OK;
    if (started == TR_MAX_IO_THREADS)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY,
                       "pageable copies are under way for %d streams and directions, which is the "
                       "limit",
                       TR_MAX_IO_THREADS);

    *found = &couriers[started];
    pthread_cond_init(&(*found)->wake, NULL);
    if (!tr_thread_start("tailrace-copy", serve, *found))
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "cannot start a thread for a copy");
    started++;
    return TAILRACE_OK;
}

tailrace_status tr_io_request_send(tr_io_request *errand, const void *key)
{
    lock_couriers();
    courier *chosen;
    tailrace_status status = find_courier(key, &chosen);
    if (status == TAILRACE_OK) {
        errand->next = NULL;
        errand->pending = true;
        *(chosen->head ? &chosen->tail->next : &chosen->head) = errand;
        chosen->tail = errand;
        chosen->key = key;
        pthread_cond_signal(&chosen->wake);
    }
    pthread_mutex_unlock(&lock);
    return status;
}

bool tr_io_request_has_ended(const tr_io_request *errand)
{
    lock_couriers();
    bool ended = !errand->pending;
    pthread_mutex_unlock(&lock);
    return ended;
}

tailrace_status tr_io_request_wait(const tr_io_request *errand)
{
    lock_couriers();
    while (errand->pending)
        pthread_cond_wait(&errand_ended, &lock);
    pthread_mutex_unlock(&lock);
    return errand->status == TAILRACE_OK ? TAILRACE_OK
                                         : tr_fail_as(errand->status, &errand->message);
}

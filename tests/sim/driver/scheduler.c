/* Runs queued work as late, and as far out of order, as the rules allow.
 *
 * Work starts only when someone waits or polls for it, or for something that it holds back, or
 * when it has lain long enough to be overdue. Later work that nothing orders may then go first.
 * One piece runs at a time, so the seed fixes the order; but a twin or host function that outlasts
 * the scheduler's patience is left to its thread, and the other streams go on.
 */
#include "region.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* In nanoseconds. A host function is soon overdue, as a thread may be waiting for it unseen. */
enum {
    OVERDUE = 100000000,
    HOST_FUNCTION_OVERDUE = 1000000,
    PATIENCE = 5000000
};
enum {
    PUSHY_ONE_IN = 4
};

tr_sim_stream *tr_sim_busy_streams;

static pthread_cond_t work_wanted; /* runners sleep here */
static pthread_cond_t work_done = PTHREAD_COND_INITIALIZER;
static uint64_t last_serial;
static uint64_t last_dropped; /* a sticky error cancelled the work up to this serial */
static unsigned spare_runners;
/* The piece that started last, while it runs, and when the next may start in spite of it. */
static const tr_sim_work *turn;
static uint64_t turn_ends;

tr_sim_work *tr_sim_work_create(tr_sim_work_kind kind, void (*run)(void *), const void *data,
                                size_t bytes)
{
    size_t alignment = _Alignof(tr_sim_work);
    tr_sim_work *work = aligned_alloc(alignment, tr_sim_round_up(sizeof *work + bytes, alignment));
    if (!work)
        tr_sim_abort("out of memory");
    *work = (tr_sim_work){.kind = kind, .run = run, .bytes = bytes};
    if (data)
        memcpy(work->data, data, bytes);
    return work;
}

bool tr_sim_is_done(tr_sim_mark mark)
{
    return !mark.stream || !mark.stream->head || mark.stream->head->serial > mark.serial;
}

static bool are_implicitly_ordered(const tr_sim_stream *a, const tr_sim_stream *b)
{
    return a->object.context == b->object.context &&
           !((a->flags | b->flags) & TR_CU_STREAM_NON_BLOCKING) &&
           (tr_sim_stream_is_legacy(a) || tr_sim_stream_is_legacy(b));
}

/* The head of another stream that must end before this head may start, or NULL. */
static tr_sim_work *obstacle(const tr_sim_work *head)
{
    if (!tr_sim_is_done(head->after))
        return head->after.stream->head;
    for (tr_sim_stream *other = tr_sim_busy_streams; other; other = other->next_busy)
        if (other->head->serial < head->serial && are_implicitly_ordered(other, head->stream))
            return other->head;
    return NULL;
}

static bool is_callback(const tr_sim_work *work)
{
    return work->kind == SIM_TWIN || work->kind == SIM_HOST_FUNCTION;
}

static void retire_head(tr_sim_stream *stream)
{
    tr_sim_work *work = stream->head;
    stream->head = work->next;
    stream->managed_users -= work->uses_managed;
    if (!stream->head) {
        tr_sim_stream **link = &tr_sim_busy_streams;
        while (*link != stream)
            link = &(*link)->next_busy;
        *link = stream->next_busy;
        stream->tail = NULL;
    }
    if (work->uses_managed || is_callback(work))
        tr_sim_regions_guard();
    free(work);
    pthread_cond_broadcast(&work_done);
}

/* Retires what needs no runner: markers that are reached, and what a sticky error cancelled. */
static void settle(void)
{
    tr_sim_stream *stream = tr_sim_busy_streams;
    while (stream) {
        tr_sim_work *head = stream->head;
        bool instant = head->kind == SIM_MARKER || head->serial <= last_dropped;
        if (!instant || head->running || obstacle(head)) {
            stream = stream->next_busy;
            continue;
        }
        if (head->run && head->kind <= SIM_BOOKKEEPING)
            head->run(head->data);
        retire_head(stream);
        stream = tr_sim_busy_streams;
    }
}

static bool overlap(tr_sim_range a, tr_sim_range b)
{
    return a.address < b.address + b.bytes && b.address < a.address + a.bytes;
}

/* What a twin touches is unknown, so it is taken to race with everything on the device. */
static bool may_race(const tr_sim_work *a, const tr_sim_work *b)
{
    if (a->kind == SIM_TWIN || b->kind == SIM_TWIN)
        return a->kind != SIM_HOST_FUNCTION && b->kind != SIM_HOST_FUNCTION;
    return overlap(a->written, b->written) || overlap(a->written, b->read) ||
           overlap(a->read, b->written);
}

/* Later work goes ahead of `chosen` always if they race, and otherwise by chance. */
static tr_sim_work *overtake(tr_sim_work *chosen)
{
    for (tr_sim_stream *stream = tr_sim_busy_streams; stream; stream = stream->next_busy) {
        tr_sim_work *head = stream->head;
        if (head->serial > chosen->serial && !head->running && !obstacle(head) &&
            (head->pushy || may_race(head, chosen)))
            return head;
    }
    return chosen;
}

/* What to run now; or NULL, and then when to look again. */
static tr_sim_work *choose(uint64_t *look_again)
{
    uint64_t now = tr_sim_now();
    *look_again = UINT64_MAX;
    if (tr_sim.exiting)
        return NULL;
    if (turn && now < turn_ends) {
        *look_again = turn_ends;
        return NULL;
    }

    tr_sim_work *chosen = NULL;
    uint64_t candidates = 0;
    for (tr_sim_stream *stream = tr_sim_busy_streams; stream; stream = stream->next_busy) {
        tr_sim_work *work = stream->head;
        if (work->serial > stream->awaited && work->due > now) {
            *look_again = work->due < *look_again ? work->due : *look_again;
            continue;
        }
        for (tr_sim_work *earlier = obstacle(work); earlier; earlier = obstacle(work))
            work = earlier;
        if (!work->running && (++candidates == 1 || tr_sim_random(candidates) == 0))
            chosen = work;
    }
    return chosen ? overtake(chosen) : NULL;
}

static bool is_gone(tr_sim_range range)
{
    return range.buffer_id && !tr_sim_region_of(range);
}

static void start_runner(void);

static void run(tr_sim_work *work)
{
    if (is_gone(work->read) || is_gone(work->written)) {
        (void)fputs("simulated driver: a transfer's memory was freed before it ran\n", stderr);
        tr_sim_raise_sticky_error(TR_CU_ILLEGAL_ADDRESS);
        return;
    }
    if (work->kind == SIM_BOOKKEEPING) {
        work->run(work->data);
    } else {
        work->running = true;
        turn = work;
        turn_ends = is_callback(work) ? tr_sim_now() + PATIENCE : UINT64_MAX;
        spare_runners--;
        if (is_callback(work)) {
            tr_sim_regions_guard();
            if (spare_runners == 0)
                start_runner();
            pthread_cond_signal(&work_wanted);
        }
        tr_sim_unlock();
        work->run(work->data);
        tr_sim_lock();
        spare_runners++;
        if (turn == work)
            turn = NULL;
    }
    retire_head(work->stream);
    settle();
}

static void *runner(void *unused)
{
    (void)unused;
    (void)pthread_setname_np(pthread_self(), "simulated-gpu");
    tr_sim_lock();
    tr_sim_this_thread()->is_runner = true;
    for (;;) {
        uint64_t look_again;
        tr_sim_work *work = choose(&look_again);
        if (work)
            run(work);
        else
            tr_sim_sleep(&work_wanted, look_again);
    }
    return NULL;
}

/* Runners take no signals but their own faults. */
static void start_runner(void)
{
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    pthread_t thread;
    if (pthread_create(&thread, NULL, runner, NULL) != 0)
        tr_sim_abort("cannot start a thread");
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    spare_runners++;
}

tr_sim_mark tr_sim_enqueue(tr_sim_stream *stream, tr_sim_work *work)
{
    if (stream->capture) {
        tr_sim_capture_add(stream, work);
        return (tr_sim_mark){0};
    }
    if (last_serial == 0)
        start_runner();
    work->stream = stream;
    work->serial = ++last_serial;
    work->pushy = tr_sim_random(PUSHY_ONE_IN) == 0;
    work->due = tr_sim_now() + (work->kind == SIM_HOST_FUNCTION ? HOST_FUNCTION_OVERDUE : OVERDUE);
    if (work->kind == SIM_HOST_FUNCTION)
        for (tr_sim_work *earlier = stream->head; earlier; earlier = earlier->next)
            earlier->due = earlier->due < work->due ? earlier->due : work->due;

    if (stream->tail) {
        stream->tail->next = work;
    } else {
        stream->head = work;
        stream->next_busy = tr_sim_busy_streams;
        tr_sim_busy_streams = stream;
    }
    stream->tail = work;
    stream->managed_users += work->uses_managed;
    if (work->uses_managed)
        tr_sim_regions_guard();

    tr_sim_mark mark = {stream, work->serial};
    bool sets_alarm = stream->head == work || work->kind == SIM_HOST_FUNCTION;
    settle();
    if (sets_alarm && !tr_sim_is_done(mark))
        pthread_cond_signal(&work_wanted);
    return mark;
}

tr_sim_mark tr_sim_enqueue_marker(tr_sim_stream *stream, tr_sim_mark after)
{
    tr_sim_work *marker = tr_sim_work_create(SIM_MARKER, NULL, NULL, 0);
    marker->after = after;
    return tr_sim_enqueue(stream, marker);
}

static void ask_for(tr_sim_mark mark)
{
    if (mark.stream->awaited < mark.serial) {
        mark.stream->awaited = mark.serial;
        pthread_cond_signal(&work_wanted);
    }
}

tr_cu_result tr_sim_poll(tr_sim_mark mark)
{
    if (tr_sim_is_done(mark))
        return TR_CU_SUCCESS;
    ask_for(mark);
    /* The caller may spin, and there may be no other core for the runner. */
    tr_sim_unlock();
    sched_yield();
    tr_sim_lock();
    return TR_CU_NOT_READY;
}

tr_cu_result tr_sim_wait(tr_sim_mark mark)
{
    while (!tr_sim_is_done(mark)) {
        if (tr_sim.exiting)
            return TR_CU_DEINITIALIZED;
        ask_for(mark);
        tr_sim_sleep(&work_done, UINT64_MAX);
    }
    return tr_sim.sticky_error;
}

tr_cu_result tr_sim_wait_for_device(const tr_sim_context *context)
{
    tr_sim.counters.device_waits++;
    for (uint64_t serial = last_serial; !tr_sim.exiting; tr_sim_sleep(&work_done, UINT64_MAX)) {
        bool done = true;
        for (tr_sim_stream *stream = tr_sim_busy_streams; stream; stream = stream->next_busy) {
            if ((!context || stream->object.context == context) && stream->head->serial <= serial) {
                ask_for((tr_sim_mark){stream, serial});
                done = false;
            }
        }
        if (done)
            return tr_sim.sticky_error;
    }
    return TR_CU_DEINITIALIZED;
}

void tr_sim_raise_sticky_error(tr_cu_result code)
{
    tr_sim.sticky_error = code;
    last_dropped = last_serial;
    settle();
}

void tr_sim_scheduler_start(void)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&work_wanted, &attributes);
    pthread_condattr_destroy(&attributes);
}

/* Pending work never runs. A transfer under way ends first, as its memory may be about to go. */
void tr_sim_scheduler_stop(void)
{
    tr_sim.exiting = true;
    pthread_cond_broadcast(&work_done);
    while (turn && turn->kind == SIM_TRANSFER)
        tr_sim_sleep(&work_done, UINT64_MAX);
}

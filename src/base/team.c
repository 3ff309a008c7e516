#include "base/team.h"

#include <pthread.h>
#include <string.h>

#include "base/host.h"
#include "base/numa.h"
#include "base/options.h"
#include "base/process.h"
#include "base/thread.h"

#define DESKS 64
#define MAX_WORKERS (TR_MAX_THREADS - 1)

/* Waking costs tens of microseconds, so a worker stays up this long for a copy that follows. */
#define LINGER_NS 200000

/* Whoever is awake wakes this many more, so that no one thread pays for all the system calls. */
#define WAKE_FAN_OUT 2

typedef struct worker {
    alignas(TR_CACHE_LINE) atomic_uint alarm; /* futex: changes to wake this worker */
    int node;                                 /* that it has moved to */
} worker;

/* The masks have a bit for each desk or worker. */
typedef struct team {
    tr_team_slot desks[DESKS];
    worker workers[MAX_WORKERS];
    alignas(TR_CACHE_LINE) _Atomic uint64_t open_desks;
    alignas(TR_CACHE_LINE) _Atomic uint64_t sleeping;
    atomic_size_t started;
    atomic_bool starting;
} team;

static team *the_team(void)
{
    static team own;
    return tr_process_share(TR_SHARED_TEAM, &own);
}

static uint64_t bit(size_t index)
{
    return (uint64_t)1 << index;
}

static size_t lowest(uint64_t mask)
{
    return (size_t)__builtin_ctzll(mask);
}

/* Workers numbered below this serve the open jobs. The low numbers so stay warm. */
static size_t helpers_wanted(team *all)
{
    size_t sum = 0;
    for (uint64_t open = atomic_load(&all->open_desks); open; open &= open - 1)
        sum += atomic_load_explicit(&all->desks[lowest(open)].helpers, memory_order_relaxed);
    return tr_min(sum, tr_host_get()->threads - 1);
}

/* A wake-up that is missed costs speed only: owners run their own tasks. */
static void wake_some(team *all)
{
    size_t helpers = helpers_wanted(all);
    for (int woken = 0; woken < WAKE_FAN_OUT;) {
        uint64_t wanted = atomic_load(&all->sleeping) & (bit(helpers) - 1);
        if (!wanted)
            return;
        size_t number = lowest(wanted);
        if (atomic_fetch_and(&all->sleeping, ~bit(number)) & bit(number)) {
            atomic_fetch_add(&all->workers[number].alarm, 1);
            tr_futex_wake(&all->workers[number].alarm);
            woken++;
        }
    }
}

static bool run_one_task(tr_team_slot *desk)
{
    size_t ticket = atomic_load(&desk->next);
    do {
        if (ticket >= atomic_load(&desk->limit))
            return false;
    } while (!atomic_compare_exchange_weak(&desk->next, &ticket, ticket + 1));

    /* The owner waits for every claimed task, so the job lasts until `done` is set. */
    tr_task_list *job = desk->job;
    size_t index = ticket - job->first_ticket;
    job->task(job->context, index);
    atomic_store_explicit(&job->done[index % TR_TASKS_AHEAD], true, memory_order_release);
    return true;
}

/* Only for a job that is alone: between the jobs of two nodes, a worker would do nothing else. */
static void move_near(worker *self, const tr_team_slot *desk)
{
    int node = atomic_load_explicit(&desk->node, memory_order_relaxed);
    if (node == self->node)
        return;
    cpu_set_t cpus = tr_numa_cpus(node, atomic_load(&desk->helpers));
    sched_setaffinity(0, sizeof cpus, &cpus);
    self->node = node;
}

/* One task from each job in turn, so that uploads and downloads progress together. */
static bool serve_desks(team *all, size_t number)
{
    uint64_t open = atomic_load(&all->open_desks);
    if (!open || number >= helpers_wanted(all))
        return false;
    if (open == bit(lowest(open)))
        move_near(&all->workers[number], &all->desks[lowest(open)]);

    bool worked = false;
    for (; open; open &= open - 1)
        worked |= run_one_task(&all->desks[lowest(open)]);
    return worked;
}

static void work_until_idle(team *all, size_t number)
{
    unsigned turns = 0;
    for (uint64_t last_task = tr_now_ns(); tr_now_ns() - last_task < LINGER_NS;) {
        if (serve_desks(all, number)) {
            last_task = tr_now_ns();
            turns = 0;
        } else {
            tr_spin(&turns);
        }
    }
}

static void sleep_until_woken(team *all, size_t number)
{
    atomic_uint *alarm = &all->workers[number].alarm;
    unsigned before = atomic_load(alarm);
    atomic_fetch_or(&all->sleeping, bit(number));
    /* Tasks released just before the bit was set woke nobody. */
    if (serve_desks(all, number)) {
        atomic_fetch_and(&all->sleeping, ~bit(number));
        return;
    }
    while (atomic_load(alarm) == before)
        tr_futex_wait(alarm, before);
}

static void *run_worker(void *self)
{
    team *all = the_team();
    size_t number = (size_t)((worker *)self - all->workers);
    all->workers[number].node = TR_NUMA_UNKNOWN;
    for (;;) {
        work_until_idle(all, number);
        sleep_until_woken(all, number);
        wake_some(all);
    }
    return NULL;
}

/* The child has only the thread that forked, and that one was in no job. */
static void forget_after_fork(void)
{
    memset(the_team(), 0, sizeof(team));
}

static void watch_for_fork(void)
{
    pthread_atfork(NULL, NULL, forget_after_fork);
}

static void start_workers(team *all, size_t wanted)
{

    if (atomic_load(&all->started) >= wanted || atomic_exchange(&all->starting, true))
        return;
    size_t started = atomic_load(&all->started);
    while (started < wanted && tr_thread_start("tailrace-team", run_worker, &all->workers[started]))
        atomic_store(&all->started, ++started);
    atomic_store(&all->starting, false);
}

static tr_team_slot *take_desk(team *all)
{
    for (uint64_t open = atomic_load(&all->open_desks); ~open;) {
        size_t index = lowest(~open);
        if (atomic_compare_exchange_weak(&all->open_desks, &open, open | bit(index)))
            return &all->desks[index];
    }
    return NULL;
}

static bool is_shared(const tr_task_list *job)
{
    return job->desk != &job->private_desk;
}

void tr_tasks_open(tr_task_list *job, tr_task *task, void *context, size_t threads, int node)
{
    *job = (tr_task_list){.desk = &job->private_desk, .task = task, .context = context};

    size_t helpers = tr_clamp(threads, 1, tr_host_get()->threads) - 1;
    if (helpers > 0) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, watch_for_fork);
        team *all = the_team();
        tr_team_slot *desk = take_desk(all);
        if (desk) {
            job->desk = desk;
            atomic_store(&desk->helpers, helpers);
            atomic_store(&desk->node, node);
            start_workers(all, helpers_wanted(all));
            wake_some(all);
        }
    }
    job->first_ticket = atomic_load(&job->desk->next);
    job->desk->job = job;
}

void tr_tasks_set_threads(tr_task_list *job, size_t threads)
{
    if (threads == job->threads || !is_shared(job))
        return;
    job->threads = threads;
    atomic_store(&job->desk->helpers, threads - 1);
    wake_some(the_team());
}

void tr_tasks_release(tr_task_list *job, size_t count)
{
    count = tr_min(count, job->finished + TR_TASKS_AHEAD);
    if (count <= job->released)
        return;
    job->released = count;
    atomic_store(&job->desk->limit, job->first_ticket + count);
    if (is_shared(job))
        wake_some(the_team());
}

bool tr_tasks_help(tr_task_list *job)
{
    return run_one_task(job->desk);
}

size_t tr_tasks_finished(tr_task_list *job)
{
    for (;; job->finished++) {
        atomic_bool *done = &job->done[job->finished % TR_TASKS_AHEAD];
        if (!atomic_load_explicit(done, memory_order_acquire))
            return job->finished;
        atomic_store_explicit(done, false, memory_order_relaxed);
    }
}

void tr_tasks_close(tr_task_list *job)
{
    size_t end = job->first_ticket + job->released;
    size_t claimed = atomic_exchange(&job->desk->next, end) - job->first_ticket;
    for (unsigned turns = 0; tr_tasks_finished(job) < claimed;)
        tr_spin(&turns);

    if (is_shared(job)) {
        team *all = the_team();
        atomic_fetch_and(&all->open_desks, ~bit((size_t)(job->desk - all->desks)));
    }
}

void tr_team_run(tr_task *task, void *context, size_t count, size_t threads)
{
    tr_task_list job;
    tr_tasks_open(&job, task, context, tr_min(threads, count), TR_NUMA_UNKNOWN);
    for (unsigned turns = 0; tr_tasks_finished(&job) < count;) {
        tr_tasks_release(&job, count);
        if (tr_tasks_help(&job))
            turns = 0;
        else
            tr_spin(&turns);
    }
    tr_tasks_close(&job);
}

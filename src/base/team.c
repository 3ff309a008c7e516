#include "base/team.h"

#include <pthread.h>
#include <string.h>

#include "base/host.h"
#include "base/numa.h"
#include "base/options.h"
#include "base/process.h"
#include "base/thread.h"

#define SLOTS 64
#define TEAMS 2
#define MAX_WORKERS (TR_MAX_THREADS - 1)

/* Waking costs tens of microseconds, so a worker stays up this long for a copy that follows. */
#define LINGER_NS 200000

/* Whoever is awake wakes this many more, so that no one thread pays for all the system calls. */
#define WAKE_FAN_OUT 2

typedef struct worker {
    alignas(TR_CACHE_LINE) atomic_uint alarm; /* futex: changes to wake this worker */
    int node;                                 /* that it has moved to */
    struct team *team;
} worker;

/* The masks have a bit for each slot or worker. */
typedef struct team {
    tr_team_slot slots[SLOTS];
    worker workers[MAX_WORKERS];
    alignas(TR_CACHE_LINE) _Atomic uint64_t open_slots;
    alignas(TR_CACHE_LINE) _Atomic uint64_t sleeping;
    atomic_size_t started;
    atomic_bool starting;
} team;

/* The first is for tasks that only compute, and the second for those that may block. */
static team *the_teams(void)
{
    static team own[TEAMS];
    return tr_process_share(TR_SHARED_TEAMS, own);
}

static uint64_t bit(size_t index)
{
    return (uint64_t)1 << index;
}

static size_t lowest(uint64_t mask)
{
    return (size_t)__builtin_ctzll(mask);
}

/* Workers numbered below this serve the open lists, so the same ones are used each time. */
static size_t helpers_wanted(team *all)
{
    size_t sum = 0;
    for (uint64_t open = atomic_load(&all->open_slots); open; open &= open - 1)
        sum += atomic_load_explicit(&all->slots[lowest(open)].helpers, memory_order_relaxed);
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

static bool run_one_task(tr_team_slot *slot)
{
    size_t number = atomic_load(&slot->next);
    do {
        if (number >= atomic_load(&slot->limit))
            return false;
    } while (!atomic_compare_exchange_weak(&slot->next, &number, number + 1));

    /* The owner waits for every claimed task, so the list lasts until `done` is set. */
    tr_task_list *list = slot->list;
    size_t index = number - list->first_number;
    list->task(list->context, index);
    atomic_store_explicit(&list->done[index % TR_TASKS_AHEAD], true, memory_order_release);
    return true;
}

/* A worker moves only for a list that is alone. With lists on two nodes it would keep moving. */
static void move_near(worker *self, const tr_team_slot *slot)
{
    int node = atomic_load_explicit(&slot->node, memory_order_relaxed);
    if (node == self->node)
        return;
    cpu_set_t cpus = tr_numa_cpus(node, atomic_load(&slot->helpers));
    sched_setaffinity(0, sizeof cpus, &cpus);
    self->node = node;
}

/* One task from each list in turn, so that uploads and downloads progress together. */
static bool serve_slots(team *all, size_t number)
{
    uint64_t open = atomic_load(&all->open_slots);
    if (!open || number >= helpers_wanted(all))
        return false;
    if (open == bit(lowest(open)))
        move_near(&all->workers[number], &all->slots[lowest(open)]);

    bool worked = false;
    for (; open; open &= open - 1)
        worked |= run_one_task(&all->slots[lowest(open)]);
    return worked;
}

static void work_until_idle(team *all, size_t number)
{
    unsigned turns = 0;
    for (uint64_t last_task = tr_now_ns(); tr_now_ns() - last_task < LINGER_NS;) {
        if (serve_slots(all, number)) {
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
    if (serve_slots(all, number)) {
        atomic_fetch_and(&all->sleeping, ~bit(number));
        return;
    }
    while (atomic_load(alarm) == before)
        tr_futex_wait(alarm, before);
}

static void *run_worker(void *self)
{
    team *all = ((worker *)self)->team;
    size_t number = (size_t)((worker *)self - all->workers);
    all->workers[number].node = TR_NUMA_UNKNOWN;
    for (;;) {
        work_until_idle(all, number);
        sleep_until_woken(all, number);
        wake_some(all);
    }
    return NULL;
}

/* The child has only the thread that forked, and that one was in no list. */
static void forget_after_fork(void)
{
    memset(the_teams(), 0, TEAMS * sizeof(team));
}

static void watch_for_fork(void)
{
    pthread_atfork(NULL, NULL, forget_after_fork);
}

static void start_workers(team *all, size_t wanted)
{
    if (atomic_load(&all->started) >= wanted || atomic_exchange(&all->starting, true))
        return;
    const char *name = all == the_teams() ? "tailrace-team" : "tailrace-files";
    for (size_t next = atomic_load(&all->started); next < wanted; next++) {
        all->workers[next].team = all;
        if (!tr_thread_start(name, run_worker, &all->workers[next]))
            break;
        atomic_store(&all->started, next + 1);
    }
    atomic_store(&all->starting, false);
}

static tr_team_slot *take_slot(team *all)
{
    for (uint64_t open = atomic_load(&all->open_slots); ~open;) {
        size_t index = lowest(~open);
        if (atomic_compare_exchange_weak(&all->open_slots, &open, open | bit(index)))
            return &all->slots[index];
    }
    return NULL;
}

static void open_on(team *all, tr_task_list *list, tr_task *task, void *context, size_t threads,
                    int node)
{
    *list = (tr_task_list){.slot = &list->private_slot, .task = task, .context = context};

    size_t helpers = tr_clamp(threads, 1, tr_host_get()->threads) - 1;
    if (helpers > 0) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, watch_for_fork);
        tr_team_slot *slot = take_slot(all);
        if (slot) {
            list->team = all;
            list->slot = slot;
            atomic_store(&slot->helpers, helpers);
            atomic_store(&slot->node, node);
            start_workers(all, helpers_wanted(all));
            wake_some(all);
        }
    }
    list->first_number = atomic_load(&list->slot->next);
    list->slot->list = list;
}

void tr_tasks_open(tr_task_list *list, tr_task *task, void *context, size_t threads, int node)
{
    open_on(&the_teams()[0], list, task, context, threads, node);
}

void tr_tasks_open_blocking(tr_task_list *list, tr_task *task, void *context, size_t threads,
                            int node)
{
    open_on(&the_teams()[1], list, task, context, threads, node);
}

void tr_tasks_set_threads(tr_task_list *list, size_t threads)
{
    if (threads == list->threads || !list->team)
        return;
    list->threads = threads;
    atomic_store(&list->slot->helpers, threads - 1);
    wake_some(list->team);
}

void tr_tasks_release(tr_task_list *list, size_t count)
{
    count = tr_min(count, list->finished + TR_TASKS_AHEAD);
    if (count <= list->released)
        return;
    list->released = count;
    atomic_store(&list->slot->limit, list->first_number + count);
    if (list->team)
        wake_some(list->team);
}

bool tr_tasks_help(tr_task_list *list)
{
    return run_one_task(list->slot);
}

size_t tr_tasks_finished(tr_task_list *list)
{
    for (;; list->finished++) {
        atomic_bool *done = &list->done[list->finished % TR_TASKS_AHEAD];
        if (!atomic_load_explicit(done, memory_order_acquire))
            return list->finished;
        atomic_store_explicit(done, false, memory_order_relaxed);
    }
}

void tr_tasks_close(tr_task_list *list)
{
    size_t end = list->first_number + list->released;
    size_t claimed = atomic_exchange(&list->slot->next, end) - list->first_number;
    for (unsigned turns = 0; tr_tasks_finished(list) < claimed;)
        tr_spin(&turns);

    if (list->team) {
        team *all = list->team;
        atomic_fetch_and(&all->open_slots, ~bit((size_t)(list->slot - all->slots)));
    }
}

void tr_team_run(tr_task *task, void *context, size_t count, size_t threads)
{
    tr_task_list list;
    tr_tasks_open(&list, task, context, tr_min(threads, count), TR_NUMA_UNKNOWN);
    for (unsigned turns = 0; tr_tasks_finished(&list) < count;) {
        tr_tasks_release(&list, count);
        if (tr_tasks_help(&list))
            turns = 0;
        else
            tr_spin(&turns);
    }
    tr_tasks_close(&list);
}

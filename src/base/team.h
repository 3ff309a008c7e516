/* The process's team of worker threads.
 *
 * The team runs lists of numbered tasks. A list's owner releases tasks as they become possible,
 * workers claim them in order, and the owner learns how many have finished. The owner can run tasks
 * too, so a list ends even if no worker ever comes. Tasks must not call CUDA.
 *
 * Tasks that may wait for storage run on a second set of workers, so that a slow disk never takes
 * the team away from a copy. Workers start with the first list that asks for them, and sleep
 * shortly after their last task.
 */
#ifndef TR_BASE_TEAM_H
#define TR_BASE_TEAM_H

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/util.h"

/* How far past the finished tasks others can be released. */
#define TR_TASKS_AHEAD 1024

typedef void tr_task(void *context, size_t index);

/* Where a list's tasks are handed out. Its numbers keep growing from one list to the next, so a
 * worker that was slow can never claim a task of a list that has gone. */
typedef struct tr_team_slot {
    alignas(TR_CACHE_LINE) atomic_size_t next; /* the next number to claim */
    atomic_size_t limit;                       /* numbers below this are released */
    atomic_size_t helpers;     /* the workers that this list adds to those at work */
    atomic_int node;           /* where they should run */
    struct tr_task_list *list; /* read only by a thread that has claimed a number */
} tr_team_slot;

/* Lives on its owner's stack. The fields are the team's. */
typedef struct tr_task_list {
    tr_team_slot private_slot; /* for a list that runs on its owner alone */
    struct team *team;         /* NULL for such a list */
    tr_team_slot *slot;
    tr_task *task;
    void *context;
    size_t first_number;
    alignas(TR_CACHE_LINE) size_t released;
    size_t finished;
    size_t threads; /* as last set */
    alignas(TR_CACHE_LINE) atomic_bool done[TR_TASKS_AHEAD];
} tr_task_list;

/* Opens a list for `threads` threads, the owner among them, best run on a NUMA `node`. Lists that
 * are open together pool their workers. No task is released yet, and none may block for long. */
void tr_tasks_open(tr_task_list *list, tr_task *task, void *context, size_t threads, int node);

/* The same for tasks that may wait for storage. */
void tr_tasks_open_blocking(tr_task_list *list, tr_task *task, void *context, size_t threads,
                            int node);

/* Changes how many threads the list asks for, up to the number that it was opened with. */
void tr_tasks_set_threads(tr_task_list *list, size_t threads);

/* Lets the tasks below `count` run, as far as TR_TASKS_AHEAD allows. */
void tr_tasks_release(tr_task_list *list, size_t count);

/* Runs one task on the owner's thread. False if there was none to claim. */
bool tr_tasks_help(tr_task_list *list);

/* The number of tasks from 0 on that have all finished. Their writes are visible. */
size_t tr_tasks_finished(tr_task_list *list);

/* Drops the tasks that nobody has claimed, and waits for the others. */
void tr_tasks_close(tr_task_list *list);

/* Runs tasks 0 to `count` - 1 on up to `threads` threads, and returns when all have finished. */
void tr_team_run(tr_task *task, void *context, size_t count, size_t threads);

#endif

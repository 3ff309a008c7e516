/* The process's one team of worker threads.
 *
 * A job is a row of numbered tasks. Its owner releases them as they become possible, workers claim
 * them in order, and the owner learns how long a prefix has finished. The owner can run tasks too,
 * so a job ends even if no worker ever comes. Tasks must not block for long, nor call CUDA.
 *
 * Workers start with the first job that asks for them, and sleep shortly after their last task.
 */
#ifndef TR_BASE_TEAM_H
#define TR_BASE_TEAM_H

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/util.h"

/* How far past the finished prefix tasks can be released. */
#define TR_TASKS_AHEAD 1024

typedef void tr_task(void *context, size_t index);

/* Where a job's tasks are handed out. Tickets only grow, from one job to the next, so a worker
 * that was slow can never claim a task of a job that has gone. */
typedef struct tr_team_slot {
    alignas(TR_CACHE_LINE) atomic_size_t next; /* the next ticket to claim */
    atomic_size_t limit;                       /* tickets below this are released */
    atomic_size_t helpers;                     /* the workers that this job adds to those at work */
    atomic_int node;                           /* where they should run */
    struct tr_task_list *job;                  /* read only by the holder of a ticket */
} tr_team_slot;

/* Lives on its owner's stack. The fields are the team's. */
typedef struct tr_task_list {
    tr_team_slot private_desk; /* for a job that runs on its owner alone */
    tr_team_slot *desk;
    tr_task *task;
    void *context;
    size_t first_ticket;
    alignas(TR_CACHE_LINE) size_t released;
    size_t finished;
    size_t threads; /* as last set */
    alignas(TR_CACHE_LINE) atomic_bool done[TR_TASKS_AHEAD];
} tr_task_list;

/* Opens a job for `threads` threads, the owner among them, best run on a NUMA `node`. Jobs that are
 * open together pool their workers. No task is released yet. */
void tr_tasks_open(tr_task_list *job, tr_task *task, void *context, size_t threads, int node);

/* Changes how many threads the job asks for, up to the number that it was opened with. */
void tr_tasks_set_threads(tr_task_list *job, size_t threads);

/* Lets the tasks below `count` run, as far as the window allows. */
void tr_tasks_release(tr_task_list *job, size_t count);

/* Runs one task on the owner's thread. False if there was none to claim. */
bool tr_tasks_help(tr_task_list *job);

/* The number of tasks from 0 on that have all finished. Their writes are visible. */
size_t tr_tasks_finished(tr_task_list *job);

/* Drops the tasks that nobody has claimed, and waits for the others. */
void tr_tasks_close(tr_task_list *job);

/* Runs tasks 0 to `count` - 1 on up to `threads` threads, and returns when all have finished. */
void tr_team_run(tr_task *task, void *context, size_t count, size_t threads);

#endif

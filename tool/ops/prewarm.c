/* Pages are made by touching them: madvise would hold the lock on the process's mappings, which
 * the driver needs hundreds of times as it starts. */
#include "tool/ops/prewarm.h"

#include <fcntl.h>
#include <stdlib.h>

#include "base/host.h"
#include "base/numa.h"
#include "base/team.h"
#include "file/file.h"
#include "file/map.h"
#include "memory/pages.h"
#include "tool/ops/address_space.h"

#define MIN_BYTES (64 * TR_MIB)
#define TASK_BYTES (4 * TR_HUGE_PAGE)

/* Linux reads ahead only so much for one call of posix_fadvise. This is its usual limit. */
#define ADVICE_BYTES (128 * TR_KIB)

/* Once a tenth of memory is dirty, Linux would start to write the output's zeros to the disk. */
#define MEMORY_PER_OUTPUT 16

struct tr_prewarm {
    tr_task_list tasks;
    tr_prewarm_work work;
    tr_file_map output;
    size_t done; /* bytes that earlier task lists covered */
    bool running;
};

static void read_ahead(const tailrace_file *file, size_t first, size_t end)
{
    for (size_t at = first; at < end; at += ADVICE_BYTES) {
        if (tr_file_is_cold(file, at))
            posix_fadvise(file->fd, (off_t)(file->base + at), ADVICE_BYTES, POSIX_FADV_WILLNEED);
    }
}

static void prepare_part(void *context, size_t index)
{
    const tr_prewarm *prewarm = context;
    const tr_prewarm_work *work = &prewarm->work;
    const size_t first = prewarm->done + index * TASK_BYTES;
    const size_t end = first + TASK_BYTES;
    if (first < work->input_bytes && tr_file_is_cold(work->input, first))
        read_ahead(work->input, first, tr_min(end, work->input_bytes));

    if (first < work->output_bytes)
        tr_file_map_prepare(&prewarm->output, first, tr_min(end, work->output_bytes) - first);

    const size_t page = tr_page_bytes();
    for (size_t at = first; at < tr_min(end, work->memory_bytes); at += page)
        ((volatile char *)work->memory)[at] = 0;
}

static void start_tasks(tr_prewarm *prewarm, size_t end)
{
    const size_t helpers = prewarm->work.mapped_bytes / TASK_BYTES;
    tr_tasks_open(&prewarm->tasks, prepare_part, prewarm, 1 + helpers, TR_NUMA_UNKNOWN);
    tr_tasks_release(&prewarm->tasks, tr_divide_up(end - prewarm->done, TASK_BYTES));
    prewarm->running = true;
}

tr_prewarm *tr_prewarm_begin(const tr_prewarm_work *work)
{
    const tr_host *host = tr_host_get();
    if (work->input_bytes < MIN_BYTES || host->threads < 2)
        return NULL;
    tr_prewarm *prewarm = aligned_alloc(alignof(tr_prewarm), sizeof *prewarm);
    if (!prewarm)
        return NULL;
    *prewarm = (tr_prewarm){.work = *work};
    const size_t most = tr_min(host->memory_available, host->memory_limit) / MEMORY_PER_OUTPUT;
    /* Under a limit, a mapping of the whole output would take the room that the budget counts on.
     */
    const bool mapped = tr_address_space_left() == SIZE_MAX &&
                        tr_file_map_open(work->output, 0, work->output_bytes, &prewarm->output);
    prewarm->work.output_bytes = mapped ? tr_min(work->output_bytes, most) : 0;
    start_tasks(prewarm, work->input_bytes);
    return prewarm;
}

void tr_prewarm_pause(tr_prewarm *prewarm)
{
    if (!prewarm || !prewarm->running)
        return;
    tr_tasks_close(&prewarm->tasks);
    prewarm->running = false;
    prewarm->done += tr_tasks_finished(&prewarm->tasks) * TASK_BYTES;
    prewarm->work.input_bytes = 0;
    prewarm->work.memory_bytes = 0;
}

void tr_prewarm_resume(tr_prewarm *prewarm)
{
    if (prewarm && prewarm->done < prewarm->work.output_bytes)
        start_tasks(prewarm, prewarm->work.output_bytes);
}

void tr_prewarm_end(tr_prewarm *prewarm)
{
    if (!prewarm)
        return;
    tr_prewarm_pause(prewarm);
    tr_file_map_close(&prewarm->output);
    free(prewarm);
}

/* Pages are made by touching them: madvise would hold the lock on the process's mappings, which
 * the driver needs hundreds of times as it starts. */
#include "tool/ops/prewarm.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/host.h"
#include "base/numa.h"
#include "base/team.h"
#include "file/file.h"
#include "file/map.h"

#define MIN_BYTES (64 * TR_MIB)
#define TASK_BYTES (4 * TR_HUGE_PAGE)

/* The kernel reads no more than its own limit for one piece of advice, and this is the usual. */
#define ADVICE_BYTES (128 * TR_KIB)

/* From a tenth of memory on, the kernel would write the output's zeros to the disk. */
#define MEMORY_PER_OUTPUT 16

struct tr_head_start {
    tr_job job;
    tr_head_start_work work;
    tr_file_map output;
    size_t done; /* bytes, before the job */
    bool running;
};

static void read_ahead(const tailrace_file *file, size_t first, size_t end)
{
    for (size_t at = first; at < end; at += ADVICE_BYTES) {
        if (tr_file_is_cold(file, at))
            posix_fadvise(file->fd, (off_t)(file->base + at), ADVICE_BYTES, POSIX_FADV_WILLNEED);
    }
}

static void prepare_stretch(void *context, size_t index)
{
    const tr_head_start *start = context;
    const tr_head_start_work *work = &start->work;
    const size_t first = start->done + index * TASK_BYTES;
    const size_t end = first + TASK_BYTES;
    if (first < work->input_bytes && tr_file_is_cold(work->input, first))
        read_ahead(work->input, first, tr_min(end, work->input_bytes));

    if (first < work->output_bytes)
        tr_file_map_prepare(&start->output, first, tr_min(end, work->output_bytes) - first);

    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (size_t at = first; at < tr_min(end, work->memory_bytes); at += page)
        ((volatile char *)work->memory)[at] = 0;
}

static void start_job(tr_head_start *start, size_t end)
{
    const size_t helpers = start->work.mapped_bytes / TASK_BYTES;
    tr_job_open(&start->job, prepare_stretch, start, 1 + helpers, TR_NUMA_UNKNOWN);
    tr_job_release(&start->job, tr_divide_up(end - start->done, TASK_BYTES));
    start->running = true;
}

tr_head_start *tr_head_start_begin(const tr_head_start_work *work)
{
    const tr_host *host = tr_host_get();
    if (work->input_bytes < MIN_BYTES || host->threads < 2)
        return NULL;
    tr_head_start *start = aligned_alloc(alignof(tr_head_start), sizeof *start);
    if (!start)
        return NULL;
    *start = (tr_head_start){.work = *work};
    const size_t most = tr_min(host->memory_available, host->memory_limit) / MEMORY_PER_OUTPUT;
    const bool mapped = tr_file_map_open(work->output, 0, work->output_bytes, &start->output);
    start->work.output_bytes = mapped ? tr_min(work->output_bytes, most) : 0;
    start_job(start, work->input_bytes);
    return start;
}

void tr_head_start_pause(tr_head_start *start)
{
    if (!start || !start->running)
        return;
    tr_job_close(&start->job);
    start->running = false;
    start->done += tr_job_finished(&start->job) * TASK_BYTES;
    start->work.input_bytes = 0;
    start->work.memory_bytes = 0;
}

void tr_head_start_resume(tr_head_start *start)
{
    if (start && start->done < start->work.output_bytes)
        start_job(start, start->work.output_bytes);
}

void tr_head_start_end(tr_head_start *start)
{
    if (!start)
        return;
    tr_head_start_pause(start);
    tr_file_map_close(&start->output);
    free(start);
}

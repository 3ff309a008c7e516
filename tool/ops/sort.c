#include "tool/ops/sort.h"

#include <stdatomic.h>
#include <stdlib.h>

#include <tailrace/pool.h>

#include "backend/device.h"
#include "base/error.h"
#include "base/thread.h"
#include "formats/npy.h"
#include "tool/ops/host_share.h"
#include "tool/ops/prewarm.h"
#include "tool/ops/sort_merge.h"

/* A pipe's size is unknown, or only claimed by a header, so its runs are limited to this. */
#define PIPE_RUN_BYTES (256 * TR_MIB)

/* For estimating progress: ordering a byte on the CPU takes about as long as moving this many. */
#define TEAM_ORDER_COST 4

struct tr_sort {
    tr_sort_job job;
    tr_host_share host;
    tailrace_file_info input;
    tailrace_file_info output;
    tr_prewarm *prewarm;
    tr_sort_kernel kernel;
    bool team_sorts; /* and so is not idle while the kernel runs */
    tr_sort_runs runs;
    tr_sort_runs longer_runs; /* of a merge that is not the last */
    size_t memory_for_runs;   /* of both kinds */

    size_t bytes_read;
    size_t bytes_written;
    size_t row_end; /* of the one being read */
    bool row_ended;
    atomic_size_t work_done; /* in bytes moved to or from the device */
    size_t all_work;
    tr_sort_report report;
};

static size_t key_bytes(const tr_sort *sort)
{
    return sort->job.codec.bytes;
}

static size_t run_bytes(const tr_sort *sort)
{
    return sort->kernel.capacity * key_bytes(sort);
}

/* May be TR_SORT_TO_END. */
static size_t row_bytes(const tr_sort *sort)
{
    return sort->job.row_bytes ? sort->job.row_bytes : sort->job.bytes;
}

static size_t runs_in_row(const tr_sort *sort, size_t all_bytes)
{
    return tr_divide_up(tr_min(row_bytes(sort), all_bytes), run_bytes(sort));
}

/* Each pass moves every byte to the device, orders it, and moves it back. */
static void expect(tr_sort *sort, size_t bytes)
{
    size_t passes = 1;
    for (size_t runs = runs_in_row(sort, bytes); runs > 1; passes++)
        runs = tr_divide_up(runs, tr_sort_merge_ways(&sort->kernel));
    const size_t order_cost = sort->team_sorts ? TEAM_ORDER_COST : 0;
    const size_t held_bytes = bytes / (TR_SORT_BATCH_PER_HELD - 1);
    if (__builtin_mul_overflow(bytes, (2 + order_cost) * passes, &sort->all_work) ||
        __builtin_add_overflow(sort->all_work, held_bytes * order_cost * (passes - 1),
                               &sort->all_work))
        sort->all_work = 0;
}

static void advance(tr_sort *sort, size_t bytes)
{
    const size_t done = atomic_fetch_add(&sort->work_done, bytes) + bytes;
    if (sort->job.progress)
        sort->job.progress(sort->all_work ? done : sort->bytes_read, sort->all_work, NULL);
}

static void advance_by_ordered(void *sort, size_t bytes)
{
    advance(sort, TEAM_ORDER_COST * bytes);
}

static tailrace_status check_whole_elements(const tr_sort *sort, size_t bytes)
{
    return bytes % key_bytes(sort) == 0
               ? TAILRACE_OK
               : TR_FAIL(TAILRACE_ERROR_BAD_FILE,
                         "%s: its %zu bytes are no whole number of %zu-byte elements",
                         sort->input.name, bytes, key_bytes(sort));
}

/* Refuses a .npy file that was given as a raw one, since its header would be sorted with the
 * elements. The check comes after the first read, as a pipe cannot be looked at sooner. */
static tailrace_status check_raw(const tr_sort *sort)
{
    char start[TR_NPY_PREFIX_BYTES];
    if (sort->job.input_offset > 0 || sort->bytes_read < sizeof start)
        return TAILRACE_OK;
    TR_TRY(tailrace_memcpy(start, tr_sort_kernel_key(&sort->kernel, 0), sizeof start));
    return tr_npy_has_magic(start, sizeof start)
               ? TR_FAIL(TAILRACE_ERROR_BAD_FILE, "%s: is a .npy file, which has its own dtype",
                         sort->input.name)
               : TAILRACE_OK;
}

static tailrace_status check_end(const tr_sort *sort)
{
    const tr_sort_job *job = &sort->job;
    const char *name = sort->input.name;
    if (job->bytes == TR_SORT_TO_END)
        return check_whole_elements(sort, sort->bytes_read);
    if (sort->bytes_read < job->bytes)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE,
                       "%s: cut off: the array takes %zu bytes, but it has %zu", name, job->bytes,
                       sort->bytes_read);
    char extra;
    size_t got;
    TR_TRY(tailrace_file_read_up_to(job->input, job->input_offset + job->bytes, &extra, 1, NULL,
                                    &got));
    return got ? TR_FAIL(TAILRACE_ERROR_BAD_FILE, "%s: bytes follow the array", name) : TAILRACE_OK;
}

/* Fills the device from the input, and sorts what came. The output gets more pages meanwhile. */
static tailrace_status make_run(tr_sort *sort, size_t *count)
{
    const tr_sort_job *job = &sort->job;
    const uint64_t start = tr_now_ns();
    size_t filled = 0;
    do {
        const size_t wanted =
            tr_min(tr_min(run_bytes(sort) - filled, sort->row_end - sort->bytes_read),
                   tr_host_share_piece(&sort->host, sort->input.seekable));
        size_t got;
        TR_TRY(tailrace_file_read_up_to(job->input, job->input_offset + sort->bytes_read,
                                        tr_sort_kernel_key(&sort->kernel, 0) + filled, wanted, NULL,
                                        &got));
        filled += got;
        sort->bytes_read += got;
        sort->row_ended = got < wanted || sort->bytes_read == sort->row_end;
        advance(sort, got);
    } while (filled < run_bytes(sort) && !sort->row_ended);
    sort->report.read_seconds += tr_seconds_since(start);
    if (sort->bytes_read == filled)
        TR_TRY(check_raw(sort));
    if (sort->row_ended && (sort->bytes_read < sort->row_end || sort->row_end == job->bytes)) {
        TR_TRY(check_end(sort));
        expect(sort, sort->bytes_read);
    }
    *count = filled / key_bytes(sort);
    TR_TRY(tr_sort_kernel_enqueue(&sort->kernel, TR_SORT_ENCODE, *count));
    TR_TRY(tr_sort_kernel_enqueue(&sort->kernel, TR_SORT_ORDER, *count));
    if (!sort->team_sorts)
        tr_prewarm_resume(sort->prewarm);
    const tailrace_status status = tailrace_stream_wait(NULL);
    tr_prewarm_pause(sort->prewarm);
    return status;
}

static tailrace_status write_elements(tr_sort *sort, size_t count)
{
    const tr_sort_job *job = &sort->job;
    tr_prewarm_end(sort->prewarm);
    sort->prewarm = NULL;
    TR_TRY(tr_sort_kernel_enqueue(&sort->kernel, TR_SORT_DECODE, count));
    TR_TRY(tailrace_stream_wait(NULL));
    const uint64_t start = tr_now_ns();
    if (sort->bytes_written == 0)
        TR_TRY(tailrace_file_write(job->output, 0, job->header, job->header_bytes, NULL));
    for (size_t done = 0, bytes = count * key_bytes(sort); done < bytes;) {
        const size_t piece =
            tr_min(bytes - done, tr_host_share_piece(&sort->host, sort->output.seekable));
        TR_TRY(tailrace_file_write(job->output, job->header_bytes + sort->bytes_written,
                                   tr_sort_kernel_key(&sort->kernel, 0) + done, piece, NULL));
        done += piece;
        sort->bytes_written += piece;
        advance(sort, piece);
    }
    sort->report.write_seconds += tr_seconds_since(start);
    return TAILRACE_OK;
}

static tailrace_status store_keys(tr_sort *sort, tr_sort_runs *runs, size_t count)
{
    for (size_t done = 0, bytes = count * key_bytes(sort); done < bytes;) {
        const size_t piece = tr_min(bytes - done, sort->host.piece_bytes);
        TR_TRY(tr_sort_runs_append(runs, tr_sort_kernel_key(&sort->kernel, 0) + done, piece));
        done += piece;
        advance(sort, piece);
    }
    return TAILRACE_OK;
}

static tailrace_status merge_to_output(void *context, size_t count)
{
    advance(context, count * key_bytes(context));
    return write_elements(context, count);
}

static tailrace_status merge_to_longer_run(void *context, size_t count)
{
    tr_sort *sort = context;
    advance(sort, count * key_bytes(sort));
    return store_keys(sort, &sort->longer_runs, count);
}

static tailrace_status merge_runs(tr_sort *sort)
{
    const size_t bytes = sort->runs.bytes;
    const size_t ways = tr_sort_merge_ways(&sort->kernel);
    sort->report.merges = 0;
    for (size_t each = run_bytes(sort);; each *= ways) {
        sort->report.merges++;
        sort->report.spilled_bytes += tr_minus(bytes, sort->runs.memory_bytes);
        if (tr_divide_up(bytes, each) <= ways)
            return tr_sort_merge(&sort->kernel, &sort->runs, (tr_sort_piece){0, bytes}, each,
                                 merge_to_output, sort);

        const size_t room = tr_minus(sort->memory_for_runs, tr_min(sort->runs.memory_bytes, bytes));
        TR_TRY(tr_sort_runs_open(&sort->longer_runs, tr_min(room, bytes), sort->job.temp_folder));
        TR_TRY(tr_sort_runs_reserve(&sort->longer_runs, bytes));
        for (size_t first = 0; first < bytes; first += each * ways) {
            const tr_sort_piece extent = {first, tr_min(each * ways, bytes - first)};
            TR_TRY(
                tr_sort_merge(&sort->kernel, &sort->runs, extent, each, merge_to_longer_run, sort));
        }
        tr_sort_runs_close(&sort->runs);
        sort->runs = sort->longer_runs;
        sort->longer_runs = (tr_sort_runs){0};
    }
}

static tailrace_status sort_next_row(tr_sort *sort)
{
    size_t count;
    sort->row_end += row_bytes(sort);
    TR_TRY(make_run(sort, &count));
    if (sort->row_ended)
        return write_elements(sort, count);

    tr_sort_runs_rewind(&sort->runs);
    if (sort->input.seekable)
        TR_TRY(tr_sort_runs_reserve(&sort->runs, row_bytes(sort)));
    TR_TRY(store_keys(sort, &sort->runs, count));
    while (!sort->row_ended) {
        TR_TRY(make_run(sort, &count));
        TR_TRY(store_keys(sort, &sort->runs, count));
    }
    return merge_runs(sort);
}

/* How much of a shared memory the kernel gets. It gets all if the keys then fit at once. If the
 * runs can stay in memory, it gets a quarter and leaves them the rest. If they must spill to the
 * disk, it gets half, which makes them longer. */
static size_t kernel_share(size_t bytes, size_t memory)
{
    if (bytes <= memory / 16 * 7)
        return memory;
    return bytes <= memory / 4 * 3 ? memory / 4 : memory / 2;
}

/* Where the device's memory is the host's, it counts against both budgets. */
static tailrace_status open_kernel(tr_sort *sort)
{
    const tr_sort_job *job = &sort->job;
    tailrace_device_info device;
    tailrace_pool_stats pool = {.struct_size = sizeof pool};
    TR_TRY(tr_device_describe_current(NULL, &device));
    TR_TRY(tailrace_pool_describe(TAILRACE_POOL_DEVICE, &pool));

    sort->team_sorts = device.backend == TAILRACE_BACKEND_HOST;
    const bool shared = tr_device_uses_host_memory(&device);
    const size_t host = sort->host.data_bytes;
    const size_t bytes = tr_min(row_bytes(sort), sort->input.seekable ? SIZE_MAX : PIPE_RUN_BYTES);
    size_t budget = tr_min(pool.budget_bytes, job->device_memory ? job->device_memory : SIZE_MAX);
    if (shared)
        budget = tr_min(budget, kernel_share(row_bytes(sort), host));
    TR_TRY(
        tr_sort_kernel_open(&sort->kernel, job->codec, tr_max(bytes / key_bytes(sort), 1), budget));
    if (sort->team_sorts && job->progress) {
        sort->kernel.argument.on_ordered = advance_by_ordered;
        sort->kernel.argument.listener = sort;
    }
    sort->memory_for_runs = host - (shared ? sort->kernel.memory_bytes : 0);
    tr_sort_runs_limit(&sort->runs, sort->memory_for_runs);
    return TAILRACE_OK;
}

tailrace_status tr_sort_run(tr_sort *sort, tr_sort_report *report)
{
    TR_TRY(open_kernel(sort));
    tr_prewarm_pause(sort->prewarm);
    if (sort->job.bytes != TR_SORT_TO_END)
        expect(sort, sort->job.bytes);
    do {
        TR_TRY(sort_next_row(sort));
    } while (sort->row_end < sort->job.bytes);

    *report = sort->report;
    report->count = sort->bytes_read / key_bytes(sort);
    report->runs = tr_max(runs_in_row(sort, sort->bytes_read), 1);
    report->device_memory_bytes = sort->kernel.memory_bytes;
    return TAILRACE_OK;
}

static tailrace_status get_ready(tr_sort *sort)
{
    const tr_sort_job *job = &sort->job;
    const size_t host = sort->host.data_bytes;
    TR_TRY(tailrace_file_describe(job->input, &sort->input));
    TR_TRY(tailrace_file_describe(job->output, &sort->output));
    TR_TRY(tr_sort_runs_open(&sort->runs, tr_min(row_bytes(sort), host), job->temp_folder));
    if (!sort->input.seekable)
        return TAILRACE_OK;

    TR_TRY(check_whole_elements(sort, job->bytes));
    TR_TRY(tailrace_file_reserve(job->output, job->header_bytes + job->bytes));
    const bool needs_runs = job->device_memory && job->device_memory / 2 < row_bytes(sort);
    sort->prewarm = tr_prewarm_begin(&(tr_prewarm_work){
        .input = job->input,
        .input_bytes = job->input_offset + job->bytes,
        .output = job->output,
        .output_bytes = job->header_bytes + job->bytes,
        .mapped_bytes = sort->host.mapped_bytes,
        .memory = sort->runs.memory,
        .memory_bytes =
            needs_runs ? tr_min(sort->runs.memory_bytes, tr_minus(host, job->device_memory)) : 0,
    });
    return TAILRACE_OK;
}

tailrace_status tr_sort_create(const tr_sort_job *job, tr_sort **sort)
{
    tr_sort *made = malloc(sizeof *made);
    if (!made)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a sort");
    *made = (tr_sort){.job = *job,
                      .host = tr_host_share_of(job->host_memory),
                      .input.struct_size = sizeof made->input,
                      .output.struct_size = sizeof made->output};
    const tailrace_status status = get_ready(made);
    if (status == TAILRACE_OK)
        *sort = made;
    else
        tr_sort_destroy(made);
    return status;
}

void tr_sort_destroy(tr_sort *sort)
{
    if (!sort)
        return;
    tr_prewarm_end(sort->prewarm);
    tr_sort_kernel_close(&sort->kernel);
    tr_sort_runs_close(&sort->longer_runs);
    tr_sort_runs_close(&sort->runs);
    free(sort);
}

#include "tool/ops/sort_rows.h"

#include "base/error.h"
#include "base/thread.h"
#include "file/file.h"
#include "memory/pages.h"
#include "tool/ops/host_share.h"
#include "tool/ops/sort_twin.h"

#define MAX_ROW_BYTES (2 * TR_MIB)
#define MAX_BATCH_BYTES (64 * TR_MIB)

/* A batch gets half of the memory, since its spare keys take the other half. */
static size_t batch_room(const tr_sort_job *job)
{
    return tr_min(tr_host_share_of(job->host_memory).data_bytes / 2, MAX_BATCH_BYTES);
}

bool tr_sort_rows_are_short(const tr_sort_job *job)
{
    return job->row_bytes > 0 && job->row_bytes <= tr_min(batch_room(job), MAX_ROW_BYTES);
}

static tailrace_status sort_batch(const tr_sort_job *job, const tr_sort_argument *batch,
                                  size_t offset, tr_sort_report *report)
{
    const size_t bytes = batch->count * job->codec.bytes;
    size_t got;
    uint64_t start = tr_now_ns();
    TR_TRY(tr_file_read_host(job->input, job->input_offset + offset, batch->keys, bytes, &got));
    report->read_seconds += tr_seconds_since(start);
    if (got < bytes)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "%s: cut off while it was being read",
                       job->input->name);

    tr_sort_twin_rows(batch, job->row_bytes / job->codec.bytes);

    start = tr_now_ns();
    TR_TRY(tr_file_write_host(job->output, job->header_bytes + offset, batch->keys, bytes));
    report->write_seconds += tr_seconds_since(start);
    if (job->progress)
        job->progress(offset + bytes, job->bytes, NULL);
    return TAILRACE_OK;
}

tailrace_status tr_sort_short_rows(const tr_sort_job *job, tr_sort_report *report)
{
    *report = (tr_sort_report){.count = job->bytes / job->codec.bytes};
    TR_TRY(tailrace_file_reserve(job->output, job->header_bytes + job->bytes));
    TR_TRY(tr_file_write_host(job->output, 0, job->header, job->header_bytes));

    const size_t room = tr_min(batch_room(job) / job->row_bytes * job->row_bytes, job->bytes);
    tr_sort_argument batch = {.codec = job->codec};
    TR_TRY(tr_pages_map(2 * room, &batch.keys));
    batch.spare = (char *)batch.keys + room;
    tailrace_status status = TAILRACE_OK;
    for (size_t offset = 0; offset < job->bytes && status == TAILRACE_OK; offset += room) {
        batch.count = tr_min(room, job->bytes - offset) / job->codec.bytes;
        status = sort_batch(job, &batch, offset, report);
    }
    tr_pages_unmap(batch.keys, 2 * room);
    return status;
}

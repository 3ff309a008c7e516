#include "engine/transfer.h"

#include "base/sized.h"
#include "base/thread.h"

/* A callback may be slow: Python's waits for the interpreter's lock. */
#define REPORT_BYTES (64 * TR_MIB)

tailrace_status tr_meter_from_options(const tailrace_batch_options *options, tr_meter *meter,
                                      void **stream)
{
    tailrace_batch_options wanted;
    TR_TRY(TR_SIZED_READ(tailrace_batch_options, options, &wanted));
    *meter = (tr_meter){.progress = wanted.progress, .user = wanted.user};
    *stream = wanted.stream;
    return TAILRACE_OK;
}

tailrace_status tr_meter_report(tr_meter *meter, size_t done)
{
    meter->reported = done;
    if (!meter->progress || meter->progress(done, meter->total, meter->user))
        return TAILRACE_OK;
    return TR_FAIL(TAILRACE_ERROR_CANCELLED, "cancelled after %zu of %zu bytes", done,
                   meter->total);
}

static tailrace_status report_if_due(tr_meter *meter, size_t done)
{
    bool due = done >= tr_min(meter->reported + REPORT_BYTES, meter->total);
    return due && done > meter->reported ? tr_meter_report(meter, done) : TAILRACE_OK;
}

tailrace_status tr_meter_add(tr_meter *meter, size_t bytes)
{
    meter->finished += bytes;
    return report_if_due(meter, meter->finished);
}

static bool report_first_part(size_t done, size_t count, void *user)
{
    (void)count;
    tr_meter *meter = user;
    meter->finished = done;
    return tr_meter_report(meter, done) == TAILRACE_OK;
}

tailrace_batch_options tr_meter_options(tr_meter *meter, void *stream)
{
    return (tailrace_batch_options){sizeof(tailrace_batch_options), .stream = stream,
                                    .progress = meter->progress ? report_first_part : NULL,
                                    .user = meter};
}

void tr_blocks_init(tr_blocks *blocks, const tr_transfer *transfer, size_t bytes_each)
{
    blocks->transfer = transfer;
    blocks->bytes_each = bytes_each;
    blocks->count = tr_divide_up(transfer->bytes, bytes_each);
    atomic_init(&blocks->failing, false);
    atomic_init(&blocks->status, TAILRACE_OK);
}

tr_section tr_blocks_section(const tr_blocks *blocks, size_t first, size_t count, char *staged)
{
    size_t offset = first * blocks->bytes_each;
    return (tr_section){
        offset, tr_min(count * blocks->bytes_each, blocks->transfer->bytes - offset), staged};
}

void tr_blocks_move(tr_blocks *blocks, size_t block, char *staged, const tr_copy_loop *loop)
{
    if (atomic_load_explicit(&blocks->failing, memory_order_relaxed))
        return;
    const tr_transfer *transfer = blocks->transfer;
    tailrace_status status =
        transfer->on_cpu(transfer->contents, tr_blocks_section(blocks, block, 1, staged), loop);
    if (status != TAILRACE_OK && !atomic_exchange(&blocks->failing, true)) {
        blocks->cause = tr_error_save();
        atomic_store(&blocks->status, status);
    }
}

tailrace_status tr_blocks_review(tr_blocks *blocks, size_t complete)
{
    if (atomic_load(&blocks->failing)) {
        for (unsigned turns = 0; atomic_load(&blocks->status) == TAILRACE_OK;)
            tr_spin(&turns);
        return tr_fail_as(atomic_load(&blocks->status), &blocks->cause);
    }
    const tr_transfer *transfer = blocks->transfer;
    if (!transfer->meter)
        return TAILRACE_OK;
    if (complete == blocks->count)
        return tr_meter_add(transfer->meter, transfer->payload);
    return report_if_due(transfer->meter,
                         transfer->meter->finished + transfer->payload / blocks->count * complete);
}

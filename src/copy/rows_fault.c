#include "copy/rows_fault.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"
#include "memory/block.h"

#define RECORD_BYTES (4 * TR_KIB)

/* A pinned block for each context, linked by `next`, with a tr_rows_fault at its start. The CPU can
 * so look for a fault without a wait for any stream. */
static _Atomic(tr_block *) records;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

tailrace_status tr_rows_fail(tr_rows_fault fault)
{
    return TR_FAIL(TAILRACE_ERROR_BAD_INDEX,
                   "index %" PRId64 " is out of range for the %s's %" PRIu64 " rows", fault.index,
                   fault.array % 2 ? "source" : "destination", (fault.array - 1) / 2);
}

static tailrace_status find_record(const tr_scope *scope, tr_block **record)
{
    tr_context context;
    TR_TRY(scope->backend->context_of(scope, &context));
    for (*record = records; *record; *record = (*record)->next) {
        if (tr_context_equal(&(*record)->context, &context))
            return TAILRACE_OK;
    }
    const tr_block_request request = {TR_ALLOCATE_PINNED, RECORD_BYTES, .uncharged = true};
    TR_TRY(tr_block_allocate(scope, &request, record));
    *(tr_rows_fault *)(*record)->host = (tr_rows_fault){0};
    (*record)->next = records;
    records = *record;
    return TAILRACE_OK;
}

tailrace_status tr_rows_pending_fault(const tr_scope *scope, tr_rows_fault **device_address)
{
    tr_block *record;
    pthread_mutex_lock(&lock);
    const tailrace_status status = find_record(scope, &record);
    if (status == TAILRACE_OK)
        *device_address = record->device;
    pthread_mutex_unlock(&lock);
    return status;
}

/* It uses only loads and stores, since older Tegras have no atomics on pinned memory. */
static tr_rows_fault take_from(const tr_block *record)
{
    tr_rows_fault *left = record->host;
    tr_rows_fault fault = {.array = __atomic_load_n(&left->array, __ATOMIC_ACQUIRE)};
    if (fault.array != 0) {
        fault.index = __atomic_load_n(&left->index, __ATOMIC_RELAXED);
        __atomic_store_n(&left->array, 0, __ATOMIC_RELAXED);
    }
    return fault;
}

/* A reset may have unmapped a record, so its context is checked before it is read. */
static tr_rows_fault take_first(void)
{
    tr_rows_fault fault = {0};
    tr_block *first = records;
    for (tr_block **link = &first, *record; fault.array == 0 && (record = *link);) {
        const tailrace_status status = tr_context_check(&record->context);
        if (status == TAILRACE_ERROR_CONTEXT_LOST) {
            *link = record->next;
            tr_block_free(record);
            continue;
        }
        if (status == TAILRACE_OK)
            fault = take_from(record);
        link = &record->next;
    }
    records = first;
    return fault;
}

tailrace_status tr_rows_take_fault(void)
{
    /* A forked child has no back end, and may have inherited the lock held. */
    const tr_backend *backend;
    if (!records || tr_backend_get(&backend) != TAILRACE_OK)
        return TAILRACE_OK;
    pthread_mutex_lock(&lock);
    const tr_rows_fault fault = take_first();
    pthread_mutex_unlock(&lock);
    if (fault.array == 0)
        return TAILRACE_OK;
    const tailrace_status status = tr_rows_fail(fault);
    tr_error_prefix("an earlier copy that did not block has skipped rows");
    return status;
}

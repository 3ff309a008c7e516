/* The public calls. One block of device memory has the slots, and then the resident groups. */
#include "weights/weights.h"

#include <pthread.h>
#include <stdlib.h>

#include <tailrace/copy.h>
#include <tailrace/pool.h>

#include "backend/stream.h"
#include "base/cgroup.h"
#include "base/error.h"
#include "base/meminfo.h"
#include "base/size.h"
#include "base/sized.h"
#include "memory/block.h"
#include "memory/pool.h"
#include "weights/hold.h"
#include "weights/slots.h"

/* This fraction of the GPU's free memory is left for the program's other arrays. */
#define RESERVE_SHARE 5

/* Likewise of the host's available memory. */
#define RAM_RESERVE_SHARE 4

struct tailrace_weights {
    tr_context context;
    tr_source source;
    tr_weights_plan plan;
    tr_weights_plan_text plan_text;
    tr_block *memory;
    char **addresses;     /* on the device, of each range of the groups that are not streamed */
    pthread_mutex_t lock; /* guards the slots */
    tr_slots *slots;
};

/* An integrated GPU's driver counts page cache as used, so there only the budget counts. */
tailrace_status tr_weights_default_budget(const tr_scope *scope, size_t *bytes)
{
    const tailrace_device_info *device = tr_scope_device(scope);
    const size_t allowed = tr_minus(tr_budget_device_limit(device, tr_host_get()),
                                    tr_budget_device_used(scope->device));
    size_t free_bytes = allowed;
    if (scope->backend->free_bytes && !device->integrated)
        TR_TRY(scope->backend->free_bytes(&free_bytes));
    *bytes = tr_min(allowed, free_bytes - free_bytes / RESERVE_SHARE);
    return TAILRACE_OK;
}

static tailrace_status make_request(const tr_scope *scope, const tailrace_weights_options *options,
                                    const tr_source *source, tr_weights_request *request)
{
    const tailrace_device_info *device = tr_scope_device(scope);
    const size_t ram = tr_min(tr_meminfo_read().available, tr_cgroup_memory_headroom());
    const size_t pinnable =
        tr_minus(tr_host_get()->pinned_max, tr_budget_pinned_used() + tr_budget_ring_room());
    *request = (tr_weights_request){
        .groups = source->facts,
        .count = source->count,
        .device_bytes = options->device_bytes,
        .pinned_bytes = tr_min(pinnable, options->pinned_bytes ? options->pinned_bytes : SIZE_MAX),
        .spare_ram = ram - ram / RAM_RESERVE_SHARE,
        .pack = options->pack,
        .shares_memory =
            device->integrated && scope->backend->pin && !tr_device_lacks_io_coherence(device),
    };
    if (options->device_bytes == 0)
        TR_TRY(tr_weights_default_budget(scope, &request->device_bytes));
    return TAILRACE_OK;
}

/* A group that was to be used in place and cannot be pinned needs device memory after all. Each
 * round rules out at least one more group, and keeps the pins that it got. */
static tailrace_status plan_and_hold(const tr_scope *scope, tailrace_weights *w,
                                     const tailrace_weights_options *options)
{
    tr_weights_request request;
    TR_TRY(make_request(scope, options, &w->source, &request));
    TR_TRY(tr_weights_plan_make(&request, &w->plan));
    while (!tr_hold_pinned(scope, &w->source, TAILRACE_HOLDING_IN_PLACE, w->plan.holdings))
        TR_TRY(tr_weights_plan_make(&request, &w->plan));

    const tr_block_request memory = {
        TR_ALLOCATE_DEVICE,
        .bytes = tr_max(w->plan.slots * w->plan.slot_bytes + w->plan.resident_bytes, 1)};
    const tailrace_status status = tr_pool_bypass(scope, &memory, &w->memory);
    if (status != TAILRACE_OK) {
        tr_error_prefix("cannot allocate %s for the weights", tr_format_size(memory.bytes).text);
        return status;
    }
    tr_hold_pinned(scope, &w->source, TAILRACE_HOLDING_PINNED, w->plan.holdings);
    w->plan_text = tr_weights_plan_print(&request, &w->plan);
    return tr_hold_packed(&w->source, w->plan.holdings, request.pinned_bytes);
}

static char **addresses_of(const tailrace_weights *w, const tr_source_group *group)
{
    return w->addresses + (group->ranges - w->source.ranges);
}

static tailrace_status place_fixed_groups(const tr_scope *scope, tailrace_weights *w)
{
    char *next = (char *)w->memory->device + w->plan.slots * w->plan.slot_bytes;
    for (size_t i = 0; i < w->source.count; i++) {
        const tr_source_group *group = &w->source.groups[i];
        char **addresses = addresses_of(w, group);
        if (w->plan.holdings[i] == TAILRACE_HOLDING_RESIDENT) {
            TR_TRY(tr_source_send(&w->source, group, next, NULL));
            for (size_t j = 0; j < group->count; j++)
                addresses[j] = next + group->ranges[j].at;
            next += w->source.facts[i].bytes;
        }
        for (size_t j = 0; w->plan.holdings[i] == TAILRACE_HOLDING_IN_PLACE && j < group->count;
             j++) {
            if (group->ranges[j].pinned)
                TR_TRY(scope->backend->device_address((void *)group->ranges[j].pinned,
                                                      (void **)&addresses[j]));
        }
    }
    return scope->backend->stream_wait(NULL);
}

static tailrace_status set_up(const tr_scope *scope, const tailrace_weights_options *options,
                              tailrace_weights *w)
{
    TR_TRY(scope->backend->context_of(scope, &w->context));
    TR_TRY(tr_refuse_capture(scope, NULL, "setting up streamed weights"));
    TR_TRY(tr_source_open(scope, options, &w->source));
    w->plan.holdings = calloc(w->source.count + 1, sizeof *w->plan.holdings);
    w->addresses = (char **)calloc(w->source.range_count + 1, sizeof *w->addresses);
    if (!w->plan.holdings || !w->addresses)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory to plan the weights");
    TR_TRY(plan_and_hold(scope, w, options));
    TR_TRY(place_fixed_groups(scope, w));
    if (w->plan.slots == 0)
        return TAILRACE_OK;
    return tr_slots_create(scope, &w->source, &w->plan, w->memory->device, &w->slots);
}

tailrace_status tailrace_weights_create(const tailrace_weights_options *options,
                                        tailrace_weights **weights)
{
    TR_REQUIRE(options);
    TR_REQUIRE(weights);
    tailrace_weights_options wanted;
    TR_TRY(TR_SIZED_READ(tailrace_weights_options, options, &wanted));
    tr_scope scope;
    TR_TRY(tr_enter(NULL, &scope));
    tailrace_weights *made = malloc(sizeof *made);
    if (!made)
        return tr_leave(&scope, TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for the weights"));
    *made = (tailrace_weights){.lock = PTHREAD_MUTEX_INITIALIZER};
    const tailrace_status status = set_up(&scope, &wanted, made);
    if (status == TAILRACE_OK)
        *weights = made;
    else
        tailrace_weights_destroy(made);
    return tr_leave(&scope, status);
}

void tailrace_weights_destroy(tailrace_weights *weights)
{
    if (!weights)
        return;
    const tr_error_text earlier = tr_error_save();
    tr_slots_destroy(weights->slots);
    tr_scope scope;
    const bool entered =
        weights->memory && tr_enter_context(&weights->context, &scope) == TAILRACE_OK;
    if (entered)
        scope.backend->device_wait();
    tr_hold_end(&weights->source);
    /* The pool would keep the scratch memory that unpacked them. */
    if (entered && weights->source.packed_bytes > 0)
        tailrace_pool_trim(TAILRACE_POOL_DEVICE, 0);
    if (entered)
        tr_leave(&scope, TAILRACE_OK);
    tr_block_free(weights->memory);
    tr_source_close(&weights->source);
    free((void *)weights->addresses);
    free(weights->plan.holdings);
    free(weights);
    tr_error_restore(&earlier);
}

static tailrace_status check_group(const tailrace_weights *w, size_t group)
{
    if (group >= w->source.count)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "there is no group %zu among %zu", group,
                       w->source.count);
    return tr_context_check(&w->context);
}

/* Acquires a streamed group if there is an `address` to fill in, and else releases it. */
static tailrace_status use_slots(tailrace_weights *w, size_t group, void *stream, char **address)
{
    tr_scope scope;
    TR_TRY(tr_stream_enter(stream, &scope, &stream));
    tailrace_status status = tr_scope_require(&scope, &w->context, "set of weights");
    if (status == TAILRACE_OK)
        status = tr_refuse_capture(&scope, stream, "streamed weights");
    if (status == TAILRACE_OK) {
        pthread_mutex_lock(&w->lock);
        status = address ? tr_slots_acquire(w->slots, group, stream, address)
                         : tr_slots_release(w->slots, group, stream);
        pthread_mutex_unlock(&w->lock);
    }
    return tr_leave(&scope, status);
}

tailrace_status tailrace_weights_acquire(tailrace_weights *weights, size_t group, void *stream,
                                         void **addresses)
{
    TR_REQUIRE(weights);
    TR_REQUIRE(addresses);
    TR_TRY(check_group(weights, group));
    const tr_source_group *wanted = &weights->source.groups[group];
    char *slot = NULL;
    if (tr_holding_streams(weights->plan.holdings[group]))
        TR_TRY(use_slots(weights, group, stream, &slot));
    if (weights->plan.holdings[group] == TAILRACE_HOLDING_IN_PLACE)
        TR_TRY(tr_source_check(wanted));
    for (size_t i = 0; i < wanted->count; i++)
        addresses[i] = slot ? slot + wanted->ranges[i].at : addresses_of(weights, wanted)[i];
    return TAILRACE_OK;
}

tailrace_status tailrace_weights_release(tailrace_weights *weights, size_t group, void *stream)
{
    TR_REQUIRE(weights);
    TR_TRY(check_group(weights, group));
    return tr_holding_streams(weights->plan.holdings[group])
               ? use_slots(weights, group, stream, NULL)
               : TAILRACE_OK;
}

tailrace_status tailrace_weights_read(tailrace_weights *weights, size_t group, size_t range,
                                      void *dst, void *stream)
{
    TR_REQUIRE(weights);
    TR_TRY(check_group(weights, group));
    const tr_source_group *wanted = &weights->source.groups[group];
    if (range >= wanted->count)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "group %zu has no range %zu", group, range);
    if (weights->plan.holdings[group] == TAILRACE_HOLDING_RESIDENT)
        return tailrace_memcpy_async(dst, addresses_of(weights, wanted)[range],
                                     wanted->ranges[range].given.bytes, stream);
    TR_TRY(tr_source_check(wanted));
    return tr_source_read(&wanted->ranges[range], dst, stream);
}

tailrace_status tailrace_weights_describe(tailrace_weights *weights, tailrace_weights_info *info)
{
    TR_REQUIRE(weights);
    TR_REQUIRE(info);
    const tr_weights_plan *plan = &weights->plan;
    tailrace_weights_info found = {
        .plan = weights->plan_text.text,
        .holdings = plan->holdings,
        .slots = plan->slots,
        .device_bytes = plan->slots * plan->slot_bytes + plan->resident_bytes,
        .pinned_bytes = weights->source.pinned_bytes,
        .packed_bytes = weights->source.packed_bytes,
    };
    for (size_t i = 0; i < weights->source.count; i++)
        found.streamed_bytes +=
            tr_holding_streams(plan->holdings[i]) ? weights->source.facts[i].bytes : 0;
    if (weights->slots) {
        tr_scope scope;
        TR_TRY(tr_enter_context(&weights->context, &scope));
        pthread_mutex_lock(&weights->lock);
        const tailrace_status status = tr_slots_measure(weights->slots, &found);
        pthread_mutex_unlock(&weights->lock);
        TR_TRY(tr_leave(&scope, status));
    }
    return TR_SIZED_WRITE(tailrace_weights_info, &found, info);
}

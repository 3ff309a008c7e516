#include "memory/budget.h"

#include <stdatomic.h>

#include "base/cgroup.h"
#include "base/error.h"
#include "base/meminfo.h"
#include "base/options.h"
#include "base/process.h"
#include "base/size.h"

#define MAX_RING_ROOM (64 * TR_MIB)

/* Reading the kernel's files costs more than a small allocation does. */
#define CHECK_HEADROOM_EVERY (8 * TR_MIB)

typedef struct accounts {
    atomic_size_t pinned;
    atomic_size_t devices[TR_MAX_DEVICES];
    atomic_size_t managed[TR_MAX_DEVICES];
} accounts;

static accounts *the_accounts(void)
{
    static accounts own;
    return tr_process_share(TR_SHARED_BUDGETS, &own);
}

tr_charge tr_charge_for(const tr_scope *scope, bool pinned, size_t bytes)
{
    return (tr_charge){bytes, scope->device, pinned, !pinned || tr_scope_device(scope)->integrated,
                       false};
}

/* A discrete GPU keeps a tenth for its context and for other libraries. A shared-memory one leaves
 * a quarter of what was available to the CPU's side, since the process is killed if that runs out.
 */
size_t tr_budget_device_limit(const tailrace_device_info *device, const tr_host *host)
{
    size_t wanted = tr_options_get()->device_max;
    if (wanted != TR_OPTION_AUTO)
        return wanted;
    if (!device->integrated)
        return device->memory_bytes / 10 * 9;
    return tr_min(host->memory_available, host->memory_limit) / 4 * 3 / host->ranks.count;
}

static size_t device_limit(const tr_backend *backend, tr_charge charge)
{
    return tr_budget_device_limit(&backend->devices[charge.device], tr_host_get());
}

static bool fits(size_t used, size_t bytes, size_t spare_bytes, size_t limit)
{
    return used <= limit && bytes <= limit - used && spare_bytes <= limit - used - bytes;
}

static tailrace_status take(atomic_size_t *account, size_t bytes, size_t spare_bytes, size_t limit,
                            const char *name)
{
    size_t used = atomic_load(account);
    do {
        if (!fits(used, bytes, spare_bytes, limit))
            return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY,
                           "%s more would pass the budget of %s for %s, of which %s is in use",
                           tr_format_size(bytes).text, tr_format_size(limit).text, name,
                           tr_format_size(used).text);
    } while (!atomic_compare_exchange_weak(account, &used, used + bytes));
    return TAILRACE_OK;
}

tailrace_status tr_budget_take(const tr_backend *backend, tr_charge charge, size_t spare_bytes)
{
    accounts *all = the_accounts();
    if (charge.to_pinned)
        TR_TRY(take(&all->pinned, charge.bytes, spare_bytes, tr_host_get()->pinned_max,
                    "pinned memory (TAILRACE_PINNED_MAX)"));
    if (!charge.to_device)
        return TAILRACE_OK;
    tailrace_status status =
        take(&all->devices[charge.device], charge.bytes, 0, device_limit(backend, charge),
             "the device (TAILRACE_DEVICE_MAX)");
    if (status != TAILRACE_OK && charge.to_pinned)
        atomic_fetch_sub(&all->pinned, charge.bytes);
    if (status == TAILRACE_OK && charge.managed)
        atomic_fetch_add(&all->managed[charge.device], charge.bytes);
    return status;
}

void tr_budget_return(tr_charge charge)
{
    if (charge.to_pinned)
        atomic_fetch_sub(&the_accounts()->pinned, charge.bytes);
    if (charge.to_device)
        atomic_fetch_sub(&the_accounts()->devices[charge.device], charge.bytes);
    if (charge.managed)
        atomic_fetch_sub(&the_accounts()->managed[charge.device], charge.bytes);
}

bool tr_budget_could_fit(const tr_backend *backend, tr_charge charge, size_t spare_bytes,
                         size_t from_pinned, size_t from_device)
{
    size_t pinned = tr_minus(tr_budget_pinned_used(), from_pinned);
    size_t device = tr_minus(tr_budget_device_used(charge.device), from_device);
    return (!charge.to_pinned ||
            fits(pinned, charge.bytes, spare_bytes, tr_host_get()->pinned_max)) &&
           (!charge.to_device || fits(device, charge.bytes, 0, device_limit(backend, charge)));
}

size_t tr_budget_ring_room(void)
{
    return tr_min(tr_host_get()->pinned_max / 4, MAX_RING_ROOM);
}

tailrace_status tr_budget_check_headroom(size_t bytes)
{
    static atomic_size_t unchecked;
    if (atomic_fetch_add(&unchecked, bytes) + bytes < CHECK_HEADROOM_EVERY)
        return TAILRACE_OK;
    size_t headroom = tr_min(tr_meminfo_read().available, tr_cgroup_memory_headroom());
    if (bytes > headroom / 8 * 7)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY,
                       "the host or its control group has only %s available",
                       tr_format_size(headroom).text);
    atomic_store(&unchecked, 0);
    return TAILRACE_OK;
}

bool tr_charges_compete(tr_charge a, tr_charge b)
{
    return (a.to_pinned && b.to_pinned) || (a.to_device && b.to_device && a.device == b.device);
}

size_t tr_budget_pinned_used(void)
{
    return atomic_load(&the_accounts()->pinned);
}

size_t tr_budget_device_used(int device)
{
    return atomic_load(&the_accounts()->devices[device]);
}

size_t tr_budget_managed_used(int device)
{
    return atomic_load(&the_accounts()->managed[device]);
}

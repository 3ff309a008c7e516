/* The accounts of the memory that Tailrace holds: one for all pinned memory, and one for each
 * device. On a device that shares the host's DRAM, pinned memory is charged to both. */
#ifndef TR_MEMORY_BUDGET_H
#define TR_MEMORY_BUDGET_H

#include "backend/backend.h"
#include "base/host.h"

typedef struct tr_charge {
    size_t bytes;
    int device;
    bool to_pinned;
    bool to_device;
    bool managed; /* counted apart too, without a limit */
} tr_charge;

tr_charge tr_charge_for(const tr_scope *scope, bool pinned, size_t bytes);

/* The default budget of a device, unless an option says otherwise. */
size_t tr_budget_device_limit(const tailrace_device_info *device, const tr_host *host);

/* Fails, naming the limit, unless the charge fits with `spare_bytes` left over. */
tailrace_status tr_budget_take(const tr_backend *backend, tr_charge charge, size_t spare_bytes);
void tr_budget_return(tr_charge charge);

/* Whether the charge would fit once so much has been returned to each of its accounts. */
bool tr_budget_could_fit(const tr_backend *backend, tr_charge charge, size_t spare_bytes,
                         size_t from_pinned, size_t from_device);

/* The part of the pinned budget that automatic buffers and the pool leave free for the ring. With
 * the ring, memory that could not be pinned still copies fast. */
size_t tr_budget_ring_room(void);

/* A budget knows nothing of the program's other memory. Before host memory is taken that cannot be
 * swapped, this fails if the machine or the control group has no room for it now. */
tailrace_status tr_budget_check_headroom(size_t bytes);

/* Whether the two charges draw on the same account. */
bool tr_charges_compete(tr_charge a, tr_charge b);

size_t tr_budget_pinned_used(void);
size_t tr_budget_device_used(int device);
size_t tr_budget_managed_used(int device);

#endif

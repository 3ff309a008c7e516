#include "engine/ring.h"

#include <stdatomic.h>

#include "base/error.h"
#include "base/log.h"
#include "base/options.h"
#include "base/process.h"
#include "base/size.h"
#include "memory/block.h"

#define RINGS_PER_DEVICE 2
#define MAX_SLOTS (TR_RING_BYTES / TR_RING_SLOT_BYTES)
#define MIN_RING_BYTES (2 * TR_RING_SLOT_BYTES)

/* Each refusal to pin doubles the bytes that must pass before the next try, this many times. */
#define MAX_BACK_OFF 10

_Static_assert(MAX_SLOTS == 64, "the slots are the bits of one word");

typedef struct tr_ring {
    _Atomic(void *) context; /* that pinned it; once it is set, the next two are valid */
    char *start;             /* mapped once, and never unmapped */
    size_t bytes;
    _Atomic uint64_t free_slots;
    _Atomic uint64_t abandoned_slots;
    atomic_size_t cursor; /* where the next search for slots starts */
} tr_ring;

typedef struct device_rings {
    tr_ring rings[RINGS_PER_DEVICE];
    atomic_size_t offered_bytes; /* that found no ring, since the last try to set one up */
    atomic_uint refusals;
    atomic_bool setting_up; /* while it is set, other copies go to the driver */
} device_rings;

static device_rings *rings_of(int device)
{
    static device_rings own[TR_MAX_DEVICES];
    device_rings *all = tr_process_share(TR_SHARED_RINGS, own);
    return &all[device];
}

static uint64_t slot_run(size_t first, size_t count)
{
    return UINT64_MAX >> (MAX_SLOTS - count) << first;
}

static bool is_pinned(const tr_scope *scope, const tr_ring *ring)
{
    tr_place place;
    return scope->backend->locate(ring->start, &place) == TAILRACE_OK &&
           place.space == TR_SPACE_PINNED;
}

static tr_ring *find_ring(const tr_scope *scope, device_rings *device)
{
    for (tr_ring *ring = device->rings; ring < device->rings + RINGS_PER_DEVICE; ring++) {
        if (atomic_load(&ring->context) == scope->context && is_pinned(scope, ring))
            return ring;
    }
    return NULL;
}

/* Takes a smaller ring where the budget or the driver allows no larger one. */
static bool create_ring(const tr_scope *scope, tr_ring *ring)
{
    for (size_t bytes = TR_RING_BYTES; bytes >= MIN_RING_BYTES; bytes /= 2) {
        tr_charge charge = tr_charge_for(scope, true, bytes);
        if (tr_budget_take(scope->backend, charge, 0) != TAILRACE_OK)
            continue;
        void *start;
        const tailrace_status status = tr_pin_new_pages(scope, bytes, &start);
        if (status == TAILRACE_OK) {
            ring->start = start;
            ring->bytes = bytes;
            atomic_store(&ring->free_slots, slot_run(0, bytes / TR_RING_SLOT_BYTES));
            return true;
        }
        tr_budget_return(charge);
        if (status == TAILRACE_ERROR_UNSUPPORTED) /* a smaller one would be refused too */
            break;
    }
    return false;
}

/* A ring whose context has been reset or destroyed is pinned again before a new one is made. */
static tr_ring *set_up_ring(const tr_scope *scope, device_rings *device)
{
    for (tr_ring *ring = device->rings; ring < device->rings + RINGS_PER_DEVICE; ring++) {
        if (ring->start && is_pinned(scope, ring))
            continue;
        atomic_store(&ring->context, NULL);
        if (ring->start ? scope->backend->pin(ring->start, ring->bytes, false) != TAILRACE_OK
                        : !create_ring(scope, ring)) {
            tr_log(TR_LOG_INFO, "device %d has no ring: %s", scope->device, tailrace_last_error());
            return NULL;
        }
        atomic_fetch_or(&ring->free_slots, atomic_exchange(&ring->abandoned_slots, 0));
        atomic_store(&ring->context, scope->context);
        tr_log(TR_LOG_INFO, "device %d has a ring of %s", scope->device,
               tr_format_size(ring->bytes).text);
        return ring;
    }
    tr_log(TR_LOG_INFO, "other contexts hold the rings of device %d", scope->device);
    return NULL;
}

static tr_ring *set_up_if_it_pays(const tr_scope *scope, device_rings *device, size_t copy_bytes)
{
    size_t refusals = tr_min(atomic_load(&device->refusals), MAX_BACK_OFF);
    size_t offered = atomic_fetch_add(&device->offered_bytes, copy_bytes) + copy_bytes;
    if (offered < TR_RING_PAYBACK_BYTES << refusals || atomic_exchange(&device->setting_up, true))
        return NULL;

    tr_ring *ring = find_ring(scope, device); /* another thread may just have done it */
    if (!ring)
        ring = set_up_ring(scope, device);
    atomic_store(&device->refusals, ring ? 0 : (unsigned)refusals + 1);
    atomic_store(&device->offered_bytes, 0);
    atomic_store(&device->setting_up, false);
    return ring;
}

/* The first run of `count` free slots from the cursor on; failing that, the first anywhere. */
static bool find_run(uint64_t free_slots, size_t count, size_t cursor, size_t *first)
{
    uint64_t starts = free_slots;
    for (size_t i = 1; i < count; i++)
        starts &= free_slots >> i;
    uint64_t onward = starts & (UINT64_MAX << cursor);
    if (starts)
        *first = (size_t)__builtin_ctzll(onward ? onward : starts);
    return starts != 0;
}

/* A copy takes at most half of what is free, so that those who come later get a share. */
static bool take_slots(tr_ring *ring, size_t wanted, tr_lease *lease)
{
    uint64_t free_slots = atomic_load(&ring->free_slots);
    size_t first = 0;
    size_t count;
    do {
        count = tr_min(wanted, tr_divide_up((size_t)__builtin_popcountll(free_slots), 2));
        while (count > 0 && !find_run(free_slots, count, atomic_load(&ring->cursor), &first))
            count /= 2;
        if (count == 0)
            return false;
    } while (!atomic_compare_exchange_weak(&ring->free_slots, &free_slots,
                                           free_slots & ~slot_run(first, count)));

    atomic_store(&ring->cursor, (first + count) % MAX_SLOTS);
    *lease = (tr_lease){ring, slot_run(first, count), ring->start + first * TR_RING_SLOT_BYTES,
                        count * TR_RING_SLOT_BYTES};
    return true;
}

tailrace_route tr_ring_lease(const tr_scope *scope, size_t copy_bytes, size_t staging_bytes,
                             tr_lease *lease)
{
    device_rings *device = rings_of(scope->device);
    tr_ring *ring = find_ring(scope, device);
    if (!ring)
        ring = set_up_if_it_pays(scope, device, copy_bytes);
    if (!ring)
        return atomic_load(&device->refusals) ? TAILRACE_ROUTE_PIN_REFUSED
                                              : TAILRACE_ROUTE_WARMING_UP;
    if (!take_slots(ring, tr_divide_up(staging_bytes, TR_RING_SLOT_BYTES), lease))
        return TAILRACE_ROUTE_RING_BUSY;
    return TAILRACE_ROUTE_STAGED;
}

void tr_ring_release(const tr_lease *lease)
{
    atomic_fetch_or(&lease->ring->free_slots, lease->slots);
}

void tr_ring_release_after(const tr_scope *scope, const tr_lease *lease, void *const *streams,
                           size_t count)
{
    tr_error_text cause = tr_error_save();
    bool settled = true;
    for (size_t i = 0; i < count; i++)
        settled &= scope->backend->stream_wait(streams[i]) == TAILRACE_OK;
    atomic_fetch_or(settled ? &lease->ring->free_slots : &lease->ring->abandoned_slots,
                    lease->slots);
    tr_error_restore(&cause);
}

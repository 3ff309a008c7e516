/* The address ranges that the driver knows. */
#ifndef TR_SIM_REGION_H
#define TR_SIM_REGION_H

#include "work.h"

typedef enum tr_sim_memory {
    SIM_PAGEABLE, /* no region is of this kind */
    SIM_PINNED,
    SIM_REGISTERED,
    SIM_MANAGED,
    SIM_DEVICE,
    SIM_POOL,
    SIM_MAPPING, /* made by cuMemMap */
} tr_sim_memory;

typedef struct tr_sim_region {
    tr_sim_memory kind;
    tr_cu_address base;
    size_t bytes;
    /* The same bytes, always open, for the simulator's own copies. */
    unsigned char *inside;
    uint64_t id;
    tr_sim_context *context; /* NULL for pools and mappings */
    int device;
    unsigned flags;  /* of pinned and registered memory */
    bool counted;    /* its bytes are in the counters */
    bool closed;     /* a touch at `base` faults */
    bool accessible; /* false for a mapping before cuMemSetAccess */
    bool host_pages; /* of a mapping or a pool's allocation: it lies in the host's memory */
    bool cpu_access; /* of such memory: the CPU may touch it at all times */

    unsigned attachment, first_attachment;
    const tr_sim_stream *attached_stream;

    /* What the RANGE attributes give: the region, or the reservation around a mapping. */
    tr_cu_address range_base;
    size_t range_bytes;
    struct tr_sim_physical *physical;
} tr_sim_region;

static inline void *tr_sim_pointer(tr_cu_address address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

static inline tr_cu_address tr_sim_address(const void *pointer)
{
    return (uintptr_t)pointer;
}

static inline size_t tr_sim_round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

static inline bool tr_sim_is_host_memory(tr_sim_memory kind)
{
    return kind <= SIM_REGISTERED;
}

/* region.c */
/* The lowest region that has a byte in the range, or NULL. */
tr_sim_region *tr_sim_region_within(tr_cu_address address, size_t bytes);
tr_sim_region *tr_sim_region_at(tr_cu_address address);
/* The region that `range` was taken from, or NULL if that is gone. */
tr_sim_region *tr_sim_region_of(tr_sim_range range);
/* The region of this kind that starts exactly at `base`, or NULL. */
tr_sim_region *tr_sim_region_starting(tr_cu_address base, tr_sim_memory kind);
/* Enters memory that is mapped already. Both make the region in the current context. */
tr_sim_region *tr_sim_region_add(tr_sim_memory kind, tr_cu_address base, size_t bytes, void *inside,
                                 int device);
tr_cu_result tr_sim_region_allocate(tr_sim_memory kind, size_t bytes, int device,
                                    tr_sim_region **region);
/* Takes the region out of the counters before it goes. */
void tr_sim_region_uncount(tr_sim_region *region);
void tr_sim_region_remove(tr_sim_region *region);
/* Waits for the device, then removes the region if it is still there. */
tr_cu_result tr_sim_region_free(tr_sim_region *region);
void tr_sim_regions_remove_context(const tr_sim_context *context);
void tr_sim_regions_detach_stream(const tr_sim_stream *stream);
/* Opens or closes each region to the CPU, by what is queued and running now. */
void tr_sim_regions_guard(void);
/* In the order of addresses; NULL past the last. */
tr_sim_region *tr_sim_region_numbered(size_t index);

/* Books device memory. */
void tr_sim_device_take(int device, size_t bytes);
void tr_sim_device_give(int device, size_t bytes);
size_t tr_sim_device_free_bytes(int device);

/* virtual.c */
bool tr_sim_is_reserved(tr_cu_address address);

/* pages.c */
/* A file of poisoned memory that takes no room until it is touched, or -1. */
int tr_sim_pages_create(size_t bytes);
/* Address space that faults, or NULL. With `at`, replaces what is there. */
void *tr_sim_pages_reserve(void *at, size_t bytes);
bool tr_sim_pages_map(void *at, size_t bytes, int file, bool open);
/* Maps `bytes` for a region of this kind. `base` is closed, unless it is the same as `inside`. */
bool tr_sim_pages_allocate(tr_sim_memory kind, size_t bytes, tr_cu_address *base,
                           unsigned char **inside);
void tr_sim_pages_free(const tr_sim_region *region);
void tr_sim_pages_protect(const tr_sim_region *region, bool open);
void tr_sim_pages_poison(unsigned char *memory, size_t bytes);
/* Whether the process may read the whole range, and write it too if asked. */
bool tr_sim_pages_permit(tr_cu_address address, size_t bytes, bool write);

#endif

/* One side of a batch: where each of its numbered bytes is, in memory or in a file. */
#ifndef TR_ENGINE_SEGMENTS_H
#define TR_ENGINE_SEGMENTS_H

#include <tailrace/file.h>

#include "engine/box.h"

typedef struct tr_parcel {
    size_t at; /* the number of its first byte */
    size_t bytes;
    tailrace_file *file; /* NULL for memory */
    uint64_t position;   /* an offset in the file, or an address */
} tr_parcel;

/* Parcels are in the order of `at`, and may have gaps between them. */
typedef struct tr_manifest {
    tr_parcel *parcels;
    size_t count;
    tr_parcel only; /* a batch of one allocates nothing */
} tr_manifest;

/* The manifest must stay in place. */
tailrace_status tr_manifest_create(size_t capacity, tr_manifest *manifest);
void tr_manifest_destroy(tr_manifest *manifest);

/* Lengthens the last parcel if this one continues it, after a gap of up to `max_gap` bytes. */
void tr_manifest_add(tr_manifest *manifest, tr_parcel parcel, size_t max_gap);

/* The driver takes no copy that spans two allocations, so neighbours are joined only while they
 * are in the one where the last parcel starts, of which `*room` bytes are left. */
void tr_manifest_add_device(tr_manifest *manifest, tr_parcel parcel, size_t extent, size_t *room);

static inline char *tr_parcel_address(tr_parcel parcel)
{
    return (char *)(uintptr_t)parcel.position;
}

/* Goes through the parts of the parcels that lie in a stretch. */
typedef struct tr_parcel_walk {
    const tr_parcel *next, *end;
    tr_stretch stretch;
} tr_parcel_walk;

tr_parcel_walk tr_manifest_walk(const tr_manifest *manifest, tr_stretch stretch);

/* `packed` is the part's place in the stretch. */
bool tr_parcel_next(tr_parcel_walk *walk, tr_parcel *part, char **packed);

/* Enqueues the copies between a stretch and the device memory that the manifest lists. */
tailrace_status tr_manifest_enqueue(const tr_manifest *manifest, const tr_backend *backend,
                                    tr_stretch stretch, bool upload, void *stream);

#endif

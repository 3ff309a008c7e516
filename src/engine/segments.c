#include "engine/segments.h"

#include <stdlib.h>

#include "base/error.h"

tailrace_status tr_manifest_create(size_t capacity, tr_manifest *manifest)
{
    manifest->count = 0;
    manifest->parcels =
        capacity > 1 ? reallocarray(NULL, capacity, sizeof(tr_parcel)) : &manifest->only;
    if (!manifest->parcels)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a batch of %zu", capacity);
    return TAILRACE_OK;
}

void tr_manifest_destroy(tr_manifest *manifest)
{
    if (manifest->parcels != &manifest->only)
        free(manifest->parcels);
}

static bool join(tr_manifest *manifest, tr_parcel parcel, size_t max_gap)
{
    if (manifest->count == 0)
        return false;
    tr_parcel *last = &manifest->parcels[manifest->count - 1];
    size_t distance = parcel.at - last->at;
    if (parcel.file != last->file || parcel.position - last->position != distance ||
        distance - last->bytes > max_gap)
        return false;
    last->bytes = distance + parcel.bytes;
    return true;
}

void tr_manifest_add(tr_manifest *manifest, tr_parcel parcel, size_t max_gap)
{
    if (!join(manifest, parcel, max_gap))
        manifest->parcels[manifest->count++] = parcel;
}

void tr_manifest_add_device(tr_manifest *manifest, tr_parcel parcel, size_t extent, size_t *room)
{
    if (parcel.bytes > *room || !join(manifest, parcel, 0)) {
        manifest->parcels[manifest->count++] = parcel;
        *room = extent;
    }
    *room -= parcel.bytes;
}

tr_parcel_walk tr_manifest_walk(const tr_manifest *manifest, tr_stretch stretch)
{
    size_t low = 0;
    for (size_t high = manifest->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        const tr_parcel *parcel = &manifest->parcels[middle];
        if (parcel->at + parcel->bytes <= stretch.offset)
            low = middle + 1;
        else
            high = middle;
    }
    return (tr_parcel_walk){manifest->parcels + low, manifest->parcels + manifest->count, stretch};
}

bool tr_parcel_next(tr_parcel_walk *walk, tr_parcel *part, char **packed)
{
    const tr_stretch stretch = walk->stretch;
    const size_t end = stretch.offset + stretch.bytes;
    if (walk->next == walk->end || walk->next->at >= end)
        return false;
    const tr_parcel whole = *walk->next++;
    const size_t at = tr_max(whole.at, stretch.offset);
    *part = (tr_parcel){at, tr_min(whole.at + whole.bytes, end) - at, whole.file,
                        whole.position + (at - whole.at)};
    *packed = stretch.packed ? stretch.packed + (at - stretch.offset) : NULL;
    return true;
}

tailrace_status tr_manifest_enqueue(const tr_manifest *manifest, const tr_backend *backend,
                                    tr_stretch stretch, bool upload, void *stream)
{
    tr_copy_list list;
    list.count = 0;
    tr_parcel part;
    char *packed;
    for (tr_parcel_walk walk = tr_manifest_walk(manifest, stretch);
         tr_parcel_next(&walk, &part, &packed);) {
        if (list.count == TR_COPY_LIST_MAX) {
            TR_TRY(backend->copy_list(&list, stream));
            list.count = 0;
        }
        list.dst[list.count] = upload ? tr_parcel_address(part) : packed;
        list.src[list.count] = upload ? packed : tr_parcel_address(part);
        list.bytes[list.count++] = part.bytes;
    }
    return backend->copy_list(&list, stream);
}

/* The ranges of a batch that would be staged become one transfer for each direction. Small ones
 * between pinned and device memory go to the driver in lists. The others are ordinary copies. */
#include <stdlib.h>

#include <tailrace/batch.h>

#include "backend/stream.h"
#include "copy/copy.h"
#include "engine/packing.h"
#include "engine/route.h"
#include "engine/segments.h"
#include "engine/stage.h"
#include "engine/tuner.h"
#include "memory/pages.h"

/* The most that an ordinary copy moves between two reports. */
#define SLICE_BYTES (256 * TR_MIB)

typedef enum way {
    WAY_ALONE,
    WAY_LISTED,
    WAY_UP_PACKABLE,
    WAY_UP,
    WAY_DOWN
} way;

typedef struct sorted_range {
    way way;
    size_t extent; /* how far each end that the driver gets is sure to lie in one allocation */
} sorted_range;

/* The latest look-up at one end. The ranges of a batch are often parts of one allocation. */
typedef struct located {
    const char *start;
    tr_place place;
} located;

typedef struct batch {
    const tr_scope *scope;
    void *stream;
    tr_meter meter;
    const tailrace_copy_range *ranges;
    sorted_range *sorted;
    size_t count;
    located last_dst;
    located last_src;

    bool upload; /* from here on, of the transfer under way */
    tr_segment_list on_host;
    tr_segment_list on_device;
} batch;

static tailrace_status locate(const batch *b, located *last, const char *start, size_t bytes,
                              const char *side, tr_place *place)
{
    const size_t offset = (uintptr_t)start - (uintptr_t)last->start;
    const size_t extent = last->place.extent;
    if (extent != SIZE_MAX && !last->place.may_have_holes && offset < extent &&
        bytes <= extent - offset) {
        *place = last->place;
        place->extent -= offset;
        return TAILRACE_OK;
    }
    TR_TRY(tr_range_locate(b->scope, start, bytes, side, place));
    *last = (located){start, *place};
    return TAILRACE_OK;
}

static bool can_be_listed(const batch *b, tr_place host, tr_place device, size_t bytes)
{
    return bytes < TR_PLAN_MIN_STAGED && host.space == TR_SPACE_PINNED && !host.may_have_holes &&
           host.extent != SIZE_MAX && bytes <= host.extent && device.space == TR_SPACE_DEVICE &&
           !device.maps_host_pages && tr_kernel_reaches(b->scope, device);
}

static tailrace_status sort_range(batch *b, tailrace_copy_range range, sorted_range *sorted)
{
    tr_place dst;
    tr_place src;
    TR_TRY(locate(b, &b->last_dst, range.dst, range.bytes, "destination", &dst));
    TR_TRY(locate(b, &b->last_src, range.src, range.bytes, "source", &src));
    if (range.dst != range.src)
        TR_TRY(tr_check_apart(range.dst, range.src, range.bytes));

    const bool upload = src.space == TR_SPACE_PAGEABLE;
    const tr_place far = upload ? dst : src;
    if ((upload || dst.space == TR_SPACE_PAGEABLE) && far.space == TR_SPACE_DEVICE &&
        far.device == b->scope->device) {
        sorted->way = !upload                                   ? WAY_DOWN
                      : tr_may_pack(b->scope, dst, range.bytes) ? WAY_UP_PACKABLE
                                                                : WAY_UP;
        sorted->extent = tr_place_sure_extent(far, range.bytes);
    } else if (can_be_listed(b, src, dst, range.bytes)) {
        *sorted =
            (sorted_range){WAY_LISTED, tr_min(src.extent, tr_place_sure_extent(dst, range.bytes))};
    } else if (can_be_listed(b, dst, src, range.bytes)) {
        *sorted =
            (sorted_range){WAY_LISTED, tr_min(dst.extent, tr_place_sure_extent(src, range.bytes))};
    }
    return TAILRACE_OK;
}

static tailrace_status sort_ranges(batch *b)
{
    for (size_t i = 0; i < b->count; i++) {
        if (b->ranges[i].bytes == 0)
            continue;
        tailrace_status status = sort_range(b, b->ranges[i], &b->sorted[i]);
        if (status == TAILRACE_OK &&
            __builtin_add_overflow(b->meter.total, b->ranges[i].bytes, &b->meter.total))
            status = TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the batch's size overflows");
        if (status != TAILRACE_OK) {
            tr_error_prefix("range %zu", i);
            return status;
        }
    }
    return TAILRACE_OK;
}

static tailrace_status copy_one_by_one(batch *b, way wanted)
{
    const size_t slice = b->meter.progress ? SLICE_BYTES : SIZE_MAX;
    for (size_t i = 0; i < b->count; i++) {
        const tailrace_copy_range range = b->ranges[i];
        for (size_t at = 0, bytes; b->sorted[i].way == wanted && at < range.bytes; at += bytes) {
            bytes = tr_min(range.bytes - at, slice);
            TR_TRY(tailrace_memcpy_async((char *)range.dst + at, (const char *)range.src + at,
                                         bytes, b->stream));
            TR_TRY(tr_meter_add(&b->meter, bytes));
        }
    }
    return TAILRACE_OK;
}

static bool continues(tailrace_copy_range run, tailrace_copy_range next)
{
    return (uintptr_t)next.dst - (uintptr_t)run.dst == run.bytes &&
           (uintptr_t)next.src - (uintptr_t)run.src == run.bytes;
}

/* Neighbours are joined. The last copy goes in the stream itself, since a list for the default
 * stream goes in another one, which a query of the default stream might not see. */
static tailrace_status copy_in_lists(batch *b)
{
    const tr_backend *backend = b->scope->backend;
    tr_copy_list copies;
    copies.count = 0;
    tailrace_copy_range run = {0};
    size_t extent = 0;
    for (size_t i = 0; i < b->count; i++) {
        const tailrace_copy_range range = b->ranges[i];
        if (b->sorted[i].way != WAY_LISTED)
            continue;
        tr_route_add(TAILRACE_ROUTE_SMALL, range.bytes);
        if (continues(run, range) && run.bytes + range.bytes <= extent) {
            run.bytes += range.bytes;
            continue;
        }
        if (run.bytes > 0) {
            TR_TRY(tr_copies_add(&copies, backend, run, b->stream));
            TR_TRY(tr_meter_add(&b->meter, run.bytes));
        }
        run = range;
        extent = tr_min(b->sorted[i].extent, SLICE_BYTES);
    }
    if (run.bytes == 0)
        return TAILRACE_OK;
    TR_TRY(backend->copy_list(&copies, b->stream));
    TR_TRY(backend->copy_async(run.dst, run.src, run.bytes, b->stream));
    return tr_meter_add(&b->meter, run.bytes);
}

static tailrace_status move_on_cpu(const void *contents, tr_section section,
                                   const tr_copy_loop *loop)
{
    const batch *b = contents;
    tr_segment part;
    char *staged;
    for (tr_segment_walk walk = tr_segments_walk(&b->on_host, section);
         tr_segment_next(&walk, &part, &staged);) {
        char *user = tr_segment_address(part);
        tr_copy_loop_run(loop, b->upload ? staged : user, 0, b->upload ? user : staged, 0,
                         part.bytes, 1);
    }
    tr_copy_loop_fence();
    return TAILRACE_OK;
}

static tailrace_status move_on_link(const void *contents, const tr_backend *backend,
                                    tr_section section)
{
    const batch *b = contents;
    return tr_segments_enqueue(&b->on_device, backend, section, b->upload, b->stream);
}

static size_t list_ranges(batch *b, way wanted)
{
    b->upload = wanted != WAY_DOWN;
    b->on_host.count = 0;
    b->on_device.count = 0;
    size_t at = 0;
    size_t room = 0;
    for (size_t i = 0; i < b->count; i++) {
        if (b->sorted[i].way != wanted)
            continue;
        const tailrace_copy_range range = b->ranges[i];
        const uintptr_t host = (uintptr_t)(b->upload ? range.src : range.dst);
        const uintptr_t device = (uintptr_t)(b->upload ? range.dst : range.src);
        tr_segments_add(&b->on_host, (tr_segment){at, range.bytes, NULL, host}, 0);
        tr_segments_add_device(&b->on_device, (tr_segment){at, range.bytes, NULL, device},
                               b->sorted[i].extent, &room);
        at += range.bytes;
    }
    return at;
}

static tailrace_status stage_packable(const batch *b, const tr_transfer *plain, tr_copy_plan *plan,
                                      const tr_lease *lease)
{
    tailrace_copy_range *ranges = calloc(b->count, sizeof *ranges);
    if (!ranges)
        return tr_stage(b->scope, plain, plan, lease);
    size_t count = 0;
    for (size_t i = 0; i < b->count; i++) {
        if (b->sorted[i].way == WAY_UP_PACKABLE)
            ranges[count++] = b->ranges[i];
    }
    const tailrace_status status = tr_stage_upload(b->scope, plain, ranges, count, plan, lease);
    free(ranges);
    return status;
}

static tailrace_status copy_together(batch *b, way wanted)
{
    const size_t bytes = list_ranges(b, wanted);
    if (bytes == 0)
        return TAILRACE_OK;
    const tr_copy_request request = {.dst = b->upload ? TR_SPACE_DEVICE : TR_SPACE_PAGEABLE,
                                     .src = b->upload ? TR_SPACE_PAGEABLE : TR_SPACE_DEVICE,
                                     .bytes = bytes};
    tr_copy_plan plan = tr_plan_tuned(b->scope, request);
    if (plan.route != TAILRACE_ROUTE_STAGED)
        return copy_one_by_one(b, wanted);

    tr_lease lease;
    TR_TRY(b->scope->backend->stream_await_turn(b->stream));
    if (tr_ring_lease(b->scope, bytes, plan.staging_bytes, &lease) != TAILRACE_ROUTE_STAGED)
        return copy_one_by_one(b, wanted);
    for (size_t i = 0; !b->upload && i < b->on_host.count; i++)
        tr_pages_prepare(tr_segment_address(b->on_host.segments[i]), b->on_host.segments[i].bytes);

    const tr_transfer transfer = {.bytes = bytes,
                                  .payload = bytes,
                                  .upload = b->upload,
                                  .stream = b->stream,
                                  .meter = &b->meter,
                                  .on_cpu = move_on_cpu,
                                  .on_link = move_on_link,
                                  .contents = b};
    TR_TRY(wanted == WAY_UP_PACKABLE ? stage_packable(b, &transfer, &plan, &lease)
                                     : tr_stage(b->scope, &transfer, &plan, &lease));
    tr_route_add(plan.route, bytes);
    return TAILRACE_OK;
}

static tailrace_status run_batch(batch *b)
{
    b->sorted = calloc(b->count, sizeof *b->sorted);
    if (!b->sorted)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a batch of %zu", b->count);
    TR_TRY(tr_segments_create(b->count, &b->on_host));
    TR_TRY(tr_segments_create(b->count, &b->on_device));
    bool capturing;
    TR_TRY(b->scope->backend->stream_is_capturing(b->stream, &capturing));
    TR_TRY(sort_ranges(b));
    for (way each = WAY_UP_PACKABLE; each <= WAY_DOWN; each++)
        TR_TRY(capturing ? copy_one_by_one(b, each) : copy_together(b, each));
    TR_TRY(capturing ? copy_one_by_one(b, WAY_LISTED) : copy_in_lists(b));
    return copy_one_by_one(b, WAY_ALONE);
}

/* It has nothing to share, and sorting it would take a tenth of its time. */
static tailrace_status copy_only_range(batch *b)
{
    const tailrace_copy_range range = b->ranges[0];
    const tailrace_status status =
        tailrace_memcpy_async(range.dst, range.src, range.bytes, b->stream);
    if (status != TAILRACE_OK) {
        tr_error_prefix("range 0");
        return status;
    }
    b->meter.total = range.bytes;
    return tr_meter_add(&b->meter, range.bytes);
}

tailrace_status tailrace_memcpy_batch(const tailrace_copy_range *ranges, size_t count,
                                      const tailrace_batch_options *options)
{
    tr_scope scope;
    batch b = {.scope = &scope, .ranges = ranges, .count = count};
    TR_TRY(tr_meter_from_options(options, &b.meter, &b.stream));
    if (count == 0)
        return TAILRACE_OK;
    TR_REQUIRE(ranges);
    if (count == 1 && ranges->bytes > 0 && ranges->bytes < TR_PLAN_MIN_STAGED)
        return copy_only_range(&b);

    TR_TRY(tr_stream_enter(b.stream, &scope, &b.stream));
    tailrace_status status = run_batch(&b);
    tr_segments_destroy(&b.on_device);
    tr_segments_destroy(&b.on_host);
    free(b.sorted);
    return tr_leave(&scope, status);
}

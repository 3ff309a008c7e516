#include "engine/packing.h"

#include <limits.h>
#include <stdlib.h>

#include "base/host.h"
#include "base/options.h"
#include "base/thread.h"
#include "engine/segments.h"
#include "engine/tuner.h"
#include "transform/pack.h"

/* Kernels on one stream would leave the link idle from the end of each to the start of the next. */
#define STREAMS 2

/* An idle GPU runs an empty kernel in a tenth of this time. The polls are counted too, in case this
 * thread loses its core meanwhile. */
#define START_PATIENCE_NS 150000
#define START_POLLS 100

/* A smaller range is not worth sampling. */
#define MIN_RANGE (1 * TR_MIB)

/* The end of the lease lists the chunks that are in the rest of it. */
#define LIST_BYTES (128 * TR_KIB)

_Static_assert(TR_RING_BYTES / TR_PACKED_CHUNK_BYTES * sizeof(tr_packed_chunk) <= LIST_BYTES,
               "the list has room for a whole ring's chunks");

/* The tuner's variants. A program that asks for packing gets it first. */
enum {
    PACKED,
    PLAIN,
    VARIANTS
};

/* Each chunk has a place of its original size in the lease, and only its stored bytes are read. */
typedef struct unpacking {
    const tr_packed_transfer *packed;
    char *area;
    tr_packed_chunk *list;
    char *area_on_device;
    void *streams[STREAMS];
    void *event;
    size_t *launches;
} unpacking;

static size_t place_of(const unpacking *u, tr_section section)
{
    return (size_t)(section.staged - u->area) / TR_PACKED_CHUNK_BYTES;
}

static tailrace_status stage_chunks(const void *contents, tr_section section,
                                    const tr_copy_loop *loop)
{
    (void)loop;
    const unpacking *u = contents;
    tr_packed_chunk *chunk = &u->list[place_of(u, section)];
    for (size_t at = 0; at < section.bytes; at += TR_PACKED_CHUNK_BYTES, chunk++) {
        u->packed->stage_chunk(u->packed->contents, (section.offset + at) / TR_PACKED_CHUNK_BYTES,
                               section.staged + at, chunk);
        chunk->from = (size_t)(section.staged + at - u->area);
    }
    tr_copy_loop_fence();
    return TAILRACE_OK;
}

static tailrace_status launch(const unpacking *u, const tr_backend *backend, size_t first,
                              size_t count, void *stream)
{
    const tr_packed_chunk *list = (const void *)(u->area_on_device + ((char *)u->list - u->area));
    TR_TRY(tr_unpack_enqueue(&(tr_unpack_argument){0, u->area_on_device, list + first, count},
                             stream));
    return backend->event_record(u->event, stream);
}

/* The transfer's own stream follows each kernel, so its events tell when a piece has landed. */
static tailrace_status unpack_chunks(const void *contents, const tr_backend *backend,
                                     tr_section section)
{
    const unpacking *u = contents;
    void *stream = u->streams[(*u->launches)++ % STREAMS];
    tailrace_status status =
        launch(u, backend, place_of(u, section), section.bytes / TR_PACKED_CHUNK_BYTES, stream);
    if (status == TAILRACE_OK)
        status = backend->stream_wait_event(u->packed->stream, u->event);
    return status == TAILRACE_OK ? status : tr_stream_settle(backend, stream, status);
}

/* Launches the kernel with nothing to do, so it does no harm if it starts only much later. */
static tailrace_status starts_at_once(unpacking *u, const tr_backend *backend, bool *started)
{
    const tailrace_stream_options urgent = {.priority = INT_MIN, .non_blocking = true};
    TR_TRY(backend->device_address(u->area, (void **)&u->area_on_device));
    TR_TRY(backend->event_create(0, &u->event));
    for (size_t i = 0; i < STREAMS; i++)
        TR_TRY(backend->stream_create(&urgent, &u->streams[i]));
    TR_TRY(launch(u, backend, 0, 0, u->streams[0]));
    const uint64_t deadline = tr_now_ns() + START_PATIENCE_NS;
    *started = false;
    for (size_t polls = 0; !*started && (polls < START_POLLS || tr_now_ns() < deadline); polls++)
        TR_TRY(backend->event_query(u->event, started));
    return TAILRACE_OK;
}

tailrace_status tr_stage_packed(const tr_scope *scope, const tr_packed_transfer *packed,
                                const tr_lease *lease, bool *begun)
{
    tr_lease area = *lease;
    area.bytes -= LIST_BYTES;
    unpacking u = {packed, area.start, (void *)(area.start + area.bytes), .launches = &(size_t){0}};
    const tr_transfer transfer = {.bytes = packed->chunks * TR_PACKED_CHUNK_BYTES,
                                  .payload = packed->payload,
                                  .upload = true,
                                  .stream = packed->stream,
                                  .meter = packed->meter,
                                  .on_cpu = stage_chunks,
                                  .on_link = unpack_chunks,
                                  .contents = &u};
    const tr_copy_plan plan =
        tr_plan_convert(tr_scope_device(scope), tr_host_get()->threads, transfer.bytes);

    /* A failure here, such as no memory for the kernel's module, is no reason not to copy. */
    if (starts_at_once(&u, scope->backend, begun) != TAILRACE_OK)
        *begun = false;
    const tailrace_status status = *begun ? tr_stage(scope, &transfer, &plan, &area) : TAILRACE_OK;
    for (size_t i = 0; i < STREAMS && u.streams[i]; i++)
        scope->backend->stream_destroy(u.streams[i]);
    if (u.event)
        scope->backend->event_destroy(u.event);
    return status;
}

/* Ranges that are packed as they go. A segment's position is the index of its range. */
typedef struct sampled_ranges {
    const tailrace_copy_range *ranges;
    tr_segment_list segments;
    tr_pack_format *formats;
} sampled_ranges;

/* A range's last chunk ends with the range, and so writes some of the bytes before it again. */
static void pack_chunk(const void *contents, size_t index, char *staged, tr_packed_chunk *chunk)
{
    const sampled_ranges *all = contents;
    const size_t at = index * TR_PACKED_CHUNK_BYTES;
    const tr_segment *segment = tr_segments_walk(&all->segments, (tr_section){.offset = at}).next;
    const tailrace_copy_range range = all->ranges[segment->position];
    const size_t offset = tr_min(at - segment->at, range.bytes - TR_PACKED_CHUNK_BYTES);
    tr_pack_chunk(all->formats[segment->position], staged, (const char *)range.src + offset, true,
                  chunk);
    chunk->to = (uintptr_t)range.dst + offset;
}

/* Gives the number of chunks, or 0 if less than half of the bytes would shrink. */
static size_t sample(sampled_ranges *all, size_t count, size_t bytes)
{
    size_t at = 0;
    size_t shrinking = 0;
    for (size_t i = 0; i < count; i++) {
        const tailrace_copy_range range = all->ranges[i];
        all->formats[i] = tr_pack_guess(range.src, range.bytes);
        shrinking += all->formats[i] == TR_PACK_PLAIN ? 0 : range.bytes;
        all->segments.segments[all->segments.count++] = (tr_segment){at, range.bytes, NULL, i};
        at += tr_round_up(range.bytes, TR_PACKED_CHUNK_BYTES);
    }
    return shrinking >= bytes / 2 ? at / TR_PACKED_CHUNK_BYTES : 0;
}

/* A try that found the GPU full counts against packing, with the time that it lost. */
static tailrace_status stage_as_tuned(const tr_scope *scope, const tr_transfer *plain,
                                      const tr_packed_transfer *packed, tr_copy_plan *plan,
                                      const tr_lease *lease)
{
    tr_tuner *tuner = tr_tuner_find(scope->device, TR_TUNE_PACKING, plain->bytes);
    const size_t variant = atomic_load(&tuner->current);
    const uint64_t start = tr_now_ns();
    bool begun = false;
    if (variant == PACKED)
        TR_TRY(tr_stage_packed(scope, packed, lease, &begun));
    if (begun)
        plan->route = TAILRACE_ROUTE_PACKED;
    else
        TR_TRY(tr_stage(scope, plain, plan, lease));
    tr_tuner_learn(tuner, variant, VARIANTS, plain->bytes, tr_seconds_since(start));
    return TAILRACE_OK;
}

bool tr_may_pack(const tr_scope *scope, tr_place dst, size_t bytes)
{
    return tr_options_get()->pack && bytes >= MIN_RANGE && tr_kernel_reaches(scope, dst);
}

tailrace_status tr_stage_upload(const tr_scope *scope, const tr_transfer *plain,
                                const tailrace_copy_range *ranges, size_t count, tr_copy_plan *plan,
                                const tr_lease *lease)
{
    if (plain->bytes < TR_PLAN_MIN_VARIED || plan->read_ahead)
        return tr_stage(scope, plain, plan, lease);

    sampled_ranges all = {ranges, .formats = calloc(count, sizeof *all.formats)};
    tr_packed_transfer packed = {0, plain->payload, plain->stream, plain->meter, pack_chunk, &all};
    if (all.formats && tr_segments_create(count, &all.segments) == TAILRACE_OK)
        packed.chunks = sample(&all, count, plain->bytes);
    const tailrace_status status = packed.chunks > 0
                                       ? stage_as_tuned(scope, plain, &packed, plan, lease)
                                       : tr_stage(scope, plain, plan, lease);
    tr_segments_destroy(&all.segments);
    free(all.formats);
    return status;
}

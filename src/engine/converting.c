#include "engine/converting.h"

#include <stdlib.h>

#include "base/host.h"
#include "engine/route.h"
#include "engine/segments.h"
#include "engine/stage.h"
#include "memory/pages.h"
#include "memory/scratch.h"
#include "transform/convert.h"

/* Each array starts at a multiple of this, so that no block cuts an element. */
#define ARRAY_ALIGNMENT TR_CACHE_LINE

/* An end that needs an access passes through this much of the core's own cache at a time. */
#define TILE_BYTES (256 * TR_KIB)

/* The start of the scratch memory holds an int64 that did not fit. */
#define MISFIT_BYTES 256

typedef enum direction {
    UP_BY_CPU,
    UP_BY_GPU,
    DOWN_BY_CPU,
    DOWN_BY_GPU,
    ON_HOST,
    ON_DEVICE,
    DIRECTIONS,
} direction;

/* The arrays of one way. A segment's position is the index of its array. */
typedef struct pass {
    const tr_converting *job;
    const tr_converted_array *arrays;
    direction way;
    tr_segment_list segments;
    size_t bytes;
    size_t payload;
    bool may_misfit; /* on the device */
    char *scratch;
} pass;

/* The elements of one array that lie in a section. */
typedef struct part {
    const tr_converted_array *array;
    size_t first;
    size_t count;
    size_t bytes;
    char *staged;
} part;

tailrace_status tr_conversion_check(tr_conversion conversion)
{
    const char *to = tailrace_dtype_name(conversion.to);
    const char *from = tailrace_dtype_name(conversion.from);
    if (!to || !from)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "%d is no dtype",
                       (int)(to ? conversion.from : conversion.to));
    if (conversion.to != conversion.from && !tr_conversion_is_offered(conversion))
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "there is no conversion from %s to %s", from,
                       to);
    return TAILRACE_OK;
}

static direction way_of(const tr_converted_array *array)
{
    const size_t to = tr_dtype_bytes(array->conversion.to);
    const size_t from = tr_dtype_bytes(array->conversion.from);
    if (array->dst.on_device == array->src.on_device)
        return array->dst.on_device ? ON_DEVICE : ON_HOST;
    if (array->dst.on_device)
        return to > from ? UP_BY_GPU : UP_BY_CPU;
    return from > to ? DOWN_BY_GPU : DOWN_BY_CPU;
}

static bool next_part(const pass *p, tr_segment_walk *walk, part *next)
{
    const tr_segment *whole = walk->next;
    tr_segment cut;
    if (!tr_segment_next(walk, &cut, &next->staged))
        return false;
    next->array = &p->arrays[whole->position];
    const size_t unit = tr_converted_bytes(next->array->conversion, 1);
    next->first = (cut.at - whole->at) / unit;
    next->count = cut.bytes / unit;
    next->bytes = cut.bytes;
    return true;
}

static tailrace_status convert_dense(tr_conversion conversion, char *dst, const char *src,
                                     size_t count, const tr_copy_loop *loop)
{
    if (conversion.to != conversion.from)
        return tr_convert(conversion, dst, src, count, loop != &tr_copy_loop_plain);
    tr_copy_loop_run(loop, dst, 0, src, 0, tr_converted_bytes(conversion, count), 1);
    return TAILRACE_OK;
}

/* An end, with the index of the next element at it. */
typedef struct cursor {
    tr_converted_end end;
    size_t element_bytes;
    size_t next;
    char *tile;
} cursor;

static tr_section advance(cursor *c, size_t count)
{
    const size_t offset = c->next * c->element_bytes;
    c->next += count;
    return (tr_section){offset, count * c->element_bytes,
                        c->end.dense ? c->end.dense + offset : c->tile};
}

static tailrace_status convert_tile(tr_conversion conversion, cursor *dst, cursor *src,
                                    size_t count, const tr_copy_loop *loop)
{
    const tr_section to = advance(dst, count);
    const tr_section from = advance(src, count);
    if (!src->end.dense)
        TR_TRY(src->end.access(src->end.context, from));
    TR_TRY(convert_dense(conversion, to.staged, from.staged, count,
                         dst->end.dense ? loop : &tr_copy_loop_plain));
    return dst->end.dense ? TAILRACE_OK : dst->end.access(dst->end.context, to);
}

/* `*tiles` is allocated when it is first needed. */
static tailrace_status move_part_on_cpu(direction way, part at, const tr_copy_loop *loop,
                                        char **tiles)
{
    tr_conversion conversion = at.array->conversion;
    if (way == UP_BY_GPU)
        conversion.to = conversion.from;
    if (way == DOWN_BY_GPU)
        conversion.from = conversion.to;
    cursor dst = {at.array->dst, tr_dtype_bytes(conversion.to), at.first, NULL};
    cursor src = {at.array->src, tr_dtype_bytes(conversion.from), at.first, NULL};
    if (way != ON_HOST) {
        cursor *far = dst.end.on_device ? &dst : &src;
        far->end.dense = at.staged;
        far->next = 0;
    }
    if (dst.end.dense && src.end.dense)
        return convert_tile(conversion, &dst, &src, at.count, loop);

    if (!*tiles && !(*tiles = aligned_alloc(TR_CACHE_LINE, 2 * TILE_BYTES)))
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory to convert in");
    src.tile = *tiles;
    dst.tile = *tiles + TILE_BYTES;
    const size_t most = TILE_BYTES / tr_max(dst.element_bytes, src.element_bytes);
    for (size_t done = 0; done < at.count; done += most)
        TR_TRY(convert_tile(conversion, &dst, &src, tr_min(at.count - done, most), loop));
    return TAILRACE_OK;
}

static tailrace_status move_on_cpu(const void *contents, tr_section section,
                                   const tr_copy_loop *loop)
{
    const pass *p = contents;
    tailrace_status status = TAILRACE_OK;
    char *tiles = NULL;
    part at;
    for (tr_segment_walk walk = tr_segments_walk(&p->segments, section);
         status == TAILRACE_OK && next_part(p, &walk, &at);)
        status = move_part_on_cpu(p->way, at, loop, &tiles);
    tr_copy_loop_fence();
    free(tiles);
    return status;
}

static char *element_at(const tr_converted_end *end, tailrace_dtype dtype, size_t index)
{
    return end->dense + index * tr_dtype_bytes(dtype);
}

/* The device's end has the narrower type, so its bytes cross as they are. */
static tailrace_status copy_on_link(const void *contents, const tr_backend *backend,
                                    tr_section section)
{
    const pass *p = contents;
    tr_copy_list copies;
    copies.count = 0;
    part at;
    for (tr_segment_walk walk = tr_segments_walk(&p->segments, section);
         next_part(p, &walk, &at);) {
        const tr_converted_array *array = at.array;
        char *dst = p->way == UP_BY_CPU ? element_at(&array->dst, array->conversion.to, at.first)
                                        : at.staged;
        char *src = p->way == UP_BY_CPU ? at.staged
                                        : element_at(&array->src, array->conversion.from, at.first);
        TR_TRY(tr_copies_add(&copies, backend, (tailrace_copy_range){dst, src, at.bytes},
                             p->job->stream));
    }
    return backend->copy_list(&copies, p->job->stream);
}

/* `at.staged` stands for the end that is the host's, if either is. */
static tailrace_status enqueue_kernel(const pass *p, part at)
{
    const tr_converted_array *array = at.array;
    const tr_conversion conversion = array->conversion;
    const tr_convert_argument argument = {
        .dst = array->dst.on_device ? element_at(&array->dst, conversion.to, at.first) : at.staged,
        .src =
            array->src.on_device ? element_at(&array->src, conversion.from, at.first) : at.staged,
        .count = at.count,
        .conversion = conversion,
        .misfit = (void *)p->scratch,
    };
    return tr_convert_enqueue(&argument, p->job->stream);
}

/* Every piece uses the same scratch memory, which the stream's order keeps apart. */
static tailrace_status convert_on_link(const void *contents, const tr_backend *backend,
                                       tr_section section)
{
    const pass *p = contents;
    void *stream = p->job->stream;
    const tr_section in_scratch = {section.offset, section.bytes, p->scratch + MISFIT_BYTES};
    if (p->way == UP_BY_GPU)
        TR_TRY(backend->copy_async(in_scratch.staged, section.staged, section.bytes, stream));
    part at;
    for (tr_segment_walk walk = tr_segments_walk(&p->segments, in_scratch);
         next_part(p, &walk, &at);)
        TR_TRY(enqueue_kernel(p, at));
    if (p->way == DOWN_BY_GPU)
        TR_TRY(backend->copy_async(section.staged, in_scratch.staged, section.bytes, stream));
    return TAILRACE_OK;
}

static tailrace_status convert_on_device(const pass *p)
{
    for (size_t i = 0; i < p->segments.count; i++) {
        const tr_converted_array *array = &p->arrays[p->segments.segments[i].position];
        if (array->conversion.to == array->conversion.from)
            TR_TRY(p->job->scope->backend->copy_async(
                array->dst.dense, array->src.dense, p->segments.segments[i].bytes, p->job->stream));
        else
            TR_TRY(enqueue_kernel(p, (part){array, .count = array->count}));
    }
    tr_route_add(TAILRACE_ROUTE_NOT_PAGEABLE, p->payload);
    return p->job->meter ? tr_meter_add(p->job->meter, p->payload) : TAILRACE_OK;
}

static void prepare_destinations(const pass *p)
{
    for (size_t i = 0; i < p->segments.count; i++) {
        const tr_converted_array *array = &p->arrays[p->segments.segments[i].position];
        if (array->dst.dense && !array->dst.on_device)
            tr_pages_prepare(array->dst.dense, array->count * tr_dtype_bytes(array->conversion.to));
    }
}

static tailrace_status move(const pass *p, const tr_copy_plan *plan)
{
    const tr_converting *job = p->job;
    if (p->way == ON_DEVICE)
        return convert_on_device(p);
    if (job->scope)
        TR_TRY(job->scope->backend->stream_await_turn(job->stream));
    prepare_destinations(p);
    const tr_transfer transfer = {.bytes = p->bytes,
                                  .payload = p->payload,
                                  .upload = p->way == UP_BY_CPU || p->way == UP_BY_GPU,
                                  .stream = job->stream,
                                  .meter = job->meter,
                                  .on_cpu = move_on_cpu,
                                  .on_link = p->scratch ? convert_on_link : copy_on_link,
                                  .contents = p};
    if (p->way != ON_HOST)
        return tr_stage_or_bounce(job->scope, &transfer, *plan);
    TR_TRY(tr_move_on_host(&transfer, plan));
    tr_route_add(TAILRACE_ROUTE_HOST, p->payload);
    return TAILRACE_OK;
}

static tailrace_status move_and_check(const pass *p, const tr_copy_plan *plan)
{
    if (!p->may_misfit)
        return move(p, plan);
    const tr_backend *backend = p->job->scope->backend;
    void *stream = p->job->stream;
    int64_t misfit = 0;
    TR_TRY(backend->fill(&(tr_fill){{.start = p->scratch}, {sizeof misfit, 1, 1}, 0, 1, stream}));
    TR_TRY(move(p, plan));
    TR_TRY(backend->copy_async(&misfit, p->scratch, sizeof misfit, stream));
    TR_TRY(backend->stream_wait(stream));
    return misfit == 0 ? TAILRACE_OK : tr_convert_refuse(misfit);
}

static tailrace_status run_pass(pass *p)
{
    const tr_converting *job = p->job;
    tr_copy_plan plan = tr_plan_convert(p->way == ON_HOST ? NULL : tr_scope_device(job->scope),
                                        tr_host_get()->threads, p->bytes);
    plan.may_block = job->may_block;
    const bool crosses_scratch = p->way == UP_BY_GPU || p->way == DOWN_BY_GPU;
    if (!crosses_scratch && !p->may_misfit)
        return move(p, &plan);

    const size_t piece = crosses_scratch ? tr_min(p->bytes, plan.max_piece_bytes) : 0;
    tailrace_buffer *scratch;
    TR_TRY(tr_scratch_take(MISFIT_BYTES + piece, job->stream, &scratch));
    p->scratch = tailrace_buffer_device_address(scratch);
    return tr_scratch_drop(scratch, job->stream, move_and_check(p, &plan));
}

static void list_arrays(pass *p, direction way, size_t count)
{
    p->way = way;
    p->segments.count = 0;
    p->bytes = 0;
    p->payload = 0;
    p->may_misfit = false;
    p->scratch = NULL;
    for (size_t i = 0; i < count; i++) {
        const tr_converted_array *array = &p->arrays[i];
        if (way_of(array) != way)
            continue;
        const tr_segment segment = {.at = tr_round_up(p->bytes, ARRAY_ALIGNMENT),
                                    .bytes = tr_converted_bytes(array->conversion, array->count),
                                    .position = i};
        p->segments.segments[p->segments.count++] = segment;
        p->bytes = segment.at + segment.bytes;
        p->payload += segment.bytes;
        p->may_misfit |= array->src.on_device && array->conversion.from == TAILRACE_DTYPE_INT64 &&
                         array->conversion.to == TAILRACE_DTYPE_INT32;
    }
}

tailrace_status tr_convert_arrays(const tr_converting *job, const tr_converted_array *arrays,
                                  size_t count)
{
    pass p = {.job = job, .arrays = arrays};
    TR_TRY(tr_segments_create(count, &p.segments));
    tailrace_status status = TAILRACE_OK;
    for (direction each = 0; each < DIRECTIONS && status == TAILRACE_OK; each++) {
        list_arrays(&p, each, count);
        if (p.segments.count > 0)
            status = run_pass(&p);
    }
    tr_segments_destroy(&p.segments);
    return status;
}

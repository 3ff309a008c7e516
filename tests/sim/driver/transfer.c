/* What a copy or fill may touch, when its call returns, and the moving of the bytes. */
#include "transfer.h"

#include <string.h>

/* A larger source is not staged: the call waits for the copy. */
enum {
    LARGEST_STAGED = 64 << 20
};

typedef struct rows {
    unsigned char *start;
    size_t pitch, slice_pitch;
} rows;

/* One side of a transfer, checked. */
typedef struct operand {
    tr_sim_memory kind;
    bool uses_managed;
    bool read_only;
    tr_sim_range range;
    rows rows;
} operand;

typedef struct queued_copy {
    rows to, from; /* `from.start` is NULL if the source is in `staged` */
    tr_sim_shape shape;
    unsigned char staged[];
} queued_copy;

typedef struct queued_fill {
    rows to;
    tr_sim_shape shape;
    uint32_t value;
    size_t element_bytes;
} queued_fill;

static bool is_empty(tr_sim_shape shape)
{
    return shape.width == 0 || shape.height == 0 || shape.depth == 0;
}

/* From the first byte to the last. */
static bool measure(tr_sim_side side, tr_sim_shape shape, size_t *bytes)
{
    size_t down, back;
    return !__builtin_mul_overflow(shape.height - 1, side.pitch, &down) &&
           !__builtin_mul_overflow(shape.depth - 1, side.slice_pitch, &back) &&
           !__builtin_add_overflow(down, back, bytes) &&
           !__builtin_add_overflow(*bytes, shape.width, bytes) && *bytes <= ~side.address;
}

/* Only mappings join up, also those of neighbouring reservations. */
static bool reaches(const tr_sim_region *region, tr_cu_address end)
{
    while (region && region->accessible && region->base + region->bytes < end)
        region = region->kind == SIM_MAPPING
                     ? tr_sim_region_starting(region->base + region->bytes, SIM_MAPPING)
                     : NULL;
    return region && region->accessible;
}

static tr_cu_result classify(tr_sim_side side, tr_sim_shape shape, operand *result)
{
    size_t bytes;
    if (side.address == 0 || !measure(side, shape, &bytes))
        return TR_CU_INVALID_VALUE;
    *result = (operand){
        .kind = SIM_PAGEABLE,
        .range = {side.address, bytes, 0},
        .rows = {tr_sim_pointer(side.address), side.pitch, side.slice_pitch},
    };
    const tr_sim_region *region = tr_sim_region_within(side.address, bytes);
    if (!region)
        return side.memory_type == TR_CU_MEMORY_DEVICE || tr_sim_is_reserved(side.address)
                   ? TR_CU_INVALID_VALUE
                   : TR_CU_SUCCESS;
    if (region->base > side.address || !reaches(region, side.address + bytes) ||
        (side.memory_type == TR_CU_MEMORY_HOST && region->kind >= SIM_DEVICE &&
         !region->host_pages))
        return TR_CU_INVALID_VALUE;

    result->kind = region->cpu_access ? SIM_PINNED : region->kind;
    result->read_only = region->flags & TR_CU_REGISTER_READ_ONLY;
    result->uses_managed = region->kind == SIM_MANAGED && !tr_sim.profile->concurrent_managed &&
                           region->attachment != TR_CU_ATTACH_HOST;
    result->range.buffer_id = region->id;
    result->rows.start = region->inside + (side.address - region->base);
    return TR_CU_SUCCESS;
}

static unsigned char *row(rows memory, size_t y, size_t z)
{
    return memory.start + z * memory.slice_pitch + y * memory.pitch;
}

static void move(rows to, rows from, tr_sim_shape shape)
{
    for (size_t z = 0; z < shape.depth; z++)
        for (size_t y = 0; y < shape.height; y++)
            memmove(row(to, y, z), row(from, y, z), shape.width);
}

static rows staged_rows(queued_copy *queued)
{
    return (rows){queued->staged, queued->shape.width, queued->shape.width * queued->shape.height};
}

static void run_copy(void *data)
{
    queued_copy *queued = data;
    move(queued->to, queued->from.start ? queued->from : staged_rows(queued), queued->shape);
}

static void run_fill(void *data)
{
    const queued_fill *queued = data;
    size_t width = queued->shape.width;
    unsigned char *first = queued->to.start;
    for (size_t i = 0; i < queued->element_bytes; i++)
        first[i] = (unsigned char)(queued->value >> (8 * i));
    for (size_t done = queued->element_bytes; done < width; done *= 2)
        memcpy(first + done, first, done < width - done ? done : width - done);
    for (size_t y = 1; y < queued->shape.height; y++)
        memcpy(row(queued->to, y, 0), first, width);
}

static tr_cu_result classify_copy(const tr_sim_copy *copy, operand *to, operand *from)
{
    SIM_TRY(classify(copy->to, copy->shape, to));
    return to->read_only ? TR_CU_INVALID_VALUE : classify(copy->from, copy->shape, from);
}

tr_cu_result tr_sim_copy_check(const tr_sim_copy *copy)
{
    operand to, from;
    return is_empty(copy->shape) ? TR_CU_SUCCESS : classify_copy(copy, &to, &from);
}

static tr_sim_work *create_copy(const operand *to, const operand *from, tr_sim_shape shape,
                                size_t staged_bytes)
{
    tr_sim_work *work =
        tr_sim_work_create(SIM_TRANSFER, run_copy, NULL, sizeof(queued_copy) + staged_bytes);
    queued_copy *queued = (queued_copy *)work->data;
    *queued = (queued_copy){.to = to->rows, .shape = shape};
    if (staged_bytes > 0) {
        move(staged_rows(queued), from->rows, shape);
    } else {
        queued->from = from->rows;
        work->read = from->range;
    }
    work->written = to->range;
    work->uses_managed = to->uses_managed || from->uses_managed;
    return work;
}

tr_cu_result tr_sim_copy_submit(const tr_sim_copy *copy, tr_sim_manner manner,
                                tr_sim_stream *stream)
{
    if (is_empty(copy->shape))
        return TR_CU_SUCCESS;
    operand to, from;
    SIM_TRY(classify_copy(copy, &to, &from));
    size_t bytes = copy->shape.width * copy->shape.height * copy->shape.depth;
    tr_sim.counters.bytes_copied += bytes;
    tr_sim.counters.bytes_from_pageable += from.kind == SIM_PAGEABLE ? bytes : 0;
    tr_sim.counters.bytes_to_pageable += to.kind == SIM_PAGEABLE ? bytes : 0;

    bool to_host = tr_sim_is_host_memory(to.kind), from_host = tr_sim_is_host_memory(from.kind);
    bool pageable_upload = manner == SIM_PLAIN && from.kind == SIM_PAGEABLE && !to_host;
    /* Not promised, but what a discrete GPU's driver does: the contract test checks it. */
    bool finishes_with_pageable = manner == SIM_ASYNC && !stream->capture &&
                                  !tr_sim.profile->integrated && !tr_sim.profile->host_page_tables;
    bool consumes_source = pageable_upload || manner == SIM_ASYNC_SOURCE_NOW ||
                           (finishes_with_pageable && from.kind == SIM_PAGEABLE);
    bool stage = consumes_source && bytes <= LARGEST_STAGED;
    bool wait = (to_host && from_host) || (consumes_source && !stage) ||
                (finishes_with_pageable && to.kind == SIM_PAGEABLE) ||
                (manner == SIM_PLAIN && !pageable_upload && (to_host || from_host));

    if (pageable_upload) {
        SIM_TRY(tr_sim_wait(tr_sim_enqueue_marker(stream, (tr_sim_mark){0})));
        if (!stream->object.alive)
            return TR_CU_CONTEXT_IS_DESTROYED;
    }
    tr_sim_mark mark =
        tr_sim_enqueue(stream, create_copy(&to, &from, copy->shape, stage ? bytes : 0));
    return wait ? tr_sim_wait(mark) : TR_CU_SUCCESS;
}

tr_cu_result tr_sim_fill_submit(tr_sim_side side, tr_sim_shape shape, uint32_t value,
                                size_t element_bytes, tr_sim_manner manner, tr_sim_stream *stream)
{
    if (is_empty(shape))
        return TR_CU_SUCCESS;
    operand to;
    SIM_TRY(classify(side, shape, &to));
    queued_fill queued = {to.rows, shape, value, element_bytes};
    tr_sim_work *work = tr_sim_work_create(SIM_TRANSFER, run_fill, &queued, sizeof queued);
    work->written = to.range;
    work->uses_managed = to.uses_managed;
    tr_sim_mark mark = tr_sim_enqueue(stream, work);
    return manner == SIM_PLAIN && tr_sim_is_host_memory(to.kind) ? tr_sim_wait(mark)
                                                                 : TR_CU_SUCCESS;
}

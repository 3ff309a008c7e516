/* Each array goes one of three ways. One that lies in the file as it will in memory is a range of a
 * batch. The others share a pass of the converting engine, whose team gathers them from the file.
 * What that cannot do goes alone, a box at a time, through temporary memory. */
#include "file/arrays.h"

#include "backend/stream.h"
#include "base/list.h"
#include "copy/copy.h"
#include "copy/nd_loops.h"
#include "engine/converting.h"
#include "file/batch.h"
#include "file/check.h"
#include "file/gather.h"
#include "file/handle.h"
#include "memory/scratch.h"
#include "transform/convert.h"

/* Of each end of a box. */
#define BOX_BYTES (24 * TR_MIB)

_Static_assert(BOX_BYTES % 48 == 0, "units of 2, 4, 8, 12 and 16 bytes must stay whole");

/* An array, and what its readers share with the rest of the job. */
typedef struct source {
    const tr_file_array *array;
    tr_descriptors *descriptors;
} source;

/* A checked array, in the order of its file. Without a conversion, its elements are bytes. */
typedef struct layout {
    source from;
    tr_conversion conversion;
    tr_nd nd; /* counts elements */
    bool on_device;
    bool elsewhere; /* on another GPU, or in another context */
} layout;

static bool converts(const tr_file_array *array)
{
    return array->conversion.to != array->conversion.from;
}

static size_t element_bytes(const layout *l, tr_end end)
{
    return tr_dtype_bytes(end == TR_DST ? l->conversion.to : l->conversion.from);
}

/* The copy between one end and the same elements in a row. */
static tr_half half_of(const layout *l, tr_end end)
{
    tr_nd bytes = l->nd;
    bytes.width *= element_bytes(l, end);
    return tr_half_of(&bytes, end);
}

static tailrace_status lay_out(source from, layout *l)
{
    const tr_file_array *array = from.array;
    l->from = from;
    l->conversion = (tr_conversion){TAILRACE_DTYPE_UINT8, TAILRACE_DTYPE_UINT8};
    tailrace_nd_range range = {array->dst,           tr_offset_as_address(array->offset),
                               array->element_bytes, array->dimensions,
                               array->shape,         array->dst_strides,
                               array->src_strides};
    if (converts(array)) {
        TR_TRY(tr_conversion_check(array->conversion));
        l->conversion = array->conversion;
        range.element_bytes = 1;
        for (size_t i = 0; i < array->dimensions; i++) {
            if (array->shape[i] > 1 && array->dst_strides[i] != 0 &&
                tr_magnitude(array->dst_strides[i]) < element_bytes(l, TR_DST))
                return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                               "the destination's elements overlap along dimension %zu", i);
        }
    }
    TR_TRY(tr_nd_from_range(&range, &l->nd));
    tr_nd_sort(&l->nd, TR_SRC);
    return TAILRACE_OK;
}

static bool is_flat(const layout *l)
{
    return l->nd.rank == 0 && !converts(l->from.array) && !l->from.array->swap_unit;
}

static tr_reach reach_of(const layout *l, tr_end end)
{
    tr_reach reach = tr_nd_reach(&l->nd, end);
    reach.bytes += element_bytes(l, end) - 1;
    return reach;
}

static tailrace_status check_in_file(const layout *l)
{
    const tr_reach reach = reach_of(l, TR_SRC);
    return tr_file_check((tailrace_file_range){l->from.array->file,
                                               tr_address_as_offset(reach.start), NULL,
                                               reach.bytes},
                         true);
}

static tailrace_status locate(const tr_file_batch *b, layout *l)
{
    l->on_device = false;
    l->elsewhere = false;
    if (!b->scope)
        return TAILRACE_OK;
    const tr_reach reach = reach_of(l, TR_DST);
    tr_place place;
    TR_TRY(tr_range_locate(b->scope, reach.start, reach.bytes, "destination", &place));
    l->on_device = !tr_space_is_host(place.space);
    l->elsewhere = l->on_device && !tr_kernel_reaches(b->scope, place);
    return TAILRACE_OK;
}

/* The team reads in any order, and its blocks are whole cache lines. */
static bool team_can_read(const tr_file_array *array)
{
    return array->file->seekable && TR_CACHE_LINE % tr_max(array->swap_unit, 1) == 0;
}

static bool team_can_write(const layout *l)
{
    return !l->elsewhere && half_of(l, TR_DST).nd.rank == 0;
}

static tailrace_status gather(const layout *l, tr_section section, tr_meter *meter)
{
    const tr_half half = half_of(l, TR_SRC);
    TR_TRY(tr_file_gather(l->from.array->file, &half, section, l->from.descriptors, meter));
    if (l->from.array->swap_unit)
        tr_swap_bytes(section.staged, section.staged, section.bytes, l->from.array->swap_unit);
    return TAILRACE_OK;
}

static tailrace_status gather_from_box(const void *box, tr_section section)
{
    return gather(box, section, NULL);
}

/* A layout is too large to keep for each of many arrays, and quick to make again. */
static tailrace_status gather_from_array(const void *from, tr_section section)
{
    layout l;
    TR_TRY(lay_out(*(const source *)from, &l));
    return gather(&l, section, NULL);
}

static tr_converted_array for_engine(const layout *l, tr_host_access *access, const void *context)
{
    return (tr_converted_array){l->conversion,
                                tr_nd_bytes(&l->nd),
                                {l->nd.start[TR_DST], .on_device = l->on_device},
                                {.access = access, .context = context}};
}

static tailrace_status run_engine(tr_file_batch *b, const tr_converted_array *arrays, size_t count)
{
    return tr_convert_arrays(&(tr_converting){b->scope, b->stream, &b->meter, .may_block = true},
                             arrays, count);
}

/* `temporary[end]` is NULL for an end that needs none. */
static tailrace_status read_box(tr_file_batch *b, const layout *box, char *const temporary[2])
{
    tr_converted_array array = for_engine(box, gather_from_box, box);
    if (temporary[TR_SRC]) {
        array.src.dense = temporary[TR_SRC];
        const tr_section whole = {0, array.count * element_bytes(box, TR_SRC), array.src.dense};
        TR_TRY(gather(box, whole, &b->meter));
    }
    if (!temporary[TR_DST])
        return run_engine(b, &array, 1);

    array.dst.dense = temporary[TR_DST];
    TR_TRY(run_engine(b, &array, 1));
    tr_nd copy = half_of(box, TR_DST).nd;
    copy.start[TR_SRC] = temporary[TR_DST];
    tr_nd_sort(&copy, TR_DST);
    if (box->on_device)
        return tr_nd_copy(b->scope, &copy, b->stream);
    tr_nd_move_by_team(&copy);
    return TAILRACE_OK;
}

static tailrace_status read_boxes(tr_file_batch *b, const layout *l, size_t most,
                                  char *const temporary[2])
{
    layout box = *l;
    for (size_t done = 0; done < tr_nd_bytes(&l->nd); done += tr_nd_bytes(&box.nd)) {
        tr_nd_box(&l->nd, done, most, &box.nd);
        TR_TRY(read_box(b, &box, temporary));
    }
    return TAILRACE_OK;
}

static tailrace_status read_through_scratch(tr_file_batch *b, const layout *l, size_t most,
                                            char *temporary[2])
{
    tailrace_buffer *scratch;
    TR_TRY(tr_scratch_take(most * element_bytes(l, TR_DST), b->stream, &scratch));
    temporary[TR_DST] = tailrace_buffer_device_address(scratch);
    TR_TRY(tr_scratch_drop(scratch, b->stream, read_boxes(b, l, most, temporary)));
    return b->scope->backend->stream_wait(b->stream);
}

static tailrace_status read_alone(tr_file_batch *b, source from)
{
    const tr_file_array *array = from.array;
    layout l;
    TR_TRY(lay_out(from, &l));
    TR_TRY(check_in_file(&l)); /* a pipe has moved on since the first check */
    TR_TRY(locate(b, &l));
    const size_t sizes[2] = {element_bytes(&l, TR_DST), element_bytes(&l, TR_SRC)};
    const size_t most = tr_min(tr_nd_bytes(&l.nd), BOX_BYTES / tr_max(sizes[0], sizes[1]));
    char *memory = malloc(most * (sizes[TR_DST] + sizes[TR_SRC]));
    if (!memory)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "%s: no memory to read in", array->file->name);
    char *temporary[2] = {team_can_write(&l) ? NULL : memory,
                          team_can_read(array) ? NULL : memory + most * sizes[TR_DST]};
    const tailrace_status status = temporary[TR_DST] && l.on_device
                                       ? read_through_scratch(b, &l, most, temporary)
                                       : read_boxes(b, &l, most, temporary);
    free(memory);
    return status;
}

typedef struct sorted {
    source *sources; /* one for each array */
    tr_descriptors descriptors;
    TR_LIST(tailrace_file_range) flat;
    TR_LIST(tr_converted_array) gathered;
    TR_LIST(source) alone;
    bool pipes_go_alone; /* one array of a pipe must, and the others have to keep their order */
} sorted;

static tailrace_status sort_array(tr_file_batch *b, const source *from, sorted *all)
{
    const tr_file_array *array = from->array;
    layout l;
    TR_TRY(lay_out(*from, &l));
    if (l.nd.width == 0)
        return TAILRACE_OK;
    bool added;
    if (is_flat(&l) && (array->file->seekable || !all->pipes_go_alone)) {
        added = TR_LIST_ADD(
            all->flat, (tailrace_file_range){array->file, tr_address_as_offset(l.nd.start[TR_SRC]),
                                             l.nd.start[TR_DST], l.nd.width});
    } else {
        TR_TRY(check_in_file(&l));
        TR_TRY(locate(b, &l));
        b->meter.total += tr_converted_bytes(l.conversion, tr_nd_bytes(&l.nd));
        if (b->meter.total > PTRDIFF_MAX)
            return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the batch's size overflows");
        added = team_can_read(array) && team_can_write(&l)
                    ? TR_LIST_ADD(all->gathered, for_engine(&l, gather_from_array, from))
                    : TR_LIST_ADD(all->alone, *from);
    }
    return added ? TAILRACE_OK : TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for the batch");
}

static int compare_arrays(const void *left, const void *right)
{
    const tr_file_array *a = ((const source *)left)->array;
    const tr_file_array *b = ((const source *)right)->array;
    if (a->file != b->file)
        return a->file->fd - b->file->fd;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static tailrace_status run(tr_file_batch *b, const tr_file_array *arrays, size_t count, sorted *all)
{
    all->sources = reallocarray(NULL, count, sizeof *all->sources);
    if (!all->sources)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a batch of %zu", count);
    for (size_t i = 0; i < count; i++) {
        layout l;
        all->sources[i] = (source){&arrays[i], &all->descriptors};
        all->pipes_go_alone |= !arrays[i].file->seekable &&
                               lay_out(all->sources[i], &l) == TAILRACE_OK && !is_flat(&l);
    }
    for (size_t i = 0; i < count; i++)
        TR_TRY(sort_array(b, &all->sources[i], all));

    TR_TRY(tr_file_batch_run(b, all->flat.items, all->flat.count));
    TR_TRY(run_engine(b, all->gathered.items, all->gathered.count));
    if (all->alone.count > 1)
        qsort(all->alone.items, all->alone.count, sizeof *all->alone.items, compare_arrays);
    for (size_t i = 0; i < all->alone.count; i++)
        TR_TRY(read_alone(b, all->alone.items[i]));
    return TAILRACE_OK;
}

tailrace_status tr_file_read_arrays(const tr_file_array *arrays, size_t count, bool on_host,
                                    const tailrace_batch_options *options)
{
    tr_scope scope;
    tr_file_batch b = {.scope = on_host ? NULL : &scope, .reading = true};
    void *stream;
    TR_TRY(tr_meter_from_options(options, &b.meter, &stream));
    if (count == 0)
        return TAILRACE_OK;

    if (!on_host)
        TR_TRY(tr_stream_enter(stream, &scope, &b.stream));
    sorted all = {0};
    const tailrace_status status = run(&b, arrays, count, &all);
    tr_descriptors_close(&all.descriptors);
    free(all.sources);
    free(all.flat.items);
    free(all.gathered.items);
    free(all.alone.items);
    return on_host ? status : tr_leave(&scope, status);
}

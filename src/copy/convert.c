/* tailrace_memcpy_convert: dense arrays share a pass, and each strided one goes by itself. */
#include <tailrace/convert.h>

#include <stdlib.h>

#include "backend/stream.h"
#include "base/list.h"
#include "base/sized.h"
#include "copy/copy.h"
#include "copy/half.h"
#include "copy/nd_loops.h"
#include "engine/converting.h"
#include "memory/scratch.h"

/* Of each end that a kernel cannot convert in place. Two of these and the engine's own scratch
 * memory stay within 64 MiB. */
#define TEMPORARY_BYTES (24 * TR_MIB)

/* A checked range. Its layout counts elements, so its width is 1; with equal types, it counts bytes
 * as any copy does. */
typedef struct array {
    tr_nd layout;
    tr_conversion conversion;
    bool on_device[2];
    bool elsewhere[2]; /* on another GPU, or in another context */
} array;

static size_t element_bytes(const array *a, tr_end end)
{
    return tr_dtype_bytes(end == TR_DST ? a->conversion.to : a->conversion.from);
}

/* The copy between one end and the same elements in a row. */
static tr_half half_of(const array *a, tr_end end)
{
    tr_nd bytes = a->layout;
    bytes.width = element_bytes(a, end);
    return tr_half_of(&bytes, end);
}

static bool is_dense(const array *a, tr_end end)
{
    return half_of(a, end).nd.rank == 0;
}

static bool needs_temporary(const array *a, tr_end end)
{
    return a->elsewhere[end] || (a->on_device[end] && !is_dense(a, end));
}

static bool shares_a_pass(const array *a)
{
    return is_dense(a, TR_DST) && is_dense(a, TR_SRC) && !a->elsewhere[TR_DST] &&
           !a->elsewhere[TR_SRC];
}

static tailrace_status move_strided(const void *half, tr_section section)
{
    for (tr_nd box; tr_half_next_box(half, &section, &box);)
        tr_nd_move(&box);
    return TAILRACE_OK;
}

/* `half` serves an end that is strided, and must then outlive the result. */
static tr_converted_end end_of(const array *a, tr_end end, tr_half *half)
{
    *half = half_of(a, end);
    if (half->nd.rank == 0)
        return (tr_converted_end){a->layout.start[end], .on_device = a->on_device[end]};
    return (tr_converted_end){.access = move_strided, .context = half};
}

static tr_converted_array for_engine(const array *a, tr_half halves[2])
{
    return (tr_converted_array){a->conversion, tr_nd_bytes(&a->layout),
                                end_of(a, TR_DST, &halves[TR_DST]),
                                end_of(a, TR_SRC, &halves[TR_SRC])};
}

/* Puts dense memory in the place of one end, and gives the copy between the two. */
static tr_nd stand_in(array *a, tr_end end, char *memory)
{
    tr_nd copy = half_of(a, end).nd;
    copy.start[tr_other_end(end)] = memory;
    a->layout.start[end] = memory;
    size_t stride = element_bytes(a, end);
    for (size_t i = 0; i < a->layout.rank; stride *= a->layout.axes[i++].count)
        a->layout.axes[i].stride[end] = (ptrdiff_t)stride;
    return copy;
}

/* `temporary[end]` is NULL for an end that needs none. */
static tailrace_status convert_box(const tr_converting *job, array *box, char *const temporary[2])
{
    tr_nd copies[2];
    for (tr_end end = TR_DST; end <= TR_SRC; end++) {
        if (temporary[end])
            copies[end] = stand_in(box, end, temporary[end]);
    }
    if (temporary[TR_SRC])
        TR_TRY(tr_nd_copy(job->scope, &copies[TR_SRC], job->stream));
    tr_half halves[2];
    const tr_converted_array converted = for_engine(box, halves);
    TR_TRY(tr_convert_arrays(job, &converted, 1));
    return temporary[TR_DST] ? tr_nd_copy(job->scope, &copies[TR_DST], job->stream) : TAILRACE_OK;
}

static tailrace_status convert_alone(const tr_converting *job, array *a)
{
    /* The elements go in the order in which they lie on the host, so the CPU never transposes. */
    if (a->on_device[TR_DST] && !a->on_device[TR_SRC])
        tr_nd_sort(&a->layout, TR_SRC);
    const size_t sizes[2] = {needs_temporary(a, TR_DST) ? element_bytes(a, TR_DST) : 0,
                             needs_temporary(a, TR_SRC) ? element_bytes(a, TR_SRC) : 0};
    if (sizes[TR_DST] == 0 && sizes[TR_SRC] == 0)
        return convert_box(job, a, (char *[]){NULL, NULL});

    const size_t count = tr_nd_bytes(&a->layout);
    const size_t most = tr_min(count, TEMPORARY_BYTES / tr_max(sizes[TR_DST], sizes[TR_SRC]));
    const size_t src_at = tr_round_up(most * sizes[TR_DST], TR_CACHE_LINE);
    tailrace_buffer *buffer;
    TR_TRY(tr_scratch_take(src_at + most * sizes[TR_SRC], job->stream, &buffer));
    char *memory = tailrace_buffer_device_address(buffer);
    char *const temporary[2] = {sizes[TR_DST] ? memory : NULL,
                                sizes[TR_SRC] ? memory + src_at : NULL};

    tailrace_status status = TAILRACE_OK;
    array box = *a;
    for (size_t done = 0; done < count && status == TAILRACE_OK; done += tr_nd_bytes(&box.layout)) {
        tr_nd_box(&a->layout, done, most, &box.layout);
        status = convert_box(job, &box, temporary);
    }
    return tr_scratch_drop(buffer, job->stream, status);
}

/* Overflow is found with the shape, so here the strides may wrap. */
static const ptrdiff_t *strides_or_dense(const ptrdiff_t *given,
                                         const tailrace_convert_range *range, tailrace_dtype dtype,
                                         ptrdiff_t *dense)
{
    size_t stride = tr_dtype_bytes(dtype);
    for (size_t i = range->dimensions; !given && i-- > 0; stride *= range->shape[i])
        dense[i] = (ptrdiff_t)stride;
    return given ? given : dense;
}

static tailrace_nd_range as_copy(const tailrace_convert_range *range, size_t element_bytes)
{
    return (tailrace_nd_range){range->dst,        range->src,   element_bytes,
                               range->dimensions, range->shape, range->dst_strides,
                               range->src_strides};
}

static tailrace_status lay_out(const tailrace_convert_range *range, array *a)
{
    /* As a copy of the wider type, the range is checked for its shape and for overflow. */
    tailrace_nd_range copy =
        as_copy(range, tr_max(element_bytes(a, TR_DST), element_bytes(a, TR_SRC)));
    TR_TRY(tr_nd_from_range(&copy, &a->layout));
    if (a->conversion.to == a->conversion.from || a->layout.width == 0)
        return TAILRACE_OK;

    ptrdiff_t dense[2][TAILRACE_MAX_DIMENSIONS];
    copy.element_bytes = 1;
    copy.dst_strides = strides_or_dense(range->dst_strides, range, range->dst_dtype, dense[TR_DST]);
    copy.src_strides = strides_or_dense(range->src_strides, range, range->src_dtype, dense[TR_SRC]);
    for (size_t i = 0; i < range->dimensions; i++) {
        if (range->shape[i] > 1 && tr_magnitude(copy.dst_strides[i]) < element_bytes(a, TR_DST))
            return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                           "the destination's elements overlap: dimension %zu has a stride of %td",
                           i, copy.dst_strides[i]);
    }
    return tr_nd_from_range(&copy, &a->layout);
}

static tailrace_status locate(const tr_converting *job, array *a)
{
    const bool converts = a->conversion.to != a->conversion.from;
    tr_reach reaches[2];
    for (tr_end end = TR_DST; end <= TR_SRC; end++) {
        reaches[end] = tr_nd_reach(&a->layout, end);
        reaches[end].bytes += converts ? element_bytes(a, end) - 1 : 0;
        tr_place place;
        TR_TRY(tr_range_locate(job->scope, reaches[end].start, reaches[end].bytes,
                               end == TR_DST ? "destination" : "source", &place));
        a->on_device[end] = !tr_space_is_host(place.space);
        a->elsewhere[end] = a->on_device[end] && !tr_kernel_reaches(job->scope, place);
    }
    if (converts && tr_reaches_overlap(reaches[TR_DST], reaches[TR_SRC]))
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the destination overlaps its source");
    return TAILRACE_OK;
}

static tailrace_status read_range(const tr_converting *job, const tailrace_convert_range *ranges,
                                  size_t index, tailrace_convert_range *range, array *a)
{
    TR_TRY(TR_SIZED_READ(tailrace_convert_range, (const char *)ranges + index * ranges->struct_size,
                         range));
    a->conversion = (tr_conversion){range->dst_dtype, range->src_dtype};
    TR_TRY(tr_conversion_check(a->conversion));
    const size_t bits = tailrace_dtype_bits(range->dst_dtype);
    if (bits == 0 || bits % 8 != 0)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "an element of %s is no whole number of bytes",
                       tailrace_dtype_name(range->dst_dtype));
    TR_TRY(lay_out(range, a));
    return a->layout.width > 0 ? locate(job, a) : TAILRACE_OK;
}

/* The ranges, sorted by how they go. */
typedef struct sorted {
    TR_LIST(tailrace_nd_range) copies;
    TR_LIST(tr_converted_array) dense;
    TR_LIST(size_t) alone; /* indices */
} sorted;

static tailrace_status sort_range(const tr_converting *job, const tailrace_convert_range *ranges,
                                  size_t index, sorted *all)
{
    tailrace_convert_range range;
    array a;
    TR_TRY(read_range(job, ranges, index, &range, &a));
    if (a.layout.width == 0)
        return TAILRACE_OK;

    size_t bytes = tr_nd_bytes(&a.layout);
    tr_half unused[2];
    bool added;
    if (range.dst_dtype == range.src_dtype) {
        added = TR_LIST_ADD(all->copies, as_copy(&range, element_bytes(&a, TR_DST)));
    } else {
        bytes = tr_converted_bytes(a.conversion, bytes);
        added = shares_a_pass(&a) ? TR_LIST_ADD(all->dense, for_engine(&a, unused))
                                  : TR_LIST_ADD(all->alone, index);
    }
    if (!added)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for the batch");
    job->meter->total += bytes;
    if (job->meter->total > PTRDIFF_MAX)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the batch's size overflows");
    return TAILRACE_OK;
}

static tailrace_status run(const tr_converting *job, const tailrace_convert_range *ranges,
                           size_t count, sorted *all)
{
    TR_TRY(tr_refuse_capture(job->scope, job->stream, "a conversion"));
    for (size_t i = 0; i < count; i++) {
        const tailrace_status status = sort_range(job, ranges, i, all);
        if (status != TAILRACE_OK) {
            tr_error_prefix("range %zu", i);
            return status;
        }
    }
    const tailrace_batch_options options = tr_meter_options(job->meter, job->stream);
    TR_TRY(tailrace_memcpy_nd(all->copies.items, all->copies.count, &options));
    TR_TRY(tr_convert_arrays(job, all->dense.items, all->dense.count));
    for (size_t i = 0; i < all->alone.count; i++) {
        tailrace_convert_range range;
        array a;
        TR_TRY(read_range(job, ranges, all->alone.items[i], &range, &a));
        TR_TRY(convert_alone(job, &a));
    }
    return TAILRACE_OK;
}

tailrace_status tailrace_memcpy_convert(const tailrace_convert_range *ranges, size_t count,
                                        const tailrace_batch_options *options)
{
    tr_scope scope;
    tr_converting job = {&scope, .meter = &(tr_meter){0}};
    TR_TRY(tr_meter_from_options(options, job.meter, &job.stream));
    if (count == 0)
        return TAILRACE_OK;
    TR_REQUIRE(ranges);

    TR_TRY(tr_stream_enter(job.stream, &scope, &job.stream));
    sorted all = {0};
    const tailrace_status status = run(&job, ranges, count, &all);
    free(all.copies.items);
    free(all.dense.items);
    free(all.alone.items);
    return tr_leave(&scope, status);
}

#include "pipeline/arrays.h"

#include <stdlib.h>

#include <tailrace/strided.h>

#include "backend/stream.h"
#include "base/error.h"
#include "copy/copy.h"
#include "file/file.h"

/* Pages move whole, so layers narrower than this are left to fault in by themselves. */
#define MIN_PREFETCHED_LAYER (64 * TR_KIB)

/* For messages: "input 2". */
typedef struct array_name {
    const char *role;
    size_t number;
} array_name;

/* Summed over all layers. */
static size_t bytes_per_element(const tr_job_array *array)
{
    return array->layout.element_bytes * array->layout.layers;
}

static size_t bytes_of(const tr_job_arrays *arrays, const tr_job_array *array)
{
    return arrays->elements * bytes_per_element(array);
}

static size_t array_pitch(const tr_job_arrays *arrays, const tr_job_array *array)
{
    return arrays->elements * array->layout.element_bytes;
}

static bool is_pipe(const tr_job_array *array)
{
    return array->in_file.file && !array->in_file.file->seekable;
}

/* The array's address, or its offset in its file. */
static uint64_t start_of(const tr_job_array *array)
{
    return array->in_file.file ? array->in_file.offset : (uintptr_t)array->address;
}

static tailrace_status check_range(const tr_job_arrays *arrays, const tr_job_array *array,
                                   array_name name)
{
    if (!array->address == !array->in_file.file)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "%s %zu %s", name.role, name.number,
                       array->address ? "has both an address and a file" : "is NULL");
    if (arrays->elements > PTRDIFF_MAX / bytes_per_element(array) ||
        start_of(array) > UINT64_MAX - bytes_of(arrays, array))
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "the %zu elements of %s %zu run past the end of the address space",
                       arrays->elements, name.role, name.number);
    return TAILRACE_OK;
}

static tailrace_status check_file(const tr_job_array *array, size_t gpus, size_t bytes,
                                  array_name name)
{
    const tailrace_file_range whole = {array->in_file.file, array->in_file.offset, NULL, bytes};
    if (is_pipe(array) && (array->layout.halo > 0 || array->layout.layers > 1 || gpus > 1))
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED,
                       "%s %zu is a pipe, which allows no halo, no layers and only one GPU",
                       name.role, name.number);
    return tr_file_check(whole, array->is_read);
}

static tailrace_status locate(const tr_scope *scope, const tailrace_device_info *device,
                              size_t gpus, size_t bytes, array_name name, tr_job_array *array)
{
    /* The CPU moves a file's bytes, as it does those of pageable memory. */
    array->space = TR_SPACE_PAGEABLE;
    if (array->in_file.file)
        return check_file(array, gpus, bytes, name);

    tr_place place;
    TR_TRY(tr_range_locate(scope, array->address, bytes, name.role, &place));
    if (bytes > place.extent)
        place.space = TR_SPACE_PAGEABLE; /* pinned only in part, which copies cope with */

    array->space = place.space;
    array->on_device =
        place.space == TR_SPACE_DEVICE && gpus == 1 && !tr_is_elsewhere(scope, place);
    void *mapped;
    if (array->on_device || place.space == TR_SPACE_MANAGED ||
        (place.space == TR_SPACE_PAGEABLE && tr_kernels_reach_pageable(device)))
        array->kernel_address = array->address;
    else if (place.space == TR_SPACE_PINNED && device->maps_host_memory &&
             scope->backend->device_address(array->address, &mapped) == TAILRACE_OK)
        array->kernel_address = mapped;
    return TAILRACE_OK;
}

static bool overlap(const tr_job_arrays *arrays, const tr_job_array *a, const tr_job_array *b)
{
    return a->in_file.file == b->in_file.file && start_of(a) < start_of(b) + bytes_of(arrays, b) &&
           start_of(b) < start_of(a) + bytes_of(arrays, a);
}

static bool is_same_array(const tr_job_array *a, const tr_job_array *b)
{
    return a->in_file.file == b->in_file.file && start_of(a) == start_of(b) &&
           a->layout.element_bytes == b->layout.element_bytes &&
           a->layout.layers == b->layout.layers && a->layout.halo == b->layout.halo;
}

/* Finds the input that is the same array, if any, and refuses other overlaps with an output.
 * Inputs are added before outputs. */
static tailrace_status find_same(tr_job_arrays *arrays, const tr_job_array *array, array_name name,
                                 tr_job_array **same)
{
    *same = NULL;
    for (tr_job_array *other = arrays->all; other < arrays->all + arrays->count; other++) {
        if (is_same_array(array, other) && !other->is_written)
            *same = other;
        else if (array->is_written && overlap(arrays, array, other))
            return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "output %zu overlaps %s", name.number,
                           other->is_written    ? "another output"
                           : other->layout.halo ? "an input with a halo, which would then read new "
                                                  "values: use two arrays, and swap them"
                                                : "an input, but differs in address or layout");
    }
    return TAILRACE_OK;
}

static tailrace_status add(const tr_scope *scope, const tailrace_device_info *device, size_t gpus,
                           tr_job_array array, size_t number, tr_job_arrays *arrays)
{
    const array_name name = {array.is_read ? "input" : "output", number};
    tr_job_array *added;
    TR_TRY(check_range(arrays, &array, name));
    TR_TRY(find_same(arrays, &array, name, &added));
    if (added) {
        if (array.in_file.file)
            TR_TRY(check_file(&array, gpus, bytes_of(arrays, &array), name));
        added->is_written = array.is_written;
    } else {
        TR_TRY(locate(scope, device, gpus, bytes_of(arrays, &array), name, &array));
        added = &arrays->all[arrays->count++];
        *added = array;
    }
    (array.is_read ? arrays->inputs : arrays->outputs)[number] = added;
    arrays->has_pipe[array.is_read ? TR_LOAD : TR_STORE] |= is_pipe(&array);
    return TAILRACE_OK;
}

tailrace_status tr_arrays_open(const tr_scope *scope, const tailrace_device_info *device,
                               size_t gpus, const tailrace_pipeline_options *options,
                               const tailrace_job *job, tr_job_arrays *arrays)
{
    *arrays = (tr_job_arrays){.elements = job->count, .periodic = options->periodic};
    for (size_t i = 0; i < TAILRACE_MAX_ARRAYS; i++) {
        if (((job->inputs[i] || job->input_files[i].file) && !options->inputs[i].element_bytes) ||
            ((job->outputs[i] || job->output_files[i].file) && !options->outputs[i].element_bytes))
            return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                           "the job has more arrays than the pipeline has layouts");
    }
    for (size_t i = 0; i < TAILRACE_MAX_ARRAYS && options->inputs[i].element_bytes; i++) {
        tr_job_array array = {options->inputs[i], (char *)job->inputs[i], job->input_files[i],
                              .is_read = true};
        TR_TRY(add(scope, device, gpus, array, i, arrays));
    }
    for (size_t i = 0; i < TAILRACE_MAX_ARRAYS && options->outputs[i].element_bytes; i++) {
        tr_job_array array = {options->outputs[i], job->outputs[i], job->output_files[i],
                              .is_written = true};
        TR_TRY(add(scope, device, gpus, array, i, arrays));
    }
    return TAILRACE_OK;
}

tr_residence tr_arrays_residence(const tr_job_arrays *arrays)
{
    tr_residence all = {.on_device = true, .reachable = true, .pinned = true};
    for (const tr_job_array *array = arrays->all; array < arrays->all + arrays->count; array++) {
        all.on_device &= array->on_device;
        all.reachable &= array->kernel_address != NULL;
        all.reread |= array->layout.halo > 0;
        all.pinned &=
            array->on_device || (array->space == TR_SPACE_PINNED && array->kernel_address);
        all.in_files |= array->in_file.file != NULL;
    }
    return all;
}

/* An array that is used where it is needs a slot only for the chunks whose halo wraps. */
static bool needs_slot(const tr_job_arrays *arrays, const tr_job_array *array)
{
    return !array->direct || (arrays->periodic && array->layout.halo > 0);
}

static void count_array(tr_job_arrays *arrays, const tr_job_array *array, tr_workload *work)
{
    const size_t bytes = bytes_per_element(array);
    const size_t halo_bytes = 2 * array->layout.halo * bytes;
    if (!array->direct || array->prefetched) {
        work->loaded_bytes += array->is_read ? bytes : 0;
        work->stored_bytes += array->is_written ? bytes : 0;
        work->halo_bytes += halo_bytes;
        work->layers = tr_max(work->layers, array->layout.layers);
    }
    if (!needs_slot(arrays, array))
        return;
    work->footprint.element_bytes += bytes;
    work->footprint.fixed_bytes += halo_bytes + (halo_bytes ? 2 : 1) * TR_SLOT_ALIGNMENT;
    /* Another GPU's memory may have to be relayed through the host. */
    if (array->space == TR_SPACE_PAGEABLE ||
        (array->space == TR_SPACE_DEVICE && !array->on_device) ||
        (array->space == TR_SPACE_PINNED && work->schedule == TAILRACE_SCHEDULE_ZERO_COPY)) {
        arrays->needs_cpu[TR_LOAD] |= array->is_read && !array->direct;
        arrays->needs_cpu[TR_STORE] |= array->is_written;
    }
}

tailrace_status tr_arrays_route(tr_job_arrays *arrays, const tailrace_device_info *device,
                                tailrace_schedule schedule, size_t budget, tr_workload *work)
{
    *work = (tr_workload){.schedule = schedule};
    arrays->needs_cpu[TR_LOAD] = arrays->needs_cpu[TR_STORE] = false;
    size_t read_bytes = 0;
    size_t written_bytes = 0;
    size_t managed_bytes = 0;
    for (tr_job_array *array = arrays->all; array < arrays->all + arrays->count; array++) {
        /* On the host, all memory is as good as managed. */
        const bool on_host = device->backend == TAILRACE_BACKEND_HOST && !array->in_file.file;
        const bool managed =
            schedule == TAILRACE_SCHEDULE_MANAGED && (array->space == TR_SPACE_MANAGED || on_host);
        array->direct = array->on_device || managed ||
                        (schedule == TAILRACE_SCHEDULE_ZERO_COPY && array->kernel_address);
        array->prefetched = managed && !on_host && device->concurrent_managed;
        count_array(arrays, array, work);
        read_bytes += array->is_read ? bytes_per_element(array) : 0;
        written_bytes += array->is_written ? bytes_per_element(array) : 0;
        managed_bytes += managed ? bytes_per_element(array) : 0;
    }
    work->widest_bytes = tr_max(read_bytes, written_bytes);
    work->needs_cpu = arrays->needs_cpu[TR_LOAD] || arrays->needs_cpu[TR_STORE];
    arrays->evicts_inputs = managed_bytes > budget / arrays->elements;

    if (schedule == TAILRACE_SCHEDULE_MANAGED && managed_bytes == 0)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED,
                       "the managed schedule needs an array in managed memory");
    if (schedule == TAILRACE_SCHEDULE_ZERO_COPY && !device->maps_host_memory &&
        work->footprint.element_bytes > 0)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "zero-copy needs a GPU that maps host memory");
    return TAILRACE_OK;
}

/* In a slot, a chunk's layers follow one another, each with room for a whole halo on both sides. */
static size_t slot_pitch(const tr_job_array *array, size_t count)
{
    return (count + 2 * array->layout.halo) * array->layout.element_bytes;
}

size_t tr_arrays_lay_out(tr_job_arrays *arrays, size_t capacity)
{
    size_t end = 0;
    for (tr_job_array *array = arrays->all; array < arrays->all + arrays->count; array++) {
        if (!needs_slot(arrays, array))
            continue;
        const size_t before = array->layout.halo * array->layout.element_bytes;
        array->slot_offset = end + tr_round_up(before, TR_SLOT_ALIGNMENT);
        end = array->slot_offset - before + array->layout.layers * slot_pitch(array, capacity);
        end = tr_round_up(end, TR_SLOT_ALIGNMENT);
    }
    return end;
}

/* The part of the halo that lies inside the array, on each side of the chunk. */
typedef struct margins {
    size_t before;
    size_t after;
} margins;

static margins margins_of(const tr_job_arrays *arrays, const tr_job_array *array,
                          const tailrace_chunk *chunk)
{
    return (margins){tr_min(array->layout.halo, chunk->first),
                     tr_min(array->layout.halo, arrays->elements - chunk->first - chunk->count)};
}

static bool is_in_slot(const tr_job_arrays *arrays, const tr_job_array *array,
                       const tailrace_chunk *chunk)
{
    const margins inside = margins_of(arrays, array, chunk);
    return !array->direct ||
           (arrays->periodic && tr_min(inside.before, inside.after) < array->layout.halo);
}

static void *point(const tr_job_arrays *arrays, const tr_job_array *array, tr_slot slot,
                   const tailrace_chunk *chunk, size_t *pitch)
{
    if (is_in_slot(arrays, array, chunk)) {
        *pitch = slot_pitch(array, chunk->count);
        return slot.kernel_address + array->slot_offset;
    }
    *pitch = array_pitch(arrays, array);
    return array->kernel_address + chunk->first * array->layout.element_bytes;
}

void tr_arrays_point(const tr_job_arrays *arrays, tr_slot slot, tailrace_chunk *chunk)
{
    for (size_t i = 0; i < TAILRACE_MAX_ARRAYS && arrays->inputs[i]; i++)
        chunk->inputs[i] = point(arrays, arrays->inputs[i], slot, chunk, &chunk->input_pitches[i]);
    for (size_t i = 0; i < TAILRACE_MAX_ARRAYS && arrays->outputs[i]; i++)
        chunk->outputs[i] =
            point(arrays, arrays->outputs[i], slot, chunk, &chunk->output_pitches[i]);
}

/* The same run of elements in each layer. */
typedef struct band {
    char *in_slot;
    size_t slot_pitch;
    size_t offset; /* in the array */
    size_t array_pitch;
    size_t bytes;
} band;

static tailrace_status copy_file_band(const tr_job_array *array, bool load, band part,
                                      tailrace_stream *stream)
{
    const size_t layers = array->layout.layers;
    tailrace_file_range *ranges = reallocarray(NULL, layers, sizeof *ranges);
    if (!ranges)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory to list %zu layers", layers);
    for (size_t i = 0; i < layers; i++)
        ranges[i] = (tailrace_file_range){
            array->in_file.file, array->in_file.offset + part.offset + i * part.array_pitch,
            part.in_slot + i * part.slot_pitch, part.bytes};
    const tailrace_batch_options options = {.struct_size = sizeof options, .stream = stream};
    const tailrace_status status =
        (load ? tailrace_file_read_batch : tailrace_file_write_batch)(ranges, layers, &options);
    free(ranges);
    return status;
}

/* A write past the end of a file that has shrunk would refill its inputs with zeros. */
static tailrace_status check_inputs_in(const tr_job_arrays *arrays, tailrace_file *file)
{
    for (size_t i = 0; i < TAILRACE_MAX_ARRAYS && arrays->inputs[i]; i++) {
        const tr_job_array *input = arrays->inputs[i];
        const tailrace_file_range whole = {file, input->in_file.offset, NULL,
                                           bytes_of(arrays, input)};
        if (input->in_file.file == file)
            TR_TRY(tr_file_check(whole, true));
    }
    return TAILRACE_OK;
}

static tailrace_status copy_band(const tr_job_arrays *arrays, const tr_job_array *array, bool load,
                                 band part, tailrace_stream *stream)
{
    if (is_pipe(array)) {
        const tailrace_file_range range = {array->in_file.file, array->in_file.offset + part.offset,
                                           part.in_slot, part.bytes};
        return tr_pipe_watch_move(arrays->watch, range, load, stream);
    }
    if (array->in_file.file && !load)
        TR_TRY(check_inputs_in(arrays, array->in_file.file));
    if (array->in_file.file)
        return copy_file_band(array, load, part, stream);
    char *in_array = array->address + part.offset;
    return load
               ? tailrace_memcpy_2d_async(part.in_slot, part.slot_pitch, in_array, part.array_pitch,
                                          part.bytes, array->layout.layers, stream)
               : tailrace_memcpy_2d_async(in_array, part.array_pitch, part.in_slot, part.slot_pitch,
                                          part.bytes, array->layout.layers, stream);
}

/* Copies the chunk with its halo. That takes a further copy each time the halo wraps. */
static tailrace_status copy(const tr_job_arrays *arrays, const tr_job_array *array, bool load,
                            tr_slot slot, const tailrace_chunk *chunk, tailrace_stream *stream)
{
    const size_t element = array->layout.element_bytes;
    const size_t halo = array->layout.halo;
    const margins extra =
        arrays->periodic ? (margins){halo, halo} : margins_of(arrays, array, chunk);
    const size_t pitch = slot_pitch(array, chunk->count);

    char *in_slot = slot.address + array->slot_offset - extra.before * element;
    size_t at =
        (chunk->first + arrays->elements - extra.before % arrays->elements) % arrays->elements;
    for (size_t left = extra.before + chunk->count + extra.after; left > 0; at = 0) {
        const size_t run = tr_min(left, arrays->elements - at);
        const band part = {in_slot, pitch, at * element, array_pitch(arrays, array), run * element};
        TR_TRY(copy_band(arrays, array, load, part, stream));
        in_slot += run * element;
        left -= run;
    }
    return TAILRACE_OK;
}

static tailrace_status prefetch(const tr_job_arrays *arrays, const tr_job_array *array, bool load,
                                const tailrace_chunk *chunk, tailrace_stream *stream)
{
    const margins extra = load ? margins_of(arrays, array, chunk) : (margins){0};
    const size_t element = array->layout.element_bytes;
    const size_t bytes = (extra.before + chunk->count + extra.after) * element;
    char *start = array->address + (chunk->first - extra.before) * element;
    if (array->layout.layers > 1 && bytes < MIN_PREFETCHED_LAYER)
        return TAILRACE_OK;

    tr_scope scope;
    void *handle;
    TR_TRY(tr_stream_enter(stream, &scope, &handle));
    tailrace_status status = TAILRACE_OK;
    for (size_t layer = 0; layer < array->layout.layers && status == TAILRACE_OK; layer++)
        status = scope.backend->managed_prefetch(start + layer * array_pitch(arrays, array), bytes,
                                                 load ? chunk->device : TAILRACE_CPU, handle);
    return tr_leave(&scope, status);
}

tailrace_status tr_arrays_move(const tr_job_arrays *arrays, tr_stage_kind stage, tr_slot slot,
                               const tailrace_chunk *chunk, tailrace_stream *stream)
{
    const bool load = stage == TR_LOAD;
    for (const tr_job_array *array = arrays->all; array < arrays->all + arrays->count; array++) {
        if (is_in_slot(arrays, array, chunk)) {
            if (load ? array->is_read : array->is_written)
                TR_TRY(copy(arrays, array, load, slot, chunk, stream));
        } else if (array->prefetched && (load || array->is_written || arrays->evicts_inputs)) {
            TR_TRY(prefetch(arrays, array, load, chunk, stream));
        }
    }
    return TAILRACE_OK;
}

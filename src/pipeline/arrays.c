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
typedef struct port_name {
    const char *role;
    size_t number;
} port_name;

/* In all layers. */
static size_t bytes_per_element(const tr_port *port)
{
    return port->layout.element_bytes * port->layout.layers;
}

static size_t bytes_of(const tr_ports *ports, const tr_port *port)
{
    return ports->elements * bytes_per_element(port);
}

static size_t array_pitch(const tr_ports *ports, const tr_port *port)
{
    return ports->elements * port->layout.element_bytes;
}

/* In memory, or in the array's file. */
static uint64_t start_of(const tr_port *port)
{
    return port->in_file.file ? port->in_file.offset : (uintptr_t)port->address;
}

static tailrace_status check_range(const tr_ports *ports, const tr_port *port, port_name name)
{
    if (!port->address == !port->in_file.file)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "%s %zu %s", name.role, name.number,
                       port->address ? "has both an address and a file" : "is NULL");
    if (ports->elements > PTRDIFF_MAX / bytes_per_element(port) ||
        start_of(port) > UINT64_MAX - bytes_of(ports, port))
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "the %zu elements of %s %zu run past the end of the address space",
                       ports->elements, name.role, name.number);
    return TAILRACE_OK;
}

static tailrace_status check_file(const tr_port *port, size_t gpus, size_t bytes, port_name name)
{
    const tailrace_file_range whole = {port->in_file.file, port->in_file.offset, NULL, bytes};
    if (!whole.file->seekable && (port->layout.halo > 0 || port->layout.layers > 1 || gpus > 1))
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED,
                       "%s %zu is a pipe, which allows no halo, no layers and only one GPU",
                       name.role, name.number);
    return tr_file_check(whole, port->is_read);
}

static tailrace_status locate(const tr_scope *scope, const tailrace_device_info *device,
                              size_t gpus, size_t bytes, port_name name, tr_port *port)
{
    /* The CPU moves a file's bytes, as it does those of pageable memory. */
    port->space = TR_SPACE_PAGEABLE;
    if (port->in_file.file)
        return check_file(port, gpus, bytes, name);

    tr_place place;
    TR_TRY(tr_range_locate(scope, port->address, bytes, name.role, &place));
    if (bytes > place.extent)
        place.space = TR_SPACE_PAGEABLE; /* pinned only in part, which copies cope with */

    port->space = place.space;
    port->on_device = place.space == TR_SPACE_DEVICE && gpus == 1 && place.device == scope->device;
    void *mapped;
    if (port->on_device || place.space == TR_SPACE_MANAGED ||
        (place.space == TR_SPACE_PAGEABLE && tr_kernels_reach_pageable(device)))
        port->reach = port->address;
    else if (place.space == TR_SPACE_PINNED && device->maps_host_memory &&
             scope->backend->device_address(port->address, &mapped) == TAILRACE_OK)
        port->reach = mapped;
    return TAILRACE_OK;
}

static bool overlap(const tr_ports *ports, const tr_port *a, const tr_port *b)
{
    return a->in_file.file == b->in_file.file && start_of(a) < start_of(b) + bytes_of(ports, b) &&
           start_of(b) < start_of(a) + bytes_of(ports, a);
}

static bool is_same_array(const tr_port *a, const tr_port *b)
{
    return a->in_file.file == b->in_file.file && start_of(a) == start_of(b) &&
           a->layout.element_bytes == b->layout.element_bytes &&
           a->layout.layers == b->layout.layers && a->layout.halo == b->layout.halo;
}

/* Finds the port that already stands for this array, if any. Inputs come before outputs. */
static tailrace_status find_twin(tr_ports *ports, const tr_port *port, port_name name,
                                 tr_port **twin)
{
    *twin = NULL;
    for (tr_port *other = ports->all; other < ports->all + ports->count; other++) {
        if (is_same_array(port, other) && !other->is_written)
            *twin = other;
        else if (port->is_written && overlap(ports, port, other))
            return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "output %zu overlaps %s", name.number,
                           other->is_written    ? "another output"
                           : other->layout.halo ? "an input with a halo, which would then read new "
                                                  "values: use two arrays, and swap them"
                                                : "an input, but differs in address or layout");
    }
    return TAILRACE_OK;
}

static tailrace_status add(const tr_scope *scope, const tailrace_device_info *device, size_t gpus,
                           tr_port port, size_t number, tr_ports *ports)
{
    const port_name name = {port.is_read ? "input" : "output", number};
    tr_port *added;
    TR_TRY(check_range(ports, &port, name));
    TR_TRY(find_twin(ports, &port, name, &added));
    if (added) {
        if (port.in_file.file)
            TR_TRY(check_file(&port, gpus, bytes_of(ports, &port), name));
        added->is_written = port.is_written;
    } else {
        TR_TRY(locate(scope, device, gpus, bytes_of(ports, &port), name, &port));
        added = &ports->all[ports->count++];
        *added = port;
    }
    (port.is_read ? ports->inputs : ports->outputs)[number] = added;
    return TAILRACE_OK;
}

tailrace_status tr_ports_open(const tr_scope *scope, const tailrace_device_info *device,
                              size_t gpus, const tailrace_pipeline_options *options,
                              const tailrace_job *job, tr_ports *ports)
{
    *ports = (tr_ports){.elements = job->count, .periodic = options->periodic};
    for (size_t i = 0; i < TAILRACE_MAX_ARRAYS; i++) {
        if (((job->inputs[i] || job->input_files[i].file) && !options->inputs[i].element_bytes) ||
            ((job->outputs[i] || job->output_files[i].file) && !options->outputs[i].element_bytes))
            return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                           "the job has more arrays than the pipeline has layouts");
    }
    for (size_t i = 0; i < TAILRACE_MAX_ARRAYS && options->inputs[i].element_bytes; i++) {
        tr_port port = {options->inputs[i], (char *)job->inputs[i], job->input_files[i],
                        .is_read = true};
        TR_TRY(add(scope, device, gpus, port, i, ports));
    }
    for (size_t i = 0; i < TAILRACE_MAX_ARRAYS && options->outputs[i].element_bytes; i++) {
        tr_port port = {options->outputs[i], job->outputs[i], job->output_files[i],
                        .is_written = true};
        TR_TRY(add(scope, device, gpus, port, i, ports));
    }
    return TAILRACE_OK;
}

tr_residence tr_ports_residence(const tr_ports *ports)
{
    tr_residence all = {.on_device = true, .reachable = true};
    for (const tr_port *port = ports->all; port < ports->all + ports->count; port++) {
        all.on_device &= port->on_device;
        all.reachable &= port->reach != NULL;
        all.reread |= port->layout.halo > 0;
    }
    return all;
}

/* An array that is used where it is needs one only for the chunks whose halo wraps. */
static bool needs_slot(const tr_ports *ports, const tr_port *port)
{
    return !port->direct || (ports->periodic && port->layout.halo > 0);
}

static void count_port(tr_ports *ports, const tr_port *port, tr_workload *work)
{
    const size_t bytes = bytes_per_element(port);
    const size_t halo_bytes = 2 * port->layout.halo * bytes;
    if (!port->direct || port->prefetched) {
        work->loaded_bytes += port->is_read ? bytes : 0;
        work->stored_bytes += port->is_written ? bytes : 0;
        work->halo_bytes += halo_bytes;
        work->layers = tr_max(work->layers, port->layout.layers);
    }
    if (!needs_slot(ports, port))
        return;
    work->footprint.element_bytes += bytes;
    work->footprint.fixed_bytes += halo_bytes + (halo_bytes ? 2 : 1) * TR_SLOT_ALIGNMENT;
    /* Another GPU's memory may have to be relayed through the host. */
    if (port->space == TR_SPACE_PAGEABLE || (port->space == TR_SPACE_DEVICE && !port->on_device) ||
        (port->space == TR_SPACE_PINNED && work->schedule == TAILRACE_SCHEDULE_ZERO_COPY)) {
        ports->needs_cpu[TR_LOAD] |= port->is_read && !port->direct;
        ports->needs_cpu[TR_STORE] |= port->is_written;
    }
}

tailrace_status tr_ports_route(tr_ports *ports, const tailrace_device_info *device,
                               tailrace_schedule schedule, size_t budget, tr_workload *work)
{
    *work = (tr_workload){.schedule = schedule};
    ports->needs_cpu[TR_LOAD] = ports->needs_cpu[TR_STORE] = false;
    size_t read_bytes = 0;
    size_t written_bytes = 0;
    size_t managed_bytes = 0;
    for (tr_port *port = ports->all; port < ports->all + ports->count; port++) {
        /* On the host, all memory is as good as managed. */
        const bool on_host = device->backend == TAILRACE_BACKEND_HOST && !port->in_file.file;
        const bool managed =
            schedule == TAILRACE_SCHEDULE_MANAGED && (port->space == TR_SPACE_MANAGED || on_host);
        port->direct =
            port->on_device || managed || (schedule == TAILRACE_SCHEDULE_ZERO_COPY && port->reach);
        port->prefetched = managed && !on_host && device->concurrent_managed;
        count_port(ports, port, work);
        read_bytes += port->is_read ? bytes_per_element(port) : 0;
        written_bytes += port->is_written ? bytes_per_element(port) : 0;
        managed_bytes += managed ? bytes_per_element(port) : 0;
    }
    work->widest_bytes = tr_max(read_bytes, written_bytes);
    work->needs_cpu = ports->needs_cpu[TR_LOAD] || ports->needs_cpu[TR_STORE];
    ports->evicts_inputs = managed_bytes > budget / ports->elements;

    if (schedule == TAILRACE_SCHEDULE_MANAGED && managed_bytes == 0)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED,
                       "the managed schedule needs an array in managed memory");
    if (schedule == TAILRACE_SCHEDULE_ZERO_COPY && !device->maps_host_memory &&
        work->footprint.element_bytes > 0)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "zero-copy needs a GPU that maps host memory");
    return TAILRACE_OK;
}

/* In a slot, a chunk's layers are packed, each with room for a whole halo on both sides. */
static size_t slot_pitch(const tr_port *port, size_t count)
{
    return (count + 2 * port->layout.halo) * port->layout.element_bytes;
}

size_t tr_ports_lay_out(tr_ports *ports, size_t capacity)
{
    size_t end = 0;
    for (tr_port *port = ports->all; port < ports->all + ports->count; port++) {
        if (!needs_slot(ports, port))
            continue;
        const size_t before = port->layout.halo * port->layout.element_bytes;
        port->slot_offset = end + tr_round_up(before, TR_SLOT_ALIGNMENT);
        end = port->slot_offset - before + port->layout.layers * slot_pitch(port, capacity);
        end = tr_round_up(end, TR_SLOT_ALIGNMENT);
    }
    return end;
}

/* The part of the halo that lies inside the array, on each side of the chunk. */
typedef struct margins {
    size_t before;
    size_t after;
} margins;

static margins margins_of(const tr_ports *ports, const tr_port *port, const tailrace_chunk *chunk)
{
    return (margins){tr_min(port->layout.halo, chunk->first),
                     tr_min(port->layout.halo, ports->elements - chunk->first - chunk->count)};
}

static bool is_in_slot(const tr_ports *ports, const tr_port *port, const tailrace_chunk *chunk)
{
    const margins inside = margins_of(ports, port, chunk);
    return !port->direct ||
           (ports->periodic && tr_min(inside.before, inside.after) < port->layout.halo);
}

static void *point(const tr_ports *ports, const tr_port *port, tr_slot slot,
                   const tailrace_chunk *chunk, size_t *pitch)
{
    if (is_in_slot(ports, port, chunk)) {
        *pitch = slot_pitch(port, chunk->count);
        return slot.reach + port->slot_offset;
    }
    *pitch = array_pitch(ports, port);
    return port->reach + chunk->first * port->layout.element_bytes;
}

void tr_ports_point(const tr_ports *ports, tr_slot slot, tailrace_chunk *chunk)
{
    for (size_t i = 0; i < TAILRACE_MAX_ARRAYS && ports->inputs[i]; i++)
        chunk->inputs[i] = point(ports, ports->inputs[i], slot, chunk, &chunk->input_pitches[i]);
    for (size_t i = 0; i < TAILRACE_MAX_ARRAYS && ports->outputs[i]; i++)
        chunk->outputs[i] = point(ports, ports->outputs[i], slot, chunk, &chunk->output_pitches[i]);
}

/* The same run of elements in each layer. */
typedef struct band {
    char *in_slot;
    size_t slot_pitch;
    size_t offset; /* in the array */
    size_t array_pitch;
    size_t bytes;
} band;

static tailrace_status copy_file_band(const tr_port *port, bool load, band part,
                                      tailrace_stream *stream)
{
    const size_t layers = port->layout.layers;
    tailrace_file_range *ranges = reallocarray(NULL, layers, sizeof *ranges);
    if (!ranges)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory to list %zu layers", layers);
    for (size_t i = 0; i < layers; i++)
        ranges[i] = (tailrace_file_range){port->in_file.file,
                                          port->in_file.offset + part.offset + i * part.array_pitch,
                                          part.in_slot + i * part.slot_pitch, part.bytes};
    const tailrace_batch_options options = {.struct_size = sizeof options, .stream = stream};
    const tailrace_status status =
        (load ? tailrace_file_read_batch : tailrace_file_write_batch)(ranges, layers, &options);
    free(ranges);
    return status;
}

static tailrace_status copy_band(const tr_port *port, bool load, band part, tailrace_stream *stream)
{
    if (port->in_file.file)
        return copy_file_band(port, load, part, stream);
    char *in_array = port->address + part.offset;
    return load
               ? tailrace_memcpy_2d_async(part.in_slot, part.slot_pitch, in_array, part.array_pitch,
                                          part.bytes, port->layout.layers, stream)
               : tailrace_memcpy_2d_async(in_array, part.array_pitch, part.in_slot, part.slot_pitch,
                                          part.bytes, port->layout.layers, stream);
}

/* Copies the chunk with its halo. That takes a further copy each time the halo wraps. */
static tailrace_status copy(const tr_ports *ports, const tr_port *port, bool load, tr_slot slot,
                            const tailrace_chunk *chunk, tailrace_stream *stream)
{
    const size_t element = port->layout.element_bytes;
    const size_t halo = port->layout.halo;
    const margins extra = ports->periodic ? (margins){halo, halo} : margins_of(ports, port, chunk);
    const size_t pitch = slot_pitch(port, chunk->count);

    char *in_slot = slot.address + port->slot_offset - extra.before * element;
    size_t at = (chunk->first + ports->elements - extra.before % ports->elements) % ports->elements;
    for (size_t left = extra.before + chunk->count + extra.after; left > 0; at = 0) {
        const size_t run = tr_min(left, ports->elements - at);
        const band part = {in_slot, pitch, at * element, array_pitch(ports, port), run * element};
        TR_TRY(copy_band(port, load, part, stream));
        in_slot += run * element;
        left -= run;
    }
    return TAILRACE_OK;
}

static tailrace_status prefetch(const tr_ports *ports, const tr_port *port, bool load,
                                const tailrace_chunk *chunk, tailrace_stream *stream)
{
    const margins extra = load ? margins_of(ports, port, chunk) : (margins){0};
    const size_t element = port->layout.element_bytes;
    const size_t bytes = (extra.before + chunk->count + extra.after) * element;
    char *start = port->address + (chunk->first - extra.before) * element;
    if (port->layout.layers > 1 && bytes < MIN_PREFETCHED_LAYER)
        return TAILRACE_OK;

    tr_scope scope;
    void *handle;
    TR_TRY(tr_stream_enter(stream, &scope, &handle));
    tailrace_status status = TAILRACE_OK;
    for (size_t layer = 0; layer < port->layout.layers && status == TAILRACE_OK; layer++)
        status = scope.backend->managed_prefetch(start + layer * array_pitch(ports, port), bytes,
                                                 load ? chunk->device : TAILRACE_CPU, handle);
    return tr_leave(&scope, status);
}

tailrace_status tr_ports_move(const tr_ports *ports, tr_stage_kind stage, tr_slot slot,
                              const tailrace_chunk *chunk, tailrace_stream *stream)
{
    const bool load = stage == TR_LOAD;
    for (const tr_port *port = ports->all; port < ports->all + ports->count; port++) {
        if (is_in_slot(ports, port, chunk)) {
            if (load ? port->is_read : port->is_written)
                TR_TRY(copy(ports, port, load, slot, chunk, stream));
        } else if (port->prefetched && (load || port->is_written || ports->evicts_inputs)) {
            TR_TRY(prefetch(ports, port, load, chunk, stream));
        }
    }
    return TAILRACE_OK;
}

/* Tensors into memory: the caller's, or a new buffer. */
#include <inttypes.h>

#include <tailrace/copy.h>
#include <tailrace/stream.h>

#include "base/error.h"
#include "base/host.h"
#include "base/sized.h"
#include "base/team.h"
#include "engine/bounce.h"
#include "file/file.h"
#include "memory/buffer.h"
#include "tensors/tensors.h"

#define ALIGNMENT 256
#define SWAP_TASK_BYTES (TR_TENSORS_PART_BYTES / 64)

_Static_assert(SWAP_TASK_BYTES % 48 == 0, "units of 2, 4, 8, 12 and 16 bytes must stay whole");

typedef struct swap {
    char *memory;
    size_t bytes, unit;
} swap;

/* With a constant unit, the compiler makes this one instruction for each. */
static inline void reverse_units(char *at, const char *end, size_t unit)
{
    for (; at < end; at += unit) {
        char stored[16];
        memcpy(stored, at, unit);
#pragma GCC unroll 16
        for (size_t i = 0; i < unit; i++)
            at[i] = stored[unit - 1 - i];
    }
}

static void swap_task(void *context, size_t index)
{
    const swap *all = context;
    char *start = all->memory + index * SWAP_TASK_BYTES;
    const char *end = all->memory + tr_min((index + 1) * SWAP_TASK_BYTES, all->bytes);
    if (all->unit == 2)
        reverse_units(start, end, 2);
    else if (all->unit == 4)
        reverse_units(start, end, 4);
    else if (all->unit == 8)
        reverse_units(start, end, 8);
    else if (all->unit == 12)
        reverse_units(start, end, 12);
    else
        reverse_units(start, end, 16);
}

static tailrace_status read_part(const tailrace_tensors *tensors, const tr_stored_tensor *stored,
                                 size_t offset, void *dst, size_t bytes, tr_meter *meter)
{
    tailrace_file *file = tensors->files.items[stored->file];
    const uint64_t start = stored->offset + offset;
    size_t got;
    TR_TRY(tr_file_read_watched((tailrace_file_range){file, start, dst, bytes}, meter, &got));
    if (got < bytes)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "%s: ends too soon, before byte %" PRIu64,
                       file->name, start + bytes);
    if (tensors->swap_unit)
        tr_team_run(swap_task, &(swap){dst, bytes, tensors->swap_unit},
                    tr_divide_up(bytes, SWAP_TASK_BYTES), tr_host_get()->threads);
    return TAILRACE_OK;
}

tailrace_status tr_tensors_read_part(const tailrace_tensors *tensors,
                                     const tr_stored_tensor *stored, size_t offset, void *dst,
                                     size_t bytes)
{
    return read_part(tensors, stored, offset, dst, bytes, NULL);
}

typedef struct swapped_read {
    const tailrace_tensors *tensors;
    const tailrace_file_range *ranges;
    size_t count;
    void *stream;
    tr_meter meter;
} swapped_read;

static tailrace_status pass_swapped(void *context, tr_section *section)
{
    swapped_read *read = context;
    TR_TRY(read_part(read->tensors, read->tensors->catalog.tensors.items, section->offset,
                     section->staged, section->bytes, &read->meter));
    for (size_t i = 0; i < read->count; i++)
        TR_TRY(tailrace_memcpy_async((char *)read->ranges[i].address + section->offset,
                                     section->staged, section->bytes, read->stream));
    TR_TRY(tailrace_stream_wait(read->stream));
    return tr_meter_report(&read->meter, (section->offset + section->bytes) * read->count);
}

/* Only a .npy file can be big-endian, so every range is its one array. */
static tailrace_status read_swapped(const tailrace_tensors *tensors,
                                    const tailrace_file_range *ranges, size_t count,
                                    const tailrace_batch_options *options)
{
    /* As any read does, this waits for the stream's turn, and refuses a capture. */
    TR_TRY(tailrace_file_read(ranges->file, 0, NULL, 0, options->stream));
    swapped_read read = {tensors,
                         ranges,
                         count,
                         options->stream,
                         {options->progress, options->user, .total = ranges->bytes * count}};
    return tr_bounce(ranges->bytes, TR_TENSORS_PART_BYTES, pass_swapped, &read, NULL);
}

static tailrace_status read_ranges(const tailrace_tensors *tensors,
                                   const tailrace_file_range *ranges, size_t count,
                                   const tailrace_batch_options *options)
{
    if (tensors->swap_unit && count > 0 && ranges->bytes > 0)
        return read_swapped(tensors, ranges, count, options);
    return tailrace_file_read_batch(ranges, count, options);
}

/* The chosen tensors as ranges with no addresses yet, in memory that the caller frees. */
static tailrace_status list_ranges(const tailrace_tensors *tensors, const size_t *indices,
                                   size_t count, tailrace_file_range **ranges)
{
    const tr_stored_tensor *stored;
    for (size_t i = 0; i < count; i++)
        TR_TRY(tr_tensors_at(tensors, indices ? indices[i] : i, &stored));
    tailrace_file_range *made = calloc(count + 1, sizeof *made);
    if (!made)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a list of %zu tensors", count);
    for (size_t i = 0; i < count; i++) {
        stored = &tensors->catalog.tensors.items[indices ? indices[i] : i];
        made[i] = (tailrace_file_range){tensors->files.items[stored->file], stored->offset, NULL,
                                        stored->tensor.bytes};
    }
    *ranges = made;
    return TAILRACE_OK;
}

tailrace_status tailrace_tensors_read(tailrace_tensors *tensors, const size_t *indices,
                                      void *const *addresses, size_t count,
                                      const tailrace_batch_options *options)
{
    TR_REQUIRE(tensors);
    if (count > 0)
        TR_REQUIRE(addresses);
    tailrace_batch_options ours;
    tailrace_file_range *ranges;
    TR_TRY(TR_SIZED_READ(tailrace_batch_options, options, &ours));
    TR_TRY(list_ranges(tensors, indices, count, &ranges));
    tailrace_status status = TAILRACE_OK;
    for (size_t i = 0; i < count && status == TAILRACE_OK; i++) {
        ranges[i].address = addresses[i];
        if (!addresses[i] && ranges[i].bytes > 0)
            status =
                TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "%s: address %zu is NULL", __func__, i);
    }
    if (status == TAILRACE_OK)
        status = read_ranges(tensors, ranges, count, &ours);
    free(ranges);
    return status;
}

/* One allocation for all: the driver takes longer over each than a small tensor takes to load. It
 * has room past the end, so that an empty tensor's address is inside it too. */
static tailrace_status allocate(tailrace_file_range *ranges, size_t count, void *stream,
                                tailrace_buffer **buffer)
{
    tailrace_buffer_options wanted = {sizeof wanted, .kind = TAILRACE_MEMORY_DEVICE};
    for (size_t i = 0; i < count; i++) {
        if (__builtin_add_overflow(wanted.bytes, tr_round_up(ranges[i].bytes, ALIGNMENT),
                                   &wanted.bytes) ||
            wanted.bytes > PTRDIFF_MAX)
            return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory can hold these tensors");
    }
    wanted.bytes += count == 0 || ranges[count - 1].bytes == 0;
    TR_TRY(tailrace_buffer_create_async(&wanted, stream, buffer));
    char *next = tailrace_buffer_device_address(*buffer);
    for (size_t i = 0; i < count; i++) {
        ranges[i].address = next;
        if (i + 1 < count)
            next += tr_round_up(ranges[i].bytes, ALIGNMENT);
    }
    return TAILRACE_OK;
}

/* Copies to the buffer may still be under way. Without a fence behind them, it must not be pooled.
 */
static void take_back(tailrace_buffer *buffer, void *stream)
{
    const tr_error_text cause = tr_error_save();
    if (tailrace_buffer_destroy_async(buffer, stream) != TAILRACE_OK)
        tr_buffer_discard(buffer);
    tr_error_restore(&cause);
}

tailrace_status tailrace_tensors_load(tailrace_tensors *tensors, const size_t *indices,
                                      size_t count, const tailrace_batch_options *options,
                                      void **addresses, tailrace_buffer **buffer)
{
    TR_REQUIRE(tensors);
    TR_REQUIRE(buffer);
    if (count > 0)
        TR_REQUIRE(addresses);
    tailrace_batch_options ours;
    tailrace_file_range *ranges;
    TR_TRY(TR_SIZED_READ(tailrace_batch_options, options, &ours));
    TR_TRY(list_ranges(tensors, indices, count, &ranges));
    tailrace_buffer *made = NULL;
    tailrace_status status = allocate(ranges, count, ours.stream, &made);
    if (status == TAILRACE_OK)
        status = read_ranges(tensors, ranges, count, &ours);
    if (status == TAILRACE_OK) {
        for (size_t i = 0; i < count; i++)
            addresses[i] = ranges[i].address;
        *buffer = made;
    } else if (made) {
        take_back(made, ours.stream);
    }
    free(ranges);
    return status;
}

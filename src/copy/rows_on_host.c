#include "copy/rows_on_host.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/host.h"
#include "base/options.h"
#include "base/team.h"
#include "copy/rows_fault.h"
#include "engine/route.h"
#include "engine/stage.h"
#include "memory/pages.h"

#define INDICES_PER_TASK ((size_t)1 << 15)

/* The CPU cannot guess where the next row is, so the start of each is fetched well before its turn.
 * The copy loops and the hardware fetch the rest of a long one. */
#define PREFETCH_DISTANCE (4 * TR_KIB)
#define PREFETCH_PER_ROW (2 * TR_KIB)

/* Short rows are gathered in the core's first cache, and streamed from there into the ring. */
#define MIN_DIRECT_ROW 512
#define GATHER_BYTES (8 * TR_KIB)

/* A smaller destination on the host may still be in the cache when the program reads it. */
#define MIN_STREAMED_BYTES (16 * TR_MIB)

/* A few of the chosen rows tell whether a large array is in memory. */
#define SAMPLED_ROWS 8
#define MIN_SAMPLED_ARRAY (8 * TR_MIB)

#define WORD_BITS 64

static size_t row_at(const tr_rows_end *end, size_t position)
{
    return tr_rows_row(end, tr_rows_index(end, position));
}

/* NULL for an index out of range. */
static char *address_at(const tr_rows_end *end, size_t position)
{
    const size_t row = row_at(end, position);
    return row < end->rows ? end->start + row * end->pitch : NULL;
}

typedef struct index_check {
    const tr_rows_end *end;
    size_t count;
    atomic_bool failed;
} index_check;

static void check_some(void *context, size_t task)
{
    index_check *check = context;
    const tr_rows_end end = *check->end;
    const size_t stop = tr_min((task + 1) * INDICES_PER_TASK, check->count);
    bool failed = false;
    for (size_t i = task * INDICES_PER_TASK; i < stop; i++)
        failed |= row_at(&end, i) >= end.rows;
    if (failed)
        atomic_store(&check->failed, true);
}

tailrace_status tr_rows_check_indices(tr_rows rows, tr_end end)
{
    index_check check = {tr_rows_at(&rows, end), rows.count, false};
    if (check.end->indices)
        tr_team_run(check_some, &check, tr_divide_up(rows.count, INDICES_PER_TASK), TR_MAX_THREADS);
    for (size_t i = 0; check.failed && i < rows.count; i++) {
        const int64_t index = tr_rows_index(check.end, i);
        if (tr_rows_row(check.end, index) >= check.end->rows)
            return tr_rows_fail(tr_rows_fault_of(&rows, end == TR_SRC, index));
    }
    return TAILRACE_OK;
}

static bool has_bit(const uint64_t *bits, size_t bit)
{
    return bits[bit / WORD_BITS] >> bit % WORD_BITS & 1;
}

static void set_bit(uint64_t *bits, size_t bit)
{
    bits[bit / WORD_BITS] |= (uint64_t)1 << bit % WORD_BITS;
}

tailrace_status tr_rows_find_repeats(const tr_rows *rows, uint64_t **repeats)
{
    *repeats = NULL;
    if (!rows->dst.indices)
        return TAILRACE_OK;
    const size_t words = tr_divide_up(rows->count, WORD_BITS);
    *repeats = calloc(words + tr_divide_up(rows->dst.rows, WORD_BITS), sizeof **repeats);
    if (!*repeats)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory to mark %zu rows", rows->dst.rows);

    uint64_t *taken = *repeats + words;
    for (size_t i = rows->count; i-- > 0;) {
        const size_t row = row_at(&rows->dst, i);
        if (row >= rows->dst.rows)
            continue; /* it has changed since the check, which the move will find */
        if (has_bit(taken, row))
            set_bit(*repeats, i);
        set_bit(taken, row);
    }
    return TAILRACE_OK;
}

/* A file that is larger than memory is always partly cached, so one absent row is enough. */
static bool is_cold(const tr_rows_end *end, const tr_rows *rows)
{
    if (!end->start || tr_rows_reach(end, rows->width) < MIN_SAMPLED_ARRAY)
        return false;
    const size_t step = tr_divide_up(rows->count, SAMPLED_ROWS);
    for (size_t i = step / 2; i < rows->count; i += step) {
        const char *row = address_at(end, i);
        if (row && tr_page_is_absent(row))
            return true;
    }
    return false;
}

typedef struct team_copy {
    tr_rows rows; /* an end whose start is NULL is the staging area */
    const uint64_t *repeats;
    size_t first_byte; /* of the copy, at which the transfer starts */
    bool dst_is_cold;
    bool src_is_cold;
    char *device;
    void *stream;
} team_copy;

/* Asks storage for all the rows of a section at once. Faults would read them one after another,
 * each with many pages around it that are not wanted. */
static void read_ahead(const team_copy *copy, const tr_rows_end *end, tr_section section)
{
    const size_t width = copy->rows.width;
    const size_t page = tr_page_bytes();
    uintptr_t latest_first = 0;
    uintptr_t latest_end = 0;
    for (size_t at = section.offset, stop = at + section.bytes, bytes; at < stop; at += bytes) {
        bytes = tr_min(width - at % width, stop - at);
        const uintptr_t row = (uintptr_t)address_at(end, at / width);
        const uintptr_t start = row + at % width;
        if (!row || (start >= latest_first && start + bytes <= latest_end))
            continue;
        latest_first = start - start % page;
        latest_end = tr_round_up(start + bytes, page);
        madvise((void *)latest_first, latest_end - latest_first, MADV_WILLNEED);
    }
}

/* It must be inlined: a compiler drops the call of a function that seems to do nothing. */
static inline __attribute__((always_inline)) void prefetch_row(const tr_rows_end *end,
                                                               size_t position, size_t bytes)
{
    const uintptr_t row = (uintptr_t)address_at(end, position);
    for (uintptr_t line = row - row % TR_CACHE_LINE; line < row + bytes; line += TR_CACHE_LINE)
        __builtin_prefetch((const void *)line, 0, 2);
}

static tailrace_status move_rows(const team_copy *copy, tr_section section,
                                 const tr_copy_loop *loop)
{
    const tr_rows rows = copy->rows;
    const size_t ahead = tr_divide_up(PREFETCH_DISTANCE, tr_max(rows.width, TR_CACHE_LINE));
    const size_t prefetched = tr_min(rows.width, PREFETCH_PER_ROW);
    const bool reads_dst = rows.dst.start && (!loop->copy_lines || rows.width < MIN_DIRECT_ROW);

    size_t position = section.offset / rows.width;
    size_t x = section.offset % rows.width;
    for (size_t done = 0, bytes; done < section.bytes; done += bytes, position++, x = 0) {
        bytes = tr_min(rows.width - x, section.bytes - done);
        if (position + ahead < rows.count && rows.src.start)
            prefetch_row(&rows.src, position + ahead, prefetched);
        if (position + ahead < rows.count && reads_dst)
            prefetch_row(&rows.dst, position + ahead, prefetched);
        if (copy->repeats && has_bit(copy->repeats, position))
            continue;

        char *to = rows.dst.start ? address_at(&rows.dst, position) : section.staged;
        const char *from = rows.src.start ? address_at(&rows.src, position) : section.staged;
        if (!to || !from)
            return TR_FAIL(TAILRACE_ERROR_BAD_INDEX,
                           "the %s's index at position %zu went out of range during the copy",
                           to ? "source" : "destination", position);
        tr_copy_loop_run(loop, to + (rows.dst.start ? x : done), 0,
                         from + (rows.src.start ? x : done), 0, bytes, 1);
    }
    return TAILRACE_OK;
}

static tailrace_status gather_short_rows(const team_copy *copy, tr_section section,
                                         const tr_copy_loop *loop)
{
    alignas(TR_CACHE_LINE) char gathered[GATHER_BYTES];
    for (size_t done = 0; done < section.bytes; done += GATHER_BYTES) {
        const tr_section part = {section.offset + done, tr_min(section.bytes - done, GATHER_BYTES),
                                 gathered};
        TR_TRY(move_rows(copy, part, &tr_copy_loop_plain));
        tr_copy_loop_run(loop, section.staged + done, 0, gathered, 0, part.bytes, 1);
    }
    return TAILRACE_OK;
}

static tailrace_status move_on_cpu(const void *contents, tr_section section,
                                   const tr_copy_loop *loop)
{
    const team_copy *copy = contents;
    section.offset += copy->first_byte;
    if (copy->src_is_cold)
        read_ahead(copy, &copy->rows.src, section);
    if (copy->dst_is_cold)
        read_ahead(copy, &copy->rows.dst, section);
    const bool gathers = !copy->rows.dst.start && copy->rows.width < MIN_DIRECT_ROW;
    const tailrace_status status =
        gathers ? gather_short_rows(copy, section, loop) : move_rows(copy, section, loop);
    tr_copy_loop_fence();
    return status;
}

static tailrace_status move_on_link(const void *contents, const tr_backend *backend,
                                    tr_section section)
{
    const team_copy *copy = contents;
    char *device = copy->device + section.offset;
    return copy->rows.src.start
               ? backend->copy_async(device, section.staged, section.bytes, copy->stream)
               : backend->copy_async(section.staged, device, section.bytes, copy->stream);
}

static tailrace_status run_team(const tr_rows_call *call, team_copy *copy, size_t bytes)
{
    const tr_rows *rows = &copy->rows;
    const bool fills_dst = tr_rows_are_dense(&rows->dst, rows->width);
    if (rows->dst.start && fills_dst)
        tr_pages_prepare(rows->dst.start + copy->first_byte, bytes);
    copy->dst_is_cold = !fills_dst && is_cold(&rows->dst, rows);
    copy->src_is_cold = is_cold(&rows->src, rows);

    const tr_transfer transfer = {.bytes = bytes,
                                  .payload = bytes,
                                  .upload = rows->src.start != NULL,
                                  .stream = call->stream,
                                  .meter = call->meter,
                                  .on_cpu = move_on_cpu,
                                  .on_link = move_on_link,
                                  .contents = copy};
    tr_copy_plan plan = tr_plan_gather(tr_scope_device(call->scope), tr_host_get()->threads, bytes);
    plan.may_block = copy->dst_is_cold || copy->src_is_cold;
    if (copy->device)
        return tr_stage_or_bounce(call->scope, &transfer, plan);

    plan.streaming = bytes >= MIN_STREAMED_BYTES;
    TR_TRY(tr_move_on_host(&transfer, &plan));
    tr_route_add(TAILRACE_ROUTE_HOST, bytes);
    return TAILRACE_OK;
}

tailrace_status tr_rows_move_on_host(const tr_rows_call *call, const tr_rows *rows)
{
    uint64_t *repeats;
    TR_TRY(tr_rows_find_repeats(rows, &repeats));
    const tailrace_status status =
        run_team(call, &(team_copy){*rows, .repeats = repeats}, rows->count * rows->width);
    free(repeats);
    return status;
}

tailrace_status tr_rows_stage(const tr_rows_call *call, const tr_rows *rows, tr_end host,
                              const uint64_t *repeats, tr_section section)
{
    team_copy copy = {tr_rows_dense_at(*rows, tr_other_end(host), NULL), repeats, section.offset,
                      .device = section.staged, .stream = call->stream};
    TR_TRY(call->scope->backend->stream_await_turn(call->stream));
    return run_team(call, &copy, section.bytes);
}

#include "pipeline/plan.h"

#include <string.h>

#include "base/error.h"
#include "base/size.h"
#include "memory/pool.h"

/* Bytes a second: PCIe 4 x16, or PCIe 5 with both directions and the CPU busy. */
#define GUESSED_LINK_RATE 25e9

/* Seconds lost between two chunks, and for each of a chunk's layers, which is a row of a strided
 * copy: by a copy engine, and by the team. */
#define ENGINE_GAP 8e-6
#define ENGINE_ROW_GAP 5e-9
#define TEAM_GAP 60e-6
#define TEAM_ROW_GAP 20e-9

/* The team's two directions share the host's memory, so one hides only this much of the other. */
#define TEAM_OVERLAP 0.25

/* Larger chunks gain under 1% where stages overlap, and the team's would wrap round the ring. */
#define MAX_OVERLAPPED_BYTES (32 * TR_MIB)
#define MAX_TEAM_BYTES (16 * TR_MIB)
/* Where stages do not overlap, this limit keeps progress and cancelling prompt. */
#define MAX_CHUNK_BYTES (256 * TR_MIB)

/* The largest chunk is at least this many times its halo. */
#define MIN_CHUNK_IN_HALOS 8

/* Measurements may ask for chunks this many times the first guess. */
#define HEADROOM 3

/* The times of a smaller job differ too little, and too erratically, to choose a schedule by. */
#define MIN_TIMED_BYTES (8 * TR_MIB)

/* A kernel is light if it takes less than this share of the time of its copies. */
#define LIGHT_KERNEL 0.25

/* One run in this many uses the slower schedule, in case the machine's load has changed. */
#define RETRY_PERIOD 32

static const tr_order orders[] = {
    [TAILRACE_SCHEDULE_AUTO] = {.name = "auto"},
    [TAILRACE_SCHEDULE_SEQUENTIAL] = {.name = "sequential"},
    [TAILRACE_SCHEDULE_DEPTH_FIRST] = {.name = "depth-first"},
    [TAILRACE_SCHEDULE_BREADTH_FIRST] = {.name = "breadth-first", .in_waves = true},
    [TAILRACE_SCHEDULE_PER_ENGINE] = {.name = "per-engine",
                                      .engine_streams = true,
                                      .loads_ahead = true},
    [TAILRACE_SCHEDULE_ZERO_COPY] = {.name = "zero-copy", .loads_ahead = true},
    [TAILRACE_SCHEDULE_MANAGED] = {.name = "managed", .engine_streams = true, .loads_ahead = true},
};

_Static_assert(TR_COUNT_OF(orders) <= TAILRACE_MAX_SCHEDULES, "a comparison holds them all");

const tr_order *tr_order_of(tailrace_schedule schedule)
{
    return (size_t)schedule < TR_COUNT_OF(orders) ? &orders[schedule] : NULL;
}

const char *tailrace_schedule_name(tailrace_schedule schedule)
{
    const tr_order *order = tr_order_of(schedule);
    return order ? order->name : NULL;
}

tailrace_status tailrace_schedule_find(const char *name, tailrace_schedule *schedule)
{
    TR_REQUIRE(name);
    TR_REQUIRE(schedule);
    for (size_t i = 0; i < TR_COUNT_OF(orders); i++) {
        if (strcmp(name, orders[i].name) == 0) {
            *schedule = (tailrace_schedule)i;
            return TAILRACE_OK;
        }
    }
    return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                   "\"%.64s\" is no schedule: expected auto, sequential, depth-first, "
                   "breadth-first, per-engine, zero-copy or managed",
                   name);
}

tr_schedule_choice tr_choose_schedule(const tailrace_device_info *device, tr_residence arrays)
{
    if (arrays.on_device)
        return (tr_schedule_choice){TAILRACE_SCHEDULE_ZERO_COPY, "the arrays are on the device"};
    /* Without the host's page tables, a GPU reads mapped memory past its cache. */
    if (device->integrated && arrays.reachable && (!arrays.reread || device->host_page_tables))
        return (tr_schedule_choice){TAILRACE_SCHEDULE_ZERO_COPY,
                                    "the device shares the host's memory"};
    if (device->copy_engines == 0)
        return (tr_schedule_choice){TAILRACE_SCHEDULE_SEQUENTIAL, "no copy can overlap a kernel"};
    /* Depth-first, a download that waits for its kernel would hold up the next upload. */
    if (device->copy_engines == 1)
        return (tr_schedule_choice){TAILRACE_SCHEDULE_BREADTH_FIRST,
                                    "one engine makes all copies, in the order of issue"};
    return (tr_schedule_choice){TAILRACE_SCHEDULE_PER_ENGINE, "each direction has a copy engine"};
}

tr_costs tr_guess_costs(const tr_workload *work)
{
    return (tr_costs){{
        [TR_LOAD] = (double)work->loaded_bytes / GUESSED_LINK_RATE,
        [TR_COMPUTE] = (double)tr_max(work->loaded_bytes, work->stored_bytes) / GUESSED_LINK_RATE,
        [TR_STORE] = (double)work->stored_bytes / GUESSED_LINK_RATE,
    }};
}

static bool overlaps(const tr_workload *work)
{
    return work->schedule != TAILRACE_SCHEDULE_SEQUENTIAL &&
           (work->loaded_bytes > 0 || work->stored_bytes > 0);
}

static double smaller(double a, double b)
{
    return a < b ? a : b;
}

/* The time for one element that overlap hides: that of all stages but the slowest. */
static double hidden_seconds(const tr_workload *work, tr_costs costs)
{
    const double both = costs.seconds[TR_LOAD] + costs.seconds[TR_STORE];
    const double overlapped = smaller(costs.seconds[TR_LOAD], costs.seconds[TR_STORE]) *
                              (work->needs_cpu ? TEAM_OVERLAP : 1);
    return overlapped + smaller(costs.seconds[TR_COMPUTE], both - overlapped);
}

static double seconds_per_chunk(const tr_workload *work)
{
    const double rows = (double)work->layers;
    return (work->needs_cpu ? TEAM_GAP + rows * TEAM_ROW_GAP : ENGINE_GAP + rows * ENGINE_ROW_GAP) +
           (double)work->halo_bytes / GUESSED_LINK_RATE;
}

/* With n chunks, a job takes its slowest stage's time, plus S / n to fill and drain the others,
 * plus n times a fixed cost c. One more chunk pays while n (n + 1) c < S. */
static size_t best_chunk(const tr_workload *work, tr_costs costs)
{
    if (!overlaps(work))
        return work->count;
    const double limit =
        hidden_seconds(work, costs) * (double)work->count / seconds_per_chunk(work);
    size_t chunks = 1;
    while (chunks < work->count && (double)chunks * (double)(chunks + 1) < limit)
        chunks += 1 + chunks / 16;
    return tr_divide_up(work->count, chunks);
}

static size_t largest_chunk(const tr_workload *work)
{
    size_t bytes = MAX_CHUNK_BYTES;
    if (overlaps(work))
        bytes = work->needs_cpu ? MAX_TEAM_BYTES : MAX_OVERLAPPED_BYTES;
    const size_t halo = work->halo_bytes / work->widest_bytes;
    return tr_max(tr_max(bytes / work->widest_bytes, 1),
                  tr_min(halo, SIZE_MAX / MIN_CHUNK_IN_HALOS) * MIN_CHUNK_IN_HALOS);
}

static size_t elements_within(tr_footprint footprint, size_t bytes)
{
    if (bytes < footprint.fixed_bytes)
        return 0;
    return footprint.element_bytes ? (bytes - footprint.fixed_bytes) / footprint.element_bytes
                                   : SIZE_MAX;
}

static tailrace_status refuse_budget(tr_footprint footprint, size_t elements, size_t budget)
{
    size_t needed;
    if (__builtin_mul_overflow(elements, footprint.element_bytes, &needed) ||
        __builtin_add_overflow(needed, footprint.fixed_bytes, &needed) || needed > PTRDIFF_MAX)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "the size of a chunk of %zu elements overflows", elements);
    needed = tr_round_up(needed, tr_pool_size_step(TR_ALLOCATE_DEVICE, needed));
    return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY,
                   "%s of device memory is too little for a chunk of %zu element%s: the smallest "
                   "budget that would do is %zu bytes",
                   tr_format_size(budget).text, elements, elements == 1 ? "" : "s", needed);
}

tailrace_status tr_plan_slots(const tr_workload *work, size_t chunk_elements, size_t depth,
                              size_t allowed, tr_slot_plan *plan)
{
    const size_t budget = tr_pool_size_within(TR_ALLOCATE_DEVICE, allowed);
    const size_t smallest = tr_max(chunk_elements, 1);
    if (elements_within(work->footprint, budget) < smallest)
        return refuse_budget(work->footprint, smallest, allowed);

    size_t first = chunk_elements;
    size_t wanted = chunk_elements;
    if (!chunk_elements) {
        first = tr_min(best_chunk(work, tr_guess_costs(work)), largest_chunk(work));
        wanted = tr_min(tr_min(first * HEADROOM, work->count), largest_chunk(work));
    }
    const size_t fitting = elements_within(work->footprint, budget);
    const size_t chunks = tr_divide_up(work->count, tr_max(tr_min(first, fitting), 1));
    depth = work->schedule == TAILRACE_SCHEDULE_SEQUENTIAL ? 1 : tr_min(depth, chunks);
    while (elements_within(work->footprint, budget / depth) < smallest)
        depth--;
    /* A chunk that is mostly halo loses more than a third slot gains. */
    const size_t halo = tr_min(work->halo_bytes / work->widest_bytes, wanted);
    while (depth > 2 && elements_within(work->footprint, budget / depth) < halo)
        depth--;
    *plan = (tr_slot_plan){depth, tr_min(wanted, elements_within(work->footprint, budget / depth))};
    return TAILRACE_OK;
}

size_t tr_choose_chunk(const tr_workload *work, tr_costs costs, tr_slot_plan slots)
{
    const size_t elements =
        slots.depth == 1 ? slots.capacity : tr_min(best_chunk(work, costs), slots.capacity);
    if (elements >= work->count)
        return elements;
    /* Keeping the top three bits starts every chunk at a round address, and on a whole tile. */
    size_t unit = 1;
    while (elements / unit >= 8)
        unit *= 2;
    return elements / unit * unit;
}

/* Where the team makes the copies, both directions share it and the host's memory, so overlap hides
 * little but the kernel. Behind a light one, a few large copies can be faster than many small ones.
 * And on some hosts a kernel moves more over the link in both directions than the copy engines do.
 */
tailrace_schedule tr_choose_alternative(const tr_workload *work, tr_costs costs,
                                        tr_residence arrays, bool touches_once)
{
    const size_t element_bytes = work->loaded_bytes + work->stored_bytes;
    if (!overlaps(work) || work->schedule == TAILRACE_SCHEDULE_ZERO_COPY || arrays.in_files ||
        work->count < MIN_TIMED_BYTES / element_bytes)
        return TAILRACE_SCHEDULE_AUTO;
    if (arrays.pinned && touches_once && !arrays.reread)
        return TAILRACE_SCHEDULE_ZERO_COPY;
    const double copies = costs.seconds[TR_LOAD] + costs.seconds[TR_STORE];
    if (work->needs_cpu && costs.seconds[TR_COMPUTE] < LIGHT_KERNEL * copies)
        return TAILRACE_SCHEDULE_SEQUENTIAL;
    return TAILRACE_SCHEDULE_AUTO;
}

void tr_run_times_add(tr_run_times *times, bool alternative, double seconds)
{
    times->seconds[alternative][times->runs[alternative]++ % TR_TIMED_RUNS] = seconds;
}

static double median(const double seconds[TR_TIMED_RUNS])
{
    _Static_assert(TR_TIMED_RUNS == 3, "this is the median of three");
    const bool ordered = seconds[0] < seconds[1];
    const double low = seconds[!ordered];
    const double high = seconds[ordered];
    return seconds[2] < low ? low : smaller(seconds[2], high);
}

const char *tr_reason_for_alternative(const tr_run_times *times)
{
    static const char trying[] = "it is being timed against the usual schedule";
    if (tr_min(times->runs[0], times->runs[1]) < TR_TIMED_RUNS)
        return times->runs[1] <= times->runs[0] ? trying : NULL;
    const bool faster = median(times->seconds[1]) < median(times->seconds[0]);
    if ((times->runs[0] + times->runs[1]) % RETRY_PERIOD == 0)
        return faster ? NULL : trying;
    return faster ? "it was faster in earlier runs of this job" : NULL;
}

bool tr_costs_the_same(const tr_workload *a, const tr_workload *b)
{
    return a->schedule == b->schedule && a->loaded_bytes == b->loaded_bytes &&
           a->stored_bytes == b->stored_bytes && a->needs_cpu == b->needs_cpu;
}

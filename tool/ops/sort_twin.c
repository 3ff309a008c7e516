/* The whole team distributes a large range into buckets. Each bucket that is small enough goes to
 * one thread, which keeps splitting it, and soon works within its cache. A digit starts at the
 * highest bit in which the range's keys differ, so narrow or repeated keys take fewer passes. */
#include "tool/ops/sort_twin.h"

#include <string.h>

#include "base/host.h"
#include "base/team.h"
#include "memory/pages.h"

/* Out of cache, more buckets than these thrash the TLB. */
#define LARGE_DIGIT_BITS 8
#define LARGE_BUCKETS (1 << LARGE_DIGIT_BITS)
#define CACHED_DIGIT_BITS 11
#define CACHED_BYTES (512 * TR_KIB)

#define INSERTION_KEYS 24
#define MIN_SHARE_KEYS 16384 /* of a thread */

/* Calls an inlined function with the keys' width as its last argument, and a constant. */
#define BY_WIDTH(width, function, ...)                                                             \
    ((width) == 1   ? function(__VA_ARGS__, 1)                                                     \
     : (width) == 2 ? function(__VA_ARGS__, 2)                                                     \
     : (width) == 4 ? function(__VA_ARGS__, 4)                                                     \
                    : function(__VA_ARGS__, 8))

/* Keys, and spare room of the same size. The sorted keys must end up at `home`, which is one of the
 * two. */
typedef struct range {
    char *keys;
    char *room;
    char *home;
    size_t count;
    size_t width;
} range;

typedef struct digit {
    unsigned shift;
    size_t buckets; /* a power of 2 */
} digit;

TR_ON_EITHER_SIDE uint64_t load(const void *keys, size_t i, size_t width)
{
    return width == 1   ? ((const uint8_t *)keys)[i]
           : width == 2 ? ((const uint16_t *)keys)[i]
           : width == 4 ? ((const uint32_t *)keys)[i]
                        : ((const uint64_t *)keys)[i];
}

TR_ON_EITHER_SIDE void store(void *keys, size_t i, uint64_t key, size_t width)
{
    if (width == 1)
        ((uint8_t *)keys)[i] = (uint8_t)key;
    else if (width == 2)
        ((uint16_t *)keys)[i] = (uint16_t)key;
    else if (width == 4)
        ((uint32_t *)keys)[i] = (uint32_t)key;
    else
        ((uint64_t *)keys)[i] = key;
}

/* The bits in which any key differs from the one at `model`. */
TR_ON_EITHER_SIDE uint64_t differences(range part, const void *model, size_t width)
{
    const uint64_t first = load(model, 0, width);
    uint64_t bits = 0;
    for (size_t i = 0; i < part.count; i++)
        bits |= load(part.keys, i, width) ^ first;
    return bits;
}

TR_ON_EITHER_SIDE void tally(range part, digit by, size_t *counts, size_t width)
{
    memset(counts, 0, by.buckets * sizeof *counts);
    for (size_t i = 0; i < part.count; i++)
        counts[load(part.keys, i, width) >> by.shift & (by.buckets - 1)]++;
}

/* Moves each of `places` from its bucket's start to its end. */
TR_ON_EITHER_SIDE void distribute(range part, digit by, size_t *places, void *to, size_t width)
{
    for (size_t i = 0; i < part.count; i++) {
        const uint64_t key = load(part.keys, i, width);
        store(to, places[key >> by.shift & (by.buckets - 1)]++, key, width);
    }
}

TR_ON_EITHER_SIDE void insert_all(range part, size_t width)
{
    for (size_t i = 0; i < part.count; i++) {
        const uint64_t key = load(part.keys, i, width);
        size_t place = i;
        for (; place > 0 && load(part.home, place - 1, width) > key; place--)
            store(part.home, place, load(part.home, place - 1, width), width);
        store(part.home, place, key, width);
    }
}

TR_ON_EITHER_SIDE void recode(range part, tr_sort_codec codec, bool encode, size_t width)
{
    for (size_t i = 0; i < part.count; i++) {
        const uint64_t old = load(part.keys, i, width);
        store(part.keys, i,
              encode ? tr_sort_encode(codec, old, width) : tr_sort_decode(codec, old, width),
              width);
    }
}

static unsigned bit_length(uint64_t nonzero)
{
    return 64 - (unsigned)__builtin_clzll(nonzero);
}

static digit top_digit(uint64_t differing, size_t most_bits)
{
    const unsigned length = bit_length(differing);
    const unsigned bits = (unsigned)tr_min(length, most_bits);
    return (digit){length - bits, (size_t)1 << bits};
}

static range part_of(range whole, size_t first, size_t end)
{
    const size_t offset = first * whole.width;
    return (range){whole.keys + offset, whole.room + offset, whole.home + offset, end - first,
                   whole.width};
}

static range after_distributing(range distributed)
{
    return (range){distributed.room, distributed.keys, distributed.home, distributed.count,
                   distributed.width};
}

static void bring_home(range sorted)
{
    if (sorted.keys != sorted.home)
        memcpy(sorted.home, sorted.keys, sorted.count * sorted.width);
}

/* NOLINTNEXTLINE(misc-no-recursion): each level takes at least 5 of a key's bits */
static void sort_alone(range whole)
{
    if (whole.count <= INSERTION_KEYS) {
        BY_WIDTH(whole.width, insert_all, whole);
        return;
    }
    const uint64_t differing = BY_WIDTH(whole.width, differences, whole, whole.keys);
    if (!differing) {
        bring_home(whole);
        return;
    }
    const digit by = top_digit(differing, whole.count * whole.width > CACHED_BYTES
                                              ? LARGE_DIGIT_BITS
                                              : tr_min(bit_length(whole.count), CACHED_DIGIT_BITS));
    size_t places[1 << CACHED_DIGIT_BITS];
    BY_WIDTH(whole.width, tally, whole, by, places);
    for (size_t bucket = 0, start = 0; bucket < by.buckets; bucket++) {
        const size_t count = places[bucket];
        places[bucket] = start;
        start += count;
    }
    BY_WIDTH(whole.width, distribute, whole, by, places, whole.room);

    /* Neighbouring small buckets are sorted together, which keeps every key in its own bucket. */
    const range distributed = after_distributing(whole);
    size_t swept = 0;
    for (size_t bucket = 0, start = 0; bucket < by.buckets; start = places[bucket++]) {
        if (places[bucket] - start > INSERTION_KEYS) {
            BY_WIDTH(whole.width, insert_all, part_of(distributed, swept, start));
            sort_alone(part_of(distributed, start, places[bucket]));
            swept = places[bucket];
        }
    }
    BY_WIDTH(whole.width, insert_all, part_of(distributed, swept, whole.count));
}

/* What one thread knows of its share of a range. The scratch holds one for each. */
typedef struct share_notes {
    uint64_t differing;
    size_t places[LARGE_BUCKETS];
} share_notes;

typedef struct teamwork {
    const tr_sort_argument *work;
    range whole;
    size_t shares;
    share_notes *notes;
    digit by;
    size_t starts[LARGE_BUCKETS + 1];
} teamwork;

static teamwork divide(const tr_sort_argument *work, range whole)
{
    const size_t shares = tr_clamp(whole.count / MIN_SHARE_KEYS, 1, tr_host_get()->threads);
    return (teamwork){.work = work, .whole = whole, .shares = shares, .notes = work->scratch};
}

static range share_of(const teamwork *team, size_t share)
{
    const size_t count = team->whole.count;
    return part_of(team->whole, count * share / team->shares, count * (share + 1) / team->shares);
}

static void on_each_share(teamwork *team, tr_task *task)
{
    tr_team_run(task, team, team->shares, team->shares);
}

static void compare_share(void *context, size_t share)
{
    const teamwork *team = context;
    team->notes[share].differing =
        BY_WIDTH(team->whole.width, differences, share_of(team, share), team->whole.keys);
}

static void tally_share(void *context, size_t share)
{
    const teamwork *team = context;
    BY_WIDTH(team->whole.width, tally, share_of(team, share), team->by, team->notes[share].places);
}

static void distribute_share(void *context, size_t share)
{
    const teamwork *team = context;
    BY_WIDTH(team->whole.width, distribute, share_of(team, share), team->by,
             team->notes[share].places, team->whole.room);
}

static void bring_share_home(void *context, size_t share)
{
    bring_home(share_of(context, share));
}

static void recode_share(void *context, size_t share)
{
    const teamwork *team = context;
    BY_WIDTH(team->whole.width, recode, share_of(team, share), team->work->codec,
             team->work->step == TR_SORT_ENCODE);
}

static void find_places(teamwork *team)
{
    size_t start = 0;
    for (size_t bucket = 0; bucket < team->by.buckets; bucket++) {
        for (share_notes *notes = team->notes; notes < team->notes + team->shares; notes++) {
            const size_t count = notes->places[bucket];
            notes->places[bucket] = start;
            start += count;
        }
        team->starts[bucket + 1] = start;
    }
}

static range bucket_of(const teamwork *team, size_t bucket)
{
    return part_of(after_distributing(team->whole), team->starts[bucket], team->starts[bucket + 1]);
}

/* Whether a bucket is so large that one thread sorting it would keep the others waiting. */
static bool needs_team(const teamwork *team, range bucket)
{
    return bucket.count > team->whole.count / (2 * team->shares);
}

static void tell_ordered(const tr_sort_argument *work, range part)
{
    if (work->on_ordered && part.count > 0)
        work->on_ordered(work->listener, part.count * part.width);
}

static void sort_small_bucket(void *context, size_t index)
{
    const teamwork *team = context;
    const range bucket = bucket_of(team, index);
    if (needs_team(team, bucket))
        return;
    sort_alone(bucket);
    tell_ordered(team->work, bucket);
}

/* NOLINTNEXTLINE(misc-no-recursion): each level takes 8 of a key's bits */
static void sort_together(const tr_sort_argument *work, range whole)
{
    teamwork team = divide(work, whole);
    if (team.shares == 1) {
        sort_alone(whole);
        tell_ordered(work, whole);
        return;
    }
    on_each_share(&team, compare_share);
    uint64_t differing = 0;
    for (size_t share = 0; share < team.shares; share++)
        differing |= team.notes[share].differing;
    if (!differing) {
        on_each_share(&team, bring_share_home);
        tell_ordered(work, whole);
        return;
    }

    team.by = top_digit(differing, LARGE_DIGIT_BITS);
    on_each_share(&team, tally_share);
    find_places(&team);
    on_each_share(&team, distribute_share);
    tr_team_run(sort_small_bucket, &team, team.by.buckets, team.shares);
    for (size_t index = 0; index < team.by.buckets; index++) {
        if (needs_team(&team, bucket_of(&team, index)))
            sort_together(work, bucket_of(&team, index));
    }
}

void tr_sort_twin(const tailrace_launch *launch, tailrace_dim3 block_index)
{
    (void)block_index;
    const tr_sort_argument *work = launch->argument;
    const range whole = {work->keys, work->spare, work->keys, work->count, work->codec.bytes};
    if (work->step == TR_SORT_ORDER) {
        tr_pages_prepare(whole.room, whole.count * whole.width);
        sort_together(work, whole);
    } else {
        teamwork team = divide(work, whole);
        on_each_share(&team, recode_share);
    }
}

typedef struct row_work {
    tr_sort_codec codec;
    range whole;
    size_t row_keys;
    size_t task_keys; /* whole rows */
} row_work;

static void sort_some_rows(void *context, size_t index)
{
    const row_work *work = context;
    const size_t first = index * work->task_keys;
    const range rows =
        part_of(work->whole, first, tr_min(first + work->task_keys, work->whole.count));
    BY_WIDTH(rows.width, recode, rows, work->codec, true);
    for (size_t start = 0; start < rows.count; start += work->row_keys)
        sort_alone(part_of(rows, start, start + work->row_keys));
    BY_WIDTH(rows.width, recode, rows, work->codec, false);
}

void tr_sort_twin_rows(const tr_sort_argument *batch, size_t row_keys)
{
    row_work work = {
        .codec = batch->codec,
        .whole = {batch->keys, batch->spare, batch->keys, batch->count, batch->codec.bytes},
        .row_keys = row_keys,
        .task_keys = tr_divide_up(MIN_SHARE_KEYS, row_keys) * row_keys};
    tr_team_run(sort_some_rows, &work, tr_divide_up(batch->count, work.task_keys),
                tr_host_get()->threads);
}

size_t tr_sort_twin_scratch(void)
{
    return tr_host_get()->threads * sizeof(share_notes);
}

#include "tool/bench/copy_race.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "engine/ring.h"
#include "tool/bench/apart.h"
#include "tool/bench/rival.h"
#include "tool/common/cli.h"

#define PAGE (4 * TR_KIB)
#define REST_NS 50000000

/* A timed turn repeats the copy until it has moved this much, up to a limit on the count. */
#define TURN_BYTES (128 * TR_MIB)
#define MAX_TURN_COPIES 128

/* Turns move on through at least this much host memory, so that no cache holds their bytes. */
#define MIN_ARENA_BYTES (256 * TR_MIB)

/* Each turn also starts one page further on the device, so that stale bytes fail the check. */
#define DRIFT_BYTES (16 * TR_MIB)

#define CHECK_BYTES (32 * TR_MIB)

typedef struct track {
    size_t arena_bytes;
    char *arenas[TR_HOST_MEMORIES];
    char *device_arena;
    char *check_buffer;  /* pinned */
    size_t fill_threads; /* 1 before a first call, which must start the team itself */
    size_t cursor;
    size_t drift;

    const tr_copy_case *test;
    size_t copies;
    char *host; /* of this turn */
    char *device;
} track;

static char *map_pages(size_t bytes, int advice)
{
    char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
        tr_cli_error(NULL, "no memory for the benchmark: %s", strerror(errno));
        return NULL;
    }
    madvise(pages, bytes, advice);
    return pages;
}

static char *pinned_pages(size_t bytes)
{
    return tailrace_buffer_host_address(tr_bench_buffer(TAILRACE_MEMORY_PINNED, bytes));
}

static char *arena_of(track *t, tr_host_memory memory)
{
    char **arena = &t->arenas[memory];
    if (*arena)
        return *arena;
    if (memory == TR_HOST_PINNED)
        *arena = pinned_pages(t->arena_bytes);
    else
        *arena = map_pages(t->arena_bytes,
                           memory == TR_HOST_HUGE_PAGES ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    if (*arena)
        tr_bench_fill_random(*arena, t->arena_bytes, memory, t->fill_threads);
    return *arena;
}

/* A window takes every other row of the host's memory, and is dense on the device. */
static size_t host_extent(const tr_copy_case *test, size_t bytes)
{
    return test->row_bytes ? 2 * bytes : bytes;
}

static bool copy_window(const tr_copy_case *test, tr_copy_way way, char *dst, const char *src)
{
    size_t width = test->row_bytes;
    size_t dst_pitch = test->upload ? width : host_extent(test, width);
    size_t src_pitch = test->upload ? host_extent(test, width) : width;
    size_t rows = test->bytes / width;
    if (way == TR_WAY_TAILRACE)
        return tr_cli_check(NULL, tailrace_memcpy_2d(dst, dst_pitch, src, src_pitch, width, rows));
    return tr_rival_copy_2d(dst, dst_pitch, src, src_pitch, width, rows);
}

static bool copy_once(const track *t, tr_copy_way way, size_t offset)
{
    size_t bytes = t->test->bytes;
    char *host = t->host + host_extent(t->test, offset);
    char *dst = t->test->upload ? t->device + offset : host;
    const char *src = t->test->upload ? host : t->device + offset;
    if (t->test->row_bytes)
        return copy_window(t->test, way, dst, src);
    bool async = t->test->pace == TR_PACE_ASYNC;
    if (way == TR_WAY_TAILRACE)
        return tr_cli_check(NULL, async ? tailrace_memcpy_async(dst, src, bytes, NULL)
                                        : tailrace_memcpy(dst, src, bytes));
    if (way == TR_WAY_REGISTER)
        return tr_rival_copy_registered(dst, src, bytes, host);
    return async ? tr_rival_copy_async(dst, src, bytes) : tr_rival_copy(dst, src, bytes);
}

static bool choose_addresses(track *t, tr_host_memory memory, size_t bytes)
{
    bytes = host_extent(t->test, bytes);
    t->drift = (t->drift + PAGE) % DRIFT_BYTES;
    t->device = t->device_arena + t->drift;
    if (memory == TR_HOST_UNTOUCHED) {
        t->host = map_pages(bytes, MADV_NORMAL);
        return t->host;
    }
    if (!arena_of(t, memory))
        return false;
    if (t->cursor + bytes > t->arena_bytes)
        t->cursor = 0;
    t->host = t->arenas[memory] + t->cursor;
    t->cursor += tr_round_up(bytes, PAGE);
    return true;
}

static bool prepare_turn(void *context, unsigned way)
{
    track *t = context;
    const tr_copy_case *test = t->test;
    tr_host_memory memory = way == TR_WAY_PINNED ? TR_HOST_PINNED : test->memory;

    /* A copy is back to back only if another came just before it, so an untimed one runs first. */
    bool leads_in = test->pace <= TR_PACE_ASYNC && t->copies > 1;
    if (leads_in && !(choose_addresses(t, memory, test->bytes) && copy_once(t, way, 0)))
        return false;
    if (!choose_addresses(t, memory, t->copies * test->bytes) ||
        !tr_cli_check(NULL, tailrace_stream_wait(NULL)))
        return false;
    if (test->pace == TR_PACE_AFTER_REST)
        nanosleep(&(struct timespec){.tv_nsec = REST_NS}, NULL);
    tr_apart_meet();
    return true;
}

static bool run_turn(void *context, unsigned way)
{
    const track *t = context;
    bool well = true;
    for (size_t i = 0; i < t->copies && well; i++)
        well = copy_once(t, way, i * t->test->bytes);
    well = well && tr_cli_check(NULL, tailrace_stream_wait(NULL));
    tr_apart_meet();
    return well;
}

static bool host_holds(const track *t, size_t offset, size_t bytes)
{
    size_t width = t->test->row_bytes;
    if (!width)
        return tr_bench_equal(t->check_buffer, t->host + offset, bytes);
    for (size_t at = 0; at < bytes; at += width) {
        if (memcmp(t->check_buffer + at, t->host + host_extent(t->test, offset + at), width) != 0)
            return false;
    }
    return true;
}

static bool check_turn(void *context, unsigned way)
{
    const track *t = context;
    size_t total = t->copies * t->test->bytes;
    for (size_t at = 0; at < total; at += CHECK_BYTES) {
        size_t bytes = tr_min(total - at, CHECK_BYTES);
        if (!tr_rival_copy(t->check_buffer, t->device + at, bytes))
            return false;
        if (!host_holds(t, at, bytes))
            return TR_CLI_FAIL(NULL, "wrong bytes after a copy of %zu by %s (%s)", t->test->bytes,
                               way == TR_WAY_TAILRACE ? "Tailrace" : "a rival", t->test->condition);
    }
    if (t->test->memory == TR_HOST_UNTOUCHED && way != TR_WAY_PINNED)
        munmap(t->host, total);
    return true;
}

/* Uses the driver alone, so that Tailrace's first copy is still to come. */
static bool prepare_track(track *t)
{
    size_t bytes = t->arena_bytes + DRIFT_BYTES;
    t->device_arena =
        tailrace_buffer_device_address(tr_bench_buffer(TAILRACE_MEMORY_DEVICE, bytes));
    t->check_buffer = t->device_arena ? pinned_pages(CHECK_BYTES) : NULL;
    if (!t->check_buffer)
        return false;
    for (size_t at = 0; at < bytes; at += CHECK_BYTES) {
        tr_bench_fill_random(t->check_buffer, CHECK_BYTES, TR_HOST_MEMORIES + at / CHECK_BYTES,
                             t->fill_threads);
        if (!tr_rival_copy(t->device_arena + at, t->check_buffer, tr_min(bytes - at, CHECK_BYTES)))
            return false;
    }
    return true;
}

static bool pay_for_ring(track *t)
{
    return arena_of(t, TR_HOST_SMALL_PAGES) &&
           tr_cli_check(NULL, tailrace_memcpy(t->device_arena, t->arenas[TR_HOST_SMALL_PAGES],
                                              TR_RING_PAYBACK_BYTES));
}

bool tr_copy_race(tr_copy_case *cases, size_t count)
{
    static track t; /* its memory is never freed */
    t.arena_bytes = MIN_ARENA_BYTES;
    for (size_t i = 0; i < count; i++)
        t.arena_bytes = tr_max(t.arena_bytes, host_extent(&cases[i], cases[i].bytes));
    bool first = cases[0].pace == TR_PACE_FIRST;
    t.fill_threads = first ? 1 : SIZE_MAX;
    tailrace_device_info device;
    if (!tr_rival_start(&device) || !prepare_track(&t))
        return false;
    if (!first && !pay_for_ring(&t))
        return false;

    for (tr_copy_case *test = cases; test < cases + count; test++) {
        t.test = test;
        t.copies = 1;
        if (test->pace <= TR_PACE_ASYNC && test->memory != TR_HOST_UNTOUCHED && !test->row_bytes)
            t.copies = tr_clamp(TURN_BYTES / test->bytes, 1, MAX_TURN_COPIES);
        tr_race race = {&t, prepare_turn, run_turn, check_turn, test->ways, test->rounds, t.copies};
        if (!tr_race_run(&race, test->timings))
            return false;
    }
    return true;
}

void tr_copy_case_json(tr_json *json, const tr_copy_case *test, unsigned processes)
{
    static const char *const way_names[TR_COPY_WAYS] = {"tailrace", "driver", "pinned", "register"};
    tr_json_object(json, NULL);
    tr_json_string(json, "condition", test->condition);
    tr_json_string(json, "direction", test->upload ? "up" : "down");
    tr_json_count(json, "bytes", test->bytes);
    tr_json_count(json, "processes", processes);
    tr_json_count(json, "rounds", test->rounds);
    for (size_t way = 0; way < TR_COPY_WAYS; way++)
        tr_timing_member(json, way_names[way], test->timings[way], test->bytes * processes);
    tr_json_close(json);
}

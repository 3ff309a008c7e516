/* A wait that is left out gives wrong bytes, and the same code with the wait gives right ones. */
#include "fixture.h"

#include <stdatomic.h>
#include <string.h>
#include <time.h>

enum {
    SEEDS = 16,
    SMALL = 4096
};

/* Returns whether the bytes came out right. `seed` is the pattern in pinned[0] and pageable[0]. */
typedef bool scenario(const fixture *f, bool wait, unsigned seed);

static void assert_wait_is_needed(const fixture *f, scenario *run)
{
    int right[2] = {0, 0};
    for (unsigned seed = 1; seed <= 2 * SEEDS; seed++) {
        bool wait = seed % 2;
        sim_find()->reseed(seed);
        pattern_write(f->pinned[0], SMALL, seed);
        pattern_write(f->pageable[0], SMALL, seed);
        right[wait] += run(f, wait, seed);
        OK(cuCtxSynchronize());
    }
    assert_int_equal(right[true], SEEDS);
    /* Overdue work runs by itself, so a round may come out right if this thread stalls. */
    assert_in_range(right[false], 0, 2);
}

#define NEEDS_ITS_WAIT(name)                                                                       \
    static scenario name;                                                                          \
    static void name##_needs_its_wait(void **state)                                                \
    {                                                                                              \
        assert_wait_is_needed(*state, name);                                                       \
    }

static void order(const fixture *f, bool wait, void *first, void *second)
{
    OK(cuEventRecord(f->event, first));
    if (wait)
        OK(cuStreamWaitEvent(second, f->event, 0));
}

/* Waits for the producer's stream first, which is the order most likely to hide a missing wait. */
static bool downloads_as(const fixture *f, tr_cu_address memory, unsigned seed)
{
    OK(cuMemcpyDtoHAsync_v2(f->pinned[1], memory, SMALL, f->streams[1]));
    OK(cuStreamSynchronize(f->streams[0]));
    OK(cuStreamSynchronize(f->streams[1]));
    return pattern_is(f->pinned[1], SMALL, seed);
}

NEEDS_ITS_WAIT(a_read_after_a_write)
static bool a_read_after_a_write(const fixture *f, bool wait, unsigned seed)
{
    OK(cuMemcpyHtoDAsync_v2(f->device[0], f->pinned[0], SMALL, f->streams[0]));
    order(f, wait, f->streams[0], f->streams[1]);
    return downloads_as(f, f->device[0], seed);
}

NEEDS_ITS_WAIT(a_write_after_a_read)
static bool a_write_after_a_read(const fixture *f, bool wait, unsigned seed)
{
    device_write(f->device[0], SMALL, seed);
    OK(cuMemcpyDtoHAsync_v2(f->pinned[1], f->device[0], SMALL, f->streams[0]));
    order(f, wait, f->streams[0], f->streams[1]);
    OK(cuMemsetD8Async(f->device[0], 0, SMALL, f->streams[1]));
    OK(cuCtxSynchronize());
    return pattern_is(f->pinned[1], SMALL, seed);
}

NEEDS_ITS_WAIT(reusing_an_asynchronous_source)
static bool reusing_an_asynchronous_source(const fixture *f, bool wait, unsigned seed)
{
    bool pinned = seed % 4 < 2 || driver_finishes_with_pageable();
    unsigned char *source = pinned ? f->pinned[0] : f->pageable[0];
    OK(cuMemcpyHtoDAsync_v2(f->device[0], source, SMALL, f->streams[0]));
    if (wait)
        OK(cuStreamSynchronize(f->streams[0]));
    memset(source, 0, SMALL);
    return device_is(f->device[0], SMALL, seed);
}

NEEDS_ITS_WAIT(reading_an_asynchronous_result)
static bool reading_an_asynchronous_result(const fixture *f, bool wait, unsigned seed)
{
    device_write(f->device[0], SMALL, seed);
    unsigned char *result = driver_finishes_with_pageable() ? f->pinned[1] : f->pageable[1];
    OK(cuMemcpyDtoHAsync_v2(result, f->device[0], SMALL, f->streams[0]));
    if (wait)
        OK(cuStreamSynchronize(f->streams[0]));
    return pattern_is(result, SMALL, seed);
}

NEEDS_ITS_WAIT(a_read_after_a_plain_pageable_upload)
static bool a_read_after_a_plain_pageable_upload(const fixture *f, bool wait, unsigned seed)
{
    OK(cuMemcpyHtoD_v2(f->device[0], f->pageable[0], SMALL));
    order(f, wait, TR_CU_STREAM_LEGACY, f->streams[1]);
    return downloads_as(f, f->device[0], seed);
}

typedef struct twin_arguments {
    tr_cu_address memory;
    unsigned seed;
} twin_arguments;

static void write_pattern(void *data)
{
    const twin_arguments *arguments = data;
    pattern_write(pointer_to(arguments->memory), SMALL, arguments->seed);
}

NEEDS_ITS_WAIT(a_read_after_a_twin)
static bool a_read_after_a_twin(const fixture *f, bool wait, unsigned seed)
{
    twin_arguments arguments = {f->device[0], seed};
    OK(simLaunchTwin(f->streams[0], write_pattern, &arguments, sizeof arguments));
    memset(&arguments, 0, sizeof arguments);
    order(f, wait, f->streams[0], f->streams[1]);
    return downloads_as(f, f->device[0], seed);
}

static bool writing_new_pool_memory(const fixture *f, bool wait, unsigned seed)
{
    tr_cu_address memory;
    OK(cuMemAllocAsync(&memory, SMALL, f->streams[0]));
    order(f, wait, f->streams[0], f->streams[1]);
    OK(cuMemcpyHtoDAsync_v2(memory, f->pinned[0], SMALL, f->streams[1]));
    bool right = device_is(memory, SMALL, seed);
    OK(cuMemFreeAsync(memory, f->streams[0]));
    return right;
}

static void writing_new_pool_memory_needs_its_wait(void **state)
{
    SKIP_UNLESS(cuMemAllocAsync);
    assert_wait_is_needed(*state, writing_new_pool_memory);
}

/* A bit for each of 32 pairs of unrelated copies: whether the later had run when the earlier had.
 */
static uint32_t overtakings(const fixture *f, uint64_t seed)
{
    uint32_t bits = 0;
    sim_find()->reseed(seed);
    for (int i = 0; i < 32; i++) {
        OK(cuMemsetD8Async(f->device[0], 0, 1, f->streams[0]));
        OK(cuMemsetD8Async(f->device[1], 0, 1, f->streams[1]));
        OK(cuStreamSynchronize(f->streams[0]));
        bits |= (uint32_t)(cuStreamQuery(f->streams[1]) == TR_CU_SUCCESS) << i;
        OK(cuStreamSynchronize(f->streams[1]));
    }
    return bits;
}

static void the_seed_decides_the_order(void **state)
{
    uint32_t first = overtakings(*state, 1);
    /* As above, a stall can change a round. */
    assert_in_range(__builtin_popcount(first ^ overtakings(*state, 1)), 0, 2);
    assert_in_range(__builtin_popcount(first ^ overtakings(*state, 2)), 3, 32);
}

static void a_stream_that_is_held_shut_stops_no_other(void **state)
{
    const fixture *f = *state;
    gate_close(f->streams[0]);
    gate_close(f->blocking_stream);
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    twin_arguments arguments = {f->device[0], 1};
    OK(simLaunchTwin(f->streams[1], write_pattern, &arguments, sizeof arguments));
    OK(cuMemcpyDtoHAsync_v2(f->pinned[1], f->device[0], SMALL, f->streams[1]));
    OK(cuStreamSynchronize(f->streams[1]));
    assert_true(pattern_is(f->pinned[1], SMALL, 1));
    EXPECT(TR_CU_NOT_READY, cuStreamQuery(f->streams[0]));
    EXPECT(TR_CU_NOT_READY, cuStreamQuery(f->blocking_stream));
    gate_open();
}

static void call_the_driver(void *data)
{
    atomic_store(*(atomic_int **)data, cuCtxSynchronize());
}

static void work_runs_with_no_further_call_and_may_not_call_back(void **state)
{
    const fixture *f = *state;
    atomic_int result = -1, *pointer = &result;
    OK(simLaunchTwin(f->streams[0], call_the_driver, &pointer, sizeof pointer));
    for (int i = 0; i < 1000 && atomic_load(&result) == -1; i++)
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    EXPECT(TR_CU_NOT_PERMITTED, atomic_load(&result));
}

static void nothing_runs_while_idle(void **state)
{
    const fixture *f = *state;
    gate_close(f->streams[0]);
    OK(cuMemsetD8Async(f->device[0], 0, BYTES, f->streams[0]));
    EXPECT(TR_CU_NOT_READY, cuStreamQuery(f->streams[0]));
    struct timespec before, after;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &before);
    nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &after);
    long busy = (after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec;
    assert_in_range(busy, 0, 40000000);
}

int bites_test_order(void)
{
    const struct CMUnitTest ordering[] = {
        FIXTURE_TEST(a_read_after_a_write_needs_its_wait),
        FIXTURE_TEST(a_write_after_a_read_needs_its_wait),
        FIXTURE_TEST(reusing_an_asynchronous_source_needs_its_wait),
        FIXTURE_TEST(reading_an_asynchronous_result_needs_its_wait),
        FIXTURE_TEST(a_read_after_a_plain_pageable_upload_needs_its_wait),
        FIXTURE_TEST(a_read_after_a_twin_needs_its_wait),
        FIXTURE_TEST(writing_new_pool_memory_needs_its_wait),
        FIXTURE_TEST(the_seed_decides_the_order),
        FIXTURE_TEST(a_stream_that_is_held_shut_stops_no_other),
        FIXTURE_TEST(work_runs_with_no_further_call_and_may_not_call_back),
        FIXTURE_TEST(nothing_runs_while_idle),
    };
    return cmocka_run_group_tests(ordering, NULL, NULL);
}

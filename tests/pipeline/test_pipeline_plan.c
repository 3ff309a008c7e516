/* The pipeline's decisions, for machines and times that this one lacks. */
#include "pipeline/plan.h"
#include "support/support.h"

TEST(auto_goes_by_engines_and_shared_memory)
{
    static const struct {
        tailrace_device_info device;
        tr_residence arrays;
        const char *expected;
    } cases[] = {
        {{.copy_engines = 3}, {.reachable = true}, "per-engine"},
        {{.copy_engines = 2}, {0}, "per-engine"},
        {{.copy_engines = 1}, {.reachable = true}, "breadth-first"},
        {{.copy_engines = 0}, {0}, "sequential"},
        {{.copy_engines = 3}, {.on_device = true, .reachable = true, .reread = true}, "zero-copy"},
        {{.copy_engines = 3, .host_page_tables = true}, {.reachable = true}, "per-engine"},
        {{.copy_engines = 1, .integrated = true}, {.reachable = true}, "zero-copy"},
        {{.copy_engines = 1, .integrated = true}, {0}, "breadth-first"},
        {{.copy_engines = 2, .integrated = true},
         {.reachable = true, .reread = true},
         "per-engine"},
        {{.integrated = true, .host_page_tables = true},
         {.reachable = true, .reread = true},
         "zero-copy"},
    };
    for (size_t i = 0; i < TR_COUNT_OF(cases); i++) {
        tr_schedule_choice choice = tr_choose_schedule(&cases[i].device, cases[i].arrays);
        assert_string_equal(tailrace_schedule_name(choice.schedule), cases[i].expected);
        assert_non_null(choice.reason);
    }
}

TEST(schedules_are_found_by_their_names)
{
    tailrace_schedule found = 0;
    for (tailrace_schedule schedule = 0; tailrace_schedule_name(schedule); schedule++) {
        assert_ok(tailrace_schedule_find(tailrace_schedule_name(schedule), &found));
        assert_int_equal(found, schedule);
    }
    assert_int_equal(found, TAILRACE_SCHEDULE_MANAGED);
    assert_fails(tailrace_schedule_find("fast", &found), TAILRACE_ERROR_INVALID_ARGUMENT,
                 "\"fast\" is no schedule");
}

/* A byte in and a byte out for each element. */
static tr_workload streaming(size_t count)
{
    return (tr_workload){TAILRACE_SCHEDULE_PER_ENGINE, count, 1, 1, 1, .footprint = {512, 2}};
}

static tr_slot_plan slots_for(tr_workload work, size_t chunk_elements, size_t budget)
{
    tr_slot_plan plan = {0};
    assert_ok(tr_plan_slots(&work, chunk_elements, 4, budget, &plan));
    return plan;
}

static size_t chunk_for(tr_workload work, tr_costs costs)
{
    return tr_choose_chunk(&work, costs, (tr_slot_plan){4, SIZE_MAX});
}

TEST(the_chunk_follows_the_measured_costs)
{
    const double link = 1 / 50e9;
    tr_workload work = streaming(TR_GIB);
    /* sqrt(21.5 ms / 8 us) is 52 chunks, and twice the time to fill makes it 73. */
    assert_int_equal(chunk_for(work, (tr_costs){{link, 0, link}}), 16 * TR_MIB);
    assert_int_equal(chunk_for(work, (tr_costs){{link, link, link}}), 12 * TR_MIB);
    assert_int_equal(chunk_for(work, (tr_costs){{link, 100 * link, link}}), 12 * TR_MIB);
    assert_int_equal(chunk_for(work, (tr_costs){{16 * link, 0, 16 * link}}), 4 * TR_MIB);

    work.layers = 4800; /* four times the fixed cost */
    assert_int_equal(chunk_for(work, (tr_costs){{link, 0, link}}), 32 * TR_MIB);
    work = streaming(TR_GIB);
    work.needs_cpu = true;
    assert_int_equal(chunk_for(work, (tr_costs){{link, 0, link}}), 112 * TR_MIB);
    assert_int_equal(chunk_for(work, (tr_costs){{link, 2 * link, link}}), 32 * TR_MIB);
    work.halo_bytes = 64 * TR_MIB;
    assert_int_equal(chunk_for(work, (tr_costs){{link, 2 * link, link}}), 256 * TR_MIB);
    assert_int_equal(chunk_for(streaming(1001), (tr_costs){{link, link, link}}), 1001);
}

TEST(memory_stops_growing_with_the_data)
{
    for (size_t count = 4 * TR_GIB; count < SIZE_MAX / 40; count *= 10) {
        const tr_slot_plan plan = slots_for(streaming(count), 0, SIZE_MAX);
        assert_int_equal(plan.depth, 4);
        assert_int_equal(plan.capacity, 32 * TR_MIB);
    }
}

TEST(a_tight_budget_costs_chunk_size_first_and_then_depth)
{
    const tr_workload work = streaming(TR_GIB);
    const size_t cases[][4] = {
        /* fixed chunk, budget: depth, capacity */
        {0, 10240, 4, 1024}, {0, 2560, 4, 64},      {0, 2559, 3, 85},
        {0, 1024, 1, 256},   {1000, 7680, 3, 1000}, {1000, 5119, 1, 1000},
    };
    for (size_t i = 0; i < TR_COUNT_OF(cases); i++) {
        const tr_slot_plan plan = slots_for(work, cases[i][0], cases[i][1]);
        assert_int_equal(plan.depth, cases[i][2]);
        assert_int_equal(plan.capacity, cases[i][3]);
    }
    tr_slot_plan plan;
    assert_fails(tr_plan_slots(&work, 0, 4, 1023, &plan), TAILRACE_ERROR_OUT_OF_MEMORY,
                 "1024 bytes");
    assert_fails(tr_plan_slots(&work, SIZE_MAX, 4, 513, &plan), TAILRACE_ERROR_INVALID_ARGUMENT,
                 "overflows");
}

TEST(depth_gives_way_to_chunks_that_are_not_mostly_halo)
{
    tr_workload work = streaming(TR_GIB);
    work.halo_bytes = work.footprint.fixed_bytes = 1000;
    assert_int_equal(slots_for(work, 0, 12288).depth, 4);
    assert_int_equal(slots_for(work, 0, 11000).depth, 3);
    assert_int_equal(slots_for(work, 0, 5000).depth, 2);
    assert_int_equal(slots_for(work, 100, 5120).depth, 4);
}

TEST(the_alternative_goes_by_memory_and_by_the_kernels_weight)
{
    const tr_costs light = {{1, 0.1, 1}};
    const tr_costs heavy = {{1, 1, 1}};
    const tr_workload engines = streaming(TR_GIB);
    tr_workload team = engines;
    team.needs_cpu = true;
    tr_workload small = team;
    small.count = TR_MIB;
    const struct {
        const tr_workload *work;
        tr_costs costs;
        tr_residence arrays;
        bool touches_once;
        const char *expected;
    } cases[] = {
        {&team, light, {0}, false, "sequential"},
        {&team, light, {0}, true, "sequential"},
        {&team, heavy, {0}, false, "auto"},
        {&team, {{0}}, {0}, false, "auto"},
        {&team, light, {.in_files = true}, false, "auto"},
        {&small, light, {0}, false, "auto"},
        {&engines, light, {.pinned = true}, false, "auto"},
        {&engines, heavy, {.pinned = true}, true, "zero-copy"},
        {&engines, light, {.pinned = true, .reread = true}, true, "auto"},
        {&engines, light, {.reachable = true}, true, "auto"},
    };
    for (size_t i = 0; i < TR_COUNT_OF(cases); i++)
        assert_string_equal(
            tailrace_schedule_name(tr_choose_alternative(cases[i].work, cases[i].costs,
                                                         cases[i].arrays, cases[i].touches_once)),
            cases[i].expected);
}

/* Returns how many of the runs used the alternative. */
static size_t play(tr_run_times *times, size_t runs, double usual, double alternative)
{
    const size_t before = times->runs[1];
    for (size_t i = 0; i < runs; i++) {
        const bool chosen = tr_reason_for_alternative(times) != NULL;
        tr_run_times_add(times, chosen, chosen ? alternative : usual);
    }
    return times->runs[1] - before;
}

TEST(the_faster_schedule_is_kept_for_as_long_as_it_is_faster)
{
    tr_run_times times = {0};
    assert_int_equal(play(&times, 6, 4, 3), 3);
    assert_int_equal(play(&times, 64, 4, 3), 62);
    assert_int_equal(play(&times, 1, 4, 99), 1); /* one slow run changes nothing */
    assert_int_equal(play(&times, 3, 4, 3), 3);
    assert_int_equal(play(&times, 10, 4, 5), 2);
    assert_int_equal(play(&times, 64, 4, 5), 2);
    play(&times, 64, 4, 3);
    assert_int_equal(play(&times, 32, 4, 3), 31);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(auto_goes_by_engines_and_shared_memory),
        cmocka_unit_test(the_alternative_goes_by_memory_and_by_the_kernels_weight),
        cmocka_unit_test(the_faster_schedule_is_kept_for_as_long_as_it_is_faster),
        cmocka_unit_test(schedules_are_found_by_their_names),
        cmocka_unit_test(the_chunk_follows_the_measured_costs),
        cmocka_unit_test(memory_stops_growing_with_the_data),
        cmocka_unit_test(a_tight_budget_costs_chunk_size_first_and_then_depth),
        cmocka_unit_test(depth_gives_way_to_chunks_that_are_not_mostly_halo),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

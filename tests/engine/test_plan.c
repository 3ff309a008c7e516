#include "engine/plan.h"
#include "engine/ring.h"
#include "support/support.h"

#define PAGEABLE TR_SPACE_PAGEABLE
#define PINNED TR_SPACE_PINNED
#define DEVICE TR_SPACE_DEVICE

static const tailrace_device_info server = {.backend = TAILRACE_BACKEND_CUDA,
                                            .registers_memory = true};
static const tailrace_device_info coherent = {
    .backend = TAILRACE_BACKEND_CUDA, .registers_memory = true, .host_page_tables = true};
static const tailrace_device_info old_jetson = {.backend = TAILRACE_BACKEND_CUDA,
                                                .integrated = true};
static const tailrace_device_info cpu = {.backend = TAILRACE_BACKEND_HOST};

TEST(the_driver_gets_what_it_does_as_well)
{
    static const struct {
        const tailrace_device_info *device;
        size_t threads;
        tr_space dst, src;
        size_t bytes;
        tailrace_route route;
    } cases[] = {
        {&server, 16, DEVICE, PAGEABLE, TR_MIB, TAILRACE_ROUTE_STAGED},
        {&server, 2, PAGEABLE, DEVICE, TR_GIB, TAILRACE_ROUTE_STAGED},
        {&server, 16, PINNED, PAGEABLE, TR_GIB, TAILRACE_ROUTE_HOST},
        {&server, 16, DEVICE, PAGEABLE, 64 * TR_KIB, TAILRACE_ROUTE_SMALL},
        {&server, 16, DEVICE, PINNED, TR_GIB, TAILRACE_ROUTE_NOT_PAGEABLE},
        {&server, 16, DEVICE, DEVICE, TR_GIB, TAILRACE_ROUTE_NOT_PAGEABLE},
        {&server, 16, PAGEABLE, TR_SPACE_MANAGED, TR_GIB, TAILRACE_ROUTE_NOT_PAGEABLE},
        {&server, 1, DEVICE, PAGEABLE, TR_GIB, TAILRACE_ROUTE_ONE_THREAD},
        {&coherent, 64, DEVICE, PAGEABLE, TR_GIB, TAILRACE_ROUTE_PLATFORM},
        {&old_jetson, 4, PAGEABLE, DEVICE, TR_GIB, TAILRACE_ROUTE_PLATFORM},
        {&cpu, 1, PAGEABLE, PAGEABLE, 1, TAILRACE_ROUTE_HOST},
    };
    for (size_t i = 0; i < TR_COUNT_OF(cases); i++) {
        tr_copy_request request = {
            .dst = cases[i].dst, .src = cases[i].src, .bytes = cases[i].bytes};
        assert_int_equal(tr_plan_copy(cases[i].device, cases[i].threads, &request).route,
                         cases[i].route);
    }
}

TEST(every_staged_plan_fits_the_team_and_the_ring)
{
    uint64_t seed = 1;
    size_t staged = 0;
    for (int round = 0; round < 10000; round++) {
        size_t threads = 2 + random_next(&seed) % 63;
        tr_copy_request request = {.dst = round % 2 ? DEVICE : PAGEABLE,
                                   .src = round % 2 ? PAGEABLE : DEVICE};
        request.bytes = random_next(&seed) >> (20 + random_next(&seed) % 30);
        request.cold_source = round % 4 == 0;
        request.variant = random_next(&seed) % TR_PLAN_MAX_VARIANTS;
        request.can_demote = round % 3 == 0;
        tr_copy_plan plan = tr_plan_copy(&server, threads, &request);
        if (plan.route != TAILRACE_ROUTE_STAGED)
            continue;
        staged++;
        assert_in_range(plan.variant, 0, plan.variants - 1);
        assert_true((request.can_demote && threads >= 8) || !plan.demotes);
        assert_true(plan.variants == 1 || request.bytes >= TR_PLAN_MIN_VARIED);
        assert_true(request.bytes >= TR_PLAN_MIN_STAGED);
        assert_in_range(plan.threads, 2, threads);
        assert_in_range(plan.staging_bytes, 1, TR_RING_BYTES);
        assert_int_equal(__builtin_popcountll(plan.block_bytes), 1);
    }
    assert_true(staged > 5000);
}

TEST(fewer_threads_read_a_file_in_longer_blocks)
{
    static const struct {
        size_t threads, bytes;
        bool cold;
        size_t block_bytes;
    } cases[] = {
        {16, TR_GIB, false, 256 * TR_KIB}, {4, TR_GIB, false, TR_MIB},
        {1, TR_GIB, false, TR_MIB},        {4, TR_MIB, false, 256 * TR_KIB},
        {16, TR_GIB, true, TR_MIB},        {4, TR_GIB, true, 4 * TR_MIB},
    };
    for (size_t i = 0; i < TR_COUNT_OF(cases); i++) {
        const tr_file_request request = {
            .bytes = cases[i].bytes, .reading = true, .on_device = true, .cold = cases[i].cold};
        assert_int_equal(tr_plan_file(&server, cases[i].threads, &request).block_bytes,
                         cases[i].block_bytes);
    }
}

TEST(any_team_gathers_in_the_same_blocks)
{
    for (size_t threads = 1; threads <= 64; threads *= 2) {
        const tr_copy_plan plan = tr_plan_gather(&server, threads, TR_GIB);
        assert_int_equal(plan.route, TAILRACE_ROUTE_STAGED);
        assert_int_equal(plan.threads, tr_min(threads, 16));
        assert_int_equal(plan.block_bytes, 256 * TR_KIB);
        assert_in_range(plan.staging_bytes, 1, TR_RING_BYTES);
    }
    assert_int_equal(tr_plan_gather(&old_jetson, 4, TR_GIB).route, TAILRACE_ROUTE_PLATFORM);
}

TEST(a_plan_says_why)
{
    tr_copy_request request = {.dst = DEVICE, .src = PAGEABLE, .bytes = 100};
    tr_copy_plan plan = tr_plan_copy(&server, 4, &request);
    assert_string_equal(tr_plan_describe(&plan).text, "the driver: too small to gain");
    request.bytes = TR_GIB;
    plan = tr_plan_copy(&server, 4, &request);
    assert_non_null(strstr(tr_plan_describe(&plan).text, "through the ring: up to 4 threads"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_driver_gets_what_it_does_as_well),
        cmocka_unit_test(every_staged_plan_fits_the_team_and_the_ring),
        cmocka_unit_test(fewer_threads_read_a_file_in_longer_blocks),
        cmocka_unit_test(any_team_gathers_in_the_same_blocks),
        cmocka_unit_test(a_plan_says_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

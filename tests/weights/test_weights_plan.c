/* The pure parts of streamed weights: the plan, and the guesses of the order. */
#include "support/support.h"
#include "weights/order.h"
#include "weights/plan.h"

#define MAX_GROUPS 40

static tr_group_facts groups[MAX_GROUPS];
static tailrace_holding holdings[MAX_GROUPS];
static tr_weights_plan plan = {.holdings = holdings};

/* Groups of 1 MiB, and no limit but the device's. */
static tr_weights_request request_for(size_t count, size_t device_mib, bool in_file)
{
    for (size_t i = 0; i < count; i++)
        groups[i] = (tr_group_facts){TR_MIB, TR_MIB, true, in_file, true};
    return (tr_weights_request){groups, count, device_mib * TR_MIB, TR_GIB, TR_GIB, false, false};
}

/* Resident, in place, pinned, compressed, staged, file. */
static void assert_plan(const tr_weights_request *request, const char *letters)
{
    assert_ok(tr_weights_plan_make(request, &plan));
    char found[MAX_GROUPS + 1] = "";
    for (size_t i = 0; i < request->count; i++)
        found[i] = "RIpcsf"[holdings[i]];
    assert_string_equal(found, letters);
}

TEST(resident_groups_are_spread_among_the_others)
{
    tr_weights_request request = request_for(12, 7, false);
    assert_plan(&request, "pRppRppRppRp");
    assert_string_equal(tr_weights_plan_print(&request, &plan).text,
                        "resident on the device: 4 MiB in 4 groups\n"
                        "streamed from pinned memory: 8 MiB in 8 groups\n"
                        "slots: 3 of 1 MiB\n");
    request.device_bytes = 12 * TR_MIB;
    assert_plan(&request, "RRRRRRRRRRRR");
    assert_int_equal(plan.slots, 0);
}

TEST(large_and_small_groups_stay_so_that_slots_are_small_and_full)
{
    const tr_weights_request request = request_for(8, 8, false);
    groups[0].bytes = 4 * TR_MIB;
    groups[3].bytes = groups[7].bytes = TR_KIB;
    assert_plan(&request, "RppRpppR");
    assert_int_equal(plan.slot_bytes, TR_MIB);
}

TEST(each_group_is_held_as_the_hosts_limits_allow)
{
    tr_weights_request request = request_for(8, 3, false);
    request.pinned_bytes = 4 * TR_MIB;
    assert_plan(&request, "pspspsps");
    request.pack = true;
    assert_plan(&request, "cccccccc");

    request = request_for(8, 3, true);
    request.spare_ram = 2 * TR_MIB;
    assert_plan(&request, "fpfffpff");
    request.pack = true;
    assert_plan(&request, "fcfffcff");
}

TEST(a_gpu_that_shares_memory_copies_only_what_it_cannot_use_in_place)
{
    tr_weights_request request = request_for(6, 1, false);
    request.shares_memory = true;
    assert_plan(&request, "IIIIII");
    assert_int_equal(plan.slots + plan.resident_bytes, 0);
    groups[1].aligned = groups[4].can_pin = false;
    assert_plan(&request, "IpIIsI");
}

TEST(any_plan_keeps_to_its_budgets_and_wastes_less_than_a_slot)
{
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        tr_weights_request request = request_for(1 + random_next(&seed) % MAX_GROUPS, 0, false);
        size_t largest = 0;
        for (size_t i = 0; i < request.count; i++) {
            groups[i].bytes = groups[i].pin_bytes = random_next(&seed) % (16U << i % 8);
            largest = tr_max(largest, groups[i].bytes);
        }
        request.device_bytes = random_next(&seed) % 8000;
        request.pinned_bytes = random_next(&seed) % 8000;
        if (request.device_bytes < largest) {
            assert_fails(tr_weights_plan_make(&request, &plan), TAILRACE_ERROR_OUT_OF_MEMORY,
                         "the least that would do");
            request.device_bytes = largest;
        }
        assert_ok(tr_weights_plan_make(&request, &plan));
        size_t bytes[TAILRACE_HOLDING_FILE + 1] = {0};
        for (size_t i = 0; i < request.count; i++) {
            bytes[holdings[i]] += groups[i].bytes;
            assert_true(!tr_holding_streams(holdings[i]) ||
                        (plan.slots > 0 && groups[i].bytes <= plan.slot_bytes));
        }
        const size_t used = bytes[TAILRACE_HOLDING_RESIDENT] + plan.slots * plan.slot_bytes;
        assert_int_equal(plan.resident_bytes, bytes[TAILRACE_HOLDING_RESIDENT]);
        assert_true(used <= request.device_bytes);
        assert_true(plan.slots == 0 || request.device_bytes - used < plan.slot_bytes);
        assert_true(bytes[TAILRACE_HOLDING_PINNED] <= request.pinned_bytes);
    }
}

TEST(a_group_that_comes_twice_in_a_step_has_two_successors)
{
    static const size_t step[] = {0, 3, 1, 1, 2, 3, 4};
    tr_neighbours neighbours[5];
    tr_use_order order = {neighbours, TR_NO_GROUP, 0};
    for (size_t i = 0; i < TR_COUNT_OF(neighbours); i++)
        tr_use_order_assume(&order, i, 0);
    for (size_t i = 0; i < 2 * TR_COUNT_OF(step); i++)
        tr_use_order_learn(&order, step[i % TR_COUNT_OF(step)]);
    for (size_t i = 0; i < 2 * TR_COUNT_OF(step); i++)
        assert_int_equal(tr_use_order_guess(&order), step[i % TR_COUNT_OF(step)]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resident_groups_are_spread_among_the_others),
        cmocka_unit_test(large_and_small_groups_stay_so_that_slots_are_small_and_full),
        cmocka_unit_test(each_group_is_held_as_the_hosts_limits_allow),
        cmocka_unit_test(a_gpu_that_shares_memory_copies_only_what_it_cannot_use_in_place),
        cmocka_unit_test(any_plan_keeps_to_its_budgets_and_wastes_less_than_a_slot),
        cmocka_unit_test(a_group_that_comes_twice_in_a_step_has_two_successors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

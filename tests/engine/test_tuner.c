/* The tuner on made-up hosts, and every variant that it can choose on real copies. */
#include <stdlib.h>

#include "engine/tuner.h"
#include "support/support.h"

#define COPY_BYTES (16 * TR_MIB)

/* Makes copies, of which one in ten is disturbed, and returns the share of the best rate. */
static double share_of_best(tr_tuner *tuner, const double rates[3], size_t copies, uint64_t *seed)
{
    double best = 0;
    for (size_t i = 0; i < 3; i++)
        best = rates[i] > best ? rates[i] : best;
    double sum = 0;
    for (size_t i = 0; i < copies; i++) {
        const size_t variant = tuner->current;
        const double jitter = 1 + (double)(random_next(seed) % 100) / 2000;
        const double disturbance = random_next(seed) % 10 == 0 ? 2 : 1;
        tr_tuner_learn(tuner, variant, 3, COPY_BYTES,
                       (double)COPY_BYTES / rates[variant] * jitter * disturbance);
        sum += rates[variant];
    }
    return sum / (double)copies / best;
}

TEST(the_fastest_variant_is_found_and_followed_when_the_host_changes)
{
    static const double hosts[][3] = {{40, 33, 48}, {48, 40, 33}, {20, 24, 16}, {50, 41, 35}};
    for (uint64_t run = 0; run < 20; run++) {
        tr_tuner tuner = {0};
        uint64_t seed = run;
        for (size_t i = 0; i < TR_COUNT_OF(hosts); i++) {
            share_of_best(&tuner, hosts[i], i == 0 ? 12 : 400, &seed);
            assert_true(share_of_best(&tuner, hosts[i], 2000, &seed) > 0.97);
        }
    }
}

TEST(a_copy_that_began_in_an_earlier_trial_does_not_count)
{
    tr_tuner tuner = {0};
    tr_tuner_learn(&tuner, 0, 2, TR_TUNER_TRIAL_BYTES, 1);
    assert_int_equal(tuner.current, 1);
    tr_tuner_learn(&tuner, 0, 2, TR_TUNER_TRIAL_BYTES, 1e-3);
    tr_tuner_learn(&tuner, 1, 2, TR_TUNER_TRIAL_BYTES, 0.5);
    assert_int_equal(tuner.leader, 1);
}

TEST(real_copies_try_every_variant_and_each_is_exact)
{
    const size_t bytes = 65 * TR_MIB + 3;
    if (!device_stages())
        skip();
    tailrace_buffer *device = new_buffer(TAILRACE_MEMORY_DEVICE, bytes);
    char *data = random_bytes(bytes + TR_PLAN_MAX_VARIANTS, 1);
    char *found = malloc(bytes);
    for (size_t i = 0; i < TR_PLAN_MAX_VARIANTS; i++) {
        assert_ok(tailrace_memcpy(address_in(device), data + i, bytes));
        assert_ok(tailrace_memcpy(found, address_in(device), bytes));
        assert_same(found, data + i, bytes);
    }
    const tr_tuner *down = tr_tuner_find(0, TR_TUNE_DOWNLOAD, bytes);
    assert_true(down->rates[0] > 0 && down->rates[1] > 0);
    tailrace_buffer_destroy(device);
    free(data);
    free(found);
}

int main(void)
{
    setenv("TAILRACE_THREADS", "8", 1); /* the fewest that have every variant */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_fastest_variant_is_found_and_followed_when_the_host_changes),
        cmocka_unit_test(a_copy_that_began_in_an_earlier_trial_does_not_count),
        cmocka_unit_test(real_copies_try_every_variant_and_each_is_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

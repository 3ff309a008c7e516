/* Percentiles from the histogram, against those of the sorted values. */
#include "frames/latency.h"
#include "support/support.h"

#define VALUES 1000

static tr_latencies latencies;

TEST(percentiles_err_upwards_by_under_one_percent)
{
    uint64_t random = 1;
    for (unsigned bits = 1; bits <= 33; bits += 4) {
        uint64_t sorted[VALUES];
        memset(&latencies, 0, sizeof latencies);
        for (size_t i = 0; i < VALUES; i++) {
            sorted[i] = (i ? sorted[i - 1] : 0) + (random_next(&random) >> (64 - bits));
            tr_latencies_add(&latencies, sorted[i]);
        }
        for (unsigned percent = 1; percent <= 100; percent++) {
            const size_t rank = percent * VALUES / 100;
            const double exact = (double)sorted[rank - 1] / 1e9;
            const double found = tr_latencies_percentile(&latencies, percent);
            assert_true(found >= exact && found <= exact * (percent < 100 ? 1.01 : 1));
        }
    }
}

TEST(none_and_endless_ones_are_counted_safely)
{
    memset(&latencies, 0, sizeof latencies);
    assert_true(tr_latencies_percentile(&latencies, 99) == 0);
    tr_latencies_add(&latencies, 0);
    tr_latencies_add(&latencies, UINT64_MAX);
    assert_true(tr_latencies_percentile(&latencies, 50) == 0);
    assert_true(tr_latencies_percentile(&latencies, 99) == (double)UINT64_MAX / 1e9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(percentiles_err_upwards_by_under_one_percent),
        cmocka_unit_test(none_and_endless_ones_are_counted_safely),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

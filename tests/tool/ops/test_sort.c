/* The sort's kernel against qsort, on whichever back end is present. */
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "support/support.h"
#include "tool/ops/sort_kernel.h"

#define SKIPPED 77
#define HUGE_COUNT (((size_t)1 << 32) + 4099)

/* Past the twin's insertion sort and its one thread, and past CUB's single tile. */
static const size_t counts[] = {1, 2, 25, 1000, 70001};

/* NaN last, and -0.0 before 0.0. */
static int compare_floats(double a, double b)
{
    if (isnan(a) || isnan(b))
        return !!isnan(a) - !!isnan(b);
    return a == b ? !!signbit(b) - !!signbit(a) : (a > b) - (a < b);
}

#define COMPARE_INTEGERS(a, b) (((a) > (b)) - ((a) < (b)))
#define DEFINE_ORDER(type, compare)                                                                \
    static int order_##type(const void *a, const void *b)                                          \
    {                                                                                              \
        return compare(*(const type *)a, *(const type *)b);                                        \
    }

DEFINE_ORDER(uint8_t, COMPARE_INTEGERS)
DEFINE_ORDER(int16_t, COMPARE_INTEGERS)
DEFINE_ORDER(int32_t, COMPARE_INTEGERS)
DEFINE_ORDER(uint64_t, COMPARE_INTEGERS)
DEFINE_ORDER(float, compare_floats)
DEFINE_ORDER(double, compare_floats)

typedef struct element {
    char kind;
    size_t bytes;
    int (*order)(const void *, const void *);
} element;

static const element elements[] = {
    {'u', 1, order_uint8_t},  {'i', 2, order_int16_t}, {'i', 4, order_int32_t},
    {'u', 8, order_uint64_t}, {'f', 4, order_float},   {'f', 8, order_double},
};

static void open_kernel(tr_sort_kernel *kernel, element type, size_t count, size_t budget)
{
    tr_sort_codec codec;
    assert_ok(tr_sort_codec_find(type.kind, type.bytes, false, &codec));
    assert_ok(tr_sort_kernel_open(kernel, codec, count, budget));
}

static void check_sort(tr_sort_kernel *kernel, element type, size_t count, unsigned char mask)
{
    const size_t bytes = count * type.bytes;
    char *expected = random_bytes(bytes, count);
    char *found = random_bytes(bytes, 0);
    for (size_t i = 0; i < bytes; i++)
        expected[i] = (char)(expected[i] & mask);
    assert_ok(tailrace_memcpy(tr_sort_kernel_key(kernel, 0), expected, bytes));
    for (tr_sort_step step = TR_SORT_ENCODE; step <= TR_SORT_DECODE; step++)
        assert_ok(tr_sort_kernel_enqueue(kernel, step, count));
    assert_ok(tailrace_memcpy(found, tr_sort_kernel_key(kernel, 0), bytes));

    qsort(expected, count, type.bytes, type.order);
    for (size_t at = 0; at < bytes; at += type.bytes) {
        if (type.order(found + at, expected + at) != 0)
            fail_msg("%zu of %c%zu: byte %zu is wrong", count, type.kind, type.bytes, at);
    }
    free(found);
    free(expected);
}

/* The masks give random bits, few values with both zeros among them, and one value. */
TEST(any_count_up_to_the_capacity_is_sorted)
{
    const unsigned char masks[] = {0xff, 0x80, 0};
    for (size_t type = 0; type < TR_COUNT_OF(elements); type++) {
        tr_sort_kernel kernel;
        open_kernel(&kernel, elements[type], counts[TR_COUNT_OF(counts) - 1], TR_GIB);
        for (size_t count = 0; count < TR_COUNT_OF(counts); count++) {
            for (size_t mask = 0; mask < TR_COUNT_OF(masks); mask++)
                check_sort(&kernel, elements[type], counts[count], masks[mask]);
        }
        tr_sort_kernel_close(&kernel);
    }
}

TEST(a_budget_is_kept_and_mostly_used)
{
    const size_t budget = 200 * TR_KIB;
    for (size_t type = 0; type < TR_COUNT_OF(elements); type++) {
        tr_sort_kernel kernel;
        open_kernel(&kernel, elements[type], SIZE_MAX, budget);
        assert_in_range(kernel.memory_bytes, budget / 2, budget);
        check_sort(&kernel, elements[type], kernel.capacity, 0xff);
        tr_sort_kernel_close(&kernel);
    }
}

/* A few are sorted as wider keys on a GPU, unless there is room for many. */
TEST(narrow_keys_are_sorted_in_a_large_block_too)
{
    for (size_t type = 0; elements[type].bytes < 4; type++) {
        tr_sort_kernel kernel;
        open_kernel(&kernel, elements[type], 16 * TR_MIB, TR_GIB);
        check_sort(&kernel, elements[type], 70001, 0xff);
        tr_sort_kernel_close(&kernel);
    }
}

static void count_ordered(void *listener, size_t bytes)
{
    atomic_size_t *parts_and_bytes = listener;
    parts_and_bytes[0]++;
    parts_and_bytes[1] += bytes;
}

TEST(the_twin_tells_of_every_key_once_as_it_goes)
{
    if (current_device().backend != TAILRACE_BACKEND_HOST)
        skip();
    const unsigned char masks[] = {0xff, 0x80, 0};
    const size_t least_parts[] = {100, 2, 1};
    const element type = {'u', 8, order_uint64_t};
    tr_sort_kernel kernel;
    open_kernel(&kernel, type, 70001, TR_GIB);
    for (size_t mask = 0; mask < TR_COUNT_OF(masks); mask++) {
        atomic_size_t told[2] = {0, 0};
        kernel.argument.on_ordered = count_ordered;
        kernel.argument.listener = told;
        check_sort(&kernel, type, kernel.capacity, masks[mask]);
        assert_in_range(told[0], least_parts[mask], kernel.capacity);
        assert_int_equal(told[1], kernel.capacity * type.bytes);
    }
    tr_sort_kernel_close(&kernel);
}

/* The least key starts last, and the greatest first. */
TEST(counts_reach_past_32_bits)
{
    const int8_t ends[] = {INT8_MIN, 0, 0, INT8_MAX};
    int8_t found[4];
    tr_sort_kernel kernel;
    open_kernel(&kernel, (element){'i', 1, NULL}, HUGE_COUNT, 3 * HUGE_COUNT);
    assert_int_equal(kernel.capacity, HUGE_COUNT);
    char *keys = tr_sort_kernel_key(&kernel, 0);
    assert_ok(tailrace_memset_3d(&(tailrace_window){.address = keys}, 0, 1,
                                 (tailrace_extent){HUGE_COUNT, 1, 1}));
    assert_ok(tailrace_memcpy(keys, &ends[3], 1));
    assert_ok(tailrace_memcpy(keys + HUGE_COUNT - 1, &ends[0], 1));
    for (tr_sort_step step = TR_SORT_ENCODE; step <= TR_SORT_DECODE; step++)
        assert_ok(tr_sort_kernel_enqueue(&kernel, step, HUGE_COUNT));
    assert_ok(tailrace_memcpy(found, keys, 2));
    assert_ok(tailrace_memcpy(found + 2, keys + HUGE_COUNT - 2, 2));
    assert_same(found, ends, sizeof ends);
    tr_sort_kernel_close(&kernel);
}

static int run_huge_tests(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(counts_reach_past_32_bits)};
    return current_device().memory_bytes < 4 * HUGE_COUNT
               ? SKIPPED
               : cmocka_run_group_tests(tests, NULL, NULL);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_count_up_to_the_capacity_is_sorted),
        cmocka_unit_test(a_budget_is_kept_and_mostly_used),
        cmocka_unit_test(narrow_keys_are_sorted_in_a_large_block_too),
        cmocka_unit_test(the_twin_tells_of_every_key_once_as_it_goes),
    };
    use_a_team();
    if (argc > 1 && strcmp(argv[1], "--huge") == 0)
        return run_huge_tests();
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Copies that convert. tests/transform checks the values; this checks where each element goes. */
#include <stdlib.h>

#include "support/kernels.h"
#include "transform/convert.h"

#define RANK 3
#define MARGIN 64

static const tailrace_memory_kind kinds[] = {TAILRACE_MEMORY_PAGEABLE, TAILRACE_MEMORY_DEVICE,
                                             TAILRACE_MEMORY_DEVICE, TAILRACE_MEMORY_PINNED};

static size_t size_of(tailrace_dtype dtype)
{
    return tailrace_dtype_bits(dtype) / 8;
}

/* An array in memory of some kind, and a model of all of that memory. */
typedef struct array {
    tailrace_buffer *buffer;
    size_t bytes;
    char *model;
    size_t origin;
    ptrdiff_t strides[RANK];
} array;

static array lay_out(tailrace_dtype dtype, const size_t *shape, bool strided, uint64_t *seed)
{
    array made = {.origin = MARGIN + random_next(seed) % 2 * (random_next(seed) % 16)};
    size_t stride = size_of(dtype);
    const size_t first = strided ? random_next(seed) % RANK : 0;
    for (size_t i = RANK; i-- > 0;) {
        const size_t axis = (first + i) % RANK;
        stride += strided && random_next(seed) % 3 == 0 ? random_next(seed) % 9 : 0;
        const bool backwards = strided && random_next(seed) % 4 == 0;
        made.strides[axis] = backwards ? -(ptrdiff_t)stride : (ptrdiff_t)stride;
        made.origin += backwards ? (shape[axis] - 1) * stride : 0;
        stride *= shape[axis];
    }
    made.bytes = stride + 2 * MARGIN + 16;
    made.model = random_bytes(made.bytes, random_next(seed));
    made.buffer = new_buffer(kinds[random_next(seed) % TR_COUNT_OF(kinds)], made.bytes);
    return made;
}

static char *element(const array *a, const size_t *shape, size_t index)
{
    ptrdiff_t at = (ptrdiff_t)a->origin;
    for (size_t i = RANK; i-- > 0; index /= shape[i])
        at += (ptrdiff_t)(index % shape[i]) * a->strides[i];
    return a->model + at;
}

static void check_and_free(array done)
{
    char *found = malloc(done.bytes);
    assert_ok(tailrace_memcpy(found, address_in(done.buffer), done.bytes));
    assert_same(found, done.model, done.bytes);
    tailrace_buffer_destroy(done.buffer);
    free(done.model);
    free(found);
}

static tr_conversion any_conversion(uint64_t *seed)
{
    for (;;) {
        const tr_conversion conversion = {random_next(seed) % (TAILRACE_DTYPE_BFLOAT16 + 1),
                                          1 + random_next(seed) % TAILRACE_DTYPE_BFLOAT16};
        if (tr_conversion_is_offered(conversion) ||
            (conversion.to == conversion.from && *seed % 4 == 0))
            return conversion;
    }
}

typedef struct trial {
    size_t shape[RANK];
    array dst, src;
} trial;

/* Each float is made from a small integer, since the CPU and the GPU may give different NaNs. */
static tailrace_convert_range set_up(trial *t, tr_conversion conversion, bool strided,
                                     uint64_t *seed)
{
    const size_t count = t->shape[0] * t->shape[1] * t->shape[2];
    t->dst = lay_out(conversion.to, t->shape, strided && random_next(seed) % 3, seed);
    t->src = lay_out(conversion.from, t->shape, strided && random_next(seed) % 3, seed);
    assert_ok(tailrace_memcpy(address_in(t->dst.buffer), t->dst.model, t->dst.bytes));
    const tr_conversion make = {conversion.from, conversion.from == TAILRACE_DTYPE_INT64
                                                     ? TAILRACE_DTYPE_INT32
                                                     : TAILRACE_DTYPE_INT16};
    for (size_t i = 0; i < count; i++) {
        char *src = element(&t->src, t->shape, i);
        char *dst = element(&t->dst, t->shape, i);
        if (tr_conversion_is_offered(make))
            assert_ok(tr_convert(make, src, &(uint64_t){random_next(seed)}, 1, false));
        if (conversion.to == conversion.from)
            memcpy(dst, src, size_of(conversion.to));
        else
            assert_ok(tr_convert(conversion, dst, src, 1, false));
    }
    assert_ok(tailrace_memcpy(address_in(t->src.buffer), t->src.model, t->src.bytes));
    return (tailrace_convert_range){sizeof(tailrace_convert_range),
                                    address_in(t->dst.buffer) + t->dst.origin,
                                    address_in(t->src.buffer) + t->src.origin,
                                    conversion.to,
                                    conversion.from,
                                    RANK,
                                    t->shape,
                                    t->dst.strides,
                                    t->src.strides};
}

static bool note_progress(size_t done, size_t count, void *left)
{
    *(size_t *)left = count - done;
    return true;
}

TEST(batches_of_any_types_kinds_and_strides_arrive_exactly)
{
    enum {
        MOST = 6
    };
    warm_up_ring();
    for (uint64_t round = 0, seed = 1; round < 60; round++) {
        trial trials[MOST];
        tailrace_convert_range ranges[MOST];
        const size_t count = 1 + random_next(&seed) % MOST;
        for (size_t i = 0; i < count; i++) {
            for (size_t axis = 0; axis < RANK; axis++)
                trials[i].shape[axis] = 1 + random_next(&seed) % (round % 10 == 0 ? 70 : 12);
            ranges[i] = set_up(&trials[i], any_conversion(&seed), round % 3 != 0, &seed);
        }
        size_t left = 1;
        const tailrace_batch_options options = {sizeof options, .progress = note_progress,
                                                .user = &left};
        assert_ok(tailrace_memcpy_convert(ranges, count, &options));
        assert_int_equal(left, 0);
        for (size_t i = 0; i < count; i++) {
            check_and_free(trials[i].dst);
            check_and_free(trials[i].src);
        }
    }
}

static tailrace_status convert(void *dst, tailrace_dtype to, const void *src, tailrace_dtype from,
                               size_t count)
{
    const tailrace_convert_range range = {sizeof range, dst, src, to, from, 1, .shape = &count};
    return tailrace_memcpy_convert(&range, 1, NULL);
}

/* Up, across and down, widening and narrowing in turn, past the sizes of a piece and a temporary.
 */
TEST(a_large_array_crosses_in_its_narrower_type)
{
    const size_t count = 7 * TR_MIB + 3;
    warm_up_ring();
    int16_t *sent = (int16_t *)random_bytes(count * sizeof *sent, 1);
    double *received = malloc(count * sizeof *received);
    tailrace_buffer *first = new_buffer(TAILRACE_MEMORY_DEVICE, 2 * count * sizeof(float));
    tailrace_buffer *second = new_buffer(TAILRACE_MEMORY_DEVICE, count * sizeof(double));
    const uint64_t before = bytes_by_route(TAILRACE_ROUTE_STAGED);

    tailrace_convert_range range = {sizeof range,
                                    address_in(first),
                                    sent,
                                    TAILRACE_DTYPE_FLOAT32,
                                    TAILRACE_DTYPE_INT16,
                                    1,
                                    &count,
                                    .dst_strides = &(ptrdiff_t){8}};
    assert_ok(tailrace_memcpy_convert(&range, 1, NULL));
    range = (tailrace_convert_range){sizeof range,
                                     address_in(second),
                                     address_in(first),
                                     TAILRACE_DTYPE_FLOAT64,
                                     TAILRACE_DTYPE_FLOAT32,
                                     1,
                                     &count,
                                     .src_strides = &(ptrdiff_t){8}};
    assert_ok(tailrace_memcpy_convert(&range, 1, NULL));
    assert_ok(convert(received, TAILRACE_DTYPE_FLOAT32, address_in(second), TAILRACE_DTYPE_FLOAT64,
                      count));
    assert_ok(convert(address_in(first), TAILRACE_DTYPE_FLOAT64, received, TAILRACE_DTYPE_FLOAT32,
                      count));
    if (device_stages())
        assert_int_equal(bytes_by_route(TAILRACE_ROUTE_STAGED) - before, count * (2 + 4 + 4));
    assert_ok(tailrace_memcpy(received, address_in(first), count * sizeof *received));
    for (size_t i = 0; i < count; i++) {
        if (received[i] != sent[i])
            fail_msg("element %zu is %g, not %d", i, received[i], sent[i]);
    }
    tailrace_buffer_destroy(second);
    tailrace_buffer_destroy(first);
    free(received);
    free(sent);
}

TEST(an_int64_that_does_not_fit_is_named_wherever_it_lies)
{
    const int64_t values[] = {INT32_MIN, INT32_MAX, (int64_t)INT32_MAX + 1, 0};
    for (size_t i = 0; i < 4; i++) {
        tailrace_buffer *src = new_buffer(kinds[i % 2], sizeof values);
        tailrace_buffer *dst = new_buffer(kinds[i / 2], sizeof values);
        assert_ok(tailrace_memcpy(address_in(src), values, sizeof values));
        assert_fails(convert(address_in(dst), TAILRACE_DTYPE_INT32, address_in(src),
                             TAILRACE_DTYPE_INT64, 4),
                     TAILRACE_ERROR_INVALID_ARGUMENT, "2147483648");
        assert_ok(convert(address_in(dst), TAILRACE_DTYPE_INT32, address_in(src),
                          TAILRACE_DTYPE_INT64, 2));
        tailrace_buffer_destroy(dst);
        tailrace_buffer_destroy(src);
    }
}

TEST(a_conversion_follows_its_stream)
{
    enum {
        WORDS = 1000
    };
    tailrace_buffer *device = new_buffer(TAILRACE_MEMORY_DEVICE, WORDS * sizeof(int32_t));
    int64_t received[WORDS] = {0};
    assert_ok(tailrace_memcpy(address_in(device), received, WORDS * sizeof(int32_t)));
    gate *held = gate_create();
    gate_shut(held, NULL);
    enqueue_step(address_in(device), WORDS, 5, NULL);
    gate_open_soon(held);
    assert_ok(
        convert(received, TAILRACE_DTYPE_INT64, address_in(device), TAILRACE_DTYPE_INT32, WORDS));
    assert_int_equal(received[WORDS - 1], 5);
    gate_destroy(held);
    tailrace_buffer_destroy(device);
}

TEST(bad_ranges_are_refused_before_a_byte_moves)
{
    const tailrace_status invalid = TAILRACE_ERROR_INVALID_ARGUMENT;
    float floats[8] = {1};
    double doubles[8] = {0};
    const size_t count = 4;
    tailrace_convert_range ranges[] = {
        {sizeof *ranges, doubles, floats, TAILRACE_DTYPE_FLOAT64, TAILRACE_DTYPE_FLOAT32, 1,
         .shape = &count},
        {sizeof *ranges, doubles + 4, floats, TAILRACE_DTYPE_INT32, TAILRACE_DTYPE_FLOAT32, 1,
         .shape = &count},
    };
    assert_fails(tailrace_memcpy_convert(ranges, 2, NULL), TAILRACE_ERROR_UNSUPPORTED,
                 "range 1: there is no conversion from float32 to int32");
    assert_true(doubles[0] == 0);
    ranges[0].dst_strides = &(ptrdiff_t){4};
    assert_fails(tailrace_memcpy_convert(ranges, 1, NULL), invalid, "elements overlap");
    assert_fails(convert(floats, TAILRACE_DTYPE_FLOAT64, floats + 3, TAILRACE_DTYPE_FLOAT32, 2),
                 invalid, "overlaps");
    assert_fails(
        convert(doubles, TAILRACE_DTYPE_FLOAT64, floats, TAILRACE_DTYPE_UINT8, SIZE_MAX / 4),
        invalid, "overflows");
    assert_fails(convert(doubles, 99, floats, TAILRACE_DTYPE_UINT8, 1), invalid, "99 is no dtype");
    assert_fails(convert(NULL, TAILRACE_DTYPE_FLOAT64, floats, TAILRACE_DTYPE_UINT8, 1), invalid,
                 "NULL");
    assert_ok(convert(NULL, TAILRACE_DTYPE_FLOAT64, NULL, TAILRACE_DTYPE_UINT8, 0));
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(batches_of_any_types_kinds_and_strides_arrive_exactly),
        cmocka_unit_test(a_large_array_crosses_in_its_narrower_type),
        cmocka_unit_test(an_int64_that_does_not_fit_is_named_wherever_it_lies),
        cmocka_unit_test(a_conversion_follows_its_stream),
        cmocka_unit_test(bad_ranges_are_refused_before_a_byte_moves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

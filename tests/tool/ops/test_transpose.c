/* The transpose against a plain loop, on whichever back end is present. */
#include <stdlib.h>

#include "support/support.h"
#include "tool/ops/transpose.h"

#define GUARD_BYTES ((size_t)256)
#define GUARD_VALUE 0x5a
#define SKIPPED 77

static const size_t element_sizes[] = {1, 2, 4, 8, 16};

/* Each is also run the other way round. Squares have a side of 32, 64 or 128, and strips a width
 * of up to 16; small elements take another path where rows are not aligned to words. */
static const size_t extents[][2] = {
    {1, 1},    {1, 9001}, {2, 4099},  {3, 2817},  {12, 700},  {16, 16},   {16, 1025}, {17, 17},
    {17, 300}, {31, 33},  {128, 128}, {129, 257}, {130, 258}, {131, 256}, {260, 388},
};

static char *fresh_bytes(size_t bytes)
{
    static uint64_t seed;
    return random_bytes(bytes, ++seed);
}

static size_t bytes_of(tr_transpose_shape shape)
{
    return shape.rows * shape.columns * shape.element_bytes;
}

static void assert_transposed(tr_transpose_shape shape, const char *dst, const char *src)
{
    const size_t size = shape.element_bytes;
    for (size_t row = 0; row < shape.rows; row++) {
        for (size_t column = 0; column < shape.columns; column++) {
            if (memcmp(dst + (column * shape.rows + row) * size,
                       src + (row * shape.columns + column) * size, size) != 0)
                fail_msg("%zu x %zu of %zu bytes: element (%zu, %zu) is wrong", shape.rows,
                         shape.columns, size, row, column);
        }
    }
}

static void for_each_shape(void (*check)(tr_transpose_shape shape))
{
    for (size_t size = 0; size < TR_COUNT_OF(element_sizes); size++) {
        for (size_t i = 0; i < TR_COUNT_OF(extents); i++) {
            check((tr_transpose_shape){extents[i][0], extents[i][1], element_sizes[size]});
            if (extents[i][0] != extents[i][1])
                check((tr_transpose_shape){extents[i][1], extents[i][0], element_sizes[size]});
        }
    }
}

/* The source ends with its allocation, so that a memory checker sees any read past it. */
static void check_kernel_at(tr_transpose_shape shape, size_t src_offset, size_t dst_offset)
{
    const size_t bytes = bytes_of(shape);
    const size_t padded = dst_offset + bytes + GUARD_BYTES;
    char *src = fresh_bytes(bytes);
    char *dst = memset(fresh_bytes(padded), GUARD_VALUE, padded);
    tailrace_buffer *src_buffer = new_buffer(TAILRACE_MEMORY_DEVICE, src_offset + bytes);
    tailrace_buffer *dst_buffer = new_buffer(TAILRACE_MEMORY_DEVICE, padded);
    char *device_src = tailrace_buffer_device_address(src_buffer);
    char *device_dst = tailrace_buffer_device_address(dst_buffer);
    tailrace_stream *stream = new_stream(false);
    tr_transpose_kernel *kernel = NULL;
    assert_ok(tr_transpose_kernel_create(shape, &kernel));

    assert_ok(tailrace_memcpy(device_src + src_offset, src, bytes));
    assert_ok(tailrace_memcpy(device_dst, dst, padded));
    assert_ok(tr_transpose_kernel_enqueue(kernel, device_dst + dst_offset, device_src + src_offset,
                                          stream));
    assert_ok(tailrace_memcpy(dst, device_dst, padded));

    assert_transposed(shape, dst + dst_offset, src);
    for (size_t i = 0; i < GUARD_BYTES; i++) {
        assert_int_equal(dst[dst_offset - 1 - i], GUARD_VALUE);
        assert_int_equal(dst[dst_offset + bytes + i], GUARD_VALUE);
    }
    tr_transpose_kernel_destroy(kernel);
    tailrace_stream_destroy(stream);
    tailrace_buffer_destroy(dst_buffer);
    tailrace_buffer_destroy(src_buffer);
    free(dst);
    free(src);
}

static void check_kernel(tr_transpose_shape shape)
{
    check_kernel_at(shape, 0, GUARD_BYTES);
    if (shape.element_bytes < sizeof(uint32_t))
        check_kernel_at(shape, shape.element_bytes, GUARD_BYTES + 3 * shape.element_bytes);
}

TEST(kernel_writes_the_transpose_and_nothing_else)
{
    for_each_shape(check_kernel);
}

/* Twice, on fresh data, in a quarter of the matrix's size. */
static void check_schedule(tr_transpose_shape shape, tailrace_schedule schedule,
                           tailrace_memory_kind kind)
{
    const size_t bytes = bytes_of(shape);
    tailrace_buffer *buffer = new_buffer(kind, 2 * bytes);
    char *src = tailrace_buffer_host_address(buffer);
    char *dst = src + bytes;
    tr_transpose *transpose = NULL;
    assert_ok(tr_transpose_create(shape, schedule, bytes / 4, &transpose));
    for (uint64_t seed = 0; seed < 2; seed++) {
        random_fill(src, 2 * bytes, seed);
        assert_ok(tr_transpose_run(transpose, dst, src));
        assert_transposed(shape, dst, src);
    }
    assert_true(tr_transpose_report(transpose).memory_bytes <= bytes / 4);
    tr_transpose_destroy(transpose);
    tailrace_buffer_destroy(buffer);
}

TEST(each_schedule_gives_the_transpose_band_by_band)
{
    static const size_t shapes[][2] = {{301, 131}, {131, 302}, {9003, 3}, {3, 9003}};
    size_t turn = 0;
    for (tailrace_schedule schedule = 0; schedule < TAILRACE_SCHEDULE_MANAGED; schedule++) {
        for (size_t i = 0; i < TR_COUNT_OF(shapes); i++, turn++) {
            const size_t size = element_sizes[turn % TR_COUNT_OF(element_sizes)];
            check_schedule((tr_transpose_shape){shapes[i][0], shapes[i][1], size}, schedule,
                           turn % 3 ? TAILRACE_MEMORY_PINNED : TAILRACE_MEMORY_PAGEABLE);
        }
    }
}

TEST(an_empty_matrix_touches_nothing)
{
    tr_transpose *transpose = NULL;
    assert_ok(tr_transpose_create((tr_transpose_shape){0, SIZE_MAX, 4}, TAILRACE_SCHEDULE_AUTO, 0,
                                  &transpose));
    assert_ok(tr_transpose_run(transpose, NULL, NULL));
    tr_transpose_destroy(transpose);
}

TEST(bad_requests_are_refused)
{
    static const struct {
        tr_transpose_shape shape;
        const char *cause;
    } requests[] = {
        {{2, 2, 0}, "elements of 0 bytes"},
        {{2, 2, 3}, "elements of 3 bytes"},
        {{(size_t)1 << 32, (size_t)1 << 32, 1}, "overflows"},
        {{(size_t)1 << 30, (size_t)1 << 30, 16}, "overflows"},
        {{(size_t)1 << 25, (size_t)1 << 25, 4}, "past the limit"},
    };
    tr_transpose_kernel *kernel = NULL;
    for (size_t i = 0; i < TR_COUNT_OF(requests); i++) {
        assert_int_not_equal(tr_transpose_kernel_create(requests[i].shape, &kernel), TAILRACE_OK);
        assert_non_null(strstr(tailrace_last_error(), requests[i].cause));
    }

    tailrace_buffer *buffer = new_buffer(TAILRACE_MEMORY_DEVICE, 256);
    char *address = tailrace_buffer_device_address(buffer);
    assert_ok(tr_transpose_kernel_create((tr_transpose_shape){2, 2, 16}, &kernel));
    assert_fails(tr_transpose_kernel_enqueue(kernel, address + 136, address, NULL),
                 TAILRACE_ERROR_INVALID_ARGUMENT, "aligned");
    tr_transpose_kernel_destroy(kernel);
    tailrace_buffer_destroy(buffer);
}

#define HUGE_BYTES (4 * TR_GIB + 64 * TR_MIB)

/* Follows marked elements, the last among them, so that the host need not hold the matrix. */
static void check_marks(tr_transpose_shape shape, char *dst, char *src)
{
    enum {
        MARKS = 200
    };
    char *marks = fresh_bytes(MARKS);
    const size_t last = bytes_of(shape) - 1;
    const size_t step = last / MARKS;
    tr_transpose_kernel *kernel = NULL;
    assert_ok(tr_transpose_kernel_create(shape, &kernel));
    for (size_t i = 0; i < MARKS; i++)
        assert_ok(tailrace_memcpy(src + last - i * step, &marks[i], 1));
    assert_ok(tr_transpose_kernel_enqueue(kernel, dst, src, NULL));
    for (size_t i = 0; i < MARKS; i++) {
        const size_t row = (last - i * step) / shape.columns;
        const size_t column = (last - i * step) % shape.columns;
        char found = 0;
        assert_ok(tailrace_memcpy(&found, dst + column * shape.rows + row, 1));
        assert_int_equal(found, marks[i]);
    }
    tr_transpose_kernel_destroy(kernel);
    free(marks);
}

TEST(offsets_reach_past_32_bits)
{
    const size_t shapes[][2] = {
        {66001, 66003}, {1, HUGE_BYTES}, {HUGE_BYTES, 1}, {3, HUGE_BYTES / 3}, {HUGE_BYTES / 3, 3},
    };
    tailrace_buffer *src = new_buffer(TAILRACE_MEMORY_DEVICE, HUGE_BYTES);
    tailrace_buffer *dst = new_buffer(TAILRACE_MEMORY_DEVICE, HUGE_BYTES);
    for (size_t i = 0; i < TR_COUNT_OF(shapes); i++)
        check_marks((tr_transpose_shape){shapes[i][0], shapes[i][1], 1},
                    tailrace_buffer_device_address(dst), tailrace_buffer_device_address(src));
    tailrace_buffer_destroy(dst);
    tailrace_buffer_destroy(src);
}

static int run_huge_tests(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(offsets_reach_past_32_bits)};
    tailrace_device_info device = {.struct_size = sizeof device};
    if (tailrace_device_describe(0, &device) == TAILRACE_OK && device.memory_bytes < 3 * HUGE_BYTES)
        return SKIPPED;
    return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernel_writes_the_transpose_and_nothing_else),
        cmocka_unit_test(each_schedule_gives_the_transpose_band_by_band),
        cmocka_unit_test(an_empty_matrix_touches_nothing),
        cmocka_unit_test(bad_requests_are_refused),
    };
    if (argc > 1 && strcmp(argv[1], "--huge") == 0)
        return run_huge_tests();
    return cmocka_run_group_tests(tests, NULL, NULL);
}

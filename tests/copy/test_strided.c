/* Strided copies and fills against plain loops, with every byte outside the window checked too. */
#include <stdlib.h>

#include "support/support.h"

#define ARENA (3 * TR_MIB)

static const tailrace_memory_kind kinds[] = {TAILRACE_MEMORY_PAGEABLE, TAILRACE_MEMORY_PINNED,
                                             TAILRACE_MEMORY_DEVICE};

/* A window, with what its buffer should hold. */
typedef struct side {
    tailrace_window window;
    char *model;
    size_t bytes;
} side;

/* Half of the time there is no gap, so that each dimension is sometimes dense. */
static size_t random_gap(uint64_t *seed, size_t most, size_t unit)
{
    return random_next(seed) % 2 * (random_next(seed) % most) * unit;
}

static side random_side(const tailrace_buffer *buffer, tailrace_extent extent, size_t unit,
                        uint64_t *seed)
{
    tailrace_window window = {.buffer = buffer,
                              .x = random_gap(seed, 30, unit),
                              .y = random_next(seed) % 2,
                              .z = extent.planes > 4};
    window.pitch = extent.width + random_gap(seed, tr_min(extent.width / unit + 1, 50), unit);
    window.plane_pitch =
        extent.rows * window.pitch + random_gap(seed, 2, window.pitch) + random_gap(seed, 9, unit);
    size_t bytes =
        window.x + window.y * window.pitch + (window.z + extent.planes) * window.plane_pitch + 64;
    side made = {window, random_bytes(bytes, random_next(seed)), bytes};
    assert_ok(tailrace_memcpy(address_in(buffer), made.model, bytes));
    return made;
}

static char *model_row(const side *any, size_t y, size_t z)
{
    const tailrace_window *w = &any->window;
    return any->model + (w->z + z) * w->plane_pitch + (w->y + y) * w->pitch + w->x;
}

static void check_and_free(const side *any)
{
    char *found = malloc(any->bytes);
    assert_ok(tailrace_memcpy(found, address_in(any->window.buffer), any->bytes));
    assert_same(found, any->model, any->bytes);
    free(found);
    free(any->model);
}

static void check_copy(tailrace_buffer *to, tailrace_buffer *from, tailrace_extent extent,
                       tailrace_stream *stream, uint64_t *seed)
{
    side dst = random_side(to, extent, 1, seed);
    side src = random_side(from, extent, 1, seed);
    assert_ok(stream ? tailrace_memcpy_3d_async(&dst.window, &src.window, extent, stream)
                     : tailrace_memcpy_3d(&dst.window, &src.window, extent));
    for (size_t row = 0; row < extent.rows * extent.planes; row++)
        memcpy(model_row(&dst, row % extent.rows, row / extent.rows),
               model_row(&src, row % extent.rows, row / extent.rows), extent.width);
    check_and_free(&dst);
    free(src.model);
}

/* Small ones for the driver, and others whose blocks end inside rows and planes. */
static const tailrace_extent extents[] = {
    {1, 1, 1},     {7, 5, 3},      {16, 1, 9},    {64, 5000, 1},
    {3, 700, 130}, {1001, 33, 11}, {4096, 80, 1}, {150004, 2, 2},
};

TEST(any_two_kinds_with_any_pitches)
{
    uint64_t seed = 1;
    tailrace_stream *stream = new_stream(false);
    uint64_t staged = bytes_by_route(TAILRACE_ROUTE_STAGED);
    for (size_t pair = 0; pair < 9; pair++) {
        tailrace_buffer *dst = new_buffer(kinds[pair / 3], ARENA);
        tailrace_buffer *src = new_buffer(kinds[pair % 3], ARENA);
        for (size_t i = 0; i < 2 * TR_COUNT_OF(extents); i++)
            check_copy(dst, src, extents[i / 2], i % 2 ? stream : NULL, &seed);
        tailrace_buffer_destroy(dst);
        tailrace_buffer_destroy(src);
    }
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_STAGED) > staged, device_stages());
    tailrace_stream_destroy(stream);
}

TEST(a_window_wraps_round_the_ring)
{
    const tailrace_extent extent = {3001, 1777, 7};
    uint64_t seed = 2;
    tailrace_buffer *host = new_buffer(TAILRACE_MEMORY_PAGEABLE, 44 * TR_MIB);
    tailrace_buffer *device = new_buffer(TAILRACE_MEMORY_DEVICE, 44 * TR_MIB);
    check_copy(device, host, extent, NULL, &seed);
    check_copy(host, device, extent, NULL, &seed);
    tailrace_buffer_destroy(host);
    tailrace_buffer_destroy(device);
}

TEST(fills_of_each_element_in_each_kind)
{
    uint64_t seed = 3;
    for (size_t k = 0; k < TR_COUNT_OF(kinds); k++) {
        tailrace_buffer *buffer = new_buffer(kinds[k], ARENA);
        for (size_t i = 0; i < 3 * TR_COUNT_OF(extents); i++) {
            size_t element = (size_t)1 << i % 3;
            uint32_t value = (uint32_t)(random_next(&seed) >> (64 - 8 * element));
            tailrace_extent extent = extents[i / 3];
            extent.width = tr_round_up(extent.width, element);
            side dst = random_side(buffer, extent, element, &seed);
            assert_ok(tailrace_memset_3d(&dst.window, value, element, extent));
            for (size_t row = 0; row < extent.rows * extent.planes; row++) {
                for (size_t x = 0; x < extent.width; x += element)
                    memcpy(model_row(&dst, row % extent.rows, row / extent.rows) + x, &value,
                           element);
            }
            check_and_free(&dst);
        }
        tailrace_buffer_destroy(buffer);
    }
}

static tailrace_buffer *new_volume(void)
{
    tailrace_buffer_options options = {.struct_size = sizeof options,
                                       .bytes = 100,
                                       .rows = 4,
                                       .planes = 3,
                                       .kind = TAILRACE_MEMORY_PITCHED};
    tailrace_buffer *volume = NULL;
    assert_ok(tailrace_buffer_create(&options, &volume));
    return volume;
}

TEST(a_pitched_buffer_brings_its_pitches_and_the_2d_call_agrees)
{
    char dense[3][4][100];
    char found[4][7];
    random_fill(dense, sizeof dense, 4);
    tailrace_buffer *volume = new_volume();
    assert_ok(tailrace_memcpy_3d(&(tailrace_window){.buffer = volume},
                                 &(tailrace_window){.address = dense},
                                 (tailrace_extent){100, 4, 3}));
    const char *plane = address_in(volume) + 2 * describe(volume).plane_pitch;
    assert_ok(tailrace_memcpy_2d(found, 7, plane + 50, describe(volume).pitch, 7, 2));
    assert_ok(tailrace_memcpy_2d_async(found[2], 7, plane + 50 + 2 * describe(volume).pitch,
                                       describe(volume).pitch, 7, 2, NULL));
    for (size_t y = 0; y < 4; y++)
        assert_same(found[y], &dense[2][y][50], 7);
    tailrace_buffer_destroy(volume);
}

TEST(bad_windows_name_the_limit)
{
    const tailrace_status invalid = TAILRACE_ERROR_INVALID_ARGUMENT;
    static char host[8192];
    tailrace_buffer *volume = new_volume();
    const struct {
        tailrace_window dst;
        tailrace_extent extent;
        const char *words;
    } cases[] = {
        {{.buffer = volume, .x = 90}, {11, 1, 1}, "its buffer's have 100"},
        {{.buffer = volume, .y = 3}, {1, 2, 1}, "its buffer has 4"},
        {{.buffer = volume, .z = 1}, {1, 1, 3}, "its buffer has 6144"},
        {{.buffer = volume, .pitch = 10}, {11, 2, 1}, "pitch of 10"},
        {{.buffer = volume, .pitch = 10, .plane_pitch = 19}, {10, 2, 2}, "plane pitch of 19"},
        {{.address = host, .pitch = SIZE_MAX / 2}, {1, 4, 1}, "address space"},
        {{.address = host, .z = SIZE_MAX}, {2, 1, 1}, "address space"},
        {{.address = host, .buffer = volume}, {1, 1, 1}, "either"},
        {{0}, {1, 1, 1}, "either"},
    };
    for (size_t i = 0; i < TR_COUNT_OF(cases); i++) {
        assert_fails(
            tailrace_memcpy_3d(&cases[i].dst, &(tailrace_window){.address = host}, cases[i].extent),
            invalid, cases[i].words);
        assert_fails(tailrace_memset_3d(&cases[i].dst, 0, 1, cases[i].extent), invalid,
                     cases[i].words);
    }
    const tailrace_window whole = {.buffer = volume};
    assert_fails(tailrace_memset_3d(&whole, 0, 3, (tailrace_extent){3, 1, 1}), invalid, "not 3");
    assert_fails(tailrace_memset_3d(&whole, 256, 1, (tailrace_extent){1, 1, 1}), invalid,
                 "does not fit");
    assert_fails(tailrace_memset_3d(&whole, 0, 4, (tailrace_extent){6, 1, 1}), invalid,
                 "multiples");
    void *address = NULL;
    assert_ok(tailrace_buffer_acquire_gpu(volume, TAILRACE_ACCESS_READ, NULL, &address));
    assert_fails(tailrace_memset_3d(&whole, 0, 1, (tailrace_extent){1, 1, 1}), invalid, "acquired");
    assert_ok(tailrace_memcpy_2d(NULL, 0, NULL, 0, 100, 0));
    tailrace_buffer_destroy(volume);
}

int main(void)
{
    use_a_team();
    warm_up_ring();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_two_kinds_with_any_pitches),
        cmocka_unit_test(a_window_wraps_round_the_ring),
        cmocka_unit_test(fills_of_each_element_in_each_kind),
        cmocka_unit_test(a_pitched_buffer_brings_its_pitches_and_the_2d_call_agrees),
        cmocka_unit_test(bad_windows_name_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The filters against their definitions, on whichever back end is present. */
#include <stdlib.h>

#include "support/support.h"
#include "tool/ops/filter.h"

static const char *const formats[] = {"gray", "yuv420p10", "yuva444p16", "nv12", "rgb24", "bgra"};

/* A tile is 768 bytes by 16 rows. */
static const size_t sizes[][2] = {{1, 1}, {2, 35}, {193, 17}, {769, 3}};

/* One plane, on the host and on the device. It ends with its allocation, so that a memory checker
 * sees any access past it. */
typedef struct image {
    size_t offset;
    size_t bytes;
    unsigned char *host;
    tailrace_buffer *buffer;
} image;

typedef struct plane_view {
    const tr_picture *picture;
    tr_plane_role role;
    long channels;
    long sample_bytes;
    long width; /* whole pixels */
    long rows;
    const unsigned char *data;
    long pitch;
} plane_view;

/* The sample `dx` pixels across and `dy` rows of its own field down; at an edge, the edge's. */
static long sample(const plane_view *v, long x, long y, long dx, long dy, long channel)
{
    dy *= v->picture->interlaced ? 2 : 1;
    x += x + dx >= 0 && x + dx < v->width ? dx : 0;
    y += y + dy >= 0 && y + dy < v->rows ? dy : 0;
    const unsigned char *at =
        v->data + y * v->pitch + (x * v->channels + channel) * v->sample_bytes;
    return v->sample_bytes == 2 ? at[0] + 256 * at[1] : at[0];
}

static long luma(const plane_view *v, long x, long y, long dx, long dy)
{
    if (v->role == TR_PLANE_LUMA)
        return sample(v, x, y, dx, dy, 0);
    const long red = v->role == TR_PLANE_RGB ? 0 : 2;
    return (77 * sample(v, x, y, dx, dy, red) + 150 * sample(v, x, y, dx, dy, 1) +
            29 * sample(v, x, y, dx, dy, 2 - red) + 128) /
           256;
}

static long expected_sample(tr_filter_kind kind, const plane_view *v, long x, long y, long channel)
{
    const long levels = 1L << v->picture->format.bits;
    if (kind == TR_FILTER_BLUR) {
        long sum = 8;
        for (long i = 0; i < 9; i++)
            sum += (i % 3 == 1 ? 2 : 1) * (i / 3 == 1 ? 2 : 1) *
                   sample(v, x, y, i % 3 - 1, i / 3 - 1, channel);
        return sum / 16;
    }
    if (kind == TR_FILTER_COPY || v->role == TR_PLANE_ALPHA || channel == 3)
        return sample(v, x, y, 0, 0, channel);
    if (v->role == TR_PLANE_CHROMA)
        return levels / 2;
    if (kind == TR_FILTER_GRAY)
        return luma(v, x, y, 0, 0);
    long across = 0;
    long down = 0;
    for (long i = -1; i <= 1; i++) {
        across += (i ? 1 : 2) * (luma(v, x, y, 1, i) - luma(v, x, y, -1, i));
        down += (i ? 1 : 2) * (luma(v, x, y, i, 1) - luma(v, x, y, i, -1));
    }
    return labs(across) + labs(down) < levels ? labs(across) + labs(down) : levels - 1;
}

static void filter_plainly(tr_filter_kind kind, const plane_view *v, const tailrace_plane *shape,
                           unsigned char *dst)
{
    for (long y = 0; y < v->rows; y++, dst += shape->pitch) {
        long at = 0;
        for (long i = 0; i < v->width * v->channels; i++) {
            const long value = expected_sample(kind, v, i / v->channels, y, i % v->channels);
            for (long byte = 0; byte < v->sample_bytes; byte++)
                dst[at++] = (unsigned char)(value >> 8 * byte);
        }
        if (at < (long)shape->width) /* half a sample */
            dst[at] =
                kind == TR_FILTER_COPY || kind == TR_FILTER_BLUR ? v->data[y * v->pitch + at] : 0;
    }
}

static image make_image(const tr_picture *picture, size_t index, uint64_t *random,
                        tailrace_plane *plane)
{
    plane->width = tr_picture_row_bytes(picture, index);
    plane->rows = tr_picture_rows(picture, index);
    plane->pitch = plane->width + random_next(random) % 20;
    image made = {.offset = random_next(random) % 16};
    made.bytes = made.offset + (plane->rows - 1) * plane->pitch + plane->width;
    made.host = (unsigned char *)random_bytes(made.bytes, random_next(random));
    /* Faint noise for the most part, or nearly every gradient would saturate. */
    for (size_t i = 0; i < made.bytes; i++)
        made.host[i] &= i % 64 < 48 ? (picture->format.bits == 10 ? 0x01 : 0x1f) : 0xff;
    made.buffer = new_buffer(TAILRACE_MEMORY_DEVICE, made.bytes);
    char *device = tailrace_buffer_device_address(made.buffer);
    assert_ok(tailrace_memcpy(device, made.host, made.bytes));
    plane->address = device + made.offset;
    return made;
}

static void free_image(image *gone)
{
    tailrace_buffer_destroy(gone->buffer);
    free(gone->host);
}

/* The whole destination is compared, so the gaps between its rows must be as they were. */
static void check_filter(tr_filter_kind kind, const tr_picture *picture, const tr_filter *filter)
{
    static uint64_t random = 1;
    tailrace_plane from[TR_PICTURE_MAX_PLANES] = {0};
    tailrace_plane to[TR_PICTURE_MAX_PLANES] = {0};
    image src[TR_PICTURE_MAX_PLANES];
    image dst[TR_PICTURE_MAX_PLANES];
    size_t planes = 0;
    for (; planes < TR_PICTURE_MAX_PLANES && tr_picture_rows(picture, planes) > 0; planes++) {
        src[planes] = make_image(picture, planes, &random, &from[planes]);
        dst[planes] = make_image(picture, planes, &random, &to[planes]);
    }
    assert_ok(tr_filter_enqueue(filter, to, from, NULL));

    for (size_t i = 0; i < planes; i++) {
        plane_view view = {.picture = picture,
                           .role = picture->format.planes[i].role,
                           .channels = picture->format.planes[i].channels,
                           .sample_bytes = picture->format.bits > 8 ? 2 : 1,
                           .rows = (long)from[i].rows,
                           .data = src[i].host + src[i].offset,
                           .pitch = (long)from[i].pitch};
        view.width = (long)from[i].width / view.channels / view.sample_bytes;
        filter_plainly(kind, &view, &to[i], dst[i].host + dst[i].offset);
        char *found = random_bytes(dst[i].bytes, 1);
        assert_ok(
            tailrace_memcpy(found, tailrace_buffer_device_address(dst[i].buffer), dst[i].bytes));
        if (memcmp(found, dst[i].host, dst[i].bytes) != 0)
            fail_msg("%s of %zux%zu %s: plane %zu is wrong", tr_filter_name(kind), picture->width,
                     picture->height, picture->format.name, i);
        free(found);
        free_image(&src[i]);
        free_image(&dst[i]);
    }
}

static void check_each_filter(const char *format, tr_picture picture)
{
    assert_true(tr_pixel_format_find(format, &picture.format));
    for (tr_filter_kind kind = 0; tr_filter_name(kind); kind++) {
        tr_filter *filter = NULL;
        assert_ok(tr_filter_create(kind, &picture, &filter));
        check_filter(kind, &picture, filter);
        tr_filter_destroy(filter);
    }
}

TEST(each_filter_writes_its_result_and_nothing_else)
{
    for (size_t format = 0; format < TR_COUNT_OF(formats); format++) {
        for (size_t i = 0; i < TR_COUNT_OF(sizes); i++)
            check_each_filter(formats[format],
                              (tr_picture){.width = sizes[i][0], .height = sizes[i][1]});
    }
    check_each_filter("rgba", (tr_picture){.width = 384, .height = 32});
    check_each_filter("bgr24", (tr_picture){.width = 513, .height = 33});
}

TEST(fields_do_not_mix)
{
    check_each_filter("yuv420p", (tr_picture){.width = 50, .height = 69, .interlaced = true});
    check_each_filter("yuv420p", (tr_picture){.width = 3, .height = 2, .interlaced = true});
}

TEST(a_short_row_ends_in_half_a_sample)
{
    check_each_filter("yuv422p12", (tr_picture){.width = 1, .height = 2, .short_rows = true});
    check_each_filter(
        "yuv420p16",
        (tr_picture){.width = 7, .height = 40, .interlaced = true, .short_rows = true});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_filter_writes_its_result_and_nothing_else),
        cmocka_unit_test(fields_do_not_mix),
        cmocka_unit_test(a_short_row_ends_in_half_a_sample),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Cuts a filter into passes over planes and fields, and holds the CPU twins of filter.cu. */
#include "tool/ops/filter.h"

#include <stdlib.h>

#include "base/error.h"
#include "kernels/builtin.h"
#include "tool/ops/filter_pixels.h"

_Static_assert(TR_PICTURE_MAX_PLANES == TAILRACE_FRAME_PLANES, "a picture is a frame");

extern const tr_gpu_code tr_filter_code;

/* The first and last pixels are handled separately, so that the loop between them can be
 * vectorised. */
TR_ON_EITHER_SIDE void filter_row(tr_pixel_variant variant, tr_filter_pass pass, int y, int left,
                                  int right, const uint8_t *restrict src, uint8_t *restrict dst)
{
    const int pixel = variant.sample_bytes * variant.channels;
    const ptrdiff_t up = y > 0 ? -(ptrdiff_t)pass.src_pitch : 0;
    const ptrdiff_t down = y + 1 < pass.rows ? (ptrdiff_t)pass.src_pitch : 0;
    if (left == 0) {
        const tr_neighbours first = {src, up, down, 0, pass.width > pixel ? pixel : 0};
        tr_filter_pixel(variant, &pass, first, dst);
        left += pixel;
    }
    if (right == pass.width && right > left) {
        right -= pixel;
        tr_filter_pixel(variant, &pass, (tr_neighbours){src + right, up, down, -pixel, 0},
                        dst + right);
    }
    for (ptrdiff_t x = left; x < right; x += pixel)
        tr_filter_pixel(variant, &pass, (tr_neighbours){src + x, up, down, -pixel, pixel}, dst + x);
}

TR_ON_EITHER_SIDE void filter_tile(tr_pixel_variant variant, const tr_filter_pass *pass,
                                   tailrace_dim3 block)
{
    const size_t left = (size_t)block.x * TR_FILTER_TILE_BYTES;
    const size_t top = (size_t)block.y * TR_FILTER_TILE_ROWS;
    const size_t right = tr_min(left + TR_FILTER_TILE_BYTES, (size_t)pass->width);
    for (size_t y = top; y < tr_min(top + TR_FILTER_TILE_ROWS, (size_t)pass->rows); y++)
        filter_row(variant, *pass, (int)y, (int)left, (int)right, pass->src + y * pass->src_pitch,
                   pass->dst + y * pass->dst_pitch);
}

#define TWIN(op, bytes, channels)                                                                  \
    static void twin_##op##_##bytes##_##channels(const tailrace_launch *launch,                    \
                                                 tailrace_dim3 block)                              \
    {                                                                                              \
        filter_tile((tr_pixel_variant){TR_PIXEL_##op, bytes, channels}, launch->argument, block);  \
    }
TR_FILTER_VARIANTS(TWIN)

#define ENTRY(op, bytes, channels)                                                                 \
    {{TR_PIXEL_##op, bytes, channels},                                                             \
     TR_BUILTIN(tr_filter_code, "tr_filter_" #op "_" #bytes "_" #channels,                         \
                twin_##op##_##bytes##_##channels)},

static struct {
    tr_pixel_variant variant;
    tr_builtin kernel;
} variants[] = {TR_FILTER_VARIANTS(ENTRY)};

/* Two fields and a column of half samples. */
#define MAX_STEPS_PER_PLANE 3

/* A pass whose addresses are not yet known. */
typedef struct step {
    tr_builtin *kernel;
    size_t plane;
    size_t left;
    size_t first_row;
    size_t row_step;
    tr_filter_pass pass;
} step;

struct tr_filter {
    tr_picture picture;
    step steps[TR_PICTURE_MAX_PLANES * MAX_STEPS_PER_PLANE];
    size_t step_count;
};

const char *tr_filter_name(tr_filter_kind kind)
{
    static const char *const names[] = {"copy", "gray", "blur", "sobel"};
    return (size_t)kind < TR_COUNT_OF(names) ? names[kind] : NULL;
}

static tr_pixel_op op_for(tr_filter_kind kind, tr_plane_role role)
{
    if (kind == TR_FILTER_BLUR)
        return TR_PIXEL_BLUR;
    if (kind == TR_FILTER_COPY || role == TR_PLANE_ALPHA)
        return TR_PIXEL_COPY;
    if (role == TR_PLANE_CHROMA)
        return TR_PIXEL_FILL;
    if (kind == TR_FILTER_SOBEL)
        return TR_PIXEL_SOBEL;
    return role == TR_PLANE_LUMA ? TR_PIXEL_COPY : TR_PIXEL_GRAY;
}

static tailrace_status add_step(tr_filter *filter, tr_pixel_variant wanted, step added)
{
    if (added.pass.width == 0 || added.pass.rows == 0)
        return TAILRACE_OK;
    for (size_t i = 0; i < TR_COUNT_OF(variants); i++) {
        const tr_pixel_variant *variant = &variants[i].variant;
        if (variant->op != wanted.op || variant->sample_bytes != wanted.sample_bytes ||
            variant->channels != wanted.channels)
            continue;
        added.kernel = &variants[i].kernel;
        filter->steps[filter->step_count++] = added;
        return TAILRACE_OK;
    }
    return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "no kernel filters %s", filter->picture.format.name);
}

static tailrace_status add_plane(tr_filter *filter, tr_filter_kind kind, size_t plane)
{
    const tr_picture *picture = &filter->picture;
    const tr_plane_role role = picture->format.planes[plane].role;
    const tr_pixel_op op = op_for(kind, role);
    const unsigned bits = picture->format.bits;
    const tr_pixel_variant variant = {
        .op = op,
        .sample_bytes = bits > 8 && op != TR_PIXEL_COPY ? 2 : 1,
        .channels = op == TR_PIXEL_COPY || op == TR_PIXEL_FILL
                        ? 1
                        : (int)picture->format.planes[plane].channels,
    };
    const size_t row_bytes = tr_picture_row_bytes(picture, plane);
    const size_t rows = tr_picture_rows(picture, plane);
    const size_t width = row_bytes - row_bytes % (size_t)variant.sample_bytes;
    const int level = op == TR_PIXEL_FILL ? 1 << (bits - 1) : (1 << bits) - 1;

    /* Fields show different moments, so a pixel's neighbours are those of its own field. */
    const size_t fields =
        picture->interlaced && (op == TR_PIXEL_BLUR || op == TR_PIXEL_SOBEL) ? 2 : 1;
    for (size_t field = 0; field < fields; field++) {
        const tr_filter_pass pass = {.width = (int)width,
                                     .rows = (int)tr_divide_up(rows - field, fields),
                                     .level = level,
                                     .blue_first = role == TR_PLANE_BGR};
        TR_TRY(add_step(filter, variant, (step){NULL, plane, 0, field, fields, pass}));
    }

    /* A short row ends in half a sample. A fill writes it, and every other filter copies it. */
    const tr_pixel_variant bytewise = {op == TR_PIXEL_FILL ? op : TR_PIXEL_COPY, 1, 1};
    const tr_filter_pass rest = {
        .width = (int)(row_bytes - width), .rows = (int)rows, .level = level};
    return add_step(filter, bytewise, (step){NULL, plane, width, 0, 1, rest});
}

tailrace_status tr_filter_create(tr_filter_kind kind, const tr_picture *picture, tr_filter **filter)
{
    TR_TRY(tr_picture_check(picture));
    tr_filter *made = calloc(1, sizeof *made);
    if (!made)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a filter");
    made->picture = *picture;
    for (size_t plane = 0; plane < TR_PICTURE_MAX_PLANES; plane++) {
        const bool exists = picture->format.planes[plane].role != TR_PLANE_NONE;
        const tailrace_status status = exists ? add_plane(made, kind, plane) : TAILRACE_OK;
        if (status != TAILRACE_OK) {
            tr_filter_destroy(made);
            return status;
        }
    }
    *filter = made;
    return TAILRACE_OK;
}

void tr_filter_destroy(tr_filter *filter)
{
    free(filter);
}

tailrace_status tr_filter_enqueue(const tr_filter *filter, const tailrace_plane *dst,
                                  const tailrace_plane *src, tailrace_stream *stream)
{
    for (const step *next = filter->steps; next < filter->steps + filter->step_count; next++) {
        const tailrace_plane *to = &dst[next->plane];
        const tailrace_plane *from = &src[next->plane];
        tr_filter_pass pass = next->pass;
        pass.dst = (uint8_t *)to->address + next->first_row * to->pitch + next->left;
        pass.src = (const uint8_t *)from->address + next->first_row * from->pitch + next->left;
        pass.dst_pitch = next->row_step * to->pitch;
        pass.src_pitch = next->row_step * from->pitch;
        const tailrace_launch launch = {
            .struct_size = sizeof launch,
            .grid = {.x = (uint32_t)tr_divide_up((size_t)pass.width, TR_FILTER_TILE_BYTES),
                     .y = (uint32_t)tr_divide_up((size_t)pass.rows, TR_FILTER_TILE_ROWS)},
            .block = {.x = TR_WARP, .y = TR_FILTER_WARPS},
            .argument = &pass,
            .argument_bytes = sizeof pass,
        };
        TR_TRY(tr_builtin_launch(next->kernel, &launch, stream));
    }
    return TAILRACE_OK;
}

static int launch_filter(const tailrace_frame_task *task, void *filter)
{
    return (int)tr_filter_enqueue(filter, task->output->planes, task->input->planes, task->stream);
}

tailrace_frames_options tr_filter_ring_options(tr_filter *filter)
{
    tailrace_frames_options options = {
        .struct_size = sizeof options, .launch = launch_filter, .user = filter};
    for (size_t plane = 0; plane < TR_PICTURE_MAX_PLANES; plane++) {
        options.input[plane].width = tr_picture_row_bytes(&filter->picture, plane);
        options.input[plane].rows = tr_picture_rows(&filter->picture, plane);
        options.output[plane] = options.input[plane];
    }
    return options;
}

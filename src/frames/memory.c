#include "frames/memory.h"

#include "base/error.h"
#include "base/log.h"
#include "memory/kind.h"

#define PLANE_ALIGNMENT 256
/* Far more than any memory holds, and little enough that sums of planes cannot overflow. */
#define MAX_PLANE_BYTES ((size_t)1 << 56)

bool tr_plane_extent(const tailrace_plane *plane, size_t *bytes)
{
    return !__builtin_mul_overflow(plane->rows - 1, plane->pitch, bytes) &&
           !__builtin_add_overflow(*bytes, plane->width, bytes) && *bytes <= MAX_PLANE_BYTES;
}

tailrace_status tr_frame_layout_make(const tailrace_plane *shapes, const char *side,
                                     tr_frame_layout *layout)
{
    *layout = (tr_frame_layout){0};
    for (size_t i = 0; i < TAILRACE_FRAME_PLANES; i++) {
        const tailrace_plane *shape = &shapes[i];
        if (shape->width == 0)
            continue;
        tailrace_plane *plane = &layout->planes[i];
        *plane = (tailrace_plane){.width = shape->width,
                                  .rows = tr_max(shape->rows, 1),
                                  .pitch = shape->pitch ? shape->pitch : shape->width};
        size_t extent;
        const char *fault = NULL;
        if (shape->address)
            fault = "has an address, but the options take only shapes";
        else if (plane->pitch < plane->width)
            fault = "has a pitch below its width";
        else if (!tr_plane_extent(plane, &extent) || plane->pitch > MAX_PLANE_BYTES)
            fault = "is more than any memory holds";
        if (fault)
            return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "%s plane %zu %s", side, i, fault);
        layout->offsets[i] = tr_round_up(layout->bytes, PLANE_ALIGNMENT);
        layout->bytes = layout->offsets[i] + plane->rows * plane->pitch;
    }
    return TAILRACE_OK;
}

void tr_frame_layout_place(const tr_frame_layout *layout, void *base, tailrace_plane *planes)
{
    for (size_t i = 0; i < TAILRACE_FRAME_PLANES; i++) {
        planes[i] = layout->planes[i];
        if (base && planes[i].width > 0)
            planes[i].address = (char *)base + layout->offsets[i];
    }
}

/* Frames are never in managed memory. The CPU uses some frames while kernels use others, and on an
 * old Jetson that faults unless each is attached every time. They are copied there instead. */
static tr_frame_home home_for(const tailrace_device_info *device, bool zero_copy, unsigned usage)
{
    if (!device->integrated)
        return zero_copy && device->maps_host_memory ? TR_FRAME_MAPPED : TR_FRAME_PINNED;
    if (tr_kind_gpu_works_in_place(device, TAILRACE_MEMORY_PAGEABLE))
        return TR_FRAME_ORDINARY;
    return tr_kind_choose(device, usage).kind == TAILRACE_MEMORY_MAPPED ? TR_FRAME_MAPPED
                                                                        : TR_FRAME_PAGEABLE;
}

tr_frame_plan tr_frame_plan_make(const tailrace_device_info *device,
                                 const tailrace_frames_options *options)
{
    const bool zero_copy = options->zero_copy;
    tr_frame_plan plan = {
        .input = home_for(device, zero_copy, TAILRACE_USAGE_CPU_WRITES | TAILRACE_USAGE_GPU_READS),
        .output = home_for(device, zero_copy, TAILRACE_USAGE_GPU_WRITES | TAILRACE_USAGE_CPU_READS),
        .in_place = 1U << TR_SPACE_DEVICE,
    };
    if (plan.input == TR_FRAME_ORDINARY)
        plan.in_place |= 1U << TR_SPACE_PAGEABLE | 1U << TR_SPACE_PINNED;
    if (plan.input == TR_FRAME_MAPPED)
        plan.in_place |= 1U << TR_SPACE_PINNED;
    if (device->integrated)
        plan.in_place |= 1U << TR_SPACE_MANAGED;

    if (options->hand_back)
        plan.input = plan.input == TR_FRAME_ORDINARY ? TR_FRAME_NOWHERE : TR_FRAME_DEVICE;
    if (options->output_on_device)
        plan.output = TR_FRAME_DEVICE;
    return plan;
}

static tailrace_status allocate(tailrace_memory_kind kind, size_t bytes, tailrace_buffer **buffer)
{
    const tailrace_buffer_options options = {
        .struct_size = sizeof options, .bytes = bytes, .kind = kind};
    return tailrace_buffer_create(&options, buffer);
}

tailrace_status tr_frame_memory_allocate(tr_frame_home home, size_t bytes, tr_frame_memory *memory)
{
    if (bytes == 0)
        home = TR_FRAME_NOWHERE;
    if (home == TR_FRAME_MAPPED || home == TR_FRAME_PINNED) {
        const tailrace_status status =
            allocate(home == TR_FRAME_MAPPED ? TAILRACE_MEMORY_MAPPED : TAILRACE_MEMORY_PINNED,
                     bytes, &memory->host);
        if (status == TAILRACE_ERROR_OUT_OF_MEMORY) {
            tr_log(TR_LOG_INFO, "a frame goes to pageable memory: %s", tailrace_last_error());
            home = TR_FRAME_PAGEABLE;
        } else if (status != TAILRACE_OK) {
            return status;
        }
    }
    memory->home = home;
    if (home == TR_FRAME_PAGEABLE || home == TR_FRAME_ORDINARY)
        TR_TRY(allocate(TAILRACE_MEMORY_PAGEABLE, bytes, &memory->host));
    if (home == TR_FRAME_NOWHERE || home == TR_FRAME_ORDINARY || home == TR_FRAME_MAPPED)
        return TAILRACE_OK;
    return allocate(TAILRACE_MEMORY_DEVICE, bytes, &memory->device);
}

void tr_frame_memory_free(tr_frame_memory *memory)
{
    tailrace_buffer_destroy(memory->host);
    tailrace_buffer_destroy(memory->device);
}

void *tr_frame_memory_for_kernels(const tr_frame_memory *memory)
{
    return tailrace_buffer_device_address(memory->device ? memory->device : memory->host);
}

void *tr_frame_memory_for_caller(const tr_frame_memory *memory)
{
    return memory->host ? tailrace_buffer_host_address(memory->host)
                        : tailrace_buffer_device_address(memory->device);
}

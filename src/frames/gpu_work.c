#include "frames/gpu_work.h"

#include <tailrace/copy.h>
#include <tailrace/strided.h>

#include "backend/device.h"
#include "backend/stream.h"
#include "base/error.h"
#include "base/host.h"
#include "base/thread.h"

/* Waking from a sleep on the GPU takes tenths of a millisecond, so a wait this short is polled. */
#define MAX_POLL_NS 2500000

tailrace_status tr_frame_path_create(const tailrace_frames_options *options, tr_frame_path *path)
{
    path->options = *options;
    TR_TRY(tr_frame_layout_make(options->input, "input", &path->input));
    TR_TRY(tr_frame_layout_make(options->output, "output", &path->output));
    if (path->input.bytes == 0)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the input needs a plane with a width");

    tailrace_device_info device;
    TR_TRY(tr_device_describe_current(NULL, &device));
    path->plan = tr_frame_plan_make(&device, options);
    /* The producer and the consumer need a core each. An integrated GPU shares the CPU's power. */
    path->may_poll = !device.integrated && tr_host_get()->threads > 2;

    const tailrace_stream_options stream = {.struct_size = sizeof stream, .non_blocking = true};
    for (size_t stage = 0; stage < TR_FRAME_STAGES; stage++)
        TR_TRY(tailrace_stream_create(&stream, &path->streams[stage]));
    return tr_event_create(0, &path->handover);
}

void tr_frame_path_free(tr_frame_path *path)
{
    for (size_t stage = 0; stage < TR_FRAME_STAGES; stage++)
        tailrace_stream_destroy(path->streams[stage]);
    tailrace_event_destroy(path->handover);
}

tailrace_status tr_frame_work_create(const tr_frame_path *path, tr_frame_work *work)
{
    TR_TRY(tr_frame_memory_allocate(path->plan.input, path->input.bytes, &work->input_memory));
    TR_TRY(tr_frame_memory_allocate(path->plan.output, path->output.bytes, &work->output_memory));
    return tr_event_create(TR_EVENT_SLEEPS, &work->done);
}

void tr_frame_work_free(tr_frame_work *work)
{
    tr_frame_memory_free(&work->input_memory);
    tr_frame_memory_free(&work->output_memory);
    tailrace_event_destroy(work->done);
}

void tr_frame_work_reset(const tr_frame_path *path, tr_frame_work *work)
{
    work->input = (tailrace_frame){0};
    work->uploaded = false;
    work->downloaded = false;
    tr_frame_layout_place(&path->input, tailrace_buffer_host_address(work->input_memory.host),
                          work->input.planes);
}

tailrace_status tr_frame_work_check(const tr_frame_path *path, tr_frame_work *work)
{
    tailrace_plane own[TAILRACE_FRAME_PLANES];
    tr_frame_layout_place(&path->input, tailrace_buffer_host_address(work->input_memory.host), own);
    for (size_t i = 0; i < TAILRACE_FRAME_PLANES; i++) {
        const tailrace_plane *plane = &work->input.planes[i];
        size_t extent;
        const char *fault = NULL;
        if (plane->width != own[i].width || plane->rows != own[i].rows)
            fault = "no longer has the ring's width and rows";
        else if (plane->width == 0)
            continue;
        else if (!path->options.hand_back &&
                 (plane->address != own[i].address || plane->pitch != own[i].pitch))
            fault = "was moved, which only a ring with hand_back allows";
        else if (!plane->address)
            fault = "has no address";
        else if (plane->pitch < plane->width)
            fault = "has a pitch below its width";
        else if (!tr_plane_extent(plane, &extent) ||
                 extent > UINTPTR_MAX - (uintptr_t)plane->address)
            fault = "runs past the end of the address space";
        if (fault)
            return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "plane %zu of the frame %s", i, fault);
    }
    return TAILRACE_OK;
}

static tailrace_status follow(const tr_frame_path *path, tr_frame_stage stage)
{
    TR_TRY(tailrace_event_record(path->handover, path->streams[stage - 1]));
    return tailrace_stream_wait_event(path->streams[stage], path->handover);
}

/* The address at which kernels may use a producer's plane; NULL if it must be copied. */
static tailrace_status find_in_place(const tr_frame_path *path, const tr_scope *scope,
                                     const tailrace_plane *plane, void **address)
{
    tr_place place;
    size_t extent;
    TR_TRY(scope->backend->locate(plane->address, &place));
    const bool measured = tr_plane_extent(plane, &extent);
    if (measured && place.may_have_holes)
        TR_TRY(scope->backend->measure_mapped(plane->address, extent, &place));
    if (measured && extent > place.extent) {
        if (place.space != TR_SPACE_PINNED)
            return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                           "a plane of %zu bytes at %p has only %zu left in its allocation", extent,
                           plane->address, place.extent);
        place.space = TR_SPACE_PAGEABLE; /* it is pinned only in part */
    }
    const bool usable = path->plan.in_place >> place.space & 1 && !tr_is_elsewhere(scope, place);
    *address = usable ? plane->address : NULL;
    if (*address && place.space == TR_SPACE_PINNED)
        return scope->backend->device_address(plane->address, address);
    return TAILRACE_OK;
}

/* Copies the producer's planes to `planes`, which are in the ring's device memory. Where kernels
 * can use a plane in place, its entry in `planes` is pointed at it instead. */
static tailrace_status upload_borrowed(const tr_frame_path *path, const tr_scope *scope,
                                       tr_frame_work *work, tailrace_plane *planes)
{
    for (size_t i = 0; i < TAILRACE_FRAME_PLANES; i++) {
        const tailrace_plane *from = &work->input.planes[i];
        void *in_place;
        if (from->width == 0)
            continue;
        TR_TRY(find_in_place(path, scope, from, &in_place));
        if (in_place) {
            planes[i].address = in_place;
            planes[i].pitch = from->pitch;
            continue;
        }
        work->uploaded = true;
        TR_TRY(tailrace_memcpy_2d_async(planes[i].address, planes[i].pitch, from->address,
                                        from->pitch, from->width, from->rows,
                                        path->streams[TR_FRAME_UPLOAD]));
    }
    return TAILRACE_OK;
}

/* Gives the planes that kernels are to read. */
static tailrace_status upload(const tr_frame_path *path, const tr_scope *scope, tr_frame_work *work,
                              tailrace_plane *planes)
{
    const tr_frame_memory *memory = &work->input_memory;
    void *device = tr_frame_memory_for_kernels(memory);
    tr_frame_layout_place(&path->input, device, planes);
    if (path->options.hand_back) {
        TR_TRY(upload_borrowed(path, scope, work, planes));
    } else if (memory->device) {
        work->uploaded = true;
        TR_TRY(tailrace_memcpy_async(device, tr_frame_memory_for_caller(memory), path->input.bytes,
                                     path->streams[TR_FRAME_UPLOAD]));
    }
    return work->uploaded ? follow(path, TR_FRAME_COMPUTE) : TAILRACE_OK;
}

static tailrace_status download(const tr_frame_path *path, tr_frame_work *work,
                                tailrace_stream *stream)
{
    work->downloaded = true;
    return tailrace_memcpy_async(tr_frame_memory_for_caller(&work->output_memory),
                                 tr_frame_memory_for_kernels(&work->output_memory),
                                 path->output.bytes, stream);
}

static tailrace_status compute(const tr_frame_path *path, const tr_frame_work *work,
                               const tailrace_frame *input)
{
    tailrace_frame output = *input;
    tr_frame_layout_place(&path->output, tr_frame_memory_for_kernels(&work->output_memory),
                          output.planes);
    tailrace_stream *stream = path->streams[TR_FRAME_COMPUTE];
    const tailrace_frame_task task = {input, &output, stream, tailrace_stream_handle(stream)};
    /* A message that is there afterwards is from a call that the launcher made. */
    tr_error_set("%s", "");
    const int result = path->options.launch(&task, path->options.user);
    if (result == 0)
        return TAILRACE_OK;
    return TR_FAIL(TAILRACE_ERROR_CALLBACK, "the launcher returned %d%s%s", result,
                   *tailrace_last_error() ? ": " : "", tailrace_last_error());
}

static tailrace_status enqueue(const tr_frame_path *path, const tr_scope *scope,
                               tr_frame_work *work)
{
    tailrace_frame input = work->input;
    TR_TRY(upload(path, scope, work, input.planes));
    TR_TRY(compute(path, work, &input));
    if (work->output_memory.home != TR_FRAME_PINNED)
        return tailrace_event_record(work->done, path->streams[TR_FRAME_COMPUTE]);
    TR_TRY(follow(path, TR_FRAME_DOWNLOAD));
    TR_TRY(download(path, work, path->streams[TR_FRAME_DOWNLOAD]));
    return tailrace_event_record(work->done, path->streams[TR_FRAME_DOWNLOAD]);
}

static tailrace_status drain_if_failed(const tr_frame_path *path, tailrace_status status)
{
    if (status == TAILRACE_OK)
        return status;
    const tr_error_text cause = tr_error_save();
    for (size_t stage = 0; stage < TR_FRAME_STAGES; stage++)
        tailrace_stream_wait(path->streams[stage]);
    return tr_fail_as(status, &cause);
}

tailrace_status tr_frame_work_start(const tr_frame_path *path, tr_frame_work *work)
{
    tr_scope scope;
    void *handle;
    TR_TRY(tr_stream_enter(path->streams[TR_FRAME_COMPUTE], &scope, &handle));
    return drain_if_failed(path, tr_leave(&scope, enqueue(path, &scope, work)));
}

/* Frames take much the same time, so one that follows a slow one sleeps from the start. */
static tailrace_status await_done(const tr_frame_path *path, tr_frame_work *work)
{
    const uint64_t deadline = tr_now_ns() + MAX_POLL_NS;
    TR_TRY(tr_event_await(work->done, path->may_poll && !work->was_slow ? MAX_POLL_NS : 0));
    work->was_slow = tr_now_ns() >= deadline;
    return TAILRACE_OK;
}

tailrace_status tr_frame_work_finish(const tr_frame_path *path, tr_frame_work *work)
{
    work->output = work->input;
    tr_frame_layout_place(&path->output, tr_frame_memory_for_caller(&work->output_memory),
                          work->output.planes);
    tailrace_status status = await_done(path, work);
    /* A copy to pageable memory blocks. Here it does not hold up the start of the next frame. */
    if (status == TAILRACE_OK && work->output_memory.home == TR_FRAME_PAGEABLE)
        status = download(path, work, path->streams[TR_FRAME_DOWNLOAD]);
    return drain_if_failed(path, status);
}

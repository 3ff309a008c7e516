#include "tool/bench/by_hand.h"

#include "backend/cuda/driver.h"
#include "tool/common/cli.h"

#define DRIVER(symbol, arguments) tr_cli_check(NULL, TR_CUDA(symbol, arguments))

bool tr_by_hand_open(tr_by_hand *hand)
{
    const tailrace_stream_options options = {.struct_size = sizeof options, .non_blocking = true};
    for (size_t i = 0; i < TR_HAND_STREAMS; i++) {
        if (!tr_cli_check(NULL, tailrace_stream_create(&options, &hand->streams[i])))
            return false;
    }
    return DRIVER(cuEventCreate, (&hand->event, TR_CU_EVENT_DISABLE_TIMING));
}

static bool depth_first(const tr_by_hand *hand, size_t chunks, size_t streams)
{
    for (size_t i = 0; i < chunks; i++) {
        tailrace_stream *stream = hand->streams[i % streams];
        if (!hand->upload(hand->context, i, stream) || !hand->compute(hand->context, i, stream) ||
            !hand->download(hand->context, i, stream))
            return false;
    }
    return true;
}

static bool breadth_first(const tr_by_hand *hand, size_t chunks)
{
    tr_hand_step *const steps[] = {hand->upload, hand->compute, hand->download};
    for (size_t wave = 0; wave < chunks; wave += TR_HAND_STREAMS) {
        for (size_t step = 0; step < TR_COUNT_OF(steps); step++) {
            for (size_t i = wave; i < tr_min(wave + TR_HAND_STREAMS, chunks); i++) {
                if (!steps[step](hand->context, i, hand->streams[i - wave]))
                    return false;
            }
        }
    }
    return true;
}

/* A wait refers to the event's latest record at the time of the call, so one event can be
 * reused. */
static bool follow(const tr_by_hand *hand, tailrace_stream *earlier, tailrace_stream *later)
{
    return DRIVER(cuEventRecord, (hand->event, tailrace_stream_handle(earlier))) &&
           DRIVER(cuStreamWaitEvent, (tailrace_stream_handle(later), hand->event, 0));
}

static bool per_engine(const tr_by_hand *hand, size_t chunks)
{
    tailrace_stream *up = hand->streams[0];
    tailrace_stream *down = hand->streams[1];
    for (size_t i = 0; i < chunks; i++) {
        tailrace_stream *kernels = hand->streams[2 + i % 2];
        if (!hand->upload(hand->context, i, up) || !follow(hand, up, kernels) ||
            !hand->compute(hand->context, i, kernels) || !follow(hand, kernels, down) ||
            !hand->download(hand->context, i, down))
            return false;
    }
    return true;
}

bool tr_by_hand_run(const tr_by_hand *hand, tailrace_schedule schedule, size_t chunks)
{
    bool issued;
    if (schedule == TAILRACE_SCHEDULE_BREADTH_FIRST)
        issued = breadth_first(hand, chunks);
    else if (schedule == TAILRACE_SCHEDULE_PER_ENGINE)
        issued = per_engine(hand, chunks);
    else
        issued = depth_first(hand, chunks,
                             schedule == TAILRACE_SCHEDULE_SEQUENTIAL ? 1 : TR_HAND_STREAMS);
    return issued && DRIVER(cuCtxSynchronize, ());
}

static tr_cu_side_3d side_of(const void *address, size_t pitch, size_t rows)
{
    return (tr_cu_side_3d){
        .memory_type = TR_CU_MEMORY_UNIFIED,
        .device = tr_cuda_address(address),
        .pitch = pitch,
        .height = rows,
    };
}

bool tr_by_hand_copy(void *dst, size_t dst_pitch, const void *src, size_t src_pitch, size_t width,
                     size_t rows, tailrace_stream *stream)
{
    void *handle = tailrace_stream_handle(stream);
    if (rows == 1)
        return DRIVER(cuMemcpyAsync, (tr_cuda_address(dst), tr_cuda_address(src), width, handle));
    const tr_cu_copy_3d copy = {side_of(src, src_pitch, rows), side_of(dst, dst_pitch, rows), width,
                                rows, 1};
    return DRIVER(cuMemcpy3DAsync_v2, (&copy, handle));
}

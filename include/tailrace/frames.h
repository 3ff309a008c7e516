/* A ring of frames for live video and signals: see docs/pipeline.md.
 *
 * A producer acquires a frame, fills it and submits it. The ring takes it through a kernel on the
 * GPU. A consumer receives the results in the order of submission, and releases each. A frame that
 * the caller holds never changes. Any number of threads may produce and consume at once. */
#ifndef TAILRACE_FRAMES_H
#define TAILRACE_FRAMES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <tailrace/status.h>
#include <tailrace/stream.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TAILRACE_FRAME_PLANES 4

typedef struct tailrace_frames tailrace_frames;

typedef struct tailrace_plane {
    void *address;
    size_t width; /* bytes; 0 for a plane that is not used */
    size_t rows;
    size_t pitch; /* from one row to the next */
} tailrace_plane;

/* Only the ring makes these. Later versions may add fields. */
typedef struct tailrace_frame {
    tailrace_plane planes[TAILRACE_FRAME_PLANES];
    uint64_t number;   /* of frames submitted before it, so that a gap shows a drop */
    int64_t timestamp; /* these two are the producer's to set, and pass from input to output */
    uint64_t tag;
} tailrace_frame;

/* What one call of the launcher works on. Later versions may add fields. */
typedef struct tailrace_frame_task {
    /* With device addresses. The input must stay as it is; the output starts with stale bytes. */
    const tailrace_frame *input;
    const tailrace_frame *output;
    tailrace_stream *stream;         /* for tailrace_kernel_launch; its context is current */
    struct CUstream_st *cuda_stream; /* the same as a cudaStream_t, for <<<>>> and libraries */
} tailrace_frame_task;

/* Enqueues the frame's work on the stream, without waiting for it. Calls come in order, on a thread
 * of the ring's, and always with the same non-blocking stream, so work may keep state from frame to
 * frame. Returns 0, or a code of any meaning that fails the ring with TAILRACE_ERROR_CALLBACK.
 *
 * Work that prepares its data on another stream, the default one too, must have finished before
 * the first submit. Take addresses and pitches from the task: a producer's memory may be used in
 * place. */
typedef int tailrace_frame_launcher(const tailrace_frame_task *task, void *user);

/* The ring has finished with the memory of `input`. Called once for each frame that was submitted,
 * whether it was processed, dropped or failed, and before its result can be received. It runs on a
 * thread of the ring's or in tailrace_frames_acquire, perhaps on both at once. */
typedef void tailrace_frame_hand_back(const tailrace_frame *input, void *user);

typedef struct tailrace_frames_options {
    size_t struct_size;
    /* The planes' shapes, without addresses. `rows` is 1 by default, and `pitch` is `width`. The
     * output may have no planes. The ring aligns each plane to 256 bytes. */
    tailrace_plane input[TAILRACE_FRAME_PLANES];
    tailrace_plane output[TAILRACE_FRAME_PLANES];
    tailrace_frame_launcher *launch;
    /* Set it if the input's memory is the producer's, as a camera's buffers are. An acquired frame
     * then has no addresses: set each plane's, and its pitch if that differs. Memory of any kind
     * will do, but pageable memory is best pinned first, once, by tailrace_buffer_register. */
    tailrace_frame_hand_back *hand_back;
    void *user;   /* for both callbacks, which must not wait for the ring or destroy it */
    size_t depth; /* frames between acquire and release: 4 by default, and up to 1024 */
    /* When the ring is full, acquiring drops the oldest frame that is waiting, for the GPU or to be
     * received. It blocks only if there is none; a result that a receiver is waking for is kept.
     * Only `depth` - 2 frames, at least 1 and at most 3, are then on the GPU at once, so that a
     * slow kernel loses inputs before they are uploaded. */
    bool drop_oldest;
    bool output_on_device; /* a received frame has device addresses */
    /* On a discrete GPU too, kernels use host memory in place. That suits one that touches each
     * byte once: its reads and writes then cross the link at the same time. */
    bool zero_copy;
} tailrace_frames_options;

/* Allocates all that the ring will need, on the current device. A forked child cannot use it.
 *
 * On a discrete GPU, frames are pinned and copied. Where the budget or the driver refuses to pin
 * them, they are ordinary memory. An idle ring uses no CPU. Where frames are quick and the
 * process has more than two cores, the ring polls a discrete GPU for up to 2.5 ms before it
 * sleeps. */
tailrace_status tailrace_frames_create(const tailrace_frames_options *options,
                                       tailrace_frames **frames);

/* Waits for the frames that were submitted. Frames still held become invalid. NULL is ignored. */
void tailrace_frames_destroy(tailrace_frames *frames);

/* A timeout is as poll's: 0 does not block, and a negative one never ends. A signal ends no wait:
 * to stop one, close the ring from another thread.
 *
 * A failure of the launcher or of the GPU fails the ring for good, and wakes all that wait. Acquire
 * and submit then give that failure; receive does so after the frames that came before it. */

/* Gives a frame to fill. Only write to it: the CPU's reads may be very slow.
 * Fails with TAILRACE_ERROR_TIMEOUT, or with TAILRACE_ERROR_CLOSED. */
tailrace_status tailrace_frames_acquire(tailrace_frames *frames, int timeout_ms,
                                        tailrace_frame **input);

/* Never blocks. The caller's own GPU work on the frame must have finished. On failure the frame is
 * still the caller's. */
tailrace_status tailrace_frames_submit(tailrace_frames *frames, tailrace_frame *input);

/* Gives the next result, complete. Fails with TAILRACE_ERROR_TIMEOUT, or after the last frame of a
 * closed ring with TAILRACE_ERROR_CLOSED. */
tailrace_status tailrace_frames_receive(tailrace_frames *frames, int timeout_ms,
                                        const tailrace_frame **output);

/* Returns a frame that was received, or acquired and not submitted, in any order. The caller's own
 * GPU work on it must have finished. */
tailrace_status tailrace_frames_release(tailrace_frames *frames, const tailrace_frame *frame);

/* Ends the stream: no more frames can be acquired or submitted. Either side may call it. */
tailrace_status tailrace_frames_close(tailrace_frames *frames);

/* A descriptor that polls as readable for as long as receiving would not block. It stays the
 * ring's: do not read or close it. */
tailrace_status tailrace_frames_descriptor(tailrace_frames *frames, int *descriptor);

/* Since the ring was created. */
typedef struct tailrace_frames_stats {
    size_t struct_size;
    uint64_t submitted;
    uint64_t received;
    uint64_t dropped;
    uint64_t uploads; /* frames whose input was copied, and not used in place */
    uint64_t downloads;
    /* Seconds from submit to receive; 0 before the first. Percentiles err upwards by under 1%. */
    double latency_p50;
    double latency_p90;
    double latency_p99;
    double latency_max;
} tailrace_frames_stats;

tailrace_status tailrace_frames_describe(tailrace_frames *frames, tailrace_frames_stats *stats);

#ifdef __cplusplus
}
#endif

#endif

/* The callers' side of a frame ring. */
#include <tailrace/frames.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/sized.h"
#include "base/thread.h"
#include "frames/slots.h"

#define DEFAULT_DEPTH 4
#define MAX_DEPTH 1024

/* A frame on the GPU cannot be dropped. So a ring that drops admits only enough to keep each stage
 * busy, and leaves a slot each to the consumer and the producer. */
static size_t max_on_gpu(size_t depth, bool drop_oldest)
{
    return drop_oldest ? tr_min(tr_max(depth, 3) - 2, TR_FRAME_STAGES) : depth;
}

static tailrace_frames *new_ring(size_t depth, bool drop_oldest)
{
    tailrace_frames *ring = calloc(1, sizeof *ring + depth * sizeof *ring->slots);
    if (!ring)
        return NULL;
    ring->depth = depth;
    ring->max_on_gpu = max_on_gpu(depth, drop_oldest);
    ring->process = getpid();
    ring->descriptor = -1;
    ring->in_state[TR_SLOT_FREE] = depth;

    pthread_mutex_init(&ring->lock, NULL);
    tr_cond_init(&ring->wake_callers);
    pthread_cond_init(&ring->wake_starter, NULL);
    pthread_cond_init(&ring->wake_finisher, NULL);
    return ring;
}

static tailrace_status unlock(tailrace_frames *ring, tailrace_status status)
{
    pthread_mutex_unlock(&ring->lock);
    return status;
}

static tailrace_status set_up(tailrace_frames *ring, const tailrace_frames_options *options)
{
    TR_TRY(tr_frame_path_create(options, &ring->path));
    for (size_t i = 0; i < ring->depth; i++)
        TR_TRY(tr_frame_work_create(&ring->path, &ring->slots[i].work));
    ring->descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (ring->descriptor < 0)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no descriptor: %s", strerror(errno));
    pthread_mutex_lock(&ring->lock);
    return unlock(ring, tr_frame_ring_start_threads(ring));
}

tailrace_status tailrace_frames_create(const tailrace_frames_options *options,
                                       tailrace_frames **frames)
{
    TR_REQUIRE(options);
    TR_REQUIRE(frames);
    tailrace_frames_options settings;
    TR_TRY(TR_SIZED_READ(tailrace_frames_options, options, &settings));
    if (!settings.launch)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "a ring of frames needs a launcher");
    const size_t depth = settings.depth ? settings.depth : DEFAULT_DEPTH;
    if (depth > MAX_DEPTH)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "a depth of %zu is past the limit of %d",
                       depth, MAX_DEPTH);

    tailrace_frames *ring = new_ring(depth, settings.drop_oldest);
    const tailrace_status status =
        ring ? set_up(ring, &settings)
             : TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for its record");
    if (status != TAILRACE_OK) {
        const tr_error_text cause = tr_error_save();
        tailrace_frames_destroy(ring);
        return TR_FAIL(status, "cannot make a ring of %zu frames: %s", depth, cause.text);
    }
    *frames = ring;
    return TAILRACE_OK;
}

/* In a forked child the ring's threads are gone, and one of them may have held the lock. */
static tailrace_status lock(tailrace_frames *ring)
{
    if (ring->process != getpid())
        return TR_FAIL(TAILRACE_ERROR_FORKED, "the ring was made before this process was forked");
    pthread_mutex_lock(&ring->lock);
    return TAILRACE_OK;
}

static tailrace_status publish_and_unlock(tailrace_frames *ring)
{
    tr_frame_ring_publish(ring);
    return unlock(ring, TAILRACE_OK);
}

void tailrace_frames_destroy(tailrace_frames *frames)
{
    if (!frames || tailrace_frames_close(frames) != TAILRACE_OK)
        return;
    pthread_mutex_lock(&frames->lock);
    while (frames->threads > 0)
        pthread_cond_wait(&frames->wake_callers, &frames->lock);
    pthread_mutex_unlock(&frames->lock);

    for (size_t i = 0; i < frames->depth; i++)
        tr_frame_work_free(&frames->slots[i].work);
    tr_frame_path_free(&frames->path);
    if (frames->descriptor >= 0)
        close(frames->descriptor);
    pthread_cond_destroy(&frames->wake_callers);
    pthread_cond_destroy(&frames->wake_starter);
    pthread_cond_destroy(&frames->wake_finisher);
    pthread_mutex_destroy(&frames->lock);
    free(frames);
}

/* Sleeps until the ring may have changed. False if the deadline has passed already. */
static bool wait_until(tailrace_frames *ring, uint64_t deadline_ns)
{
    if (tr_now_ns() >= deadline_ns)
        return false;
    tr_cond_wait_until(&ring->wake_callers, &ring->lock, deadline_ns);
    return true;
}

static tailrace_status check_open(const tailrace_frames *ring)
{
    if (ring->failure != TAILRACE_OK)
        return tr_fail_as(ring->failure, &ring->cause);
    return ring->closed ? TR_FAIL(TAILRACE_ERROR_CLOSED, "the ring has been closed") : TAILRACE_OK;
}

/* A frame that a receiver is just waking up for is not dropped. Otherwise a producer that outruns
 * the GPU would take every result as soon as it was ready. */
static tr_frame_slot *find_room(tailrace_frames *ring)
{
    if (ring->in_state[TR_SLOT_FREE] > 0 || !ring->path.options.drop_oldest)
        return tr_frame_ring_oldest(ring, TR_SLOT_FREE);
    const bool unclaimed = ring->in_state[TR_SLOT_READY] > ring->waiting_receivers;
    return tr_frame_ring_oldest(ring, unclaimed ? TR_SLOT_READY : TR_SLOT_QUEUED);
}

static tailrace_status await_room(tailrace_frames *ring, int timeout_ms, tr_frame_slot **slot)
{
    const uint64_t deadline = tr_deadline_after(timeout_ms);
    do {
        TR_TRY(check_open(ring));
        *slot = find_room(ring);
        if (*slot)
            return TAILRACE_OK;
    } while (wait_until(ring, deadline));
    return TR_FAIL(TAILRACE_ERROR_TIMEOUT, "all %zu frames were still in use after %d ms",
                   ring->depth, timeout_ms);
}

tailrace_status tailrace_frames_acquire(tailrace_frames *frames, int timeout_ms,
                                        tailrace_frame **input)
{
    TR_REQUIRE(frames);
    TR_REQUIRE(input);
    TR_TRY(lock(frames));
    tr_frame_slot *slot;
    const tailrace_status status = await_room(frames, timeout_ms, &slot);
    if (status != TAILRACE_OK)
        return unlock(frames, status);

    const tr_slot_state was = slot->state;
    frames->counts.dropped += was != TR_SLOT_FREE;
    tr_frame_ring_move(frames, slot, TR_SLOT_FILLING);
    tr_frame_ring_publish(frames);
    if (was == TR_SLOT_QUEUED)
        tr_frame_ring_hand_back(frames, slot);
    tr_frame_work_reset(&frames->path, &slot->work);
    *input = &slot->work.input;
    return unlock(frames, TAILRACE_OK);
}

/* NULL unless the frame is one that a caller has from this ring. */
static tr_frame_slot *slot_of(tailrace_frames *ring, const tailrace_frame *frame)
{
    for (tr_frame_slot *slot = ring->slots; slot < ring->slots + ring->depth; slot++) {
        if ((slot->state == TR_SLOT_FILLING && frame == &slot->work.input) ||
            (slot->state == TR_SLOT_HELD && frame == &slot->work.output))
            return slot;
    }
    return NULL;
}

static tailrace_status queue_frame(tailrace_frames *ring, tailrace_frame *input)
{
    tr_frame_slot *slot = slot_of(ring, input);
    if (!slot || slot->state != TR_SLOT_FILLING)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "the frame was not acquired from this ring, or has gone back to it");
    TR_TRY(check_open(ring));
    TR_TRY(tr_frame_work_check(&ring->path, &slot->work));
    input->number = slot->number = ring->counts.submitted++;
    slot->submitted_ns = tr_now_ns();
    tr_frame_ring_move(ring, slot, TR_SLOT_QUEUED);
    tr_frame_ring_publish(ring);
    return TAILRACE_OK;
}

tailrace_status tailrace_frames_submit(tailrace_frames *frames, tailrace_frame *input)
{
    TR_REQUIRE(frames);
    TR_REQUIRE(input);
    TR_TRY(lock(frames));
    return unlock(frames, queue_frame(frames, input));
}

static tailrace_status await_result(tailrace_frames *ring, int timeout_ms)
{
    const uint64_t deadline = tr_deadline_after(timeout_ms);
    do {
        if (ring->in_state[TR_SLOT_READY] > 0)
            return TAILRACE_OK;
        if (tr_frame_ring_has_ended(ring))
            return check_open(ring);
    } while (wait_until(ring, deadline));
    return TR_FAIL(TAILRACE_ERROR_TIMEOUT, "no frame was ready after %d ms", timeout_ms);
}

tailrace_status tailrace_frames_receive(tailrace_frames *frames, int timeout_ms,
                                        const tailrace_frame **output)
{
    TR_REQUIRE(frames);
    TR_REQUIRE(output);
    TR_TRY(lock(frames));
    frames->waiting_receivers++;
    const tailrace_status status = await_result(frames, timeout_ms);
    frames->waiting_receivers--;
    if (status != TAILRACE_OK)
        return unlock(frames, status);

    tr_frame_slot *slot = tr_frame_ring_oldest(frames, TR_SLOT_READY);
    tr_frame_ring_move(frames, slot, TR_SLOT_HELD);
    tr_latencies_add(&frames->latencies, tr_now_ns() - slot->submitted_ns);
    frames->counts.received++;
    *output = &slot->work.output;
    return publish_and_unlock(frames);
}

tailrace_status tailrace_frames_release(tailrace_frames *frames, const tailrace_frame *frame)
{
    TR_REQUIRE(frames);
    TR_REQUIRE(frame);
    TR_TRY(lock(frames));
    tr_frame_slot *slot = slot_of(frames, frame);
    if (!slot)
        return unlock(frames, TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                                      "the frame is not from this ring, or has gone back to it"));
    tr_frame_ring_move(frames, slot, TR_SLOT_FREE);
    return publish_and_unlock(frames);
}

tailrace_status tailrace_frames_close(tailrace_frames *frames)
{
    TR_REQUIRE(frames);
    TR_TRY(lock(frames));
    frames->closed = true;
    return publish_and_unlock(frames);
}

tailrace_status tailrace_frames_descriptor(tailrace_frames *frames, int *descriptor)
{
    TR_REQUIRE(frames);
    TR_REQUIRE(descriptor);
    TR_TRY(lock(frames));
    *descriptor = frames->descriptor;
    return unlock(frames, TAILRACE_OK);
}

tailrace_status tailrace_frames_describe(tailrace_frames *frames, tailrace_frames_stats *stats)
{
    TR_REQUIRE(frames);
    TR_REQUIRE(stats);
    TR_TRY(lock(frames));
    tailrace_frames_stats ours = frames->counts;
    ours.struct_size = sizeof ours;
    ours.latency_p50 = tr_latencies_percentile(&frames->latencies, 50);
    ours.latency_p90 = tr_latencies_percentile(&frames->latencies, 90);
    ours.latency_p99 = tr_latencies_percentile(&frames->latencies, 99);
    ours.latency_max = tr_latencies_percentile(&frames->latencies, 100);
    return unlock(frames, TR_SIZED_WRITE(tailrace_frames_stats, &ours, stats));
}

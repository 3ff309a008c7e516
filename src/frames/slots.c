#include "frames/slots.h"

#include <inttypes.h>
#include <sys/eventfd.h>

#include "base/thread.h"

tr_frame_slot *tr_frame_ring_oldest(tailrace_frames *ring, tr_slot_state state)
{
    tr_frame_slot *oldest = NULL;
    for (tr_frame_slot *slot = ring->slots; slot < ring->slots + ring->depth; slot++) {
        if (slot->state == state && (!oldest || slot->number < oldest->number))
            oldest = slot;
    }
    return oldest;
}

void tr_frame_ring_move(tailrace_frames *ring, tr_frame_slot *slot, tr_slot_state state)
{
    ring->in_state[slot->state]--;
    ring->in_state[state]++;
    slot->state = state;
}

static size_t on_gpu(const tailrace_frames *ring)
{
    return ring->in_state[TR_SLOT_STARTING] + ring->in_state[TR_SLOT_RUNNING];
}

bool tr_frame_ring_has_ended(const tailrace_frames *ring)
{
    return (ring->closed || ring->failure != TAILRACE_OK) &&
           ring->in_state[TR_SLOT_QUEUED] + on_gpu(ring) == 0;
}

void tr_frame_ring_publish(tailrace_frames *ring)
{
    while (ring->in_state[TR_SLOT_QUEUED] > 0 && on_gpu(ring) < ring->max_on_gpu)
        tr_frame_ring_move(ring, tr_frame_ring_oldest(ring, TR_SLOT_QUEUED), TR_SLOT_STARTING);

    const bool ended = tr_frame_ring_has_ended(ring);
    const bool readable = ended || ring->in_state[TR_SLOT_READY] > 0;
    eventfd_t unused;
    if (readable && !ring->readable)
        eventfd_write(ring->descriptor, 1);
    else if (!readable && ring->readable)
        eventfd_read(ring->descriptor, &unused);
    ring->readable = readable;

    if (ended || ring->in_state[TR_SLOT_STARTING] > 0)
        pthread_cond_signal(&ring->wake_starter);
    if (ended || ring->in_state[TR_SLOT_RUNNING] > 0)
        pthread_cond_signal(&ring->wake_finisher);
    pthread_cond_broadcast(&ring->wake_callers);
}

void tr_frame_ring_hand_back(tailrace_frames *ring, const tr_frame_slot *slot)
{
    const tailrace_frames_options *options = &ring->path.options;
    if (!options->hand_back)
        return;
    pthread_mutex_unlock(&ring->lock);
    options->hand_back(&slot->work.input, options->user);
    pthread_mutex_lock(&ring->lock);
}

static bool is_past_failure(const tailrace_frames *ring, const tr_frame_slot *slot)
{
    return ring->failure != TAILRACE_OK && slot->number >= ring->failed_number;
}

/* Takes one step of a frame's work without the lock, and notes its failure. */
static bool attempt(tailrace_frames *ring, tr_frame_slot *slot,
                    tailrace_status (*step)(const tr_frame_path *, tr_frame_work *))
{
    pthread_mutex_unlock(&ring->lock);
    const tailrace_status status = step(&ring->path, &slot->work);
    pthread_mutex_lock(&ring->lock);
    if (status != TAILRACE_OK && !is_past_failure(ring, slot)) {
        ring->failure =
            TR_FAIL(status, "frame %" PRIu64 ": %s", slot->number, tailrace_last_error());
        ring->failed_number = slot->number;
        ring->cause = tr_error_save();
    }
    return status == TAILRACE_OK;
}

static void start_frame(tailrace_frames *ring, tr_frame_slot *slot)
{
    slot->started = !is_past_failure(ring, slot) && attempt(ring, slot, tr_frame_work_start);
    tr_frame_ring_move(ring, slot, TR_SLOT_RUNNING);
}

static void finish_frame(tailrace_frames *ring, tr_frame_slot *slot)
{
    if (slot->started)
        attempt(ring, slot, tr_frame_work_finish);
    tr_frame_ring_hand_back(ring, slot);
    ring->counts.uploads += slot->work.uploaded;
    ring->counts.downloads += slot->work.downloaded;
    tr_frame_ring_move(ring, slot, is_past_failure(ring, slot) ? TR_SLOT_FREE : TR_SLOT_READY);
}

static void *serve(tailrace_frames *ring, tr_slot_state state, pthread_cond_t *wake,
                   void (*advance)(tailrace_frames *, tr_frame_slot *))
{
    pthread_mutex_lock(&ring->lock);
    while (!tr_frame_ring_has_ended(ring)) {
        tr_frame_slot *slot = tr_frame_ring_oldest(ring, state);
        if (slot) {
            advance(ring, slot);
            tr_frame_ring_publish(ring);
        } else {
            pthread_cond_wait(wake, &ring->lock);
        }
    }
    ring->threads--;
    pthread_cond_broadcast(&ring->wake_callers);
    pthread_mutex_unlock(&ring->lock);
    return NULL;
}

static void *run_starter(void *argument)
{
    tailrace_frames *ring = argument;
    return serve(ring, TR_SLOT_STARTING, &ring->wake_starter, start_frame);
}

static void *run_finisher(void *argument)
{
    tailrace_frames *ring = argument;
    return serve(ring, TR_SLOT_RUNNING, &ring->wake_finisher, finish_frame);
}

tailrace_status tr_frame_ring_start_threads(tailrace_frames *ring)
{
    ring->threads += tr_thread_start("tailrace-start", run_starter, ring);
    ring->threads += tr_thread_start("tailrace-finish", run_finisher, ring);
    if (ring->threads < 2)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "cannot start its threads");
    return TAILRACE_OK;
}

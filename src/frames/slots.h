/* The state of a frame ring, which its callers and its two threads share under one lock.
 *
 * The starter enqueues frames on the GPU. The finisher waits for each frame's event in turn, so a
 * sticky error wakes it, where a host function would never be called. Callers make no CUDA call. */
#ifndef TR_FRAMES_SLOTS_H
#define TR_FRAMES_SLOTS_H

#include <pthread.h>
#include <sys/types.h>

#include "base/error.h"
#include "frames/gpu_work.h"
#include "frames/latency.h"

/* In the order that a frame goes through them. */
typedef enum tr_slot_state {
    TR_SLOT_FREE,
    TR_SLOT_FILLING,  /* the producer has it */
    TR_SLOT_QUEUED,   /* waits for room on the GPU, and can be dropped */
    TR_SLOT_STARTING, /* the starter enqueues it */
    TR_SLOT_RUNNING,  /* the finisher waits for it */
    TR_SLOT_READY,    /* waits to be received, and can be dropped */
    TR_SLOT_HELD,     /* the consumer has it */
    TR_SLOT_STATES,
} tr_slot_state;

typedef struct tr_frame_slot {
    tr_slot_state state;
    bool started;
    uint64_t number;
    uint64_t submitted_ns;
    tr_frame_work work;
} tr_frame_slot;

struct tailrace_frames {
    /* Fixed once the ring is made. */
    tr_frame_path path;
    size_t depth;
    size_t max_on_gpu; /* frames that are starting or running */
    pid_t process;
    int descriptor;

    pthread_mutex_t lock;
    pthread_cond_t wake_callers;
    pthread_cond_t wake_starter;
    pthread_cond_t wake_finisher;
    size_t in_state[TR_SLOT_STATES];
    size_t waiting_receivers;
    size_t threads;
    bool readable; /* whether the descriptor is */
    bool closed;

    /* The failure of the earliest frame. No frame from that one on is delivered. */
    tailrace_status failure;
    uint64_t failed_number;
    tr_error_text cause;

    tailrace_frames_stats counts;
    tr_latencies latencies;
    tr_frame_slot slots[];
};

/* Call all of these with the lock held. */

/* NULL if no slot is in that state. */
tr_frame_slot *tr_frame_ring_oldest(tailrace_frames *ring, tr_slot_state state);

void tr_frame_ring_move(tailrace_frames *ring, tr_frame_slot *slot, tr_slot_state state);

/* Call it after every change. It admits frames to the GPU, and wakes whoever can go on. */
void tr_frame_ring_publish(tailrace_frames *ring);

/* Whether the ring is closed or has failed, and has finished every frame that was submitted. */
bool tr_frame_ring_has_ended(const tailrace_frames *ring);

/* The threads leave when the ring has ended. */
tailrace_status tr_frame_ring_start_threads(tailrace_frames *ring);

/* Calls the producer's `hand_back` without the lock. The slot must be in a state that nobody else
 * acts on. */
void tr_frame_ring_hand_back(tailrace_frames *ring, const tr_frame_slot *slot);

#endif

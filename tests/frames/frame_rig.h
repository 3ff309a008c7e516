/* A ring for tests. Its input has two planes with gaps between their rows. Its output has one, of
 * another size: their rows packed together, after one step of tests/support/kernels.h. */
#ifndef TR_TESTS_FRAMES_FRAME_RIG_H
#define TR_TESTS_FRAMES_FRAME_RIG_H

#include <stdatomic.h>

#include "support/kernels.h"

#define RIG_WIDTH ((size_t)1000)
#define RIG_ROWS ((size_t)3) /* of the first plane; the second has one */
#define RIG_OUTPUT_BYTES (RIG_WIDTH * (RIG_ROWS + 1))
#define RIG_LAUNCHER_CODE 42
/* Long enough for any machine, so that a lost wake-up fails a test and does not hang it. */
#define PATIENCE_MS 30000

typedef struct rig {
    tailrace_frames *ring;
    atomic_size_t launches;
    atomic_size_t hand_backs;
    atomic_bool paused;          /* the launcher waits while it is set */
    atomic_size_t failing_frame; /* the launcher fails at this number; 0 for never */
    _Atomic(void *) input_seen;  /* the first plane that the launcher was last given */
} rig;

/* Fills in the planes, the launcher and `user`. */
tailrace_frames_options rig_options(rig *test, tailrace_frames_options options);
void rig_start(rig *test, tailrace_frames_options options);

/* Counts, and overwrites the planes as a camera would. They must be host memory. */
void rig_hand_back(const tailrace_frame *input, void *test);

/* A frame's bytes follow from its tag. */
void fill_frame(tailrace_frame *input, uint64_t tag);
void check_output(const void *bytes, uint64_t tag);
void check_frame(const tailrace_frame *output, uint64_t tag);

tailrace_frame *acquire_frame(const rig *test);
void send_frame(const rig *test, uint64_t tag);
const tailrace_frame *receive_frame(const rig *test);
/* Receives, checks and releases. */
void expect_frame(const rig *test, uint64_t tag);

tailrace_frames_stats stats_of(const rig *test);
bool is_readable(const rig *test, int timeout_ms);
void await_count(atomic_size_t *counter, size_t count);

#endif

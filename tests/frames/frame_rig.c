#include "frames/frame_rig.h"

#include <poll.h>

#include "base/error.h"

#define WORDS ((uint32_t)(RIG_OUTPUT_BYTES / sizeof(uint32_t)))

static tailrace_status gather_and_step(const tailrace_frame_task *task)
{
    char *const output = task->output->planes[0].address;
    char *dst = output;
    for (const tailrace_plane *plane = task->input->planes; plane->width > 0; plane++) {
        for (size_t row = 0; row < plane->rows; row++, dst += plane->width) {
            const char *src = (const char *)plane->address + row * plane->pitch;
            TR_TRY(tailrace_memcpy_async(dst, src, plane->width, task->cuda_stream));
        }
    }
    return try_step(output, WORDS, (uint32_t)task->input->tag, task->stream);
}

static int launch(const tailrace_frame_task *task, void *user)
{
    rig *test = user;
    test->launches++;
    test->input_seen = task->input->planes[0].address;
    while (test->paused)
        sleep_ms(1);
    const tailrace_status status =
        task->output->planes[0].address ? gather_and_step(task) : TAILRACE_OK;
    const bool fails = test->failing_frame && task->input->number == test->failing_frame;
    return fails ? RIG_LAUNCHER_CODE : (int)status;
}

tailrace_frames_options rig_options(rig *test, tailrace_frames_options options)
{
    options.struct_size = sizeof options;
    options.input[0] = (tailrace_plane){NULL, RIG_WIDTH, RIG_ROWS, RIG_WIDTH + 7};
    options.input[1].width = RIG_WIDTH;
    options.output[0].width = RIG_OUTPUT_BYTES;
    options.launch = launch;
    options.user = test;
    return options;
}

void rig_start(rig *test, tailrace_frames_options options)
{
    options = rig_options(test, options);
    assert_ok(tailrace_frames_create(&options, &test->ring));
}

static void write_rows(const tailrace_frame *input, uint64_t seed)
{
    char dense[RIG_OUTPUT_BYTES];
    random_fill(dense, sizeof dense, seed);
    const char *src = dense;
    for (const tailrace_plane *plane = input->planes; plane->width > 0; plane++) {
        for (size_t row = 0; row < plane->rows; row++, src += plane->width)
            memcpy((char *)plane->address + row * plane->pitch, src, plane->width);
    }
}

void rig_hand_back(const tailrace_frame *input, void *test)
{
    write_rows(input, ~input->tag);
    ((rig *)test)->hand_backs++;
}

void fill_frame(tailrace_frame *input, uint64_t tag)
{
    write_rows(input, tag + 1);
    input->tag = tag;
    input->timestamp = -(int64_t)tag;
}

void check_output(const void *bytes, uint64_t tag)
{
    uint32_t expected[WORDS];
    random_fill(expected, sizeof expected, tag + 1);
    apply_step(expected, WORDS, (uint32_t)tag);
    assert_same(bytes, expected, sizeof expected);
}

void check_frame(const tailrace_frame *output, uint64_t tag)
{
    assert_int_equal(output->tag, tag);
    assert_int_equal(-output->timestamp, tag);
    assert_int_equal(output->planes[0].width, RIG_OUTPUT_BYTES);
    assert_null(output->planes[1].address);
    check_output(output->planes[0].address, tag);
}

tailrace_frame *acquire_frame(const rig *test)
{
    tailrace_frame *input = NULL;
    assert_ok(tailrace_frames_acquire(test->ring, PATIENCE_MS, &input));
    return input;
}

void send_frame(const rig *test, uint64_t tag)
{
    tailrace_frame *input = acquire_frame(test);
    fill_frame(input, tag);
    assert_ok(tailrace_frames_submit(test->ring, input));
}

const tailrace_frame *receive_frame(const rig *test)
{
    const tailrace_frame *output = NULL;
    assert_ok(tailrace_frames_receive(test->ring, PATIENCE_MS, &output));
    return output;
}

void expect_frame(const rig *test, uint64_t tag)
{
    const tailrace_frame *output = receive_frame(test);
    check_frame(output, tag);
    assert_ok(tailrace_frames_release(test->ring, output));
}

tailrace_frames_stats stats_of(const rig *test)
{
    tailrace_frames_stats stats = {.struct_size = sizeof stats};
    assert_ok(tailrace_frames_describe(test->ring, &stats));
    return stats;
}

bool is_readable(const rig *test, int timeout_ms)
{
    struct pollfd watched = {.events = POLLIN};
    assert_ok(tailrace_frames_descriptor(test->ring, &watched.fd));
    return poll(&watched, 1, timeout_ms) == 1;
}

void await_count(atomic_size_t *counter, size_t count)
{
    for (int waited = 0; *counter < count && waited < PATIENCE_MS; waited++)
        sleep_ms(1);
    assert_int_equal(*counter, count);
}

/* Where frames live on each platform, and memory that a camera owns. */
#include <stdlib.h>

#include "backend/backend.h"
#include "frames/frame_rig.h"
#include "sim/sim.h"

#define FRAMES 12
#define CAMERA_BUFFERS 5
#define CAMERA_PITCH (RIG_WIDTH + 301)
#define CAMERA_BUFFER_BYTES (CAMERA_PITCH * (RIG_ROWS + 2))
#define CAMERA_BYTES (CAMERA_BUFFERS * CAMERA_BUFFER_BYTES)

static bool is_old_jetson(void)
{
    const tailrace_device_info device = current_device();
    return device.backend == TAILRACE_BACKEND_CUDA && device.integrated &&
           (device.compute_major < 7 || (device.compute_major == 7 && device.compute_minor < 2));
}

static tr_space space_of(const void *address)
{
    tr_scope scope;
    tr_place place;
    assert_ok(tr_enter(NULL, &scope));
    assert_ok(tr_leave(&scope, scope.backend->locate(address, &place)));
    return place.space;
}

static void run_frames(const rig *test, uint64_t count)
{
    for (uint64_t tag = 0; tag < count; tag++) {
        send_frame(test, tag);
        expect_frame(test, tag);
    }
}

TEST(no_frame_is_copied_where_it_can_be_mapped)
{
    for (int zero_copy = 0; zero_copy < 2; zero_copy++) {
        rig test = {0};
        rig_start(&test, (tailrace_frames_options){.zero_copy = zero_copy});
        run_frames(&test, FRAMES);
        const bool maps = zero_copy || current_device().integrated;
        assert_int_equal(stats_of(&test).uploads, maps ? 0 : FRAMES);
        assert_int_equal(stats_of(&test).downloads, maps && !is_old_jetson() ? 0 : FRAMES);
        assert_int_equal(space_of(test.input_seen) == TR_SPACE_DEVICE, !maps);

        send_frame(&test, 0);
        const tr_space output = space_of(receive_frame(&test)->planes[0].address);
        if (is_old_jetson())
            assert_int_equal(output, TR_SPACE_PAGEABLE);
        tailrace_frames_destroy(test.ring);
    }
}

TEST(a_running_ring_allocates_nothing_and_never_waits_for_the_device)
{
    const sim_control *sim = current_device().backend == TAILRACE_BACKEND_CUDA ? sim_find() : NULL;
    if (!sim) {
        skip();
        return;
    }
    rig test = {0};
    rig_start(&test, (tailrace_frames_options){0});
    run_frames(&test, 1);
    sim->reset_counters();
    run_frames(&test, FRAMES);
    const char *const makers[] = {"cuMemAlloc", "cuMemHostAlloc", "cuMemHostRegister",
                                  "cuStreamCreateWithPriority", "cuEventCreate"};
    for (size_t i = 0; i < TR_COUNT_OF(makers); i++)
        assert_int_equal(sim->calls(makers[i]), 0);
    assert_int_equal(sim->counters().device_waits, 0);
    tailrace_frames_destroy(test.ring);
}

TEST(an_output_can_stay_on_the_device)
{
    rig test = {0};
    rig_start(&test, (tailrace_frames_options){.output_on_device = true});
    send_frame(&test, 9);
    const void *address = receive_frame(&test)->planes[0].address;
    if (current_device().backend == TAILRACE_BACKEND_CUDA)
        assert_int_equal(space_of(address), TR_SPACE_DEVICE);
    char bytes[RIG_OUTPUT_BYTES];
    assert_ok(tailrace_memcpy(bytes, address, sizeof bytes));
    check_output(bytes, 9);
    assert_int_equal(stats_of(&test).downloads, 0);
    tailrace_frames_destroy(test.ring);
}

TEST(a_ring_needs_no_output)
{
    rig test = {0};
    tailrace_frames_options options = rig_options(&test, (tailrace_frames_options){0});
    options.output[0].width = 0;
    assert_ok(tailrace_frames_create(&options, &test.ring));
    send_frame(&test, 4);
    const tailrace_frame *output = receive_frame(&test);
    assert_int_equal(output->tag, 4);
    assert_null(output->planes[0].address);
    tailrace_frames_destroy(test.ring);
}

/* The planes lie in reverse order, at odd addresses and with a pitch of their own. */
static void point_at(tailrace_frame *input, char *buffer)
{
    assert_null(input->planes[0].address);
    input->planes[1].address = buffer + 1;
    input->planes[0].address = buffer + CAMERA_PITCH;
    input->planes[0].pitch = CAMERA_PITCH;
}

static void capture(const rig *test, char *camera, uint64_t tag)
{
    tailrace_frame *input = acquire_frame(test);
    point_at(input, camera + tag % CAMERA_BUFFERS * CAMERA_BUFFER_BYTES);
    fill_frame(input, tag);
    assert_ok(tailrace_frames_submit(test->ring, input));
}

/* A buffer that was handed back too early is overwritten, and shows as a wrong result. */
static void check_camera(char *camera, bool in_place)
{
    rig test = {0};
    rig_start(&test, (tailrace_frames_options){.hand_back = rig_hand_back});
    capture(&test, camera, 0);
    for (uint64_t tag = 0; tag < FRAMES; tag++) {
        capture(&test, camera, tag + 1);
        expect_frame(&test, tag);
        assert_true(test.hand_backs > tag);
    }
    expect_frame(&test, FRAMES);
    assert_int_equal(stats_of(&test).uploads, in_place ? 0 : FRAMES + 1);
    capture(&test, camera, 0);
    tailrace_frames_destroy(test.ring);
    assert_int_equal(test.hand_backs, FRAMES + 2);
}

TEST(a_cameras_pageable_buffers_are_handed_back_when_done)
{
    const tailrace_device_info device = current_device();
    char *camera = malloc(CAMERA_BYTES);
    check_camera(camera, device.integrated && device.pageable_access);
    free(camera);
}

TEST(a_cameras_registered_buffers_are_used_in_place_on_shared_memory)
{
    if (!current_device().registers_memory)
        skip();
    char *camera = malloc(CAMERA_BYTES);
    tailrace_buffer *registration = NULL;
    assert_ok(tailrace_buffer_register(camera, CAMERA_BYTES, &registration));
    check_camera(camera, current_device().integrated);
    tailrace_buffer_destroy(registration);
    free(camera);
}

TEST(dropped_and_failed_frames_are_handed_back_too)
{
    char *camera = malloc(CAMERA_BYTES);
    rig test = {.paused = true, .failing_frame = 3};
    rig_start(&test, (tailrace_frames_options){
                         .hand_back = rig_hand_back, .depth = 3, .drop_oldest = true});
    for (uint64_t tag = 0; tag < CAMERA_BUFFERS; tag++)
        capture(&test, camera, tag);
    const size_t dropped = test.hand_backs;
    test.paused = false;
    expect_frame(&test, 0);
    const tailrace_frame *output;
    assert_fails(tailrace_frames_receive(test.ring, -1, &output), TAILRACE_ERROR_CALLBACK,
                 "frame 3");
    assert_int_equal(dropped, 2);
    assert_int_equal(test.hand_backs, CAMERA_BUFFERS);
    tailrace_frames_destroy(test.ring);
    free(camera);
}

static void keep_quiet(const tailrace_frame *input, void *user)
{
    (void)input;
    (void)user;
}

TEST(a_decoders_device_memory_is_an_input_too)
{
    rig test = {0};
    char staged[CAMERA_BUFFER_BYTES] = {0};
    tailrace_buffer *surface = new_buffer(TAILRACE_MEMORY_DEVICE, sizeof staged);
    char *device = tailrace_buffer_device_address(surface);
    rig_start(&test, (tailrace_frames_options){.hand_back = keep_quiet});
    tailrace_frame *input = acquire_frame(&test);
    point_at(input, staged);
    fill_frame(input, 6);
    assert_ok(tailrace_memcpy(device, staged, sizeof staged));
    assert_ok(tailrace_stream_wait(NULL));
    input->planes[0].address = NULL;
    point_at(input, device);
    assert_ok(tailrace_frames_submit(test.ring, input));
    expect_frame(&test, 6);
    assert_int_equal(stats_of(&test).uploads, 0);
    tailrace_frames_destroy(test.ring);
    tailrace_buffer_destroy(surface);
}

TEST(a_cameras_bad_planes_are_refused)
{
    const tailrace_status refused = TAILRACE_ERROR_INVALID_ARGUMENT;
    rig test = {0};
    char camera[CAMERA_BUFFER_BYTES];
    rig_start(&test, (tailrace_frames_options){.hand_back = rig_hand_back});
    tailrace_frame *input = acquire_frame(&test);
    assert_fails(tailrace_frames_submit(test.ring, input), refused, "has no address");
    point_at(input, camera);
    input->planes[0].pitch = RIG_WIDTH - 1;
    assert_fails(tailrace_frames_submit(test.ring, input), refused, "pitch below its width");
    input->planes[0].pitch = (size_t)-CAMERA_PITCH;
    assert_fails(tailrace_frames_submit(test.ring, input), refused, "runs past the end");
    tailrace_frames_destroy(test.ring);
    assert_int_equal(test.hand_backs, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_frame_is_copied_where_it_can_be_mapped),
        cmocka_unit_test(a_running_ring_allocates_nothing_and_never_waits_for_the_device),
        cmocka_unit_test(an_output_can_stay_on_the_device),
        cmocka_unit_test(a_ring_needs_no_output),
        cmocka_unit_test(a_cameras_pageable_buffers_are_handed_back_when_done),
        cmocka_unit_test(a_cameras_registered_buffers_are_used_in_place_on_shared_memory),
        cmocka_unit_test(dropped_and_failed_frames_are_handed_back_too),
        cmocka_unit_test(a_decoders_device_memory_is_an_input_too),
        cmocka_unit_test(a_cameras_bad_planes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

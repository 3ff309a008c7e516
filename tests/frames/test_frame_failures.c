/* A ring on a driver that fails: every waiter wakes, and no wrong frame is delivered. */
#include <pthread.h>
#include <stdlib.h>

#include "frames/frame_rig.h"
#include "support/cuda_support.h"

static void *acquire_until_failure(void *ring)
{
    tailrace_frame *input;
    assert_fails(tailrace_frames_acquire(ring, -1, &input), TAILRACE_ERROR_DRIVER,
                 "CUDA_ERROR_ILLEGAL_ADDRESS");
    return NULL;
}

static void *fault_soon(void *shut)
{
    sleep_ms(30);
    sim_find()->raise_sticky_error(TR_CU_ILLEGAL_ADDRESS);
    gate_open(shut);
    return NULL;
}

static int launch_gate(const tailrace_frame_task *task, void *shut)
{
    gate_shut(shut, task->stream);
    return 0;
}

PROCESS_TEST(a_sticky_error_in_a_running_kernel_wakes_every_waiter)
{
    rig test = {0};
    tailrace_frames_options options = rig_options(&test, (tailrace_frames_options){.depth = 1});
    options.launch = launch_gate;
    options.user = gate_create();
    assert_ok(tailrace_frames_create(&options, &test.ring));
    send_frame(&test, 0);

    pthread_t producer;
    pthread_t fault;
    assert_int_equal(pthread_create(&producer, NULL, acquire_until_failure, test.ring), 0);
    assert_int_equal(pthread_create(&fault, NULL, fault_soon, options.user), 0);
    assert_true(is_readable(&test, PATIENCE_MS));
    const tailrace_frame *output;
    assert_fails(tailrace_frames_receive(test.ring, -1, &output), TAILRACE_ERROR_DRIVER, "frame 0");
    pthread_join(producer, NULL);
    pthread_join(fault, NULL);
    tailrace_frames_destroy(test.ring);
    sim_find()->clear_failures();
    gate_destroy(options.user);
}

/* Returns whether anything failed. */
static bool run_two_frames(void)
{
    rig test = {.paused = true};
    const tailrace_frames_options options =
        rig_options(&test, (tailrace_frames_options){.depth = 2});
    tailrace_status status = tailrace_frames_create(&options, &test.ring);
    for (uint64_t tag = 0; tag < 2 && status == TAILRACE_OK; tag++) {
        tailrace_frame *input;
        if (tailrace_frames_acquire(test.ring, -1, &input) != TAILRACE_OK)
            break;
        fill_frame(input, tag);
        tailrace_frames_submit(test.ring, input);
    }
    test.paused = false;
    for (uint64_t tag = 0; tag < 2 && status == TAILRACE_OK; tag++) {
        const tailrace_frame *output;
        status = tailrace_frames_receive(test.ring, -1, &output);
        if (status == TAILRACE_OK)
            check_frame(output, tag);
    }
    if (status != TAILRACE_OK)
        assert_non_null(strstr(tailrace_last_error(), "CUDA_ERROR_UNKNOWN"));
    sim_find()->clear_failures();
    tailrace_frames_destroy(test.ring);
    return status != TAILRACE_OK;
}

PROCESS_TEST(each_call_fails_in_turn)
{
    const sim_control *sim = sim_find();
    setenv("TAILRACE_THREADS", "2", 1); /* too few to poll, so that the calls can be counted */
    start_cuda();
    assert_false(run_two_frames());
    sim->reset_counters();
    assert_false(run_two_frames());
    const uint64_t calls = sim->counters().calls;
    uint64_t errors = 0;
    for (uint64_t nth = 1; nth <= calls; nth++) {
        sim->fail_once("*", nth, TR_CU_UNKNOWN);
        errors += run_two_frames();
    }
    assert_true(errors > calls / 4);
    assert_false(run_two_frames());
    assert_int_equal(sim->counters().streams, 0);
}

PROCESS_TEST(frames_flow_with_pinning_refused)
{
    sim_find()->refuse_pins_above(0);
    rig test = {0};
    rig_start(&test, (tailrace_frames_options){0});
    for (uint64_t tag = 0; tag < 8; tag++) {
        send_frame(&test, tag);
        expect_frame(&test, tag);
    }
    assert_int_equal(sim_find()->counters().pinned_bytes, 0);
    assert_int_equal(stats_of(&test).uploads, 8);
    tailrace_frames_destroy(test.ring);
}

PROCESS_TEST(frames_flow_when_launches_block)
{
    setenv("CUDA_LAUNCH_BLOCKING", "1", 1);
    assert_false(run_two_frames());
}

PROCESS_TEST(a_ring_that_the_device_cannot_hold_is_refused)
{
    sim_find()->set_device_memory(8 * TR_MIB);
    rig test = {0};
    tailrace_frames_options options =
        rig_options(&test, (tailrace_frames_options){.output_on_device = true});
    options.output[0].width = 3 * TR_MIB;
    assert_fails(tailrace_frames_create(&options, &test.ring), TAILRACE_ERROR_OUT_OF_MEMORY,
                 "cannot make a ring of 4 frames");
    assert_int_equal(sim_find()->counters().streams, 0);
}

PROCESS_TEST(a_reset_fails_the_ring)
{
    rig test = {0};
    const tailrace_frame *output;
    start_cuda();
    rig_start(&test, (tailrace_frames_options){0});
    tailrace_frame *input = acquire_frame(&test);
    assert_cu(cuDevicePrimaryCtxReset(0));
    assert_ok(tailrace_frames_submit(test.ring, input));
    assert_fails(tailrace_frames_receive(test.ring, -1, &output), TAILRACE_ERROR_CONTEXT_LOST, "");
    tailrace_frames_destroy(test.ring);
}

static void leave_alone(const tailrace_frame *input, void *user)
{
    (void)input;
    (void)user;
}

PROCESS_TEST(a_plane_of_another_context_is_copied)
{
    char staged[RIG_OUTPUT_BYTES];
    char *surface = alloc_in_another_context(sizeof staged);
    rig test = {0};
    rig_start(&test, (tailrace_frames_options){.hand_back = leave_alone});
    tailrace_frame *input = acquire_frame(&test);
    input->planes[0].address = staged;
    input->planes[0].pitch = RIG_WIDTH;
    input->planes[1].address = staged + RIG_ROWS * RIG_WIDTH;
    fill_frame(input, 6);
    assert_ok(tailrace_memcpy(surface, staged, sizeof staged));
    assert_ok(tailrace_stream_wait(NULL));
    input->planes[0].address = surface;
    input->planes[1].address = surface + RIG_ROWS * RIG_WIDTH;
    assert_ok(tailrace_frames_submit(test.ring, input));
    expect_frame(&test, 6);
    assert_int_equal(stats_of(&test).uploads, 1);
    tailrace_frames_destroy(test.ring);
}

PROCESS_TEST(the_process_can_exit_with_frames_under_way)
{
    static rig test;
    rig_start(&test, (tailrace_frames_options){0});
    for (uint64_t tag = 0; tag < 4; tag++)
        send_frame(&test, tag);
    expect_frame(&test, 0);
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sticky_error_in_a_running_kernel_wakes_every_waiter),
        cmocka_unit_test(each_call_fails_in_turn),
        cmocka_unit_test(frames_flow_with_pinning_refused),
        cmocka_unit_test(frames_flow_when_launches_block),
        cmocka_unit_test(a_ring_that_the_device_cannot_hold_is_refused),
        cmocka_unit_test(a_reset_fails_the_ring),
        cmocka_unit_test(a_plane_of_another_context_is_copied),
        cmocka_unit_test(the_process_can_exit_with_frames_under_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Indexed copies in a program that calls the driver itself. */
#include <stdlib.h>

#include "copy/rows_fault.h"
#include "support/cuda_support.h"

#define WIDTH 64

/* One row within `device`, by an index that lies there too. */
static tailrace_rows_copy copy_within(char *device, int32_t index)
{
    assert_ok(tailrace_memcpy(device + 2 * WIDTH, &index, sizeof index));
    return (tailrace_rows_copy){sizeof(tailrace_rows_copy),
                                WIDTH,
                                1,
                                device,
                                1,
                                .src = device + WIDTH,
                                1,
                                0,
                                device + 2 * WIDTH,
                                sizeof index,
                                .non_blocking = true};
}

PROCESS_TEST(a_capturing_stream_is_refused_and_its_capture_survives)
{
    start_cuda();
    const tailrace_rows_copy copy = copy_within(device_alloc(3 * WIDTH), 0);
    tailrace_stream *stream = new_stream(true);
    const tailrace_batch_options options = {sizeof options, .stream = stream};
    void *graph = NULL;
    assert_cu(cuStreamBeginCapture_v2(tailrace_stream_handle(stream), TR_CU_CAPTURE_MODE_GLOBAL));
    assert_fails(tailrace_memcpy_rows(&copy, &options), TAILRACE_ERROR_UNSUPPORTED, "captured");
    assert_cu(cuStreamEndCapture(tailrace_stream_handle(stream), &graph));
    tailrace_stream_destroy(stream);
}

PROCESS_TEST(a_reset_ends_a_pending_fault_and_the_next_is_reported)
{
    for (int32_t index = 1; index <= 2; index++) {
        start_cuda();
        const tailrace_rows_copy copy = copy_within(device_alloc(3 * WIDTH), index);
        assert_ok(tailrace_memcpy_rows(&copy, NULL));
        assert_ok(tailrace_stream_wait(NULL));
        if (index == 1)
            assert_cu(cuDevicePrimaryCtxReset(0));
        else
            assert_fails(tr_rows_take_fault(), TAILRACE_ERROR_BAD_INDEX, "index 2 ");
        assert_ok(tr_rows_take_fault());
    }
}

/* A kernel would fault on the rows past the registration. */
PROCESS_TEST(an_array_may_be_pinned_only_in_part)
{
    start_cuda();
    if (!current_device().registers_memory)
        skip_in_child();
    const size_t half = 64 * TR_KIB;
    char *host = aligned_alloc(half, 2 * half);
    random_fill(host, 2 * half, 1);
    tailrace_buffer *registered;
    assert_ok(tailrace_buffer_register(host, half, &registered));

    char *device = device_alloc(2 * half);
    const tailrace_rows_copy copy = {sizeof copy,       half, 2,   device, 2, .src = host, 2, 0,
                                     (int32_t[]){1, 0}, 4,    true};
    const uint64_t by_kernel = bytes_by_route(TAILRACE_ROUTE_NOT_PAGEABLE);
    assert_ok(tailrace_memcpy_rows(&copy, NULL));
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_NOT_PAGEABLE), by_kernel);
    check_device_holds(device, host + half, half);
    check_device_holds(device + half, host, half);
    tailrace_buffer_destroy(registered);
    free(host);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_capturing_stream_is_refused_and_its_capture_survives),
        cmocka_unit_test(a_reset_ends_a_pending_fault_and_the_next_is_reported),
        cmocka_unit_test(an_array_may_be_pinned_only_in_part),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

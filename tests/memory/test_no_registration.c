/* A driver that refuses cuMemHostRegister although the device claims it, as in confidential
 * computing. */
#include <stdlib.h>

#include "engine/ring.h"
#include "support/cuda_support.h"
#include "support/files.h"

#define BYTES (4 * TR_MIB)

static void refuse_with(int code)
{
    sim_find()->clear_failures();
    sim_find()->fail_always("cuMemHostRegister", 1, code);
}

PROCESS_TEST(pinned_memory_comes_from_the_driver_and_automatic_memory_is_pageable)
{
    static const int codes[] = {TR_CU_NOT_SUPPORTED, TR_CU_NOT_PERMITTED, TR_CU_OPERATING_SYSTEM,
                                TR_CU_INVALID_VALUE};
    start_cuda();
    for (size_t i = 0; i < TR_COUNT_OF(codes); i++) {
        refuse_with(codes[i]);
        tailrace_buffer *pinned = new_buffer(TAILRACE_MEMORY_PINNED, BYTES);
        tailrace_buffer *mapped = new_buffer(TAILRACE_MEMORY_MAPPED, BYTES);
        assert_int_equal(sim_find()->counters().pinned_bytes, 2 * BYTES);
        check_round_trip(tailrace_buffer_device_address(mapped), BYTES, NULL, i);
        tailrace_buffer_destroy(pinned);
        tailrace_buffer_destroy(mapped);

        tailrace_buffer *automatic = new_buffer(TAILRACE_MEMORY_AUTO, BYTES);
        assert_int_equal(describe(automatic).kind, TAILRACE_MEMORY_PAGEABLE);
        assert_non_null(strstr(describe(automatic).reason, "refused"));
        tailrace_buffer_destroy(automatic);
        assert_ok(tailrace_pool_trim(TAILRACE_POOL_PINNED, 0));
        assert_int_equal(sim_find()->counters().pinned_bytes, 0);
        assert_int_equal(pool_stats(TAILRACE_POOL_PINNED).charged_bytes, 0);
    }
}

PROCESS_TEST(copies_files_and_acquires_do_without)
{
    refuse_with(TR_CU_NOT_SUPPORTED);
    start_cuda();
    tailrace_buffer *buffer = new_buffer(TAILRACE_MEMORY_DEVICE, BYTES);
    for (size_t sent = 0; sent < TR_RING_PAYBACK_BYTES; sent += 2 * BYTES)
        check_round_trip(address_in(buffer), BYTES, NULL, sent);
    assert_true(bytes_by_route(TAILRACE_ROUTE_PIN_REFUSED) > 0);
    assert_int_equal(sim_find()->calls("cuMemHostRegister"), 1);

    char *contents = random_bytes(BYTES, 1);
    void *on_cpu = NULL;
    tailrace_file *pipe = pipe_of(contents, BYTES);
    assert_ok(tailrace_file_read(pipe, 0, address_in(buffer), BYTES, NULL));
    assert_ok(tailrace_device_wait());
    assert_ok(tailrace_buffer_acquire_cpu(buffer, TAILRACE_ACCESS_READ, &on_cpu));
    assert_same(on_cpu, contents, BYTES);
    tailrace_file_close(pipe);
    tailrace_buffer_destroy(buffer);
    free(contents);
}

PROCESS_TEST(pinning_in_place_says_that_it_is_unsupported)
{
    refuse_with(TR_CU_NOT_PERMITTED);
    char *memory = random_bytes(BYTES, 1);
    tailrace_buffer *buffer = NULL;
    assert_fails(tailrace_buffer_register(memory, BYTES, &buffer), TAILRACE_ERROR_UNSUPPORTED,
                 "cuMemHostRegister");
    assert_int_equal(pool_stats(TAILRACE_POOL_PINNED).charged_bytes, 0);
    free(memory);
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pinned_memory_comes_from_the_driver_and_automatic_memory_is_pageable),
        cmocka_unit_test(copies_files_and_acquires_do_without),
        cmocka_unit_test(pinning_in_place_says_that_it_is_unsupported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Packing on the way, which changes nothing for the caller. */
#include <stdlib.h>

#include "engine/ring.h"
#include "engine/tuner.h"
#include "support/cuda_support.h"
#include "support/weights.h"
#include "tool/bench/occupy.h"

#define BYTES (9 * TR_MIB + 1234)

static void start(const char *pack)
{
    if (pack)
        assert_ok(tailrace_option_set("pack", pack));
    start_cuda();
    if (!device_stages())
        skip_in_child();
    /* Random bytes set the ring up, and leave the kernel unloaded. */
    char *device = device_alloc(TR_RING_PAYBACK_BYTES);
    char *host = random_bytes(TR_RING_PAYBACK_BYTES, 1);
    assert_ok(tailrace_memcpy(device, host, TR_RING_PAYBACK_BYTES));
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_PACKED), 0);
    device_free(device);
    free(host);
}

/* Gives the bytes that went packed. */
static uint64_t upload(const char *src, size_t bytes, size_t offset)
{
    const uint64_t before = bytes_by_route(TAILRACE_ROUTE_PACKED);
    char *model = random_bytes(bytes + 64, 2);
    char *device = device_alloc(bytes + 64);
    assert_cu(cuMemcpyHtoD_v2(address_of(device), model, bytes + 64));
    assert_ok(tailrace_memcpy(device + offset, src, bytes));
    memcpy(model + offset, src, bytes);
    check_device_holds(device, model, bytes + 64);
    device_free(device);
    free(model);
    return bytes_by_route(TAILRACE_ROUTE_PACKED) - before;
}

/* A GPU that is busy for a moment gets a plain copy, so a test may need a few. */
static void assert_goes_packed(const char *src, size_t bytes, size_t offset)
{
    for (int tries = 0; upload(src, bytes, offset) != bytes; tries++)
        assert_in_range(tries, 0, 20);
}

PROCESS_TEST(it_is_off_by_default)
{
    start(NULL);
    char *src = weight_bytes(BYTES, TAILRACE_DTYPE_BFLOAT16, 1);
    assert_int_equal(upload(src, BYTES, 0), 0);
    free(src);
}

PROCESS_TEST(floats_go_packed_at_any_alignment_and_random_bytes_do_not)
{
    start("on");
    const tailrace_dtype dtypes[] = {TAILRACE_DTYPE_BFLOAT16, TAILRACE_DTYPE_FLOAT32};
    for (size_t i = 0; i < TR_COUNT_OF(dtypes); i++) {
        char *src = weight_bytes(BYTES, dtypes[i], i);
        random_fill(src + TR_MIB, TR_MIB, 3);
        assert_goes_packed(src + 4 * i, BYTES - 5, 3 * i);
        random_fill(src, BYTES, 4);
        assert_int_equal(upload(src, BYTES, 0), 0);
        free(src);
    }
}

PROCESS_TEST(a_copy_longer_than_its_lease_wraps_round)
{
    start("on");
    const size_t bytes = 45 * TR_MIB + 2;
    char *src = weight_bytes(bytes, TAILRACE_DTYPE_BFLOAT16, 1);
    assert_goes_packed(src, bytes, 0);
    free(src);
}

PROCESS_TEST(a_batch_packs_its_large_ranges)
{
    start("on");
    char *src = weight_bytes(BYTES, TAILRACE_DTYPE_BFLOAT16, 1);
    char *device = device_alloc(BYTES);
    const size_t cuts[] = {0, 100, 2 * TR_MIB + 2, 2 * TR_MIB + 5000, 5 * TR_MIB, BYTES};
    tailrace_copy_range ranges[TR_COUNT_OF(cuts) - 1];
    for (size_t i = 0; i < TR_COUNT_OF(ranges); i++)
        ranges[i] = (tailrace_copy_range){device + cuts[i], src + cuts[i], cuts[i + 1] - cuts[i]};
    for (int tries = 0; bytes_by_route(TAILRACE_ROUTE_PACKED) == 0; tries++) {
        assert_in_range(tries, 0, 20);
        assert_cu(cuMemsetD8_v2(address_of(device), 0, BYTES));
        assert_ok(tailrace_memcpy_batch(ranges, TR_COUNT_OF(ranges), NULL));
        check_device_holds(device, src, BYTES);
    }
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_PACKED), BYTES - 100 - 4998);
    free(src);
}

PROCESS_TEST(the_tuner_drops_it_while_plain_copies_are_faster)
{
    start("on");
    char *src = weight_bytes(BYTES, TAILRACE_DTYPE_BFLOAT16, 1);
    tr_tuner *tuner = tr_tuner_find(0, TR_TUNE_PACKING, BYTES);
    tr_tuner_learn(tuner, 0, 2, TR_TUNER_TRIAL_BYTES, 2);
    tr_tuner_learn(tuner, 1, 2, TR_TUNER_TRIAL_BYTES, 1);
    assert_int_equal(upload(src, BYTES, 0), 0);
    free(src);
}

PROCESS_TEST(without_its_kernel_the_copy_goes_plain)
{
    if (!sim_find())
        skip_in_child();
    start("on");
    char *src = weight_bytes(BYTES, TAILRACE_DTYPE_BFLOAT16, 1);
    sim_find()->fail_always("cuModuleLoadData", 1, TR_CU_OUT_OF_MEMORY);
    assert_int_equal(upload(src, BYTES, 0), 0);
    assert_int_equal(sim_find()->counters().streams, 0);

    sim_find()->clear_failures();
    assert_goes_packed(src, BYTES, 0);
    char *device = device_alloc(BYTES);
    tailrace_status status = TAILRACE_OK;
    for (int tries = 0; status == TAILRACE_OK && tries < 5; tries++) {
        sim_find()->fail_once("cuLaunchKernel", 3, TR_CU_OUT_OF_MEMORY);
        status = tailrace_memcpy(device, src, BYTES);
    }
    assert_int_equal(status, TAILRACE_ERROR_OUT_OF_MEMORY);
    assert_int_equal(sim_find()->counters().streams, 0);
    upload(src, BYTES, 0);
    free(src);
}

/* A kernel holds every thread of the GPU until the copy's last word has arrived. */
static void copy_to_a_full_gpu(void)
{
    if (sim_find()) {
        print_message("skipped: it needs a real GPU\n");
        skip_in_child();
    }
    const size_t bytes = 32 * TR_MIB;
    char *src = weight_bytes(bytes, TAILRACE_DTYPE_BFLOAT16, 1);
    char *device = device_alloc(bytes + sizeof(uint32_t));
    uint32_t *gave_up = (uint32_t *)(device + bytes);
    tailrace_stream *stream = new_stream(true);
    assert_cu(cuMemsetD8_v2(address_of(device), 0, bytes + sizeof *gave_up));
    assert_ok(tailrace_device_wait());
    assert_ok(tr_occupy_enqueue(&(tr_occupy){gave_up - 1, gave_up},
                                current_device().multiprocessors, stream));
    sleep_ms(20);
    const uint64_t packed = bytes_by_route(TAILRACE_ROUTE_PACKED);
    assert_ok(tailrace_memcpy(device, src, bytes));
    assert_ok(tailrace_device_wait());
    check_device_holds(device, src, bytes);
    check_device_holds((char *)gave_up, &(uint32_t){0}, sizeof *gave_up);
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_PACKED), packed);
    free(src);
}

PROCESS_TEST(by_default_a_first_copy_needs_no_room_on_the_gpu_even_with_one_queue)
{
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 1);
    start(NULL);
    copy_to_a_full_gpu();
}

PROCESS_TEST(with_packing_on_a_full_gpu_gets_a_plain_copy)
{
    start("on");
    char *src = weight_bytes(BYTES, TAILRACE_DTYPE_BFLOAT16, 1);
    assert_goes_packed(src, BYTES, 0);
    copy_to_a_full_gpu();
    free(src);
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_off_by_default),
        cmocka_unit_test(floats_go_packed_at_any_alignment_and_random_bytes_do_not),
        cmocka_unit_test(a_copy_longer_than_its_lease_wraps_round),
        cmocka_unit_test(a_batch_packs_its_large_ranges),
        cmocka_unit_test(the_tuner_drops_it_while_plain_copies_are_faster),
        cmocka_unit_test(without_its_kernel_the_copy_goes_plain),
        cmocka_unit_test(by_default_a_first_copy_needs_no_room_on_the_gpu_even_with_one_queue),
        cmocka_unit_test(with_packing_on_a_full_gpu_gets_a_plain_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

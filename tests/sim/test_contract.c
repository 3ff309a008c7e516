/* The contract: what the simulator and a real driver must both do. It asserts nothing that only one
 * of them promises, and on a real GPU it uses no managed memory, provokes no sticky error and
 * cannot hang. This file has the driver and its contexts; contract_*.c have the rest.
 */
#include "fixture.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static int driver_version(void)
{
    int version = 0;
    OK(cuDriverGetVersion(&version));
    return version;
}

static void *exported(const char *symbol)
{
    return dlsym(dlopen("libcuda.so.1", RTLD_NOW), symbol);
}

static void calls_fail_before_init(void **state)
{
    (void)state;
    int devices;
    EXPECT(TR_CU_NOT_INITIALIZED, cuDeviceGetCount(&devices));
    assert_true(driver_version() >= 10020);
    assert_string_equal(error_name(TR_CU_NOT_READY), "CUDA_ERROR_NOT_READY");
}

static void entries_exist_by_version(void **state)
{
    (void)state;
#define ASSERT_EXPORTED(symbol, parameters)                                                        \
    assert_string_equal(exported(#symbol) ? #symbol : "", #symbol);
    TR_CU_REQUIRED_ENTRIES(ASSERT_EXPORTED)
    TR_CU_TEST_ENTRIES(ASSERT_EXPORTED)
    int version = driver_version();
    if (version >= 13000) {
        TR_CU_OPTIONAL_ENTRIES(ASSERT_EXPORTED)
        TR_CU_OPTIONAL_TEST_ENTRIES(ASSERT_EXPORTED)
    }
#define ASSERT_MISSING(symbol, parameters)                                                         \
    assert_string_equal(exported(#symbol) ? #symbol : "", "");
    if (version == 10020) {
        TR_CU_OPTIONAL_ENTRIES(ASSERT_MISSING)
        TR_CU_OPTIONAL_TEST_ENTRIES(ASSERT_MISSING)
    }
    assert_int_equal(cuMemAllocAsync != NULL, version >= 11020);
    assert_int_equal(cuMemPrefetchAsync_v2 != NULL, version >= 12020);
    assert_int_equal(cuMemcpyBatchAsync_v2 != NULL, version >= 13000);
}

static void *look_up(const char *name, int version, uint64_t flags)
{
    void *function = &function;
    OK(cuGetProcAddress_v2(name, &function, version, flags, NULL));
    return function;
}

static void lookup_goes_by_name_version_and_flags(void **state)
{
    (void)state;
    SKIP_UNLESS(cuGetProcAddress_v2);
    assert_ptr_equal(look_up("cuMemcpyHtoD", 3020, 0), exported("cuMemcpyHtoD_v2"));
    assert_ptr_equal(look_up("cuMemcpyHtoD", 7000, TR_CU_LOOKUP_PER_THREAD_STREAM),
                     exported("cuMemcpyHtoD_v2_ptds"));
    assert_ptr_equal(look_up("cuMemcpyAsync", 12000, TR_CU_LOOKUP_LEGACY_STREAM),
                     exported("cuMemcpyAsync"));
    assert_ptr_equal(look_up("cuMemAlloc", 12000, TR_CU_LOOKUP_PER_THREAD_STREAM),
                     exported("cuMemAlloc_v2"));
    assert_ptr_equal(look_up("cuGetProcAddress", 11030, 0), exported("cuGetProcAddress"));
    assert_ptr_equal(look_up("cuGetProcAddress", 12000, 0), exported("cuGetProcAddress_v2"));
    assert_null(look_up("cuNoSuchEntry", 12000, 0));
}

static void *work_without_context(void *argument)
{
    tr_cu_result *results = argument;
    void *context = &context;
    tr_cu_address memory;
    results[0] = cuCtxGetCurrent(&context) == TR_CU_SUCCESS && !context ? 0 : TR_CU_UNKNOWN;
    results[1] = cuMemAlloc_v2(&memory, BYTES);
    results[2] = cuStreamSynchronize(NULL);
    return NULL;
}

static void a_new_thread_has_no_context(void **state)
{
    (void)state;
    tr_cu_result results[3];
    on_another_thread(work_without_context, results);
    OK(results[0]);
    EXPECT(TR_CU_INVALID_CONTEXT, results[1]);
    EXPECT(TR_CU_INVALID_CONTEXT, results[2]);
}

static void contexts_stack_and_own_their_objects(void **state)
{
    const fixture *f = *state;
    void *other, *current, *event;
    tr_cu_address memory;
    OK(cuCtxCreate_v2(&other, 0, 0));
    OK(cuEventCreate(&event, 0));
    OK(cuMemAlloc_v2(&memory, BYTES));
    assert_ptr_equal(pointer_query(memory).context, other);
    OK(cuStreamGetCtx(f->streams[0], &current));
    assert_ptr_equal(current, f->context);
    OK(cuStreamGetCtx(TR_CU_STREAM_LEGACY, &current));
    assert_ptr_equal(current, other);
    OK(cuEventRecord(event, NULL));
    OK(cuCtxPopCurrent_v2(&current));
    assert_ptr_equal(current, other);

    OK(cuCtxGetCurrent(&current));
    assert_ptr_equal(current, f->context);
    EXPECT(TR_CU_INVALID_HANDLE, cuEventRecord(event, f->streams[0]));
    OK(cuStreamWaitEvent(f->streams[0], event, 0));
    OK(cuStreamSynchronize(f->streams[0]));
    OK(cuCtxDestroy_v2(other));
    assert_int_equal(pointer_query(memory).memory_type, 0);
}

static void a_forked_child_cannot_use_the_driver(void **state)
{
    (void)state;
    pid_t child = fork();
    if (child == 0) {
        alarm(5);
        _exit(cuInit(0));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    EXPECT(TR_CU_NOT_INITIALIZED, WEXITSTATUS(status));
}

static void a_reset_forgets_allocations_and_registrations(void **state)
{
    (void)state;
    void *context, *again, *pinned;
    tr_cu_address before, after;
    unsigned char *pages = map_pages(BYTES);
    bool registers = device_has(TR_CU_DEVICE_REGISTERS_MEMORY);
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    OK(cuMemAlloc_v2(&before, BYTES));
    OK(cuMemHostAlloc(&pinned, BYTES, 0));
    if (registers)
        OK(cuMemHostRegister_v2(pages, BYTES, TR_CU_HOST_PORTABLE));
    uint64_t old_id = pointer_query(before).buffer_id;
    assert_int_not_equal(old_id, 0);

    OK(cuDevicePrimaryCtxReset_v2 ? cuDevicePrimaryCtxReset_v2(0) : cuDevicePrimaryCtxReset(0));
    unsigned flags;
    int active = 1;
    OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
    assert_false(active);
    assert_int_equal(pointer_query(before).buffer_id, 0);
    assert_int_equal(pointer_query(address_of(pinned)).memory_type, 0);
    assert_int_equal(pointer_query(address_of(pages)).memory_type, 0);

    OK(cuDevicePrimaryCtxRetain(&again, 0));
    assert_ptr_equal(again, context);
    OK(cuCtxSetCurrent(context));
    OK(cuMemAlloc_v2(&after, BYTES));
    print_message("the address %s reused after the reset\n", after == before ? "was" : "was not");
    assert_int_not_equal(pointer_query(after).buffer_id, old_id);
    assert_int_not_equal(pointer_query(before).buffer_id, old_id);
    assert_int_equal(pointer_query(address_of(pages)).memory_type, 0);
    if (registers) {
        OK(cuMemHostRegister_v2(pages, BYTES, TR_CU_HOST_PORTABLE));
        OK(cuMemHostUnregister(pages));
    }
    OK(cuMemFree_v2(after));
    munmap(pages, BYTES);
}

int main(void)
{
    const struct CMUnitTest before_init[] = {cmocka_unit_test(calls_fail_before_init)};
    const struct CMUnitTest driver[] = {
        cmocka_unit_test(entries_exist_by_version),
        cmocka_unit_test(lookup_goes_by_name_version_and_flags),
        cmocka_unit_test(a_new_thread_has_no_context),
        FIXTURE_TEST(contexts_stack_and_own_their_objects),
        cmocka_unit_test(a_forked_child_cannot_use_the_driver),
        cmocka_unit_test(a_reset_forgets_allocations_and_registrations),
    };

    int failed = cmocka_run_group_tests(before_init, NULL, NULL);
    if (!driver_start()) {
        print_message("skipped: the driver finds no GPU\n");
        return failed ? 1 : 77;
    }
    char name[128] = "";
    (void)cuDeviceGetName(name, sizeof name, 0);
    print_message("on %s\n", name);
    failed += contract_test_copies();
    failed += contract_test_streams();
    failed += contract_test_memory();
    failed += contract_test_capture();
    failed += contract_test_green();
    failed += cmocka_run_group_tests(driver, NULL, NULL);
    return failed != 0;
}

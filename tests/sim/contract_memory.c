/* The contract on allocations, registrations, and what the driver tells of a pointer. */
#include "fixture.h"

static void assert_address_range(tr_cu_address inside, tr_cu_address base, size_t bytes)
{
    tr_cu_address found_base = 0;
    size_t found_bytes = 0;
    OK(cuMemGetAddressRange_v2(&found_base, &found_bytes, inside));
    assert_int_equal(found_base, base);
    assert_int_equal(found_bytes, bytes);
}

static void assert_facts(tr_cu_address inside, unsigned memory_type, const void *context,
                         tr_cu_address start, size_t bytes)
{
    pointer_facts facts = pointer_query(inside);
    OK(facts.result);
    assert_int_equal(facts.memory_type, memory_type);
    assert_ptr_equal(facts.context, context);
    assert_int_equal(facts.range_start, start);
    assert_int_equal(facts.range_size, bytes);
    assert_int_equal(facts.device, 0);
    assert_int_not_equal(facts.buffer_id, 0);
    assert_false(facts.is_managed);
}

static void plain_memory_is_unknown(void **state)
{
    const fixture *f = *state;
    tr_cu_address plain = address_of(f->pageable[0]), base;
    pointer_facts facts = pointer_query(plain);
    OK(facts.result);
    assert_int_equal(facts.memory_type, 0);
    assert_null(facts.context);
    assert_false(facts.is_managed);
    unsigned type;
    size_t bytes;
    EXPECT(TR_CU_INVALID_VALUE, cuPointerGetAttribute(&type, TR_CU_POINTER_MEMORY_TYPE, plain));
    assert_int_not_equal(cuMemGetAddressRange_v2(&base, &bytes, plain), TR_CU_SUCCESS);
}

static void pointers_can_be_queried_with_no_context(void **state)
{
    const fixture *f = *state;
    OK(cuCtxSetCurrent(NULL));
    pointer_facts plain = pointer_query(address_of(f->pageable[0]));
    pointer_facts device = pointer_query(f->device[0]);
    pointer_facts pinned = pointer_query(address_of(f->pinned[0]));
    OK(cuCtxSetCurrent(f->context));
    print_message("plain memory with no context: %s\n", error_name(plain.result));
    assert_true(plain.result == TR_CU_SUCCESS || plain.result == TR_CU_INVALID_CONTEXT);
    assert_int_equal(plain.memory_type, 0);
    OK(device.result);
    assert_ptr_equal(device.context, f->context);
    OK(pinned.result);
    assert_int_equal(pinned.memory_type, TR_CU_MEMORY_HOST);
}

static void device_memory_knows_its_range(void **state)
{
    const fixture *f = *state;
    enum {
        ODD = 1000
    };
    tr_cu_address memory;
    OK(cuMemAlloc_v2(&memory, ODD));
    assert_int_equal(memory % 256, 0);
    assert_facts(memory + ODD - 1, TR_CU_MEMORY_DEVICE, f->context, memory, ODD);
    assert_address_range(memory + ODD - 1, memory, ODD);
    uint64_t old_id = pointer_query(memory).buffer_id;
    OK(cuMemFree_v2(memory));
    OK(cuMemAlloc_v2(&memory, ODD));
    assert_int_not_equal(pointer_query(memory).buffer_id, old_id);
    OK(cuMemFree_v2(memory));
}

static void a_refused_allocation_leaves_no_error_behind(void **state)
{
    const fixture *f = *state;
    tr_cu_address memory;
    size_t free_bytes, total_bytes, pitch;
    OK(cuMemGetInfo_v2(&free_bytes, &total_bytes));
    assert_true(free_bytes < total_bytes);
    EXPECT(TR_CU_OUT_OF_MEMORY, cuMemAlloc_v2(&memory, 2 * total_bytes));
    EXPECT(TR_CU_INVALID_VALUE, cuMemAlloc_v2(&memory, 0));
    EXPECT(TR_CU_INVALID_VALUE, cuMemAllocPitch_v2(&memory, &pitch, 100, 10, 3));
    OK(cuMemAllocPitch_v2(&memory, &pitch, 100, 10, 4));
    assert_true(pitch >= 100);
    OK(cuMemFree_v2(memory));
    assert_true(device_is(f->device[0], BYTES, 0));
}

static void pinned_memory_is_mapped_where_it_is(void **state)
{
    const fixture *f = *state;
    tr_cu_address pinned = address_of(f->pinned[0]), mapped;
    assert_facts(pinned + 5, TR_CU_MEMORY_HOST, f->context, pinned, BYTES);
    OK(cuMemHostGetDevicePointer_v2(&mapped, f->pinned[0], 0));
    assert_int_equal(mapped, pinned);
    assert_int_not_equal(cuMemHostRegister_v2(f->pinned[0], BYTES, 0), TR_CU_SUCCESS);

    void *combined;
    unsigned flags;
    OK(cuMemHostAlloc(&combined, BYTES, TR_CU_HOST_WRITE_COMBINED | TR_CU_HOST_DEVICE_MAP));
    OK(cuMemHostGetFlags(&flags, combined));
    assert_true(flags & TR_CU_HOST_WRITE_COMBINED);
    pattern_write(combined, BYTES, 1);
    OK(cuMemHostGetDevicePointer_v2(&mapped, combined, 0));
    OK(cuMemcpy(f->device[0], mapped, BYTES));
    assert_true(device_is(f->device[0], BYTES, 1));
    OK(cuMemFreeHost(combined));
}

static void a_registration_knows_its_context_and_range(void **state)
{
    const fixture *f = *state;
    if (!device_has(TR_CU_DEVICE_REGISTERS_MEMORY)) {
        EXPECT(TR_CU_NOT_SUPPORTED, cuMemHostRegister_v2(f->pageable[0], BYTES, 0));
        return;
    }
    unsigned char *middle = f->pageable[0] + BYTES / 4;
    tr_cu_address start = address_of(middle);
    pattern_write(middle, BYTES / 2, 1);
    OK(cuMemHostRegister_v2(middle, BYTES / 2, TR_CU_HOST_PORTABLE));
    assert_facts(start + 5, TR_CU_MEMORY_HOST, f->context, start, BYTES / 2);
    assert_int_equal(pointer_query(start - 1).memory_type, 0);
    assert_int_equal(pointer_query(start + BYTES / 2).memory_type, 0);
    EXPECT(TR_CU_ALREADY_REGISTERED, cuMemHostRegister_v2(middle, BYTES / 4, 0));
    OK(cuMemcpyHtoDAsync_v2(f->device[0], middle, BYTES / 2, f->streams[0]));
    assert_true(device_is(f->device[0], BYTES / 2, 1));

    OK(cuMemHostUnregister(middle));
    assert_int_equal(pointer_query(start).memory_type, 0);
    EXPECT(TR_CU_NOT_REGISTERED, cuMemHostUnregister(middle));
}

static void pool_memory_has_a_range_but_no_context(void **state)
{
    const fixture *f = *state;
    if (!device_has(TR_CU_DEVICE_MEMORY_POOLS))
        skip();
    tr_cu_address memory, base = 0;
    size_t bytes = 0;
    pattern_write(f->pinned[0], BYTES, 1);
    OK(cuMemAllocAsync(&memory, BYTES, f->streams[0]));
    pointer_facts facts = pointer_query(memory + 5);
    OK(cuMemGetAddressRange_v2(&base, &bytes, memory + 5));
    OK(cuMemcpyHtoDAsync_v2(memory, f->pinned[0], BYTES, f->streams[0]));
    OK(cuMemcpyDtoHAsync_v2(f->pinned[1], memory, BYTES, f->streams[0]));
    OK(cuMemFreeAsync(memory, f->streams[0]));
    OK(cuStreamSynchronize(f->streams[0]));

    assert_true(pattern_is(f->pinned[1], BYTES, 1));
    assert_int_equal(facts.memory_type, TR_CU_MEMORY_DEVICE);
    assert_null(facts.context);
    assert_int_equal(facts.device, 0);
    assert_true(base <= memory && base + bytes >= memory + BYTES);
    assert_true(facts.range_start <= memory &&
                facts.range_start + facts.range_size >= memory + BYTES);
}

static void mappings_join_up_and_holes_show(void **state)
{
    (void)state;
    sparse_range range = sparse_create("xx.x");
    tr_cu_address second = range.base + range.granule, base;
    size_t bytes;
    assert_facts(second + 5, TR_CU_MEMORY_DEVICE, NULL, range.base, 4 * range.granule);
    assert_address_range(range.base + 5, range.base, range.granule);
    assert_address_range(second + 5, second, range.granule);
    assert_int_not_equal(cuMemGetAddressRange_v2(&base, &bytes, second + range.granule),
                         TR_CU_SUCCESS);
    device_write(second - BYTES / 2, BYTES, 1);
    assert_true(device_is(second - BYTES / 2, BYTES, 1));
    sparse_destroy(range);
}

static uint64_t attribute_of(tr_cu_address address, int attribute)
{
    uint64_t value = 0;
    OK(cuPointerGetAttributes(1, &attribute, (void *[]){&value}, address));
    return value;
}

static void adjacent_reservations_join_up(void **state)
{
    (void)state;
    sparse_range range = sparse_create("x|x");
    tr_cu_address second = range.base + range.granule;
    assert_facts(second - 1, TR_CU_MEMORY_DEVICE, NULL, range.base, range.granule);
    assert_facts(second, TR_CU_MEMORY_DEVICE, NULL, second, range.granule);
    if (cuMemAllocAsync)
        assert_int_equal(attribute_of(second, TR_CU_POINTER_POOL), 0);
    device_write(second - BYTES / 2, BYTES, 1);
    assert_true(device_is(second - BYTES / 2, BYTES, 1));
    sparse_destroy(range);
}

static void a_host_mapping_has_a_host_pointer_only_if_the_cpu_has_access(void **state)
{
    (void)state;
    sparse_range range = sparse_create("hc");
    tr_cu_address closed = range.base, open = range.base + range.granule;
    assert_facts(closed, TR_CU_MEMORY_HOST, NULL, range.base, range.bytes);
    assert_int_equal(attribute_of(closed, TR_CU_POINTER_HOST_POINTER), 0);
    assert_int_equal(attribute_of(closed, TR_CU_POINTER_DEVICE_POINTER), closed);
    assert_int_equal(attribute_of(open, TR_CU_POINTER_HOST_POINTER), open);
    assert_address_range(closed + 5, 0, range.granule);
    device_write(closed, BYTES, 1);
    OK(cuMemcpy(open, closed, BYTES));
    OK(cuCtxSynchronize());
    assert_true(pattern_is(pointer_to(open), BYTES, 1));
    sparse_destroy(range);
}

static void a_host_pool_has_a_device_pointer_only_as_an_attribute(void **state)
{
    (void)state;
    void *pool;
    tr_cu_address memory = host_pool_allocate(BYTES, &pool), mapped;
    assert_int_equal(pointer_query(memory).memory_type, TR_CU_MEMORY_HOST);
    assert_null(pointer_query(memory).context);
    assert_int_equal(attribute_of(memory, TR_CU_POINTER_HOST_POINTER), memory);
    assert_int_equal(attribute_of(memory, TR_CU_POINTER_DEVICE_POINTER), memory);
    assert_int_not_equal(attribute_of(memory, TR_CU_POINTER_POOL), 0);
    EXPECT(TR_CU_INVALID_VALUE, cuMemHostGetDevicePointer_v2(&mapped, pointer_to(memory), 0));
    assert_address_range(memory + 5, memory, BYTES);
    host_pool_free(memory, pool);
}

static void a_read_only_registration_cannot_be_written(void **state)
{
    const fixture *f = *state;
    SKIP_UNLESS(device_has(TR_CU_DEVICE_REGISTERS_READ_ONLY));
    tr_cu_address pages = address_of(f->pageable[0]);
    OK(cuMemHostRegister_v2(f->pageable[0], BYTES, TR_CU_REGISTER_READ_ONLY));
    assert_int_equal(attribute_of(pages, TR_CU_POINTER_ACCESS), TR_CU_POINTER_READ_ONLY);
    EXPECT(TR_CU_INVALID_VALUE, cuMemcpy(pages, f->device[0], BYTES));
    OK(cuMemHostUnregister(f->pageable[0]));
}

int contract_test_memory(void)
{
    const struct CMUnitTest memory[] = {
        FIXTURE_TEST(plain_memory_is_unknown),
        FIXTURE_TEST(pointers_can_be_queried_with_no_context),
        FIXTURE_TEST(device_memory_knows_its_range),
        FIXTURE_TEST(a_refused_allocation_leaves_no_error_behind),
        FIXTURE_TEST(pinned_memory_is_mapped_where_it_is),
        FIXTURE_TEST(a_registration_knows_its_context_and_range),
        FIXTURE_TEST(pool_memory_has_a_range_but_no_context),
        FIXTURE_TEST(mappings_join_up_and_holes_show),
        FIXTURE_TEST(adjacent_reservations_join_up),
        FIXTURE_TEST(a_host_mapping_has_a_host_pointer_only_if_the_cpu_has_access),
        FIXTURE_TEST(a_host_pool_has_a_device_pointer_only_as_an_attribute),
        FIXTURE_TEST(a_read_only_registration_cannot_be_written),
    };
    return cmocka_run_group_tests(memory, NULL, NULL);
}

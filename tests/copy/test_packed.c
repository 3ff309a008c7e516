/* Arrays that are packed once, and unpacked into memory of any kind. */
#include <stdlib.h>

#include "support/kernels.h"
#include "support/weights.h"

#define MARGIN ((size_t)128)

static const tailrace_memory_kind homes[] = {TAILRACE_MEMORY_PINNED, TAILRACE_MEMORY_PAGEABLE};

static tailrace_packed *pack(const void *src, size_t bytes, tailrace_dtype dtype,
                             tailrace_memory_kind kind)
{
    const tailrace_pack_options options = {sizeof options, src, bytes, dtype, kind};
    tailrace_packed *packed = NULL;
    assert_ok(tailrace_pack(&options, &packed));
    return packed;
}

static tailrace_packed_info info_of(const tailrace_packed *packed)
{
    tailrace_packed_info info = {.struct_size = sizeof info};
    assert_ok(tailrace_packed_describe(packed, &info));
    return info;
}

static void check_unpacks(const tailrace_packed *packed, const char *expected,
                          tailrace_memory_kind kind, size_t offset)
{
    const size_t bytes = info_of(packed).bytes;
    const size_t all = bytes + 2 * MARGIN;
    tailrace_buffer *buffer = new_buffer(kind, all);
    char *model = random_bytes(all, bytes);
    char *found = malloc(all);
    assert_ok(tailrace_memcpy(address_in(buffer), model, all));
    assert_ok(tailrace_unpack(address_in(buffer) + MARGIN + offset, packed, NULL));
    assert_ok(tailrace_memcpy(found, address_in(buffer), all));
    memcpy(model + MARGIN + offset, expected, bytes);
    assert_same(found, model, all);
    tailrace_buffer_destroy(buffer);
    free(found);
    free(model);
}

PROCESS_TEST(any_length_and_alignment_comes_back_bit_for_bit)
{
    static const tailrace_dtype dtypes[] = {TAILRACE_DTYPE_BFLOAT16, TAILRACE_DTYPE_FLOAT16,
                                            TAILRACE_DTYPE_FLOAT32};
    static const size_t sizes[] = {0, 1, 32767, 32768, 98305, 3 * TR_MIB + 6};
    for (size_t round = 0; round < 2; round++) { /* without the ring, and with it */
        for (size_t i = 0; i < TR_COUNT_OF(sizes) * TR_COUNT_OF(dtypes); i++) {
            const size_t bytes = sizes[i % TR_COUNT_OF(sizes)];
            const tailrace_dtype dtype = dtypes[i / TR_COUNT_OF(sizes)];
            char *src = weight_bytes(bytes + 1, dtype, i);
            for (size_t home = 0; home < TR_COUNT_OF(homes); home++) {
                tailrace_packed *packed = pack(src, bytes, dtype, homes[home]);
                assert_int_equal(info_of(packed).kind, homes[home]);
                assert_true(info_of(packed).stored_bytes <=
                            (bytes < TR_MIB ? bytes : bytes / 10 * 9));
                check_unpacks(packed, src, TAILRACE_MEMORY_DEVICE, (i + round) % 2 * 3);
                check_unpacks(packed, src, TAILRACE_MEMORY_PAGEABLE, round);
                tailrace_packed_destroy(packed);
            }
            free(src);
        }
        warm_up_ring();
    }
    if (current_device().backend == TAILRACE_BACKEND_CUDA)
        assert_true(bytes_by_route(TAILRACE_ROUTE_PACKED) > 0);
}

PROCESS_TEST(what_does_not_shrink_does_not_grow)
{
    const size_t bytes = TR_MIB + 2;
    char *src = random_bytes(bytes, 1);
    const tailrace_dtype dtypes[] = {TAILRACE_DTYPE_BFLOAT16, TAILRACE_DTYPE_INT16};
    for (size_t i = 0; i < TR_COUNT_OF(dtypes); i++) {
        tailrace_packed *packed = pack(src, bytes, dtypes[i], TAILRACE_MEMORY_AUTO);
        assert_int_equal(info_of(packed).stored_bytes, bytes);
        check_unpacks(packed, src, TAILRACE_MEMORY_DEVICE, 0);
        tailrace_packed_destroy(packed);
    }
    memset(src, 0, bytes / 2); /* chunks that shrink, beside chunks that do not */
    tailrace_packed *packed = pack(src, bytes, TAILRACE_DTYPE_BFLOAT16, TAILRACE_MEMORY_AUTO);
    assert_in_range(info_of(packed).stored_bytes, bytes / 10 * 8, bytes / 10 * 9);
    check_unpacks(packed, src, TAILRACE_MEMORY_DEVICE, 0);
    tailrace_packed_destroy(packed);
    free(src);
}

PROCESS_TEST(from_pinned_memory_it_only_enqueues)
{
    if (current_device().backend == TAILRACE_BACKEND_HOST || current_device().integrated ||
        current_device().host_page_tables)
        skip_in_child();
    const size_t bytes = 13 * TR_MIB + 4; /* enough to pass through scratch memory */
    char *src = weight_bytes(bytes, TAILRACE_DTYPE_BFLOAT16, 1);
    tailrace_packed *packed = pack(src, bytes, TAILRACE_DTYPE_BFLOAT16, TAILRACE_MEMORY_PINNED);
    check_unpacks(packed, src, TAILRACE_MEMORY_DEVICE, 0); /* which loads the kernel */
    tailrace_buffer *device = new_buffer(TAILRACE_MEMORY_DEVICE, bytes);
    tailrace_stream *stream = new_stream(true);
    gate *held = gate_create();

    gate_shut(held, stream);
    assert_ok(tailrace_unpack(address_in(device), packed, stream));
    enqueue_step(address_in(device), bytes / 4, 1, stream);
    gate_open(held);
    char *found = malloc(bytes);
    assert_ok(tailrace_memcpy_async(found, address_in(device), bytes, stream));
    apply_step(src, bytes / 4, 1);
    assert_same(found, src, bytes);
    gate_destroy(held);
    tailrace_stream_destroy(stream);
    tailrace_buffer_destroy(device);
    tailrace_packed_destroy(packed);
    free(found);
    free(src);
}

PROCESS_TEST(past_the_pinned_budget_the_default_is_ordinary_memory)
{
    assert_ok(tailrace_option_set("pinned_max", "1M"));
    const size_t bytes = 4 * TR_MIB;
    char *src = weight_bytes(bytes, TAILRACE_DTYPE_BFLOAT16, 1);
    tailrace_packed *packed = pack(src, bytes, TAILRACE_DTYPE_BFLOAT16, TAILRACE_MEMORY_AUTO);
    assert_int_equal(info_of(packed).kind, TAILRACE_MEMORY_PAGEABLE);
    check_unpacks(packed, src, TAILRACE_MEMORY_DEVICE, 0);
    assert_fails(tailrace_unpack(NULL, packed, NULL), TAILRACE_ERROR_INVALID_ARGUMENT, "NULL");
    tailrace_packed_destroy(packed);

    tailrace_pack_options options = {sizeof options, src, bytes, TAILRACE_DTYPE_BFLOAT16,
                                     TAILRACE_MEMORY_PINNED};
    assert_fails(tailrace_pack(&options, &packed), TAILRACE_ERROR_OUT_OF_MEMORY, "");
    options.kind = TAILRACE_MEMORY_DEVICE;
    assert_fails(tailrace_pack(&options, &packed), TAILRACE_ERROR_INVALID_ARGUMENT,
                 "pinned or pageable");
    free(src);
}

PROCESS_TEST(it_pins_no_more_than_it_stores)
{
    const size_t bytes = 3 * TR_MIB;
    char *src = weight_bytes(bytes, TAILRACE_DTYPE_BFLOAT16, 1);
    tailrace_packed *packed = pack(src, bytes, TAILRACE_DTYPE_BFLOAT16, TAILRACE_MEMORY_PINNED);
    tailrace_pool_stats stats = {.struct_size = sizeof stats};
    assert_ok(tailrace_pool_describe(TAILRACE_POOL_PINNED, &stats));
    assert_int_equal(stats.charged_bytes, info_of(packed).stored_bytes);
    tailrace_packed_destroy(packed);
    assert_ok(tailrace_pool_describe(TAILRACE_POOL_PINNED, &stats));
    assert_int_equal(stats.charged_bytes, 0);
    free(src);
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_length_and_alignment_comes_back_bit_for_bit),
        cmocka_unit_test(what_does_not_shrink_does_not_grow),
        cmocka_unit_test(from_pinned_memory_it_only_enqueues),
        cmocka_unit_test(past_the_pinned_budget_the_default_is_ordinary_memory),
        cmocka_unit_test(it_pins_no_more_than_it_stores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

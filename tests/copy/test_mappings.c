/* Memory that a program maps itself or takes from a host pool, through every way of moving bytes.
 */
#include <stdlib.h>

#include "support/cuda_support.h"
#include "support/files.h"
#include "support/kernels.h"

/* Reads with the driver alone, by way of the device: every kind allows that. */
static void check_holds(const char *memory, const char *expected, size_t bytes)
{
    char *device = device_alloc(bytes);
    assert_cu(cuCtxSynchronize());
    assert_cu(cuMemcpy(address_of(device), address_of(memory), bytes));
    check_device_holds(device, expected, bytes);
    device_free(device);
}

static void check_flat_and_strided(char *memory, size_t bytes)
{
    check_round_trip(memory + 1, bytes - 1, NULL, 1);
    check_round_trip(memory + bytes / 2 - 50, 100, NULL, 2);

    const size_t pitch = 4096;
    char *sent = random_bytes(bytes, 3);
    char *expected = random_bytes(bytes, 4);
    assert_ok(tailrace_memcpy(memory, expected, bytes));
    assert_ok(tailrace_memcpy_2d(memory, pitch, sent, pitch, 4000, bytes / pitch));
    for (size_t at = 0; at < bytes; at += pitch)
        memcpy(expected + at, sent + at, 4000);
    check_holds(memory, expected, bytes);

    assert_ok(tailrace_memset_3d(&(tailrace_window){.address = memory}, 7, 1,
                                 (tailrace_extent){bytes, 1, 1}));
    memset(expected, 7, bytes);
    check_holds(memory, expected, bytes);
    free(sent);
    free(expected);
}

static void check_batch_and_nd(char *memory, size_t bytes)
{
    char *sent = random_bytes(bytes, 5);
    const size_t cut = bytes / 4;
    const tailrace_copy_range ranges[] = {{memory, sent, cut},
                                          {memory + cut, sent + cut, bytes - cut}};
    assert_ok(tailrace_memcpy_batch(ranges, TR_COUNT_OF(ranges), NULL));
    check_holds(memory, sent, bytes);

    char *reversed = malloc(bytes);
    const size_t count = bytes / 8;
    const tailrace_nd_range backwards = {reversed,         memory + bytes - 8, 8, 1, &count,
                                         (ptrdiff_t[]){8}, (ptrdiff_t[]){-8}};
    assert_ok(tailrace_memcpy_nd(&backwards, 1, NULL));
    size_t wrong = 0;
    for (size_t at = 0; at < bytes; at += 8)
        wrong += memcmp(reversed + at, sent + bytes - 8 - at, 8) != 0;
    assert_int_equal(wrong, 0);
    free(reversed);
    free(sent);
}

static void check_files(char *memory, size_t bytes)
{
    char *contents = random_bytes(bytes, 6);
    write_file("in", contents, bytes);
    tailrace_file *in = open_file("in");
    tailrace_file *out = create_file("out");
    assert_ok(tailrace_file_read(in, 0, memory, bytes, NULL));
    assert_ok(tailrace_file_write(out, 0, memory, bytes, NULL));
    assert_ok(tailrace_file_commit(out, false));
    assert_file_holds("out", contents, bytes);
    tailrace_file_close(in);
    tailrace_file_close(out);
    free(contents);
}

static int step_chunk(const tailrace_chunk *chunk, void *user)
{
    (void)user;
    tailrace_status status = TAILRACE_OK;
    if (chunk->outputs[0] != chunk->inputs[0])
        status = tailrace_memcpy_async(chunk->outputs[0], chunk->inputs[0], chunk->count * 4,
                                       chunk->stream);
    if (status == TAILRACE_OK)
        status = try_step(chunk->outputs[0], (uint32_t)chunk->count, 1, chunk->stream);
    return (int)status;
}

static void check_pipeline_and_wrap(char *memory, size_t bytes)
{
    char *words = random_bytes(bytes, 7);
    const tailrace_pipeline_options options = {sizeof options, step_chunk,
                                               .inputs = {{.element_bytes = 4}},
                                               .outputs = {{.element_bytes = 4}}};
    const tailrace_job job = {sizeof job, bytes / 4, .inputs = {words}, .outputs = {memory}};
    tailrace_pipeline *pipeline = NULL;
    assert_ok(tailrace_pipeline_create(&options, &pipeline));
    assert_ok(tailrace_pipeline_run(pipeline, &job));
    tailrace_pipeline_destroy(pipeline);
    apply_step(words, (uint32_t)(bytes / 4), 1);

    tailrace_buffer *buffer = NULL;
    void *on_cpu = NULL;
    assert_ok(tailrace_buffer_wrap(memory, bytes, &buffer));
    assert_ptr_equal(tailrace_buffer_device_address(buffer), memory);
    assert_ok(tailrace_buffer_acquire_cpu(buffer, TAILRACE_ACCESS_READ, &on_cpu));
    assert_same(on_cpu, words, bytes);
    tailrace_buffer_destroy(buffer);
    free(words);
}

static void check_every_path(tr_cu_address address, size_t bytes)
{
    char *memory = (char *)(uintptr_t)address;
    check_flat_and_strided(memory, bytes);
    check_batch_and_nd(memory, bytes);
    check_files(memory, bytes);
    check_pipeline_and_wrap(memory, bytes);
}

static void check_layout(const char *layout)
{
    const sparse_range range = sparse_create(layout);
    check_every_path(range.base, range.bytes);
    sparse_destroy(range);
}

TEST(host_memory_that_the_cpu_cannot_reach)
{
    check_layout("hhhh");
}

TEST(host_memory_that_the_cpu_can_reach)
{
    check_layout("cc");
}

TEST(device_memory_that_goes_on_in_host_memory)
{
    check_layout("xhh");
}

TEST(adjacent_reservations)
{
    check_layout("x|x|xx");
    check_layout("h|h");
    check_layout("c|c");
}

TEST(a_host_pool)
{
    void *pool = NULL;
    const size_t bytes = 4 * TR_MIB;
    const tr_cu_address memory = host_pool_allocate(bytes, &pool);
    check_every_path(memory, bytes);
    host_pool_free(memory, pool);
}

TEST(a_range_that_cannot_be_copied_whole_is_refused_before_a_byte_moves)
{
    static const char *const layouts[] = {"x.x", "x|.x", "h.h", "xh.h", "c.c", "ch"};
    for (size_t i = 0; i < TR_COUNT_OF(layouts); i++) {
        const sparse_range range = sparse_create(layouts[i]);
        char *memory = (char *)(uintptr_t)range.base;
        char *before = random_bytes(range.bytes + 1, i);
        tailrace_buffer *buffer = NULL;
        assert_ok(tailrace_memcpy(memory, before, range.granule));
        assert_fails(tailrace_memcpy(memory, before + 1, range.bytes),
                     TAILRACE_ERROR_INVALID_ARGUMENT, "mapped in one piece");
        assert_fails(tailrace_buffer_wrap(memory, range.bytes, &buffer),
                     TAILRACE_ERROR_INVALID_ARGUMENT, "can have 1 to");
        check_holds(memory, before, range.granule);
        free(before);
        sparse_destroy(range);
    }
}

TEST(the_allocations_of_a_pool_do_not_join_up)
{
    if (!current_device().memory_pools)
        skip();
    const size_t bytes = 4 * TR_MIB;
    tr_cu_address both[2] = {0};
    char *host = random_bytes(2 * bytes, 1);
    for (size_t i = 0; i < 2; i++)
        assert_cu(cuMemAllocAsync(&both[i], bytes, NULL));
    assert_fails(tailrace_memcpy((void *)(uintptr_t)tr_min(both[0], both[1]), host, 2 * bytes),
                 TAILRACE_ERROR_INVALID_ARGUMENT, "has 4194304 bytes");
    for (size_t i = 0; i < 2; i++)
        assert_cu(cuMemFreeAsync(both[i], NULL));
    free(host);
}

int main(void)
{
    use_a_team();
    enter_scratch_folder();
    start_cuda();
    warm_up_ring();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(host_memory_that_the_cpu_cannot_reach),
        cmocka_unit_test(host_memory_that_the_cpu_can_reach),
        cmocka_unit_test(device_memory_that_goes_on_in_host_memory),
        cmocka_unit_test(adjacent_reservations),
        cmocka_unit_test(a_host_pool),
        cmocka_unit_test(a_range_that_cannot_be_copied_whole_is_refused_before_a_byte_moves),
        cmocka_unit_test(the_allocations_of_a_pool_do_not_join_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

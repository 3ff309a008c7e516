/* The C interface. What the formats' own libraries make of the files is tested in Python. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/cuda_support.h"

#define COUNT 4
#define LARGE (5 * TR_MIB + 3)

static const size_t sizes[COUNT] = {1000, 0, LARGE, 7};
static const char *const names[COUNT] = {"d", "empty", "b", "a"};
static char folder[] = "tensors-XXXXXX";
static char path[sizeof folder + 8];

static int make_folder(void **state)
{
    (void)state;
    return !mkdtemp(folder) || snprintf(path, sizeof path, "%s/file", folder) < 0;
}

static int remove_folder(void **state)
{
    (void)state;
    unlink(path);
    return rmdir(folder);
}

static tailrace_tensor vector(const char *name, const size_t *bytes)
{
    return (tailrace_tensor){sizeof(tailrace_tensor), name,           TAILRACE_DTYPE_UINT8,
                             .dimensions = 1,         .shape = bytes, .bytes = *bytes};
}

/* Tensor i holds the random bytes of seed i. */
static tailrace_tensors *open_sample(tailrace_memory_kind saved_from)
{
    tailrace_tensor tensors[COUNT];
    tailrace_buffer *buffers[COUNT];
    const void *addresses[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        char *bytes = random_bytes(sizes[i] + 1, i);
        tensors[i] = vector(names[i], &sizes[i]);
        buffers[i] = new_buffer(saved_from, sizes[i] + 1);
        addresses[i] = address_in(buffers[i]);
        assert_ok(tailrace_memcpy(address_in(buffers[i]), bytes, sizes[i]));
        free(bytes);
    }
    const tailrace_metadata metadata[] = {{"z", "1"}, {"format", "pt"}};
    assert_ok(tailrace_safetensors_save(path, tensors, addresses, COUNT, metadata, 2, NULL));
    for (size_t i = 0; i < COUNT; i++)
        tailrace_buffer_destroy(buffers[i]);
    tailrace_tensors *file;
    assert_ok(tailrace_tensors_open(path, &file));
    return file;
}

static void assert_holds(const void *address, size_t tensor)
{
    char *wanted = random_bytes(sizes[tensor] + 1, tensor);
    char *got = random_bytes(sizes[tensor] + 1, COUNT);
    assert_ok(tailrace_memcpy(got, address, sizes[tensor]));
    assert_same(got, wanted, sizes[tensor]);
    free(got);
    free(wanted);
}

TEST(a_file_describes_itself)
{
    tailrace_tensors *file = open_sample(TAILRACE_MEMORY_PAGEABLE);
    tailrace_tensors_info info = {.struct_size = sizeof info};
    assert_ok(tailrace_tensors_describe(file, &info));
    assert_int_equal(info.format, TAILRACE_FORMAT_SAFETENSORS);
    assert_int_equal(info.count, COUNT);
    assert_int_equal(info.bytes, LARGE + 1007);
    assert_int_equal(info.metadata_count, 2);
    assert_string_equal(info.metadata[0].key, "format");
    assert_string_equal(info.metadata[1].value, "1");

    size_t index;
    tailrace_tensor tensor = {.struct_size = sizeof tensor};
    for (size_t i = 0; i < COUNT; i++) {
        assert_ok(tailrace_tensors_find(file, names[i], &index));
        assert_int_equal(index, i);
        assert_ok(tailrace_tensors_get(file, i, &tensor));
        assert_string_equal(tensor.descr, "'|u1'");
        assert_int_equal(tensor.shape[0], sizes[i]);
    }
    assert_fails(tailrace_tensors_find(file, "c", &index), TAILRACE_ERROR_INVALID_ARGUMENT,
                 "\"c\"");
    assert_fails(tailrace_tensors_get(file, COUNT, &tensor), TAILRACE_ERROR_INVALID_ARGUMENT,
                 "no tensor 4");
    tailrace_tensors_close(file);
}

TEST(a_subset_goes_between_any_kinds_of_memory)
{
    const tailrace_memory_kind kinds[] = {TAILRACE_MEMORY_DEVICE, TAILRACE_MEMORY_PAGEABLE,
                                          TAILRACE_MEMORY_PINNED};
    const size_t indices[] = {3, 2, 1, 2};
    for (size_t k = 0; k < TR_COUNT_OF(kinds); k++) {
        tailrace_tensors *file = open_sample(kinds[k]);
        tailrace_buffer *buffers[TR_COUNT_OF(indices)];
        void *addresses[TR_COUNT_OF(indices)];
        for (size_t i = 0; i < TR_COUNT_OF(indices); i++) {
            buffers[i] = new_buffer(kinds[(k + i) % TR_COUNT_OF(kinds)], sizes[indices[i]] + 1);
            addresses[i] = sizes[indices[i]] ? address_in(buffers[i]) + 1 : NULL;
        }
        assert_ok(tailrace_tensors_read(file, indices, addresses, TR_COUNT_OF(indices), NULL));
        for (size_t i = 0; i < TR_COUNT_OF(indices); i++) {
            assert_holds(addresses[i], indices[i]);
            tailrace_buffer_destroy(buffers[i]);
        }
        assert_fails(tailrace_tensors_read(file, NULL, &(void *){NULL}, 1, NULL),
                     TAILRACE_ERROR_INVALID_ARGUMENT, "address 0 is NULL");
        tailrace_tensors_close(file);
    }
}

TEST(loading_gives_aligned_addresses_that_outlive_the_file)
{
    tailrace_tensors *file = open_sample(TAILRACE_MEMORY_DEVICE);
    tailrace_stream *stream = new_stream(true);
    const tailrace_batch_options options = {sizeof options, .stream = stream};
    void *addresses[COUNT];
    tailrace_buffer *buffer;
    assert_ok(tailrace_tensors_load(file, NULL, COUNT, &options, addresses, &buffer));
    tailrace_tensors_close(file);
    for (size_t i = 0; i < COUNT; i++) {
        assert_int_equal((uintptr_t)addresses[i] % 256, 0);
        assert_holds(addresses[i], i);
    }
    assert_int_equal(describe(buffer).kind, TAILRACE_MEMORY_DEVICE);
    tailrace_buffer_destroy(buffer);
    tailrace_stream_destroy(stream);
}

static bool cancel(size_t done, size_t count, void *user)
{
    (void)user;
    assert_in_range(done, 1, count);
    return false;
}

static void assert_load_fails(tailrace_tensors *file, const tailrace_batch_options *options,
                              tailrace_status status, const char *words)
{
    const uint64_t used = pool_stats(TAILRACE_POOL_DEVICE).used_bytes;
    void *address = NULL;
    tailrace_buffer *buffer = NULL;
    assert_fails(tailrace_tensors_load(file, NULL, 1, options, &address, &buffer), status, words);
    assert_true(!address && !buffer);
    assert_int_equal(pool_stats(TAILRACE_POOL_DEVICE).used_bytes, used);
}

TEST(a_load_that_fails_keeps_nothing)
{
    const char *const descrs[] = {"'<u2'", "'>u2'"};
    for (size_t i = 0; i < TR_COUNT_OF(descrs); i++) {
        const tailrace_tensor scalar = {sizeof scalar, .descr = descrs[i], .bytes = 2};
        tailrace_tensors *file;
        assert_ok(tailrace_npy_save(path, &scalar, "ab", NULL));
        assert_ok(tailrace_tensors_open(path, &file));
        const tailrace_batch_options options = {sizeof options, .progress = cancel};
        assert_load_fails(file, &options, TAILRACE_ERROR_CANCELLED, "cancelled");
        assert_int_equal(truncate(path, 100), 0);
        assert_load_fails(file, NULL, TAILRACE_ERROR_BAD_FILE, path);
        tailrace_tensors_close(file);
    }
}

static bool cancel_and_refuse_events(size_t done, size_t count, void *user)
{
    sim_find()->fail_always("cuEventRecord", 1, TR_CU_NOT_SUPPORTED);
    return cancel(done, count, user);
}

TEST(a_failed_load_does_not_pool_a_buffer_that_it_cannot_fence)
{
    if (!sim_find())
        skip();
    tailrace_tensors *file = open_sample(TAILRACE_MEMORY_PAGEABLE);
    tailrace_batch_options options = {sizeof options, .progress = cancel};
    assert_load_fails(file, &options, TAILRACE_ERROR_CANCELLED, "cancelled");
    const uint64_t kept = pool_stats(TAILRACE_POOL_DEVICE).kept_bytes;
    options.progress = cancel_and_refuse_events;
    assert_load_fails(file, &options, TAILRACE_ERROR_CANCELLED, "cancelled");
    sim_find()->clear_failures();
    assert_true(pool_stats(TAILRACE_POOL_DEVICE).kept_bytes < kept);
    tailrace_tensors_close(file);
}

TEST(failures_to_open_have_their_own_statuses)
{
    tailrace_tensors *file = open_sample(TAILRACE_MEMORY_PAGEABLE);
    tailrace_tensors_close(file);
    assert_int_equal(truncate(path, 2000), 0);
    assert_fails(tailrace_tensors_open(path, &file), TAILRACE_ERROR_BAD_FILE, "tensor \"b\"");
    assert_fails(tailrace_tensors_open("absent", &file), TAILRACE_ERROR_IO, "absent");
    assert_int_equal(tailrace_last_errno(), ENOENT);
}

static tailrace_status save_pair(tailrace_tensor first, const tailrace_batch_options *options)
{
    const tailrace_tensor pair[] = {first, vector("other", &(size_t){1})};
    return tailrace_safetensors_save(path, pair, (const void *[]){"0123456789abcdef", "x"}, 2, NULL,
                                     0, options);
}

TEST(a_save_that_fails_leaves_the_older_file)
{
    const tailrace_status invalid = TAILRACE_ERROR_INVALID_ARGUMENT;
    const tailrace_status unsupported = TAILRACE_ERROR_UNSUPPORTED;
    tailrace_tensors_close(open_sample(TAILRACE_MEMORY_PAGEABLE));
    const size_t four = 4;
    assert_fails(save_pair(vector("other", &four), NULL), invalid, "two tensors named \"other\"");
    assert_fails(save_pair(vector("__metadata__", &four), NULL), invalid, "__metadata__");
    assert_fails(save_pair(vector("\xff", &four), NULL), invalid, "UTF-8");
    assert_fails(save_pair(vector(NULL, &four), NULL), invalid, "name is NULL");
    const tailrace_batch_options options = {sizeof options, .progress = cancel};
    assert_fails(save_pair(vector("a", &four), &options), TAILRACE_ERROR_CANCELLED, "");

    tailrace_tensor bad = vector("a", &four);
    bad.dtype = TAILRACE_DTYPE_FLOAT32;
    assert_fails(save_pair(bad, NULL), invalid, "takes 16 bytes, but it has 4");
    assert_fails(tailrace_npy_save(path, &bad, "abcd", NULL), invalid, "takes 16 bytes");
    bad.dtype = TAILRACE_DTYPE_COMPLEX128;
    assert_fails(save_pair(bad, NULL), unsupported, "has no complex128");
    bad.dtype = TAILRACE_DTYPE_FLOAT8_E5M2;
    assert_fails(tailrace_npy_save(path, &bad, "abcd", NULL), unsupported, "has no float8_e5m2");
    bad.dtype = (tailrace_dtype)99;
    assert_fails(save_pair(bad, NULL), invalid, "no dtype 99");
    bad.dtype = TAILRACE_DTYPE_OTHER;
    assert_fails(tailrace_npy_save(path, &bad, "abcd", NULL), invalid, "descr");
    bad.descr = "'|O'";
    assert_fails(tailrace_npy_save(path, &bad, "abcd", NULL), unsupported, "pickled");
    const tailrace_tensor by_columns = {
        sizeof by_columns, "a", TAILRACE_DTYPE_UINT8, NULL, 2, (size_t[]){2, 2}, true, 4};
    assert_fails(save_pair(by_columns, NULL), unsupported, "Fortran order");

    tailrace_tensors *file;
    size_t index;
    assert_ok(tailrace_tensors_open(path, &file));
    assert_ok(tailrace_tensors_find(file, "empty", &index));
    tailrace_tensors_close(file);
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_describes_itself),
        cmocka_unit_test(a_subset_goes_between_any_kinds_of_memory),
        cmocka_unit_test(loading_gives_aligned_addresses_that_outlive_the_file),
        cmocka_unit_test(a_load_that_fails_keeps_nothing),
        cmocka_unit_test(a_failed_load_does_not_pool_a_buffer_that_it_cannot_fence),
        cmocka_unit_test(failures_to_open_have_their_own_statuses),
        cmocka_unit_test(a_save_that_fails_leaves_the_older_file),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}

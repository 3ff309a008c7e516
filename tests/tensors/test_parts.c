/* Slices, conversions and strided destinations, against a loop over the elements. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernels/convert.h"
#include "support/support.h"

#define RANK 3
#define TENSORS 3
#define UNTOUCHED 0x5a

static const size_t shapes[TENSORS][RANK] = {{5, 7, 3}, {3, 40, 5000}, {2, 3, 40000}};
static const char *const names[TENSORS] = {"small", "rows", "long rows"};
static const tailrace_dtype dtypes[] = {TAILRACE_DTYPE_FLOAT32, TAILRACE_DTYPE_BFLOAT16,
                                        TAILRACE_DTYPE_FLOAT64};
static float *values[TENSORS];
static char path[] = "parts-XXXXXX";

static size_t elements_of(const size_t *shape)
{
    return shape[0] * shape[1] * shape[2];
}

static int save_sample(void **state)
{
    (void)state;
    tailrace_tensor tensors[TENSORS];
    for (size_t t = 0; t < TENSORS; t++) {
        const size_t count = elements_of(shapes[t]);
        values[t] = malloc(count * sizeof(float));
        for (size_t i = 0; i < count; i++)
            values[t][i] = (float)(i * 7919 % 1000003) / 16;
        tensors[t] = (tailrace_tensor){sizeof *tensors,        names[t],
                                       TAILRACE_DTYPE_FLOAT32, .dimensions = RANK,
                                       .shape = shapes[t],     .bytes = count * sizeof(float)};
    }
    return close(mkstemp(path)) ||
           tailrace_safetensors_save(path, tensors, (const void *const *)values, TENSORS, NULL, 0,
                                     NULL);
}

static int remove_sample(void **state)
{
    (void)state;
    for (size_t t = 0; t < TENSORS; t++)
        free(values[t]);
    return unlink(path);
}

static tailrace_tensors *open_sample(const char *name)
{
    tailrace_tensors *file;
    assert_ok(tailrace_tensors_open(name, &file));
    return file;
}

typedef struct trial {
    size_t start[RANK], shape[RANK];
    ptrdiff_t step[RANK], strides[RANK];
    size_t bytes;
    tailrace_buffer *buffer;
} trial;

static size_t below(unsigned *seed, size_t limit)
{
    return (size_t)rand_r(seed) % limit;
}

static void choose_axis(unsigned *seed, size_t extent, trial *t, size_t axis)
{
    static const ptrdiff_t steps[] = {1, 1, 1, 2, 3, -1, -5, 3000};
    const bool whole = below(seed, 3) == 0;
    const ptrdiff_t step = whole ? 1 : steps[below(seed, TR_COUNT_OF(steps))];
    const size_t start = whole ? 0 : below(seed, extent);
    const size_t most = (step > 0 ? extent - 1 - start : start) / (size_t)labs(step) + 1;
    t->start[axis] = start;
    t->step[axis] = step;
    t->shape[axis] = whole ? extent : below(seed, 30) == 0 ? 0 : 1 + below(seed, most);
}

static tailrace_tensor_part choose(unsigned *seed, size_t index, trial *t)
{
    const tailrace_dtype dtype = dtypes[below(seed, TR_COUNT_OF(dtypes))];
    const size_t layout = below(seed, 4); /* dense twice, with gaps, or transposed */
    t->bytes = tailrace_dtype_bits(dtype) / 8;
    for (size_t n = 0; n < RANK; n++) {
        const size_t axis = layout == 3 ? n : RANK - 1 - n;
        choose_axis(seed, shapes[index][axis], t, axis);
        t->strides[axis] = (ptrdiff_t)t->bytes;
        t->bytes *= tr_max(t->shape[axis], 1) + (layout == 2);
    }
    t->buffer =
        new_buffer(below(seed, 3) ? TAILRACE_MEMORY_DEVICE : TAILRACE_MEMORY_PAGEABLE, t->bytes);
    char *blank = memset(malloc(t->bytes), UNTOUCHED, t->bytes);
    assert_ok(tailrace_memcpy(address_in(t->buffer), blank, t->bytes));
    free(blank);
    return (tailrace_tensor_part){sizeof(tailrace_tensor_part),
                                  index,
                                  address_in(t->buffer),
                                  t->start,
                                  t->shape,
                                  t->step,
                                  layout == 0 ? NULL : t->strides,
                                  .dtype = dtype};
}

static void check(const tailrace_tensor_part *part, const trial *t)
{
    char *wanted = memset(malloc(t->bytes), UNTOUCHED, t->bytes);
    for (size_t n = 0; n < elements_of(t->shape); n++) {
        const size_t at[RANK] = {n / t->shape[2] / t->shape[1], n / t->shape[2] % t->shape[1],
                                 n % t->shape[2]};
        size_t from = 0;
        char *to = wanted;
        for (size_t i = 0; i < RANK; i++) {
            from = from * shapes[part->index][i] + t->start[i] + at[i] * (size_t)t->step[i];
            to += at[i] * (size_t)t->strides[i];
        }
        const float *value = &values[part->index][from];
        if (part->dtype == TAILRACE_DTYPE_FLOAT32)
            memcpy(to, value, sizeof *value);
        else
            tr_convert_elements((tr_conversion){part->dtype, TAILRACE_DTYPE_FLOAT32}, to, value, 1);
    }
    char *got = malloc(t->bytes);
    assert_ok(tailrace_memcpy(got, part->dst, t->bytes));
    assert_same(got, wanted, t->bytes);
    free(got);
    free(wanted);
    tailrace_buffer_destroy(t->buffer);
}

static bool note_progress(size_t done, size_t count, void *left)
{
    *(size_t *)left = count - done;
    return true;
}

static void read_random_parts(const char *name, unsigned seed)
{
    trial trials[TENSORS];
    tailrace_tensor_part parts[TENSORS];
    for (size_t i = 0; i < TENSORS; i++)
        parts[i] = choose(&seed, TENSORS - 1 - i, &trials[i]);
    size_t left = 0;
    const tailrace_batch_options options = {sizeof options, .progress = note_progress,
                                            .user = &left};
    tailrace_tensors *file = open_sample(name);
    assert_ok(tailrace_tensors_read_parts(file, parts, TENSORS, &options));
    tailrace_tensors_close(file);
    assert_int_equal(left, 0);
    for (size_t i = 0; i < TENSORS; i++)
        check(&parts[i], &trials[i]);
}

TEST(random_parts_are_right_and_leave_their_gaps_alone)
{
    for (unsigned seed = 0; seed < 150; seed++)
        read_random_parts(path, seed);
}

TEST(random_parts_come_through_a_pipe)
{
    for (unsigned seed = 1000; seed < 1020; seed++) {
        char text[64];
        snprintf(text, sizeof text, "cat %s 2>/dev/null", path);
        FILE *pipe = popen(text, "r"); /* NOLINT(cert-env33-c) */
        snprintf(text, sizeof text, "/dev/fd/%d", fileno(pipe));
        read_random_parts(text, seed);
        pclose(pipe);
    }
}

static uint64_t bytes_read(const tailrace_tensors *file)
{
    tailrace_tensors_info info = {.struct_size = sizeof info};
    assert_ok(tailrace_tensors_describe(file, &info));
    return info.warm_bytes + info.cold_bytes;
}

TEST(columns_of_long_rows_are_read_without_the_rest)
{
    static float columns[2][3][100];
    const tailrace_tensor_part part = {
        sizeof part, 2, columns, (size_t[]){0, 0, 500}, (size_t[]){2, 3, 100}, .on_host = true};
    tailrace_tensors *file = open_sample(path);
    const uint64_t before = bytes_read(file);
    assert_ok(tailrace_tensors_read_parts(file, &part, 1, NULL));
    assert_int_equal(bytes_read(file) - before, sizeof columns);
    assert_same(columns[1][2], values[2] + 5 * shapes[2][2] + 500, sizeof columns[1][2]);
    tailrace_tensors_close(file);
}

TEST(a_bad_part_is_refused_before_any_byte_moves)
{
    float first[5 * 7 * 3] = {0};
    float second[5 * 7 * 3];
    const struct {
        tailrace_tensor_part part;
        tailrace_status status;
        const char *words;
    } cases[] = {
        {{.index = TENSORS}, TAILRACE_ERROR_INVALID_ARGUMENT, "no tensor 3"},
        {{.start = (size_t[]){0, 1, 0}}, TAILRACE_ERROR_INVALID_ARGUMENT, "dimension 1 has 7"},
        {{.shape = (size_t[]){SIZE_MAX, 1, 1}}, TAILRACE_ERROR_INVALID_ARGUMENT, "\"small\""},
        {{.step = (ptrdiff_t[]){1, 1, 0}}, TAILRACE_ERROR_INVALID_ARGUMENT, "a step of 0"},
        {{.step = (ptrdiff_t[]){PTRDIFF_MIN, 1, 1}}, TAILRACE_ERROR_INVALID_ARGUMENT, path},
        {{.dst_strides = (ptrdiff_t[]){0, 12, 4}}, TAILRACE_ERROR_INVALID_ARGUMENT, "repeats"},
        {{.dtype = TAILRACE_DTYPE_INT8}, TAILRACE_ERROR_UNSUPPORTED, "float32 to int8"},
    };
    tailrace_tensors *file = open_sample(path);
    for (size_t i = 0; i < TR_COUNT_OF(cases); i++) {
        tailrace_tensor_part parts[] = {{sizeof *parts, .dst = first}, cases[i].part};
        parts[1].struct_size = sizeof *parts;
        parts[1].dst = second;
        assert_fails(tailrace_tensors_read_parts(file, parts, 2, NULL), cases[i].status,
                     cases[i].words);
        assert_true(first[1] == 0);
    }
    tailrace_tensors_close(file);
}

static bool cut_the_copy(size_t done, size_t count, void *name)
{
    (void)done;
    (void)count;
    return truncate(name, TR_MIB) == 0;
}

/* The whole tensor is read first, and its report of progress cuts the file. */
TEST(a_file_that_is_cut_in_the_middle_of_a_read_is_an_error)
{
    const size_t shape[] = {TR_KIB, 65 * TR_KIB};
    const size_t bytes = shape[0] * shape[1];
    char *memory = calloc(2, bytes);
    char name[sizeof path + 4];
    snprintf(name, sizeof name, "%s.npy", path);
    const tailrace_tensor tensor = {sizeof tensor,   "",    TAILRACE_DTYPE_UINT8,
                                    .dimensions = 2, shape, .bytes = bytes};
    assert_ok(tailrace_npy_save(name, &tensor, memory, NULL));
    const tailrace_tensor_part parts[] = {
        {sizeof *parts, .dst = memory},
        {sizeof *parts, .dst = memory + bytes, .shape = (size_t[]){TR_KIB, 100}}};
    tailrace_tensors *file = open_sample(name);
    const tailrace_batch_options options = {sizeof options, .progress = cut_the_copy, .user = name};
    assert_fails(tailrace_tensors_read_parts(file, parts, 2, &options), TAILRACE_ERROR_BAD_FILE,
                 "cut off while it was being read");
    tailrace_tensors_close(file);
    unlink(name);
    free(memory);
}

TEST(parts_of_a_later_version_are_taken)
{
    float got[2][5 * 7 * 3];
    struct {
        tailrace_tensor_part part;
        size_t later;
    } parts[] = {{{sizeof *parts, .dst = got[0]}, 0}, {{sizeof *parts, .dst = got[1]}, 0}};
    tailrace_tensors *file = open_sample(path);
    assert_ok(tailrace_tensors_read_parts(file, &parts->part, 2, NULL));
    assert_same(got[1], values[0], sizeof got[1]);
    parts[1].later = 1;
    assert_fails(tailrace_tensors_read_parts(file, &parts->part, 2, NULL),
                 TAILRACE_ERROR_UNSUPPORTED, "this version");
    tailrace_tensors_close(file);
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_parts_are_right_and_leave_their_gaps_alone),
        cmocka_unit_test(random_parts_come_through_a_pipe),
        cmocka_unit_test(columns_of_long_rows_are_read_without_the_rest),
        cmocka_unit_test(a_bad_part_is_refused_before_any_byte_moves),
        cmocka_unit_test(a_file_that_is_cut_in_the_middle_of_a_read_is_an_error),
        cmocka_unit_test(parts_of_a_later_version_are_taken),
    };
    return cmocka_run_group_tests(tests, save_sample, remove_sample);
}

/* The kernels against the CPU. With --few, there is little enough work for a sanitizer. */
#include <stdlib.h>

#include "kernels/convert_element.h"
#include "transform/convert.h"
#include "transform/pack.h"
#include "transform/samples.h"

#define CHUNK ((size_t)TR_PACKED_CHUNK_BYTES)
#define GUARD ((size_t)256)

static bool few;
static tailrace_stream *stream;

static tailrace_buffer *buffer_of(tailrace_memory_kind kind, size_t offset, const void *src,
                                  size_t bytes)
{
    tailrace_buffer *buffer = new_buffer(kind, offset + bytes);
    assert_ok(tailrace_memcpy(address_in(buffer) + offset, src, bytes));
    return buffer;
}

static char *on_device(const tailrace_buffer *buffer)
{
    return tailrace_buffer_device_address(buffer);
}

static void assert_holds(const tailrace_buffer *buffer, const void *wanted, size_t bytes)
{
    char *got = random_bytes(bytes, 9);
    assert_ok(tailrace_stream_wait(stream));
    assert_ok(tailrace_memcpy(got, address_in(buffer), bytes));
    assert_same(got, wanted, bytes);
    free(got);
}

/* The narrower end is across the link. The source ends with its buffer. */
static void check_convert(tr_conversion conversion, size_t count, size_t to, size_t from)
{
    const size_t dst_size = tr_element_bytes(conversion.to);
    const size_t src_size = tr_element_bytes(conversion.from);
    const size_t padded = to + count * dst_size + 2 * GUARD;
    const bool widens = dst_size > src_size;
    char *elements = sample_elements(conversion.from, count), *wanted = random_bytes(padded, 1);
    tailrace_buffer *src = buffer_of(widens ? TAILRACE_MEMORY_MAPPED : TAILRACE_MEMORY_DEVICE, from,
                                     elements, count * src_size);
    tailrace_buffer *dst =
        buffer_of(widens ? TAILRACE_MEMORY_DEVICE : TAILRACE_MEMORY_MAPPED, 0, wanted, padded);

    const tr_convert_argument argument = {on_device(dst) + GUARD + to, on_device(src) + from, count,
                                          conversion, NULL};
    assert_ok(tr_convert_enqueue(&argument, stream));
    assert_ok(tr_convert(conversion, wanted + GUARD + to, elements, count, false));
    assert_holds(dst, wanted, padded);
    tailrace_buffer_destroy(src);
    tailrace_buffer_destroy(dst);
    free(elements);
    free(wanted);
}

static void check_conversion(tr_conversion conversion, const void *unused)
{
    (void)unused;
    const size_t dst_size = tr_element_bytes(conversion.to);
    const size_t src_size = tr_element_bytes(conversion.from);
    check_convert(conversion, 8195, dst_size, 3 * src_size);
    if (few)
        return;
    check_convert(conversion, 2 << 16, 0, 0);
    check_convert(conversion, 1, dst_size, src_size);
    check_convert(conversion, 8207, 5, 3);
}

TEST(every_conversion_equals_the_cpus)
{
    for_each_conversion(check_conversion, NULL);
}

TEST(a_block_converts_several_tiles)
{
    const tr_conversion narrow = {TAILRACE_DTYPE_FLOAT32, TAILRACE_DTYPE_FLOAT64};
    check_convert(narrow, few ? 530001 : 1500001, 4, 1);
}

TEST(a_misfit_is_reported)
{
    int64_t values[5000] = {0};
    values[4321] = INT32_MIN - 1LL;
    tailrace_buffer *src = buffer_of(TAILRACE_MEMORY_DEVICE, 0, values, sizeof values);
    tailrace_buffer *dst = new_buffer(TAILRACE_MEMORY_DEVICE, sizeof values / 2);
    tailrace_buffer *misfit = buffer_of(TAILRACE_MEMORY_MAPPED, 0, values, sizeof *values);
    tr_convert_argument argument = {on_device(dst),
                                    on_device(src),
                                    4321,
                                    {TAILRACE_DTYPE_INT32, TAILRACE_DTYPE_INT64},
                                    tailrace_buffer_device_address(misfit)};
    assert_ok(tr_convert_enqueue(&argument, stream));
    assert_holds(misfit, &values[0], sizeof *values);
    argument.count = TR_COUNT_OF(values);
    assert_ok(tr_convert_enqueue(&argument, stream));
    assert_holds(misfit, &values[4321], sizeof *values);
    tailrace_buffer_destroy(src);
    tailrace_buffer_destroy(dst);
    tailrace_buffer_destroy(misfit);
}

/* The chunks are of every kind and format, go out in reverse, and lie `gap` bytes apart. */
static void check_unpack(size_t count, size_t gap)
{
    const size_t padded = count * (CHUNK + gap) + 2 * GUARD;
    char *wanted = random_bytes(padded, 1);
    tailrace_buffer *dst = buffer_of(TAILRACE_MEMORY_DEVICE, 0, wanted, padded);
    tailrace_buffer *src = new_buffer(TAILRACE_MEMORY_MAPPED, count * CHUNK);
    tailrace_buffer *list = new_buffer(TAILRACE_MEMORY_MAPPED, count * sizeof(tr_packed_chunk));
    tr_packed_chunk *chunks = tailrace_buffer_host_address(list);
    size_t from = 0;
    for (unsigned i = 0; i < count; from += chunks[i++].stored_bytes) {
        const tr_pack_format format = TR_PACK_BFLOAT16 + i % 3;
        chunks[i] = (tr_packed_chunk){.from = from, .to = (count - 1 - i) * (CHUNK + gap)};
        char *original = wanted + GUARD + chunks[i].to;
        sample_chunk(original, format, i % CHUNK_KINDS, i);
        tr_pack_chunk(format, address_in(src) + from, original, false, &chunks[i]);
    }

    const tr_unpack_argument argument = {(uintptr_t)on_device(dst) + GUARD, on_device(src),
                                         tailrace_buffer_device_address(list), count};
    assert_ok(tr_unpack_enqueue(&argument, stream));
    assert_holds(dst, wanted, padded);
    tailrace_buffer_destroy(src);
    tailrace_buffer_destroy(dst);
    tailrace_buffer_destroy(list);
    free(wanted);
}

TEST(chunks_are_unpacked)
{
    check_unpack(1, 0);
    check_unpack(3 * CHUNK_KINDS, 1);
    check_unpack(few ? 70 : 300, 16);
}

TEST(no_work_touches_nothing)
{
    const tr_convert_argument convert = {
        .conversion = {TAILRACE_DTYPE_INT32, TAILRACE_DTYPE_INT64}};
    assert_ok(tr_convert_enqueue(&convert, stream));
    assert_ok(tr_unpack_enqueue(&(tr_unpack_argument){0}, stream));
    assert_ok(tailrace_stream_wait(stream));
}

int main(int argc, char **argv)
{
    few = argc > 1 && strcmp(argv[1], "--few") == 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_conversion_equals_the_cpus),
        cmocka_unit_test(a_block_converts_several_tiles),
        cmocka_unit_test(a_misfit_is_reported),
        cmocka_unit_test(chunks_are_unpacked),
        cmocka_unit_test(no_work_touches_nothing),
    };
    stream = new_stream(false);
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    tailrace_stream_destroy(stream);
    return failed;
}

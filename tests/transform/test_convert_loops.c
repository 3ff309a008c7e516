#include <stdlib.h>

#include "kernels/convert_element.h"
#include "transform/convert.h"
#include "transform/samples.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#define F64 TAILRACE_DTYPE_FLOAT64
#define F32 TAILRACE_DTYPE_FLOAT32
#define F16 TAILRACE_DTYPE_FLOAT16
#define BF16 TAILRACE_DTYPE_BFLOAT16

#define MANY ((size_t)3 << 16)
#define ARENA 2048

static const struct {
    tr_conversion conversion;
    uint64_t result, element;
} known[] = {
    {{BF16, F32}, 0x3f80, 0x3f808000}, /* ties go to even */
    {{BF16, F32}, 0x3f82, 0x3f818000},
    {{BF16, F32}, 0x3f81, 0x3f808001},
    {{BF16, F32}, 0x7f80, 0x7f7f8000}, /* overflow */
    {{BF16, F32}, 0x8002, 0x80018000}, /* a subnormal */
    {{BF16, F32}, 0x7fc0, 0x7f800001}, /* a NaN must not round to infinity, */
    {{BF16, F32}, 0xffff, 0xffffffff}, /* nor to zero */
    {{F16, F32}, 0x3c00, 0x3f801000},
    {{F16, F32}, 0x3c02, 0x3f803000},
    {{F16, F32}, 0x7bff, 0x477fefff},
    {{F16, F32}, 0x7c00, 0x477ff000},
    {{F16, F32}, 0x8000, 0xb3000000}, /* half of the least subnormal */
    {{F16, F32}, 0x0001, 0x33000001},
    {{F16, F32}, 0x0400, 0x387fe000},
    {{F16, F32}, 0x7e00, 0x7f800001},
    {{F32, F64}, 0x3f800000, 0x3ff0000010000000},
    {{F32, F64}, 0x7f800000, 0x47effffff0000000},
    {{F32, F64}, 0x00000001, 0x3690000000000001},
    {{F32, F64}, 0x80000000, 0x8000000000000001},
    {{F16, F64}, 0x3c00, 0x3ff0020000000001}, /* it becomes a tie in float32 */
    {{F64, F32}, 0x36a0000000000000, 0x00000001},
    {{F32, F16}, 0x33800000, 0x0001},
    {{F32, F16}, 0xff800000, 0xfc00},
    {{F16, BF16}, 0x7c00, 0x4780},
    {{F16, TAILRACE_DTYPE_UINT16}, 0x7c00, 65520},
    {{BF16, TAILRACE_DTYPE_INT16}, 0xc700, 0x8000},
    {{F32, TAILRACE_DTYPE_INT8}, 0xbf800000, 0xff},
    {{F32, TAILRACE_DTYPE_UINT8}, 0x437f0000, 0xff},
    {{TAILRACE_DTYPE_INT64, TAILRACE_DTYPE_INT32}, 0xffffffff80000000, 0x80000000},
    {{TAILRACE_DTYPE_INT32, TAILRACE_DTYPE_INT64}, 0x80000000, 0xffffffff80000000},
};

static void check_known_values(const tr_loops *loops)
{
    for (size_t i = 0; i < TR_COUNT_OF(known); i++) {
        uint64_t result = 0;
        assert_ok(
            tr_convert_with(loops, known[i].conversion, &result, &known[i].element, 1, false));
        assert_int_equal(result, known[i].result);
    }
}

/* Flushes subnormals, and rounds toward zero. */
static void check_in_other_modes(const tr_loops *loops)
{
#if defined(__x86_64__)
    const unsigned usual = _mm_getcsr(), other = usual | 0xe040;
    _mm_setcsr(other);
    check_known_values(loops);
    const unsigned after = _mm_getcsr();
    _mm_setcsr(usual);
#else
    uint64_t other = 0x1c00000, after;
    __asm__ volatile("msr fpcr, %0" : : "r"(other) : "memory");
    check_known_values(loops);
    __asm__ volatile("mrs %0, fpcr\n\tmsr fpcr, xzr" : "=r"(after) : : "memory");
#endif
    assert_int_equal(after, other);
}

static void check_many_values(tr_conversion conversion, const void *loops)
{
    const size_t count = tr_element_bytes(conversion.from) > 2 ? MANY : 1 << 16;
    const size_t bytes = count * tr_element_bytes(conversion.to);
    char *src = sample_elements(conversion.from, count);
    char *got = random_bytes(bytes, 1), *wanted = random_bytes(bytes, 2);
    assert_ok(tr_convert_with(loops, conversion, got, src, count, true));
    tr_copy_loop_fence();
    assert_int_equal(tr_convert_elements(conversion, wanted, src, count), 0);
    assert_same(got, wanted, bytes);
    free(src);
    free(got);
    free(wanted);
}

/* The whole arena is compared, and the source ends with its allocation. */
static void check_lengths_and_alignments(tr_conversion conversion, const void *loops)
{
    const size_t src_size = tr_element_bytes(conversion.from);
    char *elements = sample_elements(conversion.from, ARENA);
    char *got = random_bytes(ARENA, 1), *wanted = random_bytes(ARENA, 1);
    uint64_t seed = 3;
    for (size_t round = 0; round < 600; round++) {
        const size_t count = round / 4, unit = round % 4 < 2 ? tr_element_bytes(conversion.to) : 1;
        const size_t to = 64 + random_next(&seed) % 64 * unit, from = 1 + random_next(&seed) % 64;
        char *src = random_bytes(from + count * src_size, 1);
        memcpy(src + from, elements + round * src_size, count * src_size);
        assert_ok(tr_convert_with(loops, conversion, got + to, src + from, count, round % 2));
        tr_copy_loop_fence();
        tr_convert_elements(conversion, wanted + to, src + from, count);
        assert_same(got, wanted, ARENA);
        free(src);
    }
    free(elements);
    free(got);
    free(wanted);
}

static void check_misfits(const tr_loops *loops)
{
    const tr_conversion narrow = {TAILRACE_DTYPE_INT32, TAILRACE_DTYPE_INT64};
    const int64_t misfits[] = {INT32_MAX + 1LL, INT32_MIN - 1LL, 1LL << 32, INT64_MIN};
    const char *texts[] = {" 2147483648 ", " -2147483649 ", " 4294967296 ",
                           " -9223372036854775808 "};
    _Alignas(64) int32_t dst[101];
    for (size_t i = 0; i < 400; i++) {
        int64_t src[100] = {0};
        src[i / 4] = misfits[i % 4];
        assert_fails(tr_convert_with(loops, narrow, dst + 1, src, TR_COUNT_OF(src), true),
                     TAILRACE_ERROR_INVALID_ARGUMENT, texts[i % 4]);
    }
}

static void check_form(const char *name)
{
    const tr_loops *loops = loops_named(name);
    check_known_values(loops);
    check_in_other_modes(loops);
    check_misfits(loops);
    for_each_conversion(check_lengths_and_alignments, loops);
    if (loops != &tr_loops_plain)
        for_each_conversion(check_many_values, loops);
}

TEST(plain_converts)
{
    check_form("plain");
}

TEST(avx2_equals_plain)
{
    check_form("avx2");
}

TEST(avx512_equals_plain)
{
    check_form("avx512");
}

TEST(neon_equals_plain)
{
    check_form("neon");
}

TEST(bytes_are_swapped_in_place_or_not)
{
    const size_t units[] = {2, 4, 8, 12, 16}, bytes = 5 * 48;
    char *src = random_bytes(bytes + 2, 1);
    for (size_t i = 0; i < TR_COUNT_OF(units); i++) {
        const size_t unit = units[i];
        char *dst = random_bytes(bytes + 2, 1);
        tr_swap_bytes(dst + 1, src + 1, bytes, unit);
        for (size_t at = 0; at < bytes; at++)
            assert_int_equal(dst[1 + at], src[at / unit * unit + unit - at % unit]);
        tr_swap_bytes(dst + 1, dst + 1, bytes, unit);
        assert_same(dst, src, bytes + 2);
        free(dst);
    }
    free(src);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_converts),
        cmocka_unit_test(avx2_equals_plain),
        cmocka_unit_test(avx512_equals_plain),
        cmocka_unit_test(neon_equals_plain),
        cmocka_unit_test(bytes_are_swapped_in_place_or_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

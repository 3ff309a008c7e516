#include <stdlib.h>

#include "transform/pack.h"
#include "transform/samples.h"

#define CHUNK ((size_t)TR_PACKED_CHUNK_BYTES)
#define GUARD ((size_t)TR_PACKED_ALIGNMENT)

static void assert_guarded(const char *start, const char *end)
{
    static const char zeros[GUARD];
    assert_same(start - GUARD, zeros, GUARD);
    assert_same(end, zeros, GUARD);
}

static tr_packed_chunk check_chunk(const tr_loops *loops, tr_pack_format format, chunk_kind kind,
                                   unsigned number)
{
    static _Alignas(GUARD) char stored[CHUNK + 2 * GUARD], plain[CHUNK], back[CHUNK + 3 * GUARD];
    const size_t offset = number * 7 % 64;
    char *allocation = random_bytes(offset + CHUNK, 1), *src = allocation + offset;
    sample_chunk(src, format, kind, number);

    tr_packed_chunk got = {.from = 5, .to = 6}, wanted;
    random_fill(stored + GUARD, CHUNK, number);
    tr_pack_chunk_with(loops, format, stored + GUARD, src, number % 2, &got);
    tr_copy_loop_fence();
    assert_guarded(stored + GUARD, stored + GUARD + CHUNK);
    assert_true(got.from == 5 && got.to == 6 && got.stored_bytes % TR_PACKED_ALIGNMENT == 0);
    assert_int_equal(got.format, got.stored_bytes < CHUNK ? format : TR_PACK_PLAIN);

    tr_pack_chunk_with(&tr_loops_plain, format, plain, src, false, &wanted);
    assert_int_equal(got.stored_bytes, wanted.stored_bytes);
    assert_int_equal(got.base, wanted.base);
    assert_same(stored + GUARD, plain, got.stored_bytes);

    char *unpacked = (char *)memset(back, 0, sizeof back) + GUARD + offset;
    memset(stored + GUARD + got.stored_bytes, 0, CHUNK - got.stored_bytes);
    tr_unpack_chunk(unpacked, stored + GUARD, &got);
    assert_same(unpacked, src, CHUNK);
    assert_guarded(unpacked, unpacked + CHUNK);
    free(allocation);
    return got;
}

static void check_form(const char *name)
{
    const tr_loops *loops = loops_named(name);
    const size_t percent[] = {
        [TR_PACK_BFLOAT16] = 70, [TR_PACK_FLOAT16] = 89, [TR_PACK_FLOAT32] = 86};
    for (tr_pack_format format = TR_PACK_BFLOAT16; format <= TR_PACK_FLOAT32; format++) {
        for (unsigned i = 0; i < 8; i++) {
            const size_t small = CHUNK * percent[format] / 100;
            assert_in_range(check_chunk(loops, format, WEIGHTS, i).stored_bytes, 1, small);
            assert_in_range(check_chunk(loops, format, ZEROS, i).stored_bytes, 1, small);
            assert_in_range(check_chunk(loops, format, ONES, i).stored_bytes, 1, small);
            assert_int_equal(check_chunk(loops, format, NOISE, i).stored_bytes, CHUNK);
            assert_int_equal(check_chunk(loops, format, FOOLS_SAMPLES, i).stored_bytes, CHUNK);
            assert_int_equal(check_chunk(loops, format, MANY_ESCAPES, i).stored_bytes,
                             i <= 3 ? CHUNK - TR_PACKED_ALIGNMENT : CHUNK);
        }
        for (unsigned i = 0; i < 64; i++)
            assert_int_equal(check_chunk(loops, format, PATTERNS, i).format, format);
    }
    assert_int_equal(check_chunk(loops, TR_PACK_PLAIN, WEIGHTS, 1).stored_bytes, CHUNK);
}

TEST(plain_loses_nothing)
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

TEST(the_format_is_guessed)
{
    for (unsigned chunks = 1; chunks < 10; chunks++) {
        const size_t bytes = chunks * CHUNK + chunks - 1;
        char *src = random_bytes(bytes, chunks);
        assert_int_equal(tr_pack_guess(src, bytes), TR_PACK_PLAIN);
        for (tr_pack_format format = TR_PACK_BFLOAT16; format <= TR_PACK_FLOAT32; format++) {
            for (unsigned i = 0; i < chunks; i++)
                sample_chunk(src + i * CHUNK, format, WEIGHTS, i);
            assert_int_equal(tr_pack_guess(src, bytes), format);
        }
        free(src);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_loses_nothing),   cmocka_unit_test(avx2_equals_plain),
        cmocka_unit_test(avx512_equals_plain),   cmocka_unit_test(neon_equals_plain),
        cmocka_unit_test(the_format_is_guessed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

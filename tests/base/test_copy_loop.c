#include <stdlib.h>

#include "base/copy_loop.h"
#include "support/support.h"

#define ARENA (80 * TR_KIB)

/* The whole arena is compared, so a byte written outside the range shows too. */
static void compare_with_plain_form(const char *name)
{
    const tr_copy_loop *const *loop = tr_copy_loops;
    while (*loop && strcmp((*loop)->name, name) != 0)
        loop++;
    if (!*loop || !(*loop)->supported()) {
        skip();
        return;
    }

    char *source = random_bytes(ARENA, 1);
    char *fast = random_bytes(ARENA, 2);
    char *plain = random_bytes(ARENA, 2);
    uint64_t seed = 3;
    for (size_t round = 0; round < 1500; round++) {
        /* Every third round has whole lines only, which stream however short the rows are. */
        size_t unit = round % 3 == 0 ? 64 : 1;
        size_t rows = round < 300 ? 1 : 1 + random_next(&seed) % 40;
        size_t width =
            (round < 300 ? round : random_next(&seed) % (ARENA / rows - 512)) / unit * unit;
        size_t dst_pitch = width + random_next(&seed) % 3 * unit;
        size_t src_pitch = width + random_next(&seed) % 128;
        const char *from = source + random_next(&seed) % 128;
        size_t to = -(uintptr_t)fast % 64 + random_next(&seed) % 128 / unit * unit;
        tr_copy_loop_run(*loop, fast + to, dst_pitch, from, src_pitch, width, rows);
        tr_copy_loop_fence();
        tr_copy_loop_run(&tr_copy_loop_plain, plain + to, dst_pitch, from, src_pitch, width, rows);
        assert_same(fast + to + (rows - 1) * dst_pitch, from + (rows - 1) * src_pitch, width);
        assert_same(fast, plain, ARENA);
    }
    free(source);
    free(fast);
    free(plain);
}

TEST(avx2_equals_plain)
{
    compare_with_plain_form("avx2");
}

TEST(avx512_equals_plain)
{
    compare_with_plain_form("avx512");
}

TEST(neon_equals_plain)
{
    compare_with_plain_form("neon");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(avx2_equals_plain),
        cmocka_unit_test(avx512_equals_plain),
        cmocka_unit_test(neon_equals_plain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* This program has the notes of two other builds, and comes first in the process, as their preload
 * would. The library must use neither's state, whose layout it cannot know. */
#include <dlfcn.h>

#include "support/support.h"

__attribute__((used, visibility("hidden"))) void *other_directory[64];

/* clang-format off */
#define NOTE(name, type)                                                                           \
    __asm__(".pushsection .note.tailrace, \"a\", %note\n"                                          \
            ".balign 4\n.long 2f - 1f, 4, " #type "\n1: .asciz \"" name "\"\n"                     \
            "2: .balign 4\n.long other_directory - .\n.popsection")
/* clang-format on */

NOTE("Tailrace", 1000); /* as release 0.1.0 has it */
NOTE("Tailrace 00000000000000000000000000000000", 1);

TEST(the_library_keeps_apart_from_other_builds)
{
    void *address = dlsym(dlopen(SHARED_LIBRARY_PATH, RTLD_NOW), "tailrace_memcpy");
    assert_non_null(address);
    __typeof__(&tailrace_memcpy) copy;
    memcpy((void *)&copy, (const void *)&address, sizeof address);

    static char bytes[2][4 << 20];
    bytes[0][0] = 1;
    assert_int_equal(copy(bytes[1], bytes[0], sizeof bytes[0]), TAILRACE_OK);
    assert_int_equal(bytes[1][0], 1);
    for (size_t i = 0; i < TR_COUNT_OF(other_directory); i++)
        assert_null(other_directory[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_library_keeps_apart_from_other_builds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

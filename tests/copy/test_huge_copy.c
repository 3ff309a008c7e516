#include <sys/mman.h>

#include "base/host.h"
#include "support/support.h"

/* Each page is marked with its own number, so a piece that lands 4 GiB off shows. */
TEST(a_copy_past_4_gib)
{
    const size_t bytes = 4 * TR_GIB + 5 * TR_MIB;
    const size_t stride = 4096 / sizeof(size_t);
    if (!runs_natively() || current_device().memory_bytes < 2 * bytes ||
        tr_host_get()->pinned_max < 2 * bytes)
        skip();
    tailrace_buffer *device = new_buffer(TAILRACE_MEMORY_DEVICE, bytes);
    tailrace_buffer *host = new_buffer(TAILRACE_MEMORY_PAGEABLE, bytes);
    size_t *words = tailrace_buffer_host_address(host);
    for (size_t i = 0; i < bytes / sizeof *words; i += stride)
        words[i] = ~i;
    assert_ok(tailrace_memcpy(tailrace_buffer_device_address(device), words, bytes));
    assert_int_equal(madvise(words, bytes, MADV_DONTNEED), 0);
    assert_ok(tailrace_memcpy(words, tailrace_buffer_device_address(device), bytes));
    size_t wrong = 0;
    for (size_t i = 0; i < bytes / sizeof *words; i += stride)
        wrong += words[i] != ~i;
    assert_int_equal(wrong, 0);
    tailrace_buffer_destroy(device);
    tailrace_buffer_destroy(host);
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_past_4_gib),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Large writes, which go through a mapping where the page cache has huge pages. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "file/map.h"
#include "support/files.h"

#define EDGE ((size_t)4321)
#define MIDDLE (TR_FILE_MAP_MIN_BYTES + TR_HUGE_PAGE + 77)
#define BYTES (2 * EDGE + MIDDLE)

static void skip_without_mappings(void)
{
    tailrace_file *file = create_file("trial");
    tr_file_map map;
    const bool mapped = tr_file_map_open(file, 0, MIDDLE, &map);
    tr_file_map_close(&map);
    tailrace_file_close(file);
    if (!mapped)
        skip();
}

TEST(a_large_write_keeps_its_neighbours)
{
    skip_without_mappings();
    const tailrace_memory_kind kinds[] = {TAILRACE_MEMORY_DEVICE, TAILRACE_MEMORY_PAGEABLE,
                                          TAILRACE_MEMORY_PINNED};
    for (size_t i = 0; i < TR_COUNT_OF(kinds); i++) {
        char *data = random_bytes(BYTES, i);
        tailrace_buffer *middle = new_buffer(kinds[i], MIDDLE);
        assert_ok(tailrace_memcpy(address_in(middle), data + EDGE, MIDDLE));
        tailrace_file *file = create_file("out");
        assert_ok(tailrace_file_write(file, 0, data, EDGE, NULL));
        assert_ok(tailrace_file_write(file, EDGE + MIDDLE, data + EDGE + MIDDLE, EDGE, NULL));
        assert_ok(tailrace_file_write(file, EDGE, address_in(middle), MIDDLE, NULL));
        assert_ok(tailrace_file_commit(file, false));
        tailrace_file_close(file);
        assert_file_holds("out", data, BYTES);
        tailrace_buffer_destroy(middle);
        free(data);
    }
}

TEST(preparing_pages_changes_no_byte)
{
    skip_without_mappings();
    char *data = random_bytes(MIDDLE, 1);
    tailrace_file *file = create_file("out");
    tr_file_map map;
    assert_true(tr_file_map_open(file, 0, MIDDLE, &map));
    memcpy(map.address, data, MIDDLE);
    tr_file_map_prepare(&map, 0, MIDDLE);
    tr_file_map_close(&map);
    assert_ok(tailrace_file_commit(file, false));
    tailrace_file_close(file);
    assert_file_holds("out", data, MIDDLE);
    free(data);
}

TEST(a_large_write_with_no_room_fails_and_raises_no_signal)
{
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    tailrace_buffer *source = new_buffer(TAILRACE_MEMORY_DEVICE, MIDDLE);
    tailrace_file *file = create_file("never");
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){MIDDLE - 1, before.rlim_max});
    const tailrace_status status = tailrace_file_write(file, 0, address_in(source), MIDDLE, NULL);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_fails(status, TAILRACE_ERROR_IO, strerror(EFBIG));
    assert_fails(tailrace_file_commit(file, false), TAILRACE_ERROR_IO, "not kept");
    tailrace_file_close(file);
    assert_int_not_equal(access("never", F_OK), 0);
    tailrace_buffer_destroy(source);
}

int main(void)
{
    use_a_team();
    enter_scratch_folder();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_write_keeps_its_neighbours),
        cmocka_unit_test(preparing_pages_changes_no_byte),
        cmocka_unit_test(a_large_write_with_no_room_fails_and_raises_no_signal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

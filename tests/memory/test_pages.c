/* Faulting pages in changes no byte. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "memory/pages.h"
#include "support/files.h"

#define BYTES (16 * TR_MIB)
#define PAGE (4 * TR_KIB)

TEST(contents_stay_as_they_were)
{
    char *memory = random_bytes(BYTES, 1);
    char *expected = random_bytes(BYTES, 1);
    tr_pages_populate(memory + 5, BYTES - 5);
    assert_same(memory, expected, BYTES);
    free(memory);
    free(expected);
}

TEST(absent_pages_arrive)
{
    void *memory = NULL;
    assert_ok(tr_pages_map(BYTES, &memory));
    if (!tr_pages_absent(memory, BYTES))
        skip(); /* this kernel calls every page present */
    tr_pages_prepare(memory, BYTES);
    assert_false(tr_pages_absent(memory, BYTES));
    tr_pages_unmap(memory, BYTES);
}

#define INCREMENTS 250

static void *count_up(void *memory)
{
    for (int round = 0; round < INCREMENTS; round++) {
        for (size_t at = 0; at < BYTES; at += PAGE)
            __atomic_fetch_add((unsigned char *)memory + at, 1, __ATOMIC_RELAXED);
    }
    return NULL;
}

TEST(another_writer_loses_nothing)
{
    void *memory = NULL;
    pthread_t writer;
    assert_ok(tr_pages_map(BYTES, &memory));
    assert_int_equal(pthread_create(&writer, NULL, count_up, memory), 0);
    for (int round = 0; round < INCREMENTS; round++)
        tr_pages_populate(memory, BYTES);
    pthread_join(writer, NULL);
    for (size_t at = 0; at < BYTES; at += PAGE)
        assert_int_equal(((unsigned char *)memory)[at], INCREMENTS);
    tr_pages_unmap(memory, BYTES);
}

TEST(a_copy_between_two_mappings_of_one_cold_file)
{
    char *contents = random_bytes(BYTES, 2);
    write_file("cold", contents, BYTES);
    const int fd = open("cold", O_RDWR);
    assert_int_equal(fsync(fd), 0);
    assert_int_equal(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
    char *src = mmap(NULL, BYTES, PROT_READ, MAP_SHARED, fd, 0);
    char *dst = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_true(src != MAP_FAILED && dst != MAP_FAILED);
    const bool cold = tr_pages_absent(dst, BYTES);
    assert_ok(tailrace_memcpy(dst, src, BYTES));
    assert_same(dst, contents, BYTES);
    munmap(src, BYTES);
    munmap(dst, BYTES);
    close(fd);
    free(contents);
    if (!cold)
        skip(); /* this file system keeps its files in memory */
}

int main(void)
{
    use_a_team();
    enter_scratch_folder();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(contents_stay_as_they_were),
        cmocka_unit_test(absent_pages_arrive),
        cmocka_unit_test(another_writer_loses_nothing),
        cmocka_unit_test(a_copy_between_two_mappings_of_one_cold_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Wherever the power fails, a name has the whole old file or the whole new one.
 *
 * The disk here keeps a file's bytes as of its last flush, but may keep a new name at any moment.
 * So whatever a rename puts in place must equal what was flushed. Comparing contents covers stores
 * through a mapping too. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "file/file.h"
#include "file/map.h"
#include "support/files.h"
#include "tool/common/output.h"

#define BYTES (TR_FILE_MAP_MIN_BYTES + TR_HUGE_PAGE)
#define PATH "out"

typedef struct contents {
    char *bytes;
    size_t count;
} contents;

static struct {
    bool no_unnamed_files, interrupts;
    int flush_error;
    contents flushed;
    char events[32]; /* f: a file is flushed, d: the folder is, l and r: PATH is linked, renamed */
} disk;

static char *data;

static void note(char event)
{
    const size_t length = strlen(disk.events);
    assert_true(length + 1 < sizeof disk.events);
    disk.events[length] = event;
}

static contents read_all(const char *path)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    contents found = {.count = (size_t)lseek(fd, 0, SEEK_END)};
    found.bytes = malloc(found.count + 1);
    assert_int_equal(pread(fd, found.bytes, found.count, 0), found.count);
    close(fd);
    return found;
}

/* Every other call. */
static bool is_interrupted(void)
{
    static bool this_one;
    this_one = disk.interrupts && !this_one;
    errno = EINTR;
    return this_one;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
int __real_openat(int folder, const char *path, int flags, mode_t mode);
int __wrap_openat(int folder, const char *path, int flags, mode_t mode);
int __real_linkat(int from_folder, const char *from, int folder, const char *to, int flags);
int __wrap_linkat(int from_folder, const char *from, int folder, const char *to, int flags);
int __real_renameat(int from_folder, const char *from, int folder, const char *to);
int __wrap_renameat(int from_folder, const char *from, int folder, const char *to);
int __wrap_fsync(int fd);

int __wrap_openat(int folder, const char *path, int flags, mode_t mode)
{
    if (is_interrupted())
        return -1;
    errno = EOPNOTSUPP;
    if (disk.no_unnamed_files && (flags & O_TMPFILE) == O_TMPFILE)
        return -1;
    return __real_openat(folder, path, flags, mode);
}

int __wrap_linkat(int from_folder, const char *from, int folder, const char *to, int flags)
{
    if (is_interrupted() || __real_linkat(from_folder, from, folder, to, flags) != 0)
        return -1;
    if (strcmp(to, PATH) == 0)
        note('l');
    return 0;
}

int __wrap_renameat(int from_folder, const char *from, int folder, const char *to)
{
    if (is_interrupted())
        return -1;
    if (strcmp(to, PATH) == 0) {
        note('r');
        assert_non_null(disk.flushed.bytes);
        assert_file_holds(from, disk.flushed.bytes, disk.flushed.count);
    }
    return __real_renameat(from_folder, from, folder, to);
}

int __wrap_fsync(int fd)
{
    if (is_interrupted())
        return -1;
    errno = disk.flush_error;
    disk.flush_error = 0; /* the kernel, too, reports it once */
    struct stat facts;
    if (errno || fstat(fd, &facts) != 0)
        return -1;
    note(S_ISDIR(facts.st_mode) ? 'd' : 'f');
    if (S_ISREG(facts.st_mode)) {
        free(disk.flushed.bytes);
        disk.flushed = read_all(tr_file_path_of(fd).text);
    }
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static int new_disk(void **state)
{
    (void)state;
    free(disk.flushed.bytes);
    memset(&disk, 0, sizeof disk);
    unlink(PATH);
    return 0;
}

static void commit_and_close(tailrace_file *file, bool durable)
{
    assert_ok(tailrace_file_commit(file, durable));
    tailrace_file_close(file);
}

/* Each way returns how many bytes of `data` the file ends with. */

static size_t write_bytes(size_t bytes, bool durable)
{
    tailrace_file *file = create_file(PATH);
    assert_ok(tailrace_file_write(file, 0, data, bytes, NULL));
    commit_and_close(file, durable);
    return bytes;
}

static size_t by_write(bool durable)
{
    return write_bytes(5000, durable);
}

/* Where mappings are not used, this is a large write. */
static size_t by_mapping(bool durable)
{
    return write_bytes(BYTES, durable);
}

static const size_t tensor_bytes = 5000;
static const tailrace_tensor tensor = {sizeof tensor,          "a",
                                       TAILRACE_DTYPE_UINT8,   .dimensions = 1,
                                       .shape = &tensor_bytes, .bytes = 5000};

static size_t by_npy(bool durable)
{
    const tailrace_batch_options options = {sizeof options, .durable = durable};
    assert_ok(tailrace_npy_save(PATH, &tensor, data, &options));
    return tensor.bytes;
}

static size_t by_safetensors(bool durable)
{
    const tailrace_batch_options options = {sizeof options, .durable = durable};
    assert_ok(
        tailrace_safetensors_save(PATH, &tensor, (const void *[]){data}, 1, NULL, 0, &options));
    return tensor.bytes;
}

static int copy_chunk(const tailrace_chunk *chunk, void *user)
{
    (void)user;
    return tailrace_memcpy_async(chunk->outputs[0], chunk->inputs[0], chunk->count,
                                 chunk->stream) != TAILRACE_OK;
}

static size_t by_pipeline(bool durable)
{
    const tailrace_pipeline_options options = {
        sizeof options, copy_chunk, .inputs = {{.element_bytes = 1}},
        .outputs = {{.element_bytes = 1}}, .chunk_elements = 1000};
    tailrace_pipeline *pipeline;
    assert_ok(tailrace_pipeline_create(&options, &pipeline));
    const tailrace_job job = {sizeof job, 5000, .inputs = {data},
                              .output_files = {{.file = create_file(PATH)}}};
    assert_ok(tailrace_pipeline_run(pipeline, &job));
    commit_and_close(job.output_files[0].file, durable);
    tailrace_pipeline_destroy(pipeline);
    return job.count;
}

/* Every command writes its output so. */
static size_t by_command(bool durable)
{
    assert_false(durable);
    tr_output output;
    assert_true(tr_output_open(PATH, -1, &output) && tr_output_write(&output, data, 5000) &&
                tr_output_commit(&output));
    tr_output_close(&output);
    return 5000;
}

static void check_way(size_t (*way)(bool durable), bool replaces, bool durable, bool named)
{
    new_disk(NULL);
    if (replaces)
        write_file(PATH, "old", 3);
    const int old = open(PATH, O_RDONLY | O_CLOEXEC);
    disk.no_unnamed_files = named;
    disk.interrupts = true;
    const size_t bytes = way(durable);

    const char *naming = replaces || named ? "fr" : durable ? "fl" : "l";
    char expected[8];
    snprintf(expected, sizeof expected, "%s%s", naming, durable ? "fd" : "");
    assert_string_equal(disk.events, expected);
    const contents found = read_all(PATH);
    assert_true(found.count >= bytes);
    assert_same(found.bytes + found.count - bytes, data, bytes);
    free(found.bytes);
    if (replaces) {
        assert_file_holds(tr_file_path_of(old).text, "old", 3);
        close(old);
    }
}

TEST(each_way_of_writing_flushes_before_it_renames)
{
    size_t (*const ways[])(bool) = {by_write, by_mapping, by_npy, by_safetensors, by_pipeline};
    for (size_t way = 0; way < TR_COUNT_OF(ways); way++) {
        for (unsigned bits = 0; bits < 8; bits++)
            check_way(ways[way], bits & 1, bits & 2, bits & 4);
    }
    for (unsigned bits = 0; bits < 4; bits++)
        check_way(by_command, bits & 1, false, bits & 2);
}

TEST(a_file_that_appeared_meanwhile_is_replaced_as_safely)
{
    tailrace_file *file = create_file(PATH);
    assert_ok(tailrace_file_write(file, 0, "new", 3, NULL));
    write_file(PATH, "old", 3);
    commit_and_close(file, false);
    assert_string_equal(disk.events, "fr");
}

TEST(a_failed_flush_keeps_the_old_file_through_a_second_commit)
{
    write_file(PATH, "old", 3);
    tailrace_file *file = create_file(PATH);
    assert_ok(tailrace_file_write(file, 0, "new", 3, NULL));
    disk.flush_error = EIO;
    assert_fails(tailrace_file_commit(file, false), TAILRACE_ERROR_IO, strerror(EIO));
    assert_fails(tailrace_file_commit(file, false), TAILRACE_ERROR_IO, "not kept");
    tailrace_file_close(file);
    assert_file_holds(PATH, "old", 3);
}

TEST(a_committed_file_does_not_change)
{
    tailrace_file *file = create_file(PATH);
    assert_ok(tailrace_file_write(file, 0, "new", 3, NULL));
    assert_ok(tailrace_file_commit(file, false));
    assert_fails(tailrace_file_write(file, 0, "bad", 3, NULL), TAILRACE_ERROR_INVALID_ARGUMENT,
                 "is committed");
    assert_ok(tailrace_file_reserve(file, TR_MIB));
    struct stat facts;
    assert_int_equal(stat(PATH, &facts), 0);
    assert_true((size_t)facts.st_blocks * 512 < TR_MIB);
    commit_and_close(file, true);
    assert_string_equal(disk.events, "lfd");
    assert_file_holds(PATH, "new", 3);
}

int main(void)
{
    use_a_team();
    enter_scratch_folder();
    data = random_bytes(BYTES, 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_way_of_writing_flushes_before_it_renames),
        cmocka_unit_test_setup(a_file_that_appeared_meanwhile_is_replaced_as_safely, new_disk),
        cmocka_unit_test_setup(a_failed_flush_keeps_the_old_file_through_a_second_commit, new_disk),
        cmocka_unit_test_setup(a_committed_file_does_not_change, new_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

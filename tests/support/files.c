#include "support/files.h"

#include <fcntl.h>
#include <ftw.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char folder[] = P_tmpdir "/tailrace-test-XXXXXX";
static pid_t owner;

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk)
{
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

static void remove_folder(void)
{
    if (getpid() == owner)
        nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void enter_scratch_folder(void)
{
    owner = getpid();
    if (!mkdtemp(folder) || chdir(folder) != 0 || atexit(remove_folder) != 0)
        abort();
    signal(SIGPIPE, SIG_IGN);
}

void write_file(const char *path, const void *data, size_t bytes)
{
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    assert_int_equal(fwrite(data, 1, bytes, file), bytes);
    assert_int_equal(fclose(file), 0);
}

void assert_file_holds(const char *path, const void *expected, size_t bytes)
{
    char *found = malloc(bytes + 1);
    FILE *file = fopen(path, "re");
    assert_non_null(file);
    assert_int_equal(fread(found, 1, bytes + 1, file), bytes);
    assert_same(found, expected, bytes);
    fclose(file);
    free(found);
}

tailrace_file *open_file(const char *path)
{
    tailrace_file *file = NULL;
    assert_ok(tailrace_file_open(path, &file));
    return file;
}

tailrace_file *create_file(const char *path)
{
    tailrace_file *file = NULL;
    assert_ok(tailrace_file_create(path, &file));
    return file;
}

tailrace_file_info describe_file(const tailrace_file *file)
{
    tailrace_file_info info = {.struct_size = sizeof info};
    assert_ok(tailrace_file_describe(file, &info));
    return info;
}

struct drain {
    pthread_t thread;
    FILE *end;
    size_t bytes;
    char data[];
};

/* The thread gets the end that the test does not. */
static drain *open_pipe(size_t bytes, int tests_end, tailrace_file **file)
{
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    assert_ok(tailrace_file_wrap(ends[tests_end], "the pipe", file));
    close(ends[tests_end]);
    drain *far = malloc(sizeof *far + bytes);
    far->end = fdopen(ends[!tests_end], tests_end == 0 ? "w" : "r");
    far->bytes = bytes;
    return far;
}

static void *fill_pipe(void *argument)
{
    drain *far = argument;
    fwrite(far->data, 1, far->bytes, far->end);
    fclose(far->end);
    free(far);
    return NULL;
}

tailrace_file *pipe_of(const void *data, size_t bytes)
{
    tailrace_file *file = NULL;
    drain *far = open_pipe(bytes, 0, &file);
    memcpy(far->data, data, bytes);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, fill_pipe, far), 0);
    pthread_detach(thread);
    return file;
}

static void *drain_pipe(void *argument)
{
    drain *far = argument;
    far->bytes = fread(far->data, 1, far->bytes, far->end);
    fclose(far->end);
    return NULL;
}

drain *drain_open(size_t capacity, tailrace_file **writing_end)
{
    drain *far = open_pipe(capacity + 1, 1, writing_end);
    assert_int_equal(pthread_create(&far->thread, NULL, drain_pipe, far), 0);
    return far;
}

void assert_drained(drain *closed, const void *expected, size_t bytes)
{
    pthread_join(closed->thread, NULL);
    assert_int_equal(closed->bytes, bytes);
    assert_same(closed->data, expected, bytes);
    free(closed);
}

/* A read that waits for its storage leaves the team to other work. */
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/host.h"
#include "base/team.h"
#include "support/files.h"

#define BYTES (32 * TR_MIB)
#define PATIENCE_MS 20000

static atomic_bool stalled;
static atomic_size_t stalled_reads;
static atomic_size_t tasks_begun;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
ssize_t __real_pread(int fd, void *data, size_t bytes, off_t offset);
ssize_t __wrap_pread(int fd, void *data, size_t bytes, off_t offset);

ssize_t __wrap_pread(int fd, void *data, size_t bytes, off_t offset)
{
    stalled_reads += stalled;
    while (stalled)
        sleep_ms(1);
    return __real_pread(fd, data, bytes, offset);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static bool reaches(const atomic_size_t *count, size_t wanted)
{
    for (int i = 0; i < PATIENCE_MS && *count < wanted; i++)
        sleep_ms(1);
    return *count >= wanted;
}

/* These meet only if each has a thread of its own. */
static void meet(void *missed, size_t index)
{
    (void)index;
    tasks_begun++;
    if (!reaches(&tasks_begun, tr_host_get()->threads))
        *(atomic_bool *)missed = true;
}

static tailrace_status read_range(const tailrace_batch_options *options, void *range)
{
    return tailrace_file_read_batch(range, 1, options);
}

PROCESS_TEST(the_whole_team_serves_a_copy_while_every_read_is_stalled)
{
    enter_scratch_folder();
    warm_up_ring();
    char *stored = random_bytes(BYTES, 1);
    char *received = random_bytes(BYTES, 2);
    write_file("slow", stored, BYTES);
    tailrace_buffer *buffer = new_buffer(TAILRACE_MEMORY_DEVICE, 2 * BYTES);
    char *device = tailrace_buffer_device_address(buffer);
    tailrace_file_range range = {open_file("slow"), 0, device, BYTES};

    stalled = true;
    const tailrace_async_options options = {sizeof options, read_range, .user = &range};
    tailrace_async *job;
    assert_ok(tailrace_async_start(&options, &job));
    const size_t threads = tr_host_get()->threads;
    assert_true(reaches(&stalled_reads, threads));

    atomic_bool missed = false;
    tr_team_run(meet, &missed, threads, threads);
    assert_false(missed);
    const tailrace_route ours = device_stages() ? TAILRACE_ROUTE_STAGED : TAILRACE_ROUTE_HOST;
    const uint64_t before = bytes_by_route(ours);
    assert_ok(tailrace_memcpy(device + BYTES, stored, BYTES));
    assert_int_equal(bytes_by_route(ours) - before, BYTES);

    stalled = false;
    assert_ok(tailrace_async_wait(job, -1));
    assert_ok(tailrace_memcpy(received, device, BYTES));
    assert_same(received, stored, BYTES);
    tailrace_async_destroy(job);
    tailrace_file_close(range.file);
    tailrace_buffer_destroy(buffer);
    free(received);
    free(stored);
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_whole_team_serves_a_copy_while_every_read_is_stalled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

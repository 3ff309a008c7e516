/* Reads a file to the GPU in the background, while this thread waits in poll() as an event loop
 * would. With no argument, the file is this program. */
#include <poll.h>
#include <stdio.h>

#include <tailrace/tailrace.h>

#include "check.h"

/* Passing the options on puts the read on the job's stream, and lets a cancellation end it. */
static tailrace_status read_range(const tailrace_batch_options *options, void *range)
{
    return tailrace_file_read_batch(range, 1, options);
}

int main(int argc, char **argv)
{
    tailrace_file *file;
    tailrace_file_info info = {.struct_size = sizeof info};
    check(tailrace_file_open(argc > 1 ? argv[1] : "/proc/self/exe", &file));
    check(tailrace_file_describe(file, &info));

    const tailrace_buffer_options memory = {
        .struct_size = sizeof memory, .bytes = info.bytes, .kind = TAILRACE_MEMORY_DEVICE};
    tailrace_buffer *buffer;
    check(tailrace_buffer_create(&memory, &buffer));

    tailrace_file_range range = {file, 0, tailrace_buffer_device_address(buffer), info.bytes};
    const tailrace_async_options options = {
        .struct_size = sizeof options, .work = read_range, .user = &range};
    tailrace_async *job;
    check(tailrace_async_start(&options, &job));

    struct pollfd ended = {.events = POLLIN};
    check(tailrace_async_descriptor(job, &ended.fd));
    while (poll(&ended, 1, 100) != 1)
        puts("still reading");
    check(tailrace_async_wait(job, 0));
    printf("%zu bytes of %s are on the device\n", range.bytes, info.name);

    tailrace_async_destroy(job);
    tailrace_buffer_destroy(buffer);
    tailrace_file_close(file);
    return 0;
}

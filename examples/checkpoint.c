/* Saves device memory in the background, and overwrites it at once: the file still gets the values
 * of the call. The file is the first argument, or checkpoint.safetensors. */
#include <stdio.h>

#include <tailrace/tailrace.h>

#include "check.h"

#define COUNT 100000

static float before[COUNT], after[COUNT], stored[COUNT];

int main(int argc, char **argv)
{
    const char *path = argc > 1 ? argv[1] : "checkpoint.safetensors";
    const tailrace_buffer_options memory = {
        .struct_size = sizeof memory, .bytes = sizeof before, .kind = TAILRACE_MEMORY_DEVICE};
    tailrace_buffer *buffer;
    check(tailrace_buffer_create(&memory, &buffer));
    void *weights = tailrace_buffer_device_address(buffer);
    for (int i = 0; i < COUNT; i++)
        before[i] = (float)i;
    check(tailrace_memcpy(weights, before, sizeof before));

    const tailrace_tensor tensor = {.struct_size = sizeof tensor,
                                    .name = "weights",
                                    .dtype = TAILRACE_DTYPE_FLOAT32,
                                    .dimensions = 1,
                                    .shape = (size_t[]){COUNT},
                                    .bytes = sizeof before};
    const tailrace_snapshot_source source = {.struct_size = sizeof source, .address = weights};
    tailrace_snapshot *snapshot;
    check(tailrace_snapshot_start(path, &tensor, &source, 1, NULL, 0, NULL, &snapshot));

    /* Later work in the same stream follows the capture, and does not wait for the disk. */
    check(tailrace_memcpy(weights, after, sizeof after));

    check(tailrace_snapshot_wait(snapshot, TAILRACE_SNAPSHOT_WRITTEN, -1));
    tailrace_snapshot_destroy(snapshot);
    tailrace_buffer_destroy(buffer);

    tailrace_tensors *file;
    check(tailrace_tensors_open(path, &file));
    check(tailrace_tensors_read(file, NULL, (void *[]){stored}, 1, NULL));
    tailrace_tensors_close(file);
    for (int i = 0; i < COUNT; i++) {
        if (stored[i] != before[i])
            return 1;
    }
    printf("%s has the values of the call\n", path);
    return 0;
}

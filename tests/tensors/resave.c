/* resave IN OUT: loads tensors onto the device and saves them from there, by the public API alone,
 * so that NumPy and the safetensors library can judge both steps. */
#include <stdio.h>
#include <stdlib.h>

#include <tailrace/tailrace.h>

static void check(tailrace_status status)
{
    if (status != TAILRACE_OK) {
        fprintf(stderr, "%s: %s\n", tailrace_status_name(status), tailrace_last_error());
        exit(1);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    tailrace_tensors *file;
    tailrace_tensors_info info = {.struct_size = sizeof info};
    check(tailrace_tensors_open(argv[1], &file));
    check(tailrace_tensors_describe(file, &info));

    tailrace_tensor *tensors = calloc(info.count + 1, sizeof *tensors);
    void **addresses = calloc(info.count + 1, sizeof *addresses);
    if (!tensors || !addresses)
        abort();
    for (size_t i = 0; i < info.count; i++) {
        tensors[i].struct_size = sizeof tensors[i];
        check(tailrace_tensors_get(file, i, &tensors[i]));
    }
    tailrace_buffer *buffer;
    check(tailrace_tensors_load(file, NULL, info.count, NULL, addresses, &buffer));
    if (info.format == TAILRACE_FORMAT_NPY)
        check(tailrace_npy_save(argv[2], tensors, addresses[0], NULL));
    else
        check(tailrace_safetensors_save(argv[2], tensors, (const void *const *)addresses,
                                        info.count, info.metadata, info.metadata_count, NULL));
    tailrace_buffer_destroy(buffer);
    tailrace_tensors_close(file);
    free(addresses);
    free(tensors);
    return 0;
}

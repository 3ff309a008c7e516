/* Sends ordinary memory to the device and back. With the CUDA runtime, the two calls of
 * tailrace_memcpy would be cudaMemcpy, and the device pointer could come from cudaMalloc. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tailrace/tailrace.h>

#include "check.h"

#define BYTES ((size_t)96 << 20)

int main(void)
{
    static unsigned char sent[BYTES];
    static unsigned char received[BYTES];
    for (size_t i = 0; i < BYTES; i++)
        sent[i] = (unsigned char)(i % 251);

    tailrace_buffer_options options = {
        .struct_size = sizeof options, .bytes = BYTES, .kind = TAILRACE_MEMORY_DEVICE};
    tailrace_buffer *buffer = NULL;
    check(tailrace_buffer_create(&options, &buffer));
    void *device = tailrace_buffer_device_address(buffer);

    check(tailrace_memcpy(device, sent, BYTES));
    check(tailrace_memcpy(received, device, BYTES));
    tailrace_buffer_destroy(buffer);

    int differ = memcmp(sent, received, BYTES);
    puts(differ ? "The bytes differ." : "The bytes came back unchanged.");
    return differ ? EXIT_FAILURE : EXIT_SUCCESS;
}

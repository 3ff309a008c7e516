/* A driver-API program that knows nothing of Tailrace.
 *
 *     copier BYTES [kill | batch]
 *
 * Sends that many bytes up and down, says so if they came back right, and may then kill itself.
 * With `batch`, it uses cuMemcpyBatchAsync. */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "driver_api.h"

static tr_cu_result copy_as_batch(tr_cu_address to, tr_cu_address from, size_t bytes)
{
    tr_cu_copy_attributes attributes = {.source_access_order = TR_CU_SOURCE_READ_IN_STREAM_ORDER};
    size_t first = 0;
    tr_cu_result result = cuMemcpyBatchAsync_v2(&to, &from, &bytes, 1, &attributes, &first, 1,
                                                TR_CU_STREAM_PER_THREAD);
    return result ? result : cuCtxSynchronize();
}

static bool send_and_receive(tr_cu_address device, void *sent, void *received, size_t bytes,
                             bool batch)
{
    if (batch)
        return !copy_as_batch(device, (uintptr_t)sent, bytes) &&
               !copy_as_batch((uintptr_t)received, device, bytes);
    return !cuMemcpyHtoD_v2(device, sent, bytes) && !cuMemcpyDtoH_v2(received, device, bytes);
}

int main(int argc, char **argv)
{
    size_t bytes = argc > 1 ? strtoull(argv[1], NULL, 10) : 0;
    uint32_t *sent = malloc(2 * bytes + 1);
    if (!sent)
        return EXIT_FAILURE;
    for (size_t i = 0; i < bytes / sizeof *sent; i++)
        sent[i] = (uint32_t)i;
    char *received = (char *)sent + bytes;

    const bool batch = argc > 2 && strcmp(argv[2], "batch") == 0;
    void *context;
    tr_cu_address device;
    bool failed = cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
                  cuMemAlloc_v2(&device, bytes) ||
                  !send_and_receive(device, sent, received, bytes, batch) ||
                  memcmp(received, sent, bytes) != 0;
    free(sent);
    if (failed)
        return EXIT_FAILURE;
    puts("copied");
    fflush(stdout);
    if (argc > 2 && !batch)
        raise(SIGKILL);
    return EXIT_SUCCESS;
}

/* The least that any tracer on CUPTI can do: it has the GPU's work timed, and throws the records
 * away. record.py loads it through CUDA_INJECTION64_PATH, to tell CUPTI's cost from the recorder's.
 */
#include <stdio.h>
#include <stdlib.h>

#include <cupti_activity.h>

#define BUFFER_BYTES (512 << 10)

static void CUPTIAPI lend(uint8_t **bytes, size_t *size, size_t *max_records)
{
    *bytes = malloc(BUFFER_BYTES);
    *size = *bytes ? BUFFER_BYTES : 0;
    *max_records = 0;
}

static void CUPTIAPI discard(CUcontext context, uint32_t stream, uint8_t *bytes, size_t size,
                             size_t used)
{
    (void)context;
    (void)stream;
    (void)size;
    (void)used;
    free(bytes);
}

int InitializeInjection(void);
int InitializeInjection(void)
{
    if (cuptiActivityRegisterCallbacks(lend, discard) != CUPTI_SUCCESS ||
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) != CUPTI_SUCCESS ||
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY) != CUPTI_SUCCESS ||
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET) != CUPTI_SUCCESS) {
        fputs("bare_cupti: CUPTI did not start\n", stderr);
        abort();
    }
    return 1;
}

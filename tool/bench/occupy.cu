#include "occupy.h"

static __device__ uint64_t cycles()
{
    uint64_t now;
    asm volatile("mov.u64 %0, %%clock64;" : "=l"(now));
    return now;
}

extern "C" __global__ void tr_occupy_kernel(const tr_occupy occupy)
{
    if (threadIdx.x == 0) {
        const uint64_t start = cycles();
        while (*occupy.word == 0 && cycles() - start < TR_OCCUPY_PATIENCE_CYCLES) {
        }
        if (*occupy.word == 0 && occupy.gave_up)
            *occupy.gave_up = 1;
    }
    __syncthreads();
}

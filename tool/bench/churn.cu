#include "churn_argument.h"

static_assert(sizeof(uint4) == TR_CHURN_BYTES);

extern "C" __global__ void __launch_bounds__(TR_CHURN_BLOCK) tr_churn(const tr_churn_argument churn)
{
    const size_t index = size_t{blockIdx.x} * TR_CHURN_BLOCK + threadIdx.x;
    if (index >= churn.count)
        return;
    uint4 words = static_cast<const uint4 *>(churn.src)[index];
#pragma unroll 16
    for (uint32_t round = 0; round < churn.rounds; round++) {
        words.x = words.x * churn.factor + churn.term;
        words.y = words.y * churn.factor + churn.term;
        words.z = words.z * churn.factor + churn.term;
        words.w = words.w * churn.factor + churn.term;
    }
    static_cast<uint4 *>(churn.dst)[index] = words;
}

#include "support/weights.h"

char *weight_bytes(size_t bytes, tailrace_dtype dtype, uint64_t seed)
{
    char *memory = random_bytes(bytes, seed);
    const size_t step = tailrace_dtype_bits(dtype) / 8;
    const bool half = dtype == TAILRACE_DTYPE_FLOAT16;
    /* Of a value's top byte, this keeps the sign, and what lies below the exponent's third bit. */
    const unsigned kept = half ? 0x8f : 0x81;
    for (size_t at = step - 1; at < bytes; at += step) {
        if (at % 97 != 0)
            memory[at] = (char)(((unsigned)memory[at] & kept) | (half ? 0x20 : 0x3c));
    }
    return memory;
}

/* A kernel of adjustable weight, whose result is cheap to check: it takes each 32-bit word through
 * `rounds` steps of x * factor + term. Shared by the GPU code and the C. */
#ifndef TR_TOOL_BENCH_CHURN_ARGUMENT_H
#define TR_TOOL_BENCH_CHURN_ARGUMENT_H

#include "kernels/portable.h"

/* The bytes that one thread handles. An array's address and size are multiples of this. */
#define TR_CHURN_BYTES 16
#define TR_CHURN_BLOCK 256

typedef struct tr_churn_argument {
    void *dst;
    const void *src;
    size_t count; /* in units of TR_CHURN_BYTES */
    uint32_t rounds;
    uint32_t factor;
    uint32_t term;
} tr_churn_argument;

#endif

#include "tool/bench/occupy.h"

#include "kernels/builtin.h"

/* No GPU holds more than 2,048 threads on a multiprocessor. */
#define THREADS 256
#define BLOCKS_PER_MULTIPROCESSOR 8

extern const tr_gpu_code tr_occupy_code;

static void twin(const tailrace_launch *launch, tailrace_dim3 block)
{
    (void)launch;
    (void)block;
}

tailrace_status tr_occupy_enqueue(const tr_occupy *occupy, int multiprocessors, void *stream)
{
    static tr_builtin kernel = TR_BUILTIN(tr_occupy_code, "tr_occupy_kernel", twin);
    const int blocks = multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
    return tr_builtin_launch(&kernel, TR_BLOCKS(blocks, THREADS, occupy), stream);
}

/* Stands in for libtailrace-sort.so on the simulated driver, where the CUDA runtime cannot start.
 * It lies in the driver's folder, so the same LD_LIBRARY_PATH chooses both. */
#include "driver_api.h"
#include "tool/ops/sort_twin.h"

tailrace_gpu_launcher tr_sort_launch;
tr_sort_scratch_query tr_sort_scratch;

static void run_twin(void *argument)
{
    const tailrace_launch launch = {.struct_size = sizeof launch, .argument = argument};
    tr_sort_twin(&launch, (tailrace_dim3){0, 0, 0});
}

int tr_sort_launch(const tailrace_launch *launch, void *stream)
{
    return simLaunchTwin(stream, run_twin, launch->argument, launch->argument_bytes);
}

int tr_sort_scratch(size_t key_bytes, size_t count, size_t *bytes)
{
    (void)key_bytes;
    (void)count;
    *bytes = tr_sort_twin_scratch();
    return 0;
}

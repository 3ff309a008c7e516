#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/driver.h"
#include "base/error.h"

static void module_unload(const tr_module *module)
{
    tr_cuda.cuModuleUnload(module->handle);
}

static tailrace_status module_load(const void *image, const char *name, tr_module *module)
{
    tailrace_status status = TR_CUDA(cuModuleLoadData, (&module->handle, image));
    if (status == TAILRACE_OK) {
        status = TR_CUDA(cuModuleGetFunction, (&module->function, module->handle, name));
        if (status != TAILRACE_OK)
            module_unload(module);
    }
    if (status != TAILRACE_OK)
        return TR_FAIL(status, "cannot load kernel %s: %s", name, tailrace_last_error());
    return TAILRACE_OK;
}

static tailrace_status launch_kernel(const tr_module *module, const tailrace_launch *launch,
                                     void *stream)
{
    /* Passed as a buffer with its size, the argument is never read past its end. */
    size_t bytes = launch->argument_bytes;
    void *buffer[] = {TR_CU_LAUNCH_BUFFER, (void *)launch->argument, TR_CU_LAUNCH_BUFFER_SIZE,
                      &bytes, NULL};
    const tailrace_dim3 grid = launch->grid;
    const tailrace_dim3 block = launch->block;
    return TR_CUDA(cuLaunchKernel,
                   (module->function, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                    (unsigned)launch->shared_bytes, stream, NULL, bytes > 0 ? buffer : NULL));
}

void tr_cuda_add_kernels(tr_backend *backend)
{
    backend->module_load = module_load;
    backend->module_unload = module_unload;
    backend->launch = launch_kernel;
}

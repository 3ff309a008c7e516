#include "kernels/builtin.h"

#include <stdatomic.h>

#include "backend/kernel.h"
#include "base/error.h"

/* The kernel is never destroyed, since unloading a module may wait for the device. */
static tailrace_status find_kernel(tr_builtin *builtin, tailrace_kernel **kernel)
{
    *kernel = atomic_load(&builtin->kernel);
    if (*kernel)
        return TAILRACE_OK;

    const tr_gpu_code *code = builtin->code;
    const tailrace_kernel_options options = {.struct_size = sizeof options,
                                             .twin = builtin->twin,
                                             .image = *code->ptx,
                                             .name = builtin->entry};
    tailrace_kernel *made;
    TR_TRY(tailrace_kernel_create(&options, &made));
    made->assembled = code->fatbin ? *code->fatbin : NULL;
    if (atomic_compare_exchange_strong(&builtin->kernel, kernel, made))
        *kernel = made;
    else
        tailrace_kernel_destroy(made);
    return TAILRACE_OK;
}

tailrace_status tr_builtin_launch(tr_builtin *builtin, const tailrace_launch *launch, void *stream)
{
    tailrace_kernel *kernel;
    TR_TRY(find_kernel(builtin, &kernel));
    return tailrace_kernel_launch(kernel, launch, stream);
}

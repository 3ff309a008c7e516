#include "backend/kernel.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "backend/stream.h"
#include "base/error.h"
#include "base/host.h"
#include "base/sized.h"
#include "base/team.h"

/* CUDA's limits hold on the host too, so that a program that runs there runs on a GPU. */
#define MAX_ARGUMENT_BYTES 4096
#define MAX_BLOCK_THREADS 1024
#define MAX_BLOCK_Z 64
#define MAX_SHARED_BYTES 49152
#define MAX_GRID_X INT32_MAX
#define MAX_GRID_YZ 65535

/* These are enough tasks to balance the threads, and few enough to be cheap to claim. */
#define TASKS_PER_THREAD 16

typedef struct tr_loaded_image {
    struct tr_loaded_image *next;
    tr_context context;
    tr_module module;
} loaded_image;

/* All that a twin needs, in one piece that the back end copies. */
typedef struct twin_call {
    tailrace_cpu_twin *twin;
    tailrace_launch launch;
    size_t blocks;
    size_t blocks_per_task;
    alignas(max_align_t) char argument[MAX_ARGUMENT_BYTES];
} twin_call;

tailrace_status tailrace_kernel_create(const tailrace_kernel_options *options,
                                       tailrace_kernel **kernel)
{
    TR_REQUIRE(options);
    TR_REQUIRE(kernel);
    tailrace_kernel_options code;
    TR_TRY(TR_SIZED_READ(tailrace_kernel_options, options, &code));
    if (!code.twin && !code.image && !code.launcher)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "a kernel needs a twin or GPU code");
    if (code.image && (!code.name || code.launcher))
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "a kernel with an image needs a name, and takes no launcher");

    const char *name = code.name ? code.name : "(unnamed)";
    tailrace_kernel *made = calloc(1, sizeof *made + strlen(name) + 1);
    if (!made)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a kernel");
    made->code = code;
    made->code.name = memcpy(made->name, name, strlen(name) + 1);
    pthread_mutex_init(&made->lock, NULL);
    *kernel = made;
    return TAILRACE_OK;
}

void tailrace_kernel_destroy(tailrace_kernel *kernel)
{
    if (!kernel)
        return;
    while (kernel->loaded) {
        loaded_image *image = kernel->loaded;
        kernel->loaded = image->next;
        tr_scope scope;
        if (tr_enter_context(&image->context, &scope) == TAILRACE_OK) {
            scope.backend->module_unload(&image->module);
            tr_leave(&scope, TAILRACE_OK);
        }
        free(image);
    }
    pthread_mutex_destroy(&kernel->lock);
    free(kernel);
}

static void run_twin_blocks(void *context, size_t task)
{
    const twin_call *call = context;
    const tailrace_dim3 grid = call->launch.grid;
    size_t first = task * call->blocks_per_task;
    size_t end = tr_min(first + call->blocks_per_task, call->blocks);
    for (size_t block = first; block < end; block++) {
        size_t row = block / grid.x;
        call->twin(&call->launch,
                   (tailrace_dim3){(uint32_t)(block % grid.x), (uint32_t)(row % grid.y),
                                   (uint32_t)(row / grid.y)});
    }
}

static void run_twin(void *data)
{
    twin_call *call = data;
    size_t threads = tr_host_get()->threads;
    call->launch.argument = call->argument;
    call->blocks = (size_t)call->launch.grid.x * call->launch.grid.y * call->launch.grid.z;
    call->blocks_per_task = tr_divide_up(call->blocks, threads * TASKS_PER_THREAD);
    tr_team_run(run_twin_blocks, call, tr_divide_up(call->blocks, call->blocks_per_task), threads);
}

static tailrace_status launch_twin(const tr_scope *scope, const tailrace_kernel *kernel,
                                   const tailrace_launch *launch, void *stream)
{
    if (!kernel->code.twin)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED,
                       "kernel %s has no CPU twin, and no GPU is in use", kernel->name);
    twin_call call = {.twin = kernel->code.twin, .launch = *launch};
    if (launch->argument_bytes > 0)
        memcpy(call.argument, launch->argument, launch->argument_bytes);
    return scope->backend->launch_twin(stream, run_twin, &call,
                                       offsetof(twin_call, argument) + launch->argument_bytes);
}

static tailrace_status load(const tr_backend *backend, const tailrace_kernel *kernel,
                            tr_module *module)
{
    if (kernel->assembled &&
        backend->module_load(kernel->assembled, kernel->name, module) == TAILRACE_OK)
        return TAILRACE_OK;
    return backend->module_load(kernel->code.image, kernel->name, module);
}

/* Call with the kernel's lock held. */
static tailrace_status find_module(const tr_scope *scope, tailrace_kernel *kernel,
                                   tr_module *module)
{
    tr_context context;
    TR_TRY(scope->backend->context_of(scope, &context));
    loaded_image *image = kernel->loaded;
    while (image && image->context.handle != context.handle)
        image = image->next;

    if (!image || image->context.life != context.life) {
        TR_TRY(load(scope->backend, kernel, module));
        if (!image) {
            image = malloc(sizeof *image);
            if (!image) {
                scope->backend->module_unload(module);
                return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory to load a kernel");
            }
            image->next = kernel->loaded;
            kernel->loaded = image;
        }
        image->context = context;
        image->module = *module;
    }
    *module = image->module;
    return TAILRACE_OK;
}

static tailrace_status launch_on_gpu(const tr_scope *scope, tailrace_kernel *kernel,
                                     const tailrace_launch *launch, void *stream)
{
    if (kernel->code.launcher) {
        /* A launcher built for per-thread default streams would take NULL to mean its own. */
        int error = kernel->code.launcher(launch, stream ? stream : TR_STREAM_LEGACY);
        return error ? TR_FAIL(TAILRACE_ERROR_DRIVER,
                               "the launcher of kernel %s gave CUDA error %d", kernel->name, error)
                     : TAILRACE_OK;
    }
    if (!kernel->code.image)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED,
                       "kernel %s has no GPU code: give it an image or a launcher, or use the host "
                       "back end",
                       kernel->name);

    tr_module module;
    pthread_mutex_lock(&kernel->lock);
    tailrace_status status = find_module(scope, kernel, &module);
    pthread_mutex_unlock(&kernel->lock);
    return status == TAILRACE_OK ? scope->backend->launch(&module, launch, stream) : status;
}

static tailrace_dim3 at_least_one(tailrace_dim3 d)
{
    return (tailrace_dim3){d.x ? d.x : 1, d.y ? d.y : 1, d.z ? d.z : 1};
}

static tailrace_status check_launch(const tailrace_kernel *kernel, const tailrace_launch *launch)
{
    const tailrace_dim3 grid = launch->grid;
    const tailrace_dim3 block = launch->block;
    if (grid.x > MAX_GRID_X || grid.y > MAX_GRID_YZ || grid.z > MAX_GRID_YZ)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "a grid of %u x %u x %u is past the limit of %d x %d x %d", grid.x, grid.y,
                       grid.z, MAX_GRID_X, MAX_GRID_YZ, MAX_GRID_YZ);
    if (block.z > MAX_BLOCK_Z || (uint64_t)block.x * block.y > MAX_BLOCK_THREADS / block.z)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "a block of %u x %u x %u is past the limit of %d threads, %d in z", block.x,
                       block.y, block.z, MAX_BLOCK_THREADS, MAX_BLOCK_Z);
    if (launch->argument_bytes > MAX_ARGUMENT_BYTES)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "an argument of %zu bytes is past the limit of %d", launch->argument_bytes,
                       MAX_ARGUMENT_BYTES);
    if (launch->argument_bytes > 0 && !launch->argument)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the argument has a size, but is NULL");
    if (launch->shared_bytes > MAX_SHARED_BYTES && !kernel->code.launcher)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                       "%zu bytes of shared memory are past the limit of %d", launch->shared_bytes,
                       MAX_SHARED_BYTES);
    return TAILRACE_OK;
}

tailrace_status tailrace_kernel_launch(tailrace_kernel *kernel, const tailrace_launch *launch,
                                       void *stream)
{
    TR_REQUIRE(kernel);
    TR_REQUIRE(launch);
    tailrace_launch checked;
    TR_TRY(TR_SIZED_READ(tailrace_launch, launch, &checked));
    checked.grid = at_least_one(checked.grid);
    checked.block = at_least_one(checked.block);
    TR_TRY(check_launch(kernel, &checked));

    tr_scope scope;
    void *handle;
    TR_TRY(tr_stream_enter(stream, &scope, &handle));
    if (scope.backend->launch_twin)
        return tr_leave(&scope, launch_twin(&scope, kernel, &checked, handle));
    return tr_leave(&scope, launch_on_gpu(&scope, kernel, &checked, handle));
}

/* Modules and their kernels. GPU code cannot run here, so a kernel of Tailrace's runs as its twin.
 *
 * The library does nothing to help: it makes the calls that it makes of a real driver. The name
 * that it gives to cuModuleGetFunction lies inside its tailrace_kernel, which leads to the twin. */
#include "work.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/kernel.h"

enum {
    MAX_ARGUMENT_BYTES = 4096
};

typedef struct module module;

typedef struct function {
    module *home;
    tailrace_cpu_twin *twin;
    size_t argument_bytes; /* 0 if the image does not say */
    struct function *next;
} function;

struct module {
    tr_sim_object object;
    char *ptx; /* NULL for machine code, which is not read */
    function *functions;
};

typedef struct twin_call {
    tailrace_cpu_twin *twin;
    tailrace_launch launch;
    alignas(max_align_t) char argument[MAX_ARGUMENT_BYTES];
} twin_call;

/* The number that follows `word`, or 0. */
static double number_after(const char *text, const char *word)
{
    const char *found = strstr(text, word);
    return found ? strtod(found + strlen(word), NULL) : 0;
}

/* Each profile's driver is one of three versions. */
static double newest_ptx(void)
{
    const int version = tr_sim.profile->driver_version;
    return version >= 13000 ? 9.0 : version >= 12060 ? 8.5 : 6.5;
}

static tr_cu_result check_ptx(const char *ptx)
{
    const char *disabled = getenv("CUDA_DISABLE_PTX_JIT");
    if (disabled && strcmp(disabled, "1") == 0)
        return TR_CU_JIT_COMPILATION_DISABLED;
    if (number_after(ptx, ".version ") > newest_ptx())
        return TR_CU_UNSUPPORTED_PTX_VERSION;
    const int capability = tr_sim.profile->compute_major * 10 + tr_sim.profile->compute_minor;
    return number_after(ptx, ".target sm_") > capability ? TR_CU_NO_BINARY_FOR_GPU : TR_CU_SUCCESS;
}

tr_cu_result cuModuleLoadData(void **handle, const void *image)
{
    SIM_ENTER(SIM_IN_CONTEXT);
    if (!handle || !image)
        return TR_CU_INVALID_VALUE;
    const bool is_ptx = strstr(image, ".version ") != NULL;
    if (is_ptx)
        SIM_TRY(check_ptx(image));
    else if (tr_sim.profile->driver_version < 12000 && memcmp(image, "\x50\xed\x55\xba", 4) == 0)
        return TR_CU_NO_BINARY_FOR_GPU; /* a fatbin, which the build makes with nvcc 12 or later */

    module *made = tr_sim_object_create(SIM_MODULE, sizeof *made, tr_sim_current_context(),
                                        &tr_sim.counters.modules);
    if (is_ptx)
        made->ptx = memcpy(tr_sim_allocate(strlen(image) + 1), image, strlen(image) + 1);
    *handle = made;
    return TR_CU_SUCCESS;
}

tr_cu_result cuModuleUnload(void *handle)
{
    SIM_ENTER(SIM_IN_CONTEXT | SIM_UNSAFE);
    if (!handle)
        return TR_CU_INVALID_HANDLE;
    module *loaded = tr_sim_object_check(handle, SIM_MODULE);
    free(loaded->ptx);
    tr_sim_object_destroy(&loaded->object);
    return tr_sim_wait_for_device(loaded->object.context);
}

/* Any other name has unrelated bytes before it, which are read here but do not point back to it. */
__attribute__((no_sanitize("address", "thread"))) static tailrace_cpu_twin *
twin_behind(const char *name)
{
    const uintptr_t start = (uintptr_t)name - offsetof(tailrace_kernel, name);
    if (start % alignof(tailrace_kernel) != 0)
        return NULL;
    const tailrace_kernel *kernel = (const void *)(name - offsetof(tailrace_kernel, name));
    return kernel->code.name == name ? kernel->code.twin : NULL;
}

/* The size of an entry's parameter, if that is a struct: `.param .b8 argument[16]`. */
static tr_cu_result find_entry(const char *ptx, const char *name, size_t *argument_bytes)
{
    char start[256];
    (void)snprintf(start, sizeof start, ".entry %s(", name);
    const char *entry = strstr(ptx, start);
    if (!entry)
        return TR_CU_NOT_FOUND;
    const char *bracket = strpbrk(entry, "[,)");
    *argument_bytes = bracket && *bracket == '[' ? strtoul(bracket + 1, NULL, 10) : 0;
    return TR_CU_SUCCESS;
}

tr_cu_result cuModuleGetFunction(void **handle, void *module_handle, const char *name)
{
    SIM_ENTER(SIM_IN_CONTEXT);
    if (!handle || !name)
        return TR_CU_INVALID_VALUE;
    if (!module_handle)
        return TR_CU_INVALID_HANDLE;
    module *home = tr_sim_object_check(module_handle, SIM_MODULE);
    size_t argument_bytes = 0;
    if (home->ptx)
        SIM_TRY(find_entry(home->ptx, name, &argument_bytes));
    function *found = tr_sim_allocate(sizeof *found);
    *found = (function){home, twin_behind(name), argument_bytes, home->functions};
    *handle = home->functions = found;
    return TR_CU_SUCCESS;
}

static void run_blocks(void *data)
{
    twin_call *call = data;
    call->launch.argument = call->argument;
    const tailrace_dim3 grid = call->launch.grid;
    /* Backwards, as a kernel must not count on the order of its blocks. */
    for (uint32_t z = grid.z; z-- > 0;) {
        for (uint32_t y = grid.y; y-- > 0;) {
            for (uint32_t x = grid.x; x-- > 0;)
                call->twin(&call->launch, (tailrace_dim3){x, y, z});
        }
    }
}

tr_cu_result cuLaunchKernel(void *handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                            unsigned block_x, unsigned block_y, unsigned block_z,
                            unsigned shared_bytes, void *stream, void **arguments, void **extra)
{
    SIM_ENTER(SIM_IN_CONTEXT);
    const function *kernel = handle;
    if (!kernel)
        return TR_CU_INVALID_HANDLE;
    const tr_sim_object *home = tr_sim_object_check(kernel->home, SIM_MODULE);
    if (home->context != tr_sim_current_context())
        return TR_CU_INVALID_HANDLE;
    if (!grid_x || !grid_y || !grid_z || !block_x || !block_y || !block_z || (arguments && extra))
        return TR_CU_INVALID_VALUE;
    if (!kernel->twin)
        return TR_CU_NOT_SUPPORTED;

    /* Tailrace passes its one argument as a buffer, followed by the size. */
    const size_t bytes = extra ? *(const size_t *)extra[3] : 0;
    if (bytes > MAX_ARGUMENT_BYTES || (kernel->argument_bytes && bytes != kernel->argument_bytes))
        return TR_CU_INVALID_VALUE;
    twin_call call = {.twin = kernel->twin,
                      .launch = {.struct_size = sizeof(tailrace_launch),
                                 .grid = {grid_x, grid_y, grid_z},
                                 .block = {block_x, block_y, block_z},
                                 .shared_bytes = shared_bytes,
                                 .argument_bytes = bytes}};
    if (bytes > 0)
        memcpy(call.argument, extra[1], bytes);
    return tr_sim_launch_twin(stream, run_blocks, &call, offsetof(twin_call, argument) + bytes);
}

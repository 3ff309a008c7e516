#include "backend/cuda/driver.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

#include "base/error.h"
#include "base/process.h"

tr_cuda_driver tr_cuda;

static _Thread_local tr_cu_result last_failure;

static bool *own_loading_flag(void)
{
    static _Thread_local bool loading;
    return &loading;
}

/* The thread's one flag, whichever copy of the library asks. */
static bool *loading_flag(void)
{
    static struct finder {
        bool *(*find)(void);
    } own = {own_loading_flag};
    const struct finder *first = tr_process_share(TR_SHARED_DRIVER_LOADING, &own);
    return first->find();
}

bool tr_cuda_driver_is_loading(void)
{
    return *loading_flag();
}

/* ISO C has no cast from dlsym's result to a function pointer; the bytes are the same. */
static bool look_up(void *library, const char *symbol, void *entry)
{
    void *address = dlsym(library, symbol);
    memcpy(entry, (const void *)&address, sizeof address);
    return address != NULL;
}

tailrace_status tr_cuda_driver_load(bool *installed)
{
    /* Without ".1" this would find the toolkit's link stub. The driver is never unloaded. */
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    *installed = library != NULL;
    if (!library)
        return TR_FAIL(TAILRACE_ERROR_NO_DEVICE, "no CUDA driver was found (%s)", dlerror());

    const char *missing = NULL;
#define REQUIRED(symbol, parameters)                                                               \
    missing = look_up(library, #symbol, (void *)&tr_cuda.symbol) ? missing : #symbol;
#define OPTIONAL(symbol, parameters) look_up(library, #symbol, (void *)&tr_cuda.symbol);
    *loading_flag() = true;
    TR_CU_REQUIRED_ENTRIES(REQUIRED)
    TR_CU_OPTIONAL_ENTRIES(OPTIONAL)
    *loading_flag() = false;
    dlerror(); /* the program must not see an error for a missing optional entry */

    if (missing)
        return TR_FAIL(TAILRACE_ERROR_NO_DEVICE,
                       "the CUDA driver lacks %s: version 10.2 or later is needed", missing);
    return TAILRACE_OK;
}

const char *tr_cuda_result_name(tr_cu_result result)
{
    const char *name = NULL;
    tr_cuda.cuGetErrorName(result, &name);
    return name ? name : "an unknown error";
}

static tailrace_status status_for(tr_cu_result result)
{
    switch (result) {
    case TR_CU_INVALID_VALUE:
    case TR_CU_INVALID_HANDLE:
    case TR_CU_NOT_FOUND:
    case TR_CU_ALREADY_REGISTERED:
        return TAILRACE_ERROR_INVALID_ARGUMENT;
    case TR_CU_OUT_OF_MEMORY:
        return TAILRACE_ERROR_OUT_OF_MEMORY;
    case TR_CU_NOT_SUPPORTED:
    case TR_CU_NO_BINARY_FOR_GPU:
    case TR_CU_JIT_COMPILER_NOT_FOUND:
    case TR_CU_JIT_COMPILATION_DISABLED:
    case TR_CU_UNSUPPORTED_PTX_VERSION:
        return TAILRACE_ERROR_UNSUPPORTED;
    case TR_CU_CONTEXT_IS_DESTROYED:
    case TR_CU_DEINITIALIZED:
        return TAILRACE_ERROR_CONTEXT_LOST;
    default:
        return TAILRACE_ERROR_DRIVER;
    }
}

tr_cu_result tr_cuda_last_failure(void)
{
    return last_failure;
}

tailrace_status tr_cuda_failure(tr_cu_result result, const char *call)
{
    last_failure = result;
    return TR_FAIL(status_for(result), "%s failed: %s (%d)", call, tr_cuda_result_name(result),
                   result);
}

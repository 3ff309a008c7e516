/* The CUDA driver, loaded at run time. */
#ifndef TR_BACKEND_CUDA_DRIVER_H
#define TR_BACKEND_CUDA_DRIVER_H

#include <stdbool.h>

#include <tailrace/status.h>

#include "backend/cuda/abi.h"

typedef struct tr_cuda_driver {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator */
#define TR_CU_FIELD(symbol, parameters) tr_cu_result(*symbol) parameters;
    TR_CU_REQUIRED_ENTRIES(TR_CU_FIELD)
    TR_CU_OPTIONAL_ENTRIES(TR_CU_FIELD)
#undef TR_CU_FIELD
} tr_cuda_driver;

/* Filled by tr_cuda_driver_load, and constant after it. */
extern tr_cuda_driver tr_cuda;

/* TAILRACE_ERROR_NO_DEVICE if there is no driver, or one that is too old. */
tailrace_status tr_cuda_driver_load(bool *installed);

/* Whether this thread is looking entries up for a copy of Tailrace, whose calls are never hooked.
 */
bool tr_cuda_driver_is_loading(void);

/* The driver's name for a result, such as "CUDA_ERROR_NO_DEVICE". */
const char *tr_cuda_result_name(tr_cu_result result);

/* The status for a failed call, with a message that names the call and the result. */
tailrace_status tr_cuda_failure(tr_cu_result result, const char *call);

/* The result behind the thread's latest such failure. */
tr_cu_result tr_cuda_last_failure(void);

static inline tailrace_status tr_cuda_status(tr_cu_result result, const char *call)
{
    return result == TR_CU_SUCCESS ? TAILRACE_OK : tr_cuda_failure(result, call);
}

/* Calls the driver and yields a status: TR_CUDA(cuStreamQuery, (stream)). */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): an argument list */
#define TR_CUDA(symbol, arguments) tr_cuda_status(tr_cuda.symbol arguments, #symbol)

static inline tr_cu_address tr_cuda_address(const void *pointer)
{
    return (uintptr_t)pointer;
}

#endif

/* The CUDA back end. */
#ifndef TR_BACKEND_CUDA_CUDA_BACKEND_H
#define TR_BACKEND_CUDA_CUDA_BACKEND_H

#include "backend/backend.h"

#define TR_CUDA_FORKED_MESSAGE                                                                     \
    "CUDA was started before this process was forked, and cannot be used in it: fork earlier, "    \
    "or exec"

/* Loads and starts the driver; creates no context. Call once.
 * TAILRACE_ERROR_NO_DEVICE means that this process has no GPU to use. `driver_failed` then tells
 * whether that is the fault of a driver that is installed. */
tailrace_status tr_cuda_backend_open(const tr_backend **backend, bool *driver_failed);

/* Whether the thread's current context is a green one that is still alive. */
bool tr_cuda_in_green_context(void);

/* The device's primary context, which is created if need be and never released. */
tailrace_status tr_cuda_primary_context(int device, void **context);

/* Each file of the back end fills in its part of the table. */
void tr_cuda_add_contexts(tr_backend *backend);
void tr_cuda_add_streams(tr_backend *backend);
void tr_cuda_add_memory(tr_backend *backend);
void tr_cuda_add_managed(tr_backend *backend);
void tr_cuda_add_copies(tr_backend *backend);
void tr_cuda_add_kernels(tr_backend *backend);

#endif

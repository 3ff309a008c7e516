/* The part of the CUDA driver's binary interface that Tailrace uses, declared here so that the
 * library builds with no toolkit. tests/backend/test_cuda_abi.c checks it against cuda.h.
 *
 * Contexts, streams, events, modules and functions are all `void *`.
 */
#ifndef TR_BACKEND_CUDA_ABI_H
#define TR_BACKEND_CUDA_ABI_H

#include <stddef.h>
#include <stdint.h>

typedef int tr_cu_result;
typedef uint64_t tr_cu_address;

/* X(our name without TR_CU_, the name in cuda.h, value) */
#define TR_CU_CONSTANTS(X)                                                                         \
    X(SUCCESS, CUDA_SUCCESS, 0)                                                                    \
    X(INVALID_VALUE, CUDA_ERROR_INVALID_VALUE, 1)                                                  \
    X(OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)                                                  \
    X(NOT_INITIALIZED, CUDA_ERROR_NOT_INITIALIZED, 3)                                              \
    X(DEINITIALIZED, CUDA_ERROR_DEINITIALIZED, 4)                                                  \
    X(NO_DEVICE, CUDA_ERROR_NO_DEVICE, 100)                                                        \
    X(INVALID_DEVICE, CUDA_ERROR_INVALID_DEVICE, 101)                                              \
    X(INVALID_CONTEXT, CUDA_ERROR_INVALID_CONTEXT, 201)                                            \
    X(NO_BINARY_FOR_GPU, CUDA_ERROR_NO_BINARY_FOR_GPU, 209)                                        \
    X(JIT_COMPILER_NOT_FOUND, CUDA_ERROR_JIT_COMPILER_NOT_FOUND, 221)                              \
    X(JIT_COMPILATION_DISABLED, CUDA_ERROR_JIT_COMPILATION_DISABLED, 223)                          \
    X(UNSUPPORTED_PTX_VERSION, CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)                            \
    X(OPERATING_SYSTEM, CUDA_ERROR_OPERATING_SYSTEM, 304)                                          \
    X(INVALID_HANDLE, CUDA_ERROR_INVALID_HANDLE, 400)                                              \
    X(NOT_FOUND, CUDA_ERROR_NOT_FOUND, 500)                                                        \
    X(NOT_READY, CUDA_ERROR_NOT_READY, 600)                                                        \
    X(CONTEXT_IS_DESTROYED, CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)                                  \
    X(PEER_ACCESS_ALREADY_ENABLED, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, 704)                    \
    X(ALREADY_REGISTERED, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712)                          \
    X(NOT_PERMITTED, CUDA_ERROR_NOT_PERMITTED, 800)                                                \
    X(NOT_SUPPORTED, CUDA_ERROR_NOT_SUPPORTED, 801)                                                \
    X(STREAM_CAPTURE_IMPLICIT, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)                            \
    X(DEVICE_MULTIPROCESSORS, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                        \
    X(DEVICE_INTEGRATED, CU_DEVICE_ATTRIBUTE_INTEGRATED, 18)                                       \
    X(DEVICE_MAPS_HOST_MEMORY, CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 19)                        \
    X(DEVICE_CONCURRENT_KERNELS, CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS, 31)                       \
    X(DEVICE_COPY_ENGINES, CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT, 40)                             \
    X(DEVICE_COMPUTE_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                      \
    X(DEVICE_COMPUTE_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                      \
    X(DEVICE_MANAGED_MEMORY, CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, 83)                               \
    X(DEVICE_HOST_ATOMICS, CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED, 86)                   \
    X(DEVICE_PAGEABLE_ACCESS, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, 88)                      \
    X(DEVICE_CONCURRENT_MANAGED, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, 89)                \
    X(DEVICE_REGISTERS_MEMORY, CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 99)                    \
    X(DEVICE_HOST_PAGE_TABLES, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES,   \
      100)                                                                                         \
    X(DEVICE_MEMORY_POOLS, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 115)                        \
    X(POINTER_CONTEXT, CU_POINTER_ATTRIBUTE_CONTEXT, 1)                                            \
    X(POINTER_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                                    \
    X(POINTER_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3)                              \
    X(POINTER_HOST_POINTER, CU_POINTER_ATTRIBUTE_HOST_POINTER, 4)                                  \
    X(POINTER_BUFFER_ID, CU_POINTER_ATTRIBUTE_BUFFER_ID, 7)                                        \
    X(POINTER_IS_MANAGED, CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                                      \
    X(POINTER_DEVICE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                                      \
    X(POINTER_RANGE_START, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)                              \
    X(POINTER_RANGE_SIZE, CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)                                     \
    X(POINTER_ACCESS, CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, 16)                                       \
    X(POINTER_POOL, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, 17)                                       \
    X(POINTER_READ_ONLY, CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ, 1)                                 \
    X(MEMORY_HOST, CU_MEMORYTYPE_HOST, 1)                                                          \
    X(MEMORY_DEVICE, CU_MEMORYTYPE_DEVICE, 2)                                                      \
    X(HOST_PORTABLE, CU_MEMHOSTALLOC_PORTABLE, 1)                                                  \
    X(HOST_DEVICE_MAP, CU_MEMHOSTALLOC_DEVICEMAP, 2)                                               \
    X(MEMORY_UNIFIED, CU_MEMORYTYPE_UNIFIED, 4)                                                    \
    X(HOST_WRITE_COMBINED, CU_MEMHOSTALLOC_WRITECOMBINED, 4)                                       \
    X(REGISTER_READ_ONLY, CU_MEMHOSTREGISTER_READ_ONLY, 8)                                         \
    X(ATTACH_GLOBAL, CU_MEM_ATTACH_GLOBAL, 1)                                                      \
    X(ATTACH_HOST, CU_MEM_ATTACH_HOST, 2)                                                          \
    X(ATTACH_SINGLE, CU_MEM_ATTACH_SINGLE, 4)                                                      \
    X(ADVISE_READ_MOSTLY, CU_MEM_ADVISE_SET_READ_MOSTLY, 1)                                        \
    X(ADVISE_UNSET_READ_MOSTLY, CU_MEM_ADVISE_UNSET_READ_MOSTLY, 2)                                \
    X(ADVISE_PREFERRED_LOCATION, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, 3)                          \
    X(ADVISE_UNSET_PREFERRED_LOCATION, CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION, 4)                  \
    X(ADVISE_ACCESSED_BY, CU_MEM_ADVISE_SET_ACCESSED_BY, 5)                                        \
    X(ADVISE_UNSET_ACCESSED_BY, CU_MEM_ADVISE_UNSET_ACCESSED_BY, 6)                                \
    X(CPU_DEVICE, CU_DEVICE_CPU, -1)                                                               \
    X(LOCATION_DEVICE, CU_MEM_LOCATION_TYPE_DEVICE, 1)                                             \
    X(LOCATION_HOST, CU_MEM_LOCATION_TYPE_HOST, 2)                                                 \
    X(STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING, 1)                                              \
    X(EVENT_BLOCKING_SYNC, CU_EVENT_BLOCKING_SYNC, 1)                                              \
    X(EVENT_DISABLE_TIMING, CU_EVENT_DISABLE_TIMING, 2)                                            \
    X(LOOKUP_LEGACY_STREAM, CU_GET_PROC_ADDRESS_LEGACY_STREAM, 1)                                  \
    X(LOOKUP_PER_THREAD_STREAM, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, 2)                  \
    X(SOURCE_READ_IN_STREAM_ORDER, CU_MEMCPY_SRC_ACCESS_ORDER_STREAM, 1)                           \
    X(COPY_BESIDE_COMPUTE, CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE, 1)                          \
    X(CAPTURE_NONE, CU_STREAM_CAPTURE_STATUS_NONE, 0)                                              \
    X(CAPTURE_MODE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED, 2)

enum {
#define TR_CU_ENUMERATOR(name, official, value) TR_CU_##name = (value),
    TR_CU_CONSTANTS(TR_CU_ENUMERATOR)
#undef TR_CU_ENUMERATOR
};

#define TR_CU_STREAM_LEGACY ((void *)1)
#define TR_CU_STREAM_PER_THREAD ((void *)2)
#define TR_CU_LAUNCH_BUFFER ((void *)1)
#define TR_CU_LAUNCH_BUFFER_SIZE ((void *)2)

typedef struct tr_cu_location {
    int type;
    int id;
} tr_cu_location;

/* CUmemcpyAttributes */
typedef struct tr_cu_copy_attributes {
    int source_access_order;
    tr_cu_location source_hint;
    tr_cu_location destination_hint;
    unsigned flags;
} tr_cu_copy_attributes;

/* CUDA_MEMCPY2D. With TR_CU_MEMORY_HOST the address goes in `host`, otherwise in `device`. */
typedef struct tr_cu_side_2d {
    size_t x_bytes, y;
    int memory_type;
    void *host;
    tr_cu_address device;
    void *array;
    size_t pitch;
} tr_cu_side_2d;

typedef struct tr_cu_copy_2d {
    tr_cu_side_2d source, destination;
    size_t width_bytes, height;
} tr_cu_copy_2d;

/* CUDA_MEMCPY3D */
typedef struct tr_cu_side_3d {
    size_t x_bytes, y, z, level;
    int memory_type;
    void *host;
    tr_cu_address device;
    void *array;
    void *reserved;
    size_t pitch, height;
} tr_cu_side_3d;

typedef struct tr_cu_copy_3d {
    tr_cu_side_3d source, destination;
    size_t width_bytes, height, depth;
} tr_cu_copy_3d;

/* X(symbol, parameters). Every driver from 10.2 on has these. The suffix is part of the name: the
 * plain symbol is the oldest interface. */
#define TR_CU_REQUIRED_ENTRIES(X)                                                                  \
    X(cuInit, (unsigned))                                                                          \
    X(cuDriverGetVersion, (int *))                                                                 \
    X(cuGetErrorName, (tr_cu_result, const char **))                                               \
    X(cuDeviceGetCount, (int *))                                                                   \
    X(cuDeviceGetName, (char *, int, int))                                                         \
    X(cuDeviceGetPCIBusId, (char *, int, int))                                                     \
    X(cuDeviceGetAttribute, (int *, int, int))                                                     \
    X(cuDeviceTotalMem_v2, (size_t *, int))                                                        \
    X(cuDevicePrimaryCtxRetain, (void **, int))                                                    \
    X(cuDevicePrimaryCtxGetState, (int, unsigned *, int *))                                        \
    X(cuCtxGetCurrent, (void **))                                                                  \
    X(cuCtxSetCurrent, (void *))                                                                   \
    X(cuCtxPushCurrent_v2, (void *))                                                               \
    X(cuCtxPopCurrent_v2, (void **))                                                               \
    X(cuCtxGetDevice, (int *))                                                                     \
    X(cuCtxSynchronize, (void))                                                                    \
    X(cuThreadExchangeStreamCaptureMode, (int *))                                                  \
    X(cuPointerGetAttributes, (unsigned, int *, void **, tr_cu_address))                           \
    X(cuMemGetAddressRange_v2, (tr_cu_address *, size_t *, tr_cu_address))                         \
    X(cuMemAlloc_v2, (tr_cu_address *, size_t))                                                    \
    X(cuMemFree_v2, (tr_cu_address))                                                               \
    X(cuMemHostAlloc, (void **, size_t, unsigned))                                                 \
    X(cuMemFreeHost, (void *))                                                                     \
    X(cuMemHostRegister_v2, (void *, size_t, unsigned))                                            \
    X(cuMemHostUnregister, (void *))                                                               \
    X(cuMemHostGetDevicePointer_v2, (tr_cu_address *, void *, unsigned))                           \
    X(cuMemcpy, (tr_cu_address, tr_cu_address, size_t))                                            \
    X(cuMemcpyAsync, (tr_cu_address, tr_cu_address, size_t, void *))                               \
    X(cuDeviceCanAccessPeer, (int *, int, int))                                                    \
    X(cuCtxEnablePeerAccess, (void *, unsigned))                                                   \
    X(cuMemGetInfo_v2, (size_t *, size_t *))                                                       \
    X(cuMemAllocManaged, (tr_cu_address *, size_t, unsigned))                                      \
    X(cuMemAdvise, (tr_cu_address, size_t, int, int))                                              \
    X(cuStreamAttachMemAsync, (void *, tr_cu_address, size_t, unsigned))                           \
    X(cuMemPrefetchAsync, (tr_cu_address, size_t, int, void *))                                    \
    X(cuMemcpy2DUnaligned_v2, (const tr_cu_copy_2d *))                                             \
    X(cuMemcpy3DAsync_v2, (const tr_cu_copy_3d *, void *))                                         \
    X(cuMemsetD8Async, (tr_cu_address, uint8_t, size_t, void *))                                   \
    X(cuMemsetD16Async, (tr_cu_address, uint16_t, size_t, void *))                                 \
    X(cuMemsetD32Async, (tr_cu_address, uint32_t, size_t, void *))                                 \
    X(cuMemsetD2D8Async, (tr_cu_address, size_t, uint8_t, size_t, size_t, void *))                 \
    X(cuMemsetD2D16Async, (tr_cu_address, size_t, uint16_t, size_t, size_t, void *))               \
    X(cuMemsetD2D32Async, (tr_cu_address, size_t, uint32_t, size_t, size_t, void *))               \
    X(cuStreamCreateWithPriority, (void **, unsigned, int))                                        \
    X(cuStreamDestroy_v2, (void *))                                                                \
    X(cuStreamGetCtx, (void *, void **))                                                           \
    X(cuStreamGetPriority, (void *, int *))                                                        \
    X(cuStreamIsCapturing, (void *, int *))                                                        \
    X(cuStreamQuery, (void *))                                                                     \
    X(cuStreamSynchronize, (void *))                                                               \
    X(cuStreamWaitEvent, (void *, void *, unsigned))                                               \
    X(cuEventCreate, (void **, unsigned))                                                          \
    X(cuEventDestroy_v2, (void *))                                                                 \
    X(cuEventRecord, (void *, void *))                                                             \
    X(cuEventQuery, (void *))                                                                      \
    X(cuEventSynchronize, (void *))                                                                \
    X(cuEventElapsedTime, (float *, void *, void *))                                               \
    X(cuModuleLoadData, (void **, const void *))                                                   \
    X(cuModuleUnload, (void *))                                                                    \
    X(cuModuleGetFunction, (void **, void *, const char *))                                        \
    X(cuLaunchKernel, (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,         \
                       unsigned, void *, void **, void **))

/* Newer drivers have these: each is NULL where it is missing. */
#define TR_CU_OPTIONAL_ENTRIES(X)                                                                  \
    X(cuStreamGetGreenCtx, (void *, void **))                                                      \
    X(cuMemAdvise_v2, (tr_cu_address, size_t, int, tr_cu_location))                                \
    X(cuMemPrefetchAsync_v2, (tr_cu_address, size_t, tr_cu_location, unsigned, void *))            \
    X(cuMemcpyBatchAsync_v2, (tr_cu_address *, tr_cu_address *, size_t *, size_t,                  \
                              tr_cu_copy_attributes *, size_t *, size_t, void *))

#endif

/* The driver API for test programs, with no toolkit: what backend/cuda/abi.h declares, the further
 * parts that tests need, and a prototype for every entry. A program that includes this links
 * against libcuda.so.1, and LD_LIBRARY_PATH decides whether that is the simulator or a real driver.
 *
 * Entries that a 10.2 driver lacks are weak: test `cuMemAllocAsync != NULL` before a call.
 */
#ifndef TR_SIM_DRIVER_API_H
#define TR_SIM_DRIVER_API_H

#include "backend/cuda/abi.h"

/* X(our name without TR_CU_, the name in cuda.h, value) */
#define TR_CU_TEST_CONSTANTS(X)                                                                    \
    X(INVALID_IMAGE, CUDA_ERROR_INVALID_IMAGE, 200)                                                \
    X(PEER_ACCESS_UNSUPPORTED, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, 217)                            \
    X(ILLEGAL_STATE, CUDA_ERROR_ILLEGAL_STATE, 401)                                                \
    X(ILLEGAL_ADDRESS, CUDA_ERROR_ILLEGAL_ADDRESS, 700)                                            \
    X(PEER_ACCESS_NOT_ENABLED, CUDA_ERROR_PEER_ACCESS_NOT_ENABLED, 705)                            \
    X(NOT_REGISTERED, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, 713)                                  \
    X(LAUNCH_FAILED, CUDA_ERROR_LAUNCH_FAILED, 719)                                                \
    X(STREAM_CAPTURE_UNSUPPORTED, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900)                      \
    X(STREAM_CAPTURE_INVALIDATED, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, 901)                      \
    X(STREAM_CAPTURE_MERGE, CUDA_ERROR_STREAM_CAPTURE_MERGE, 902)                                  \
    X(STREAM_CAPTURE_UNMATCHED, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, 903)                          \
    X(STREAM_CAPTURE_UNJOINED, CUDA_ERROR_STREAM_CAPTURE_UNJOINED, 904)                            \
    X(STREAM_CAPTURE_ISOLATION, CUDA_ERROR_STREAM_CAPTURE_ISOLATION, 905)                          \
    X(CAPTURED_EVENT, CUDA_ERROR_CAPTURED_EVENT, 907)                                              \
    X(STREAM_CAPTURE_WRONG_THREAD, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, 908)                    \
    X(UNKNOWN, CUDA_ERROR_UNKNOWN, 999)                                                            \
    X(DEVICE_MAX_PITCH, CU_DEVICE_ATTRIBUTE_MAX_PITCH, 11)                                         \
    X(DEVICE_UNIFIED_ADDRESSING, CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 41)                       \
    X(DEVICE_REGISTERS_IN_PLACE, CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 91)  \
    X(DEVICE_DIRECT_MANAGED, CU_DEVICE_ATTRIBUTE_DIRECT_MANAGED_MEM_ACCESS_FROM_HOST, 101)         \
    X(DEVICE_VIRTUAL_MEMORY, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 102)         \
    X(DEVICE_REGISTERS_READ_ONLY, CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED, 113)      \
    X(POINTER_MAPPED, CU_POINTER_ATTRIBUTE_MAPPED, 13)                                             \
    X(ALLOCATION_PINNED, CU_MEM_ALLOCATION_TYPE_PINNED, 1)                                         \
    X(MEMORY_ARRAY, CU_MEMORYTYPE_ARRAY, 3)                                                        \
    X(LOCATION_HOST_NUMA, CU_MEM_LOCATION_TYPE_HOST_NUMA, 3)                                       \
    X(RESOURCE_MULTIPROCESSORS, CU_DEV_RESOURCE_TYPE_SM, 1)                                        \
    X(GREEN_DEFAULT_STREAM, CU_GREEN_CTX_DEFAULT_STREAM, 1)                                        \
    X(ACCESS_READ_WRITE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3)                                    \
    X(CAPTURE_ACTIVE, CU_STREAM_CAPTURE_STATUS_ACTIVE, 1)                                          \
    X(CAPTURE_INVALIDATED, CU_STREAM_CAPTURE_STATUS_INVALIDATED, 2)                                \
    X(CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_GLOBAL, 0)                                       \
    X(CAPTURE_MODE_THREAD_LOCAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)                           \
    X(SOURCE_READ_DURING_CALL, CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL, 2)                      \
    X(SOURCE_READ_ANY_TIME, CU_MEMCPY_SRC_ACCESS_ORDER_ANY, 3)                                     \
    X(LOOKUP_FOUND, CU_GET_PROC_ADDRESS_SUCCESS, 0)                                                \
    X(LOOKUP_NO_SYMBOL, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND, 1)                                   \
    X(LOOKUP_VERSION_TOO_LOW, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT, 2)

enum {
#define TR_CU_ENUMERATOR(name, official, value) TR_CU_##name = (value),
    TR_CU_TEST_CONSTANTS(TR_CU_ENUMERATOR)
#undef TR_CU_ENUMERATOR
};

/* CUmemAllocationProp */
typedef struct tr_cu_allocation_properties {
    int type;
    int handle_types;
    tr_cu_location location;
    void *windows_metadata;
    unsigned char flags[8];
} tr_cu_allocation_properties;

/* CUmemAccessDesc */
typedef struct tr_cu_access {
    tr_cu_location location;
    int flags;
} tr_cu_access;

/* CUmemPoolProps */
typedef struct tr_cu_pool_properties {
    int type;
    int handle_types;
    tr_cu_location location;
    void *windows_attributes;
    unsigned char rest[64];
} tr_cu_pool_properties;

/* CUdevResource */
typedef struct tr_cu_resource {
    _Alignas(8) int type;
    unsigned char rest[140];
} tr_cu_resource;

/* An entry and its variant for the per-thread default stream. */
#define TR_CU_AND_PTDS(X, symbol, parameters) X(symbol, parameters) X(symbol##_ptds, parameters)
#define TR_CU_AND_PTSZ(X, symbol, parameters) X(symbol, parameters) X(symbol##_ptsz, parameters)

/* clang-format off */

/* X(symbol, parameters). Every driver from 10.2 on has these. */
#define TR_CU_TEST_ENTRIES(X) \
    X(cuGetErrorString, (tr_cu_result, const char **)) \
    X(cuDeviceGet, (int *, int)) \
    X(cuDevicePrimaryCtxRelease, (int)) \
    X(cuDevicePrimaryCtxReset, (int)) \
    X(cuCtxCreate_v2, (void **, unsigned, int)) \
    X(cuCtxDestroy_v2, (void *)) \
    X(cuCtxGetStreamPriorityRange, (int *, int *)) \
    X(cuCtxDisablePeerAccess, (void *)) \
    X(cuPointerGetAttribute, (void *, int, tr_cu_address)) \
    X(cuMemAllocPitch_v2, (tr_cu_address *, size_t *, size_t, size_t, unsigned)) \
    X(cuMemAllocHost_v2, (void **, size_t)) \
    X(cuMemHostGetFlags, (unsigned *, void *)) \
    X(cuMemGetAllocationGranularity, (size_t *, const tr_cu_allocation_properties *, int)) \
    X(cuMemAddressReserve, (tr_cu_address *, size_t, size_t, tr_cu_address, uint64_t)) \
    X(cuMemAddressFree, (tr_cu_address, size_t)) \
    X(cuMemCreate, (uint64_t *, size_t, const tr_cu_allocation_properties *, uint64_t)) \
    X(cuMemRelease, (uint64_t)) \
    X(cuMemMap, (tr_cu_address, size_t, size_t, uint64_t, uint64_t)) \
    X(cuMemUnmap, (tr_cu_address, size_t)) \
    X(cuMemSetAccess, (tr_cu_address, size_t, const tr_cu_access *, size_t)) \
    X(cuStreamCreate, (void **, unsigned)) \
    X(cuGraphInstantiate, (void **, void *, void **, char *, size_t)) \
    X(cuGraphGetNodes, (void *, void **, size_t *)) \
    X(cuGraphDestroy, (void *)) \
    X(cuGraphExecDestroy, (void *)) \
    X(cuMemcpy_ptds, (tr_cu_address, tr_cu_address, size_t))                                       \
    X(cuMemcpyAsync_ptsz, (tr_cu_address, tr_cu_address, size_t, void *)) \
    X(cuStreamGetCtx_ptsz, (void *, void **)) \
    X(cuStreamGetPriority_ptsz, (void *, int *)) \
    X(cuStreamIsCapturing_ptsz, (void *, int *)) \
    X(cuStreamQuery_ptsz, (void *)) \
    X(cuStreamSynchronize_ptsz, (void *)) \
    X(cuStreamWaitEvent_ptsz, (void *, void *, unsigned)) \
    X(cuEventRecord_ptsz, (void *, void *)) \
    TR_CU_AND_PTSZ(X, cuStreamGetFlags, (void *, unsigned *)) \
    TR_CU_AND_PTSZ(X, cuStreamBeginCapture_v2, (void *, int)) \
    TR_CU_AND_PTSZ(X, cuStreamEndCapture, (void *, void **)) \
    TR_CU_AND_PTSZ(X, cuGraphLaunch, (void *, void *)) \
    TR_CU_AND_PTSZ(X, cuLaunchHostFunc, (void *, void (*)(void *), void *)) \
    X(cuStreamAttachMemAsync_ptsz, (void *, tr_cu_address, size_t, unsigned))                      \
    X(cuMemPrefetchAsync_ptsz, (tr_cu_address, size_t, int, void *))                               \
    TR_CU_AND_PTDS(X, cuMemcpyHtoD_v2, (tr_cu_address, const void *, size_t)) \
    TR_CU_AND_PTDS(X, cuMemcpyDtoH_v2, (void *, tr_cu_address, size_t)) \
    TR_CU_AND_PTDS(X, cuMemcpyDtoD_v2, (tr_cu_address, tr_cu_address, size_t)) \
    TR_CU_AND_PTDS(X, cuMemcpyPeer, (tr_cu_address, void *, tr_cu_address, void *, size_t)) \
    TR_CU_AND_PTDS(X, cuMemcpy2D_v2, (const tr_cu_copy_2d *)) \
    X(cuMemcpy2DUnaligned_v2_ptds, (const tr_cu_copy_2d *))            \
    TR_CU_AND_PTDS(X, cuMemcpy3D_v2, (const tr_cu_copy_3d *)) \
    TR_CU_AND_PTSZ(X, cuMemcpyHtoDAsync_v2, (tr_cu_address, const void *, size_t, void *)) \
    TR_CU_AND_PTSZ(X, cuMemcpyDtoHAsync_v2, (void *, tr_cu_address, size_t, void *)) \
    TR_CU_AND_PTSZ(X, cuMemcpyDtoDAsync_v2, (tr_cu_address, tr_cu_address, size_t, void *)) \
    TR_CU_AND_PTSZ(X, cuMemcpyPeerAsync, \
                   (tr_cu_address, void *, tr_cu_address, void *, size_t, void *)) \
    TR_CU_AND_PTSZ(X, cuMemcpy2DAsync_v2, (const tr_cu_copy_2d *, void *)) \
    X(cuMemcpy3DAsync_v2_ptsz, (const tr_cu_copy_3d *, void *))                                    \
    TR_CU_MEMSET_ENTRIES(X, 8, uint8_t) \
    TR_CU_MEMSET_ENTRIES(X, 16, uint16_t) \
    TR_CU_MEMSET_ENTRIES(X, 32, uint32_t)

/* cuMemsetD8_v2, cuMemsetD8Async, cuMemsetD2D8_v2, cuMemsetD2D8Async, and so on. */
#define TR_CU_MEMSET_ENTRIES(X, bits, type) \
    TR_CU_AND_PTDS(X, cuMemsetD##bits##_v2, (tr_cu_address, type, size_t)) \
    X(cuMemsetD##bits##Async_ptsz,            (tr_cu_address, type, size_t, void *)) \
    TR_CU_AND_PTDS(X, cuMemsetD2D##bits##_v2, (tr_cu_address, size_t, type, size_t, size_t)) \
    X(cuMemsetD2D##bits##Async_ptsz,            \
                   (tr_cu_address, size_t, type, size_t, size_t, void *))

/* Newer drivers have these: each is NULL where it is missing. */
#define TR_CU_OPTIONAL_TEST_ENTRIES(X) \
    X(cuDevicePrimaryCtxRelease_v2, (int)) \
    X(cuDevicePrimaryCtxReset_v2, (int)) \
    X(cuDeviceGetDevResource, (int, tr_cu_resource *, int)) \
    X(cuDevResourceGenerateDesc, (void **, tr_cu_resource *, unsigned)) \
    X(cuGreenCtxCreate, (void **, void *, int, unsigned)) \
    X(cuGreenCtxDestroy, (void *)) \
    X(cuGreenCtxStreamCreate, (void **, void *, unsigned, int)) \
    X(cuCtxFromGreenCtx, (void **, void *)) \
    X(cuMemPoolCreate, (void **, const tr_cu_pool_properties *)) \
    X(cuMemPoolDestroy, (void *)) \
    X(cuMemPoolSetAccess, (void *, const tr_cu_access *, size_t)) \
    X(cuMemAllocFromPoolAsync, (tr_cu_address *, size_t, void *, void *)) \
    X(cuCtxGetId, (void *, unsigned long long *)) \
    X(cuGetProcAddress, (const char *, void **, int, uint64_t)) \
    X(cuGetProcAddress_v2, (const char *, void **, int, uint64_t, int *)) \
    X(cuGraphInstantiateWithFlags, (void **, void *, uint64_t)) \
    X(cuMemcpyBatchAsync_v2_ptsz,                                                       \
                   (tr_cu_address *, tr_cu_address *, size_t *, size_t, tr_cu_copy_attributes *,   \
                    size_t *, size_t, void *)) \
    TR_CU_AND_PTSZ(X, cuMemAllocAsync, (tr_cu_address *, size_t, void *)) \
    TR_CU_AND_PTSZ(X, cuMemFreeAsync, (tr_cu_address, void *)) \
    TR_CU_AND_PTSZ(X, cuMemPrefetchAsync_v2, \
                   (tr_cu_address, size_t, tr_cu_location, unsigned, void *))

/* clang-format on */

/* Only the simulated driver has this. It is enqueued as a kernel is, and calls `twin` with its own
 * copy of the `bytes` at `data`, aligned for any type. */
#define TR_CU_SIMULATOR_ENTRIES(X)                                                                 \
    X(simLaunchTwin, (void *stream, void (*twin)(void *data), const void *data, size_t bytes))

/* NOLINTBEGIN(bugprone-macro-parentheses): `parameters` brings its own. */
#define TR_CU_PROTOTYPE(symbol, parameters) tr_cu_result symbol parameters;
#define TR_CU_WEAK_PROTOTYPE(symbol, parameters)                                                   \
    __attribute__((weak)) tr_cu_result symbol parameters;
/* NOLINTEND(bugprone-macro-parentheses) */
TR_CU_REQUIRED_ENTRIES(TR_CU_PROTOTYPE)
TR_CU_TEST_ENTRIES(TR_CU_PROTOTYPE)
TR_CU_OPTIONAL_ENTRIES(TR_CU_WEAK_PROTOTYPE)
TR_CU_OPTIONAL_TEST_ENTRIES(TR_CU_WEAK_PROTOTYPE)
TR_CU_SIMULATOR_ENTRIES(TR_CU_WEAK_PROTOTYPE)
#undef TR_CU_PROTOTYPE
#undef TR_CU_WEAK_PROTOTYPE

#endif

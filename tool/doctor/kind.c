#include "tool/doctor/kind.h"

#include "base/util.h"
#include "tool/doctor/names.h"

/* Names without "cu" or "cuda". The first prefix that matches decides. */
static const struct {
    const char *prefix;
    tr_kind kind;
    tr_kind if_async;
} calls[] = {
    {"LaunchHostFunc", TR_KIND_OTHER, TR_KIND_OTHER},
    {"Launch", TR_CALL_LAUNCH, TR_CALL_LAUNCH},
    {"GraphLaunch", TR_CALL_LAUNCH_GRAPH, TR_KIND_OTHER},
    {"Memcpy", TR_CALL_COPY, TR_CALL_COPY_ASYNC},
    {"Memset", TR_CALL_MEMSET, TR_CALL_MEMSET_ASYNC},
    {"EventRecord", TR_CALL_RECORD_EVENT, TR_KIND_OTHER},
    {"StreamWaitEvent", TR_CALL_STREAM_AWAITS_EVENT, TR_KIND_OTHER},
    {"EventSynchronize", TR_CALL_WAIT_EVENT, TR_KIND_OTHER},
    {"StreamSynchronize", TR_CALL_WAIT_STREAM, TR_KIND_OTHER},
    {"DeviceSynchronize", TR_CALL_WAIT_DEVICE, TR_KIND_OTHER},
    {"CtxSynchronize", TR_CALL_WAIT_DEVICE, TR_KIND_OTHER},
    {"ThreadSynchronize", TR_CALL_WAIT_DEVICE, TR_KIND_OTHER},
    {"HostAlloc", TR_CALL_PIN, TR_KIND_OTHER},
    {"HostRegister", TR_CALL_PIN, TR_KIND_OTHER},
    {"MallocHost", TR_CALL_PIN, TR_KIND_OTHER},
    {"MemAllocHost", TR_CALL_PIN, TR_KIND_OTHER},
    {"MemHostAlloc", TR_CALL_PIN, TR_KIND_OTHER},
    {"MemHostRegister", TR_CALL_PIN, TR_KIND_OTHER},
    {"FreeHost", TR_CALL_UNPIN, TR_KIND_OTHER},
    {"HostUnregister", TR_CALL_UNPIN, TR_KIND_OTHER},
    {"MemFreeHost", TR_CALL_UNPIN, TR_KIND_OTHER},
    {"MemHostUnregister", TR_CALL_UNPIN, TR_KIND_OTHER},
    {"Malloc", TR_CALL_ALLOCATE, TR_KIND_OTHER},
    {"MemAlloc", TR_CALL_ALLOCATE, TR_KIND_OTHER},
    {"Free", TR_CALL_FREE, TR_KIND_OTHER},
    {"MemFree", TR_CALL_FREE, TR_KIND_OTHER},
    {"CtxSetCacheConfig", TR_CALL_CONFIGURE_CACHE, TR_KIND_OTHER},
    {"CtxSetSharedMemConfig", TR_CALL_CONFIGURE_CACHE, TR_KIND_OTHER},
    {"DeviceSetCacheConfig", TR_CALL_CONFIGURE_CACHE, TR_KIND_OTHER},
    {"DeviceSetSharedMemConfig", TR_CALL_CONFIGURE_CACHE, TR_KIND_OTHER},
    {"FuncSetCacheConfig", TR_CALL_CONFIGURE_CACHE, TR_KIND_OTHER},
};

tr_kind tr_kind_of_call(const char *name)
{
    if (!tr_starts_with(name, "cu"))
        return TR_KIND_OTHER;
    name += tr_starts_with(name, "cuda") ? 4 : 2;
    for (size_t i = 0; i < TR_COUNT_OF(calls); i++) {
        if (tr_starts_with(name, calls[i].prefix))
            return strstr(name, "Async") ? calls[i].if_async : calls[i].kind;
    }
    return TR_KIND_OTHER;
}

#include "backend/device.h"

#include "backend/backend.h"
#include "base/error.h"
#include "base/sized.h"

tailrace_status tailrace_device_count(int *count)
{
    TR_REQUIRE(count);
    const tr_backend *backend;
    TR_TRY(tr_backend_get(&backend));
    *count = backend->device_count;
    return TAILRACE_OK;
}

tailrace_status tailrace_device_current(int *device)
{
    TR_REQUIRE(device);
    const tr_backend *backend;
    TR_TRY(tr_backend_get(&backend));
    return backend->device_current(device);
}

tailrace_status tailrace_device_select(int device)
{
    const tr_backend *backend;
    TR_TRY(tr_backend_get(&backend));
    TR_TRY(tr_backend_check_device(backend, device));
    return backend->device_select(device);
}

tailrace_status tailrace_device_describe(int device, tailrace_device_info *info)
{
    TR_REQUIRE(info);
    const tr_backend *backend;
    TR_TRY(tr_backend_get(&backend));
    TR_TRY(tr_backend_check_device(backend, device));
    return TR_SIZED_WRITE(tailrace_device_info, &backend->devices[device], info);
}

tailrace_status tr_device_describe_current(int *number, tailrace_device_info *info)
{
    int current;
    TR_TRY(tailrace_device_current(&current));
    if (number)
        *number = current;
    info->struct_size = sizeof *info;
    return tailrace_device_describe(current, info);
}

static tailrace_status enable_peer(const tr_scope *scope, int peer)
{
    TR_TRY(tr_backend_check_device(scope->backend, peer));
    if (peer == scope->device)
        return TAILRACE_OK;
    bool reachable;
    TR_TRY(scope->backend->peer_reachable(scope->device, peer, &reachable));
    if (!reachable)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "device %d cannot reach device %d",
                       scope->device, peer);
    return scope->backend->peer_enable(peer);
}

tailrace_status tailrace_device_enable_peer(int peer)
{
    tr_scope scope;
    TR_TRY(tr_enter(NULL, &scope));
    return tr_leave(&scope, enable_peer(&scope, peer));
}

tailrace_status tailrace_device_wait(void)
{
    tr_scope scope;
    TR_TRY(tr_enter(NULL, &scope));
    return tr_leave(&scope, scope.backend->device_wait());
}

#include "preload_support.h"

#include <dlfcn.h>

#include "engine/ring.h"
#include "support/support.h"

dlsym_function *libc_dlsym(void)
{
    void *address = dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.2.5");
    if (!address)
        address = dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.17");
    dlsym_function *function;
    memcpy((void *)&function, (const void *)&address, sizeof function);
    return function;
}

void *unhooked(const char *symbol)
{
    return libc_dlsym()(dlopen("libcuda.so.1", RTLD_NOW), symbol);
}

bool is_in_preload(const void *address)
{
    Dl_info place;
    return dladdr(address, &place) && strstr(place.dli_fname, "libtailrace-preload");
}

void set_up_ring(void)
{
    if (!device_stages())
        return;
    tr_scope scope;
    tr_lease lease;
    assert_ok(tr_enter(NULL, &scope));
    assert_int_equal(tr_ring_lease(&scope, TR_RING_PAYBACK_BYTES, 1, &lease),
                     TAILRACE_ROUTE_STAGED);
    tr_ring_release(&lease);
    tr_leave(&scope, TAILRACE_OK);
}

#include "preload/loader.h"

#include <dlfcn.h>
#include <stdatomic.h>

/* The version that every glibc has. A failed lookup of another would call malloc, and our caller
 * may be an interposer of malloc that is not ready yet. */
#ifdef __x86_64__
#define OLDEST_GLIBC "GLIBC_2.2.5"
#else
#define OLDEST_GLIBC "GLIBC_2.17"
#endif

typedef union found_dlsym {
    void *address;
    tr_dlsym *call;
} found_dlsym;

TR_UNINSTRUMENTED static found_dlsym libc_dlsym(void)
{
    return (found_dlsym){dlvsym(RTLD_NEXT, "dlsym", OLDEST_GLIBC)};
}

/* Found on first use: other libraries' constructors may run before ours would. */
TR_UNINSTRUMENTED tr_dlsym *tr_loader_dlsym(void)
{
    static _Atomic(void *) known;
    found_dlsym next = {atomic_load_explicit(&known, memory_order_relaxed)};
    if (!next.address) {
        next.address = libc_dlsym().call(RTLD_NEXT, "dlsym");
        atomic_store_explicit(&known, next.address, memory_order_relaxed);
    }
    return next.call;
}

void *tr_loader_find_in(const char *object, const char *symbol)
{
    void *handle = dlopen(object, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle)
        return NULL;
    void *address = libc_dlsym().call(handle, symbol);
    dlclose(handle);
    return address;
}

void *tr_loader_next(const char *symbol)
{
    /* A plug-in's driver is outside the global scope, and a stub would load it only now. The handle
     * is never closed, as the answer is kept. */
    void *driver = dlopen(TR_DRIVER_SONAME, RTLD_LAZY | RTLD_LOCAL);
    void *address = libc_dlsym().call(RTLD_NEXT, symbol);
    if (!address && driver)
        address = libc_dlsym().call(driver, symbol);
    return address;
}
